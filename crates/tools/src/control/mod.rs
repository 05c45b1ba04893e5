//! The owner's way to each running leash: what it does now, its questions, and the means to stop a command.
//!
//! There is no daemon. Each leash and each watcher listens on a socket in one private folder, and connects to those of
//! the other side that are there before it. So neither misses the other, however short a command is.

mod folder;
mod server;
mod watcher;
mod wire;

pub(crate) use server::Control;
pub use server::Identity;
pub use watcher::{Remote, Watch};
pub use wire::{Asked, Choice, Notice};
