//! What commands change, and taking it back.
//!
//! The supervisor performs each change, so it sees each file just before. A [`Journal`] notes that state and keeps the
//! old content, ahead of the change. Nothing is scanned, so the cost follows what a command touches. The finished
//! journals of a workspace are its [`ChangeLog`].

mod aside;
mod class;
mod contents;
mod format;
mod journal;
mod log;
mod prune;
mod state;
mod store;
mod summary;
mod undo;
mod vault;

pub use aside::HeldWrite;
pub(crate) use aside::{Aside, Proposal};
pub use contents::{FileDiff, Version};
pub(crate) use journal::{Journal, Spot, Step};
pub use log::{ChangeLog, ChangeSet, Diff, Selection};
pub(crate) use state::Inode;
pub(crate) use store::Store;
pub use undo::{UndoError, Undone};
