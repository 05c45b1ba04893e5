//! What commands change, and taking it back.
//!
//! The supervisor performs each change, so it sees each file just before. A [`Journal`] notes that state and keeps the
//! old content, ahead of the change, so the cost follows what a command touches. The finished journals of a workspace
//! are its [`ChangeLog`]. Their entries have one order, which a `Timeline` walks backwards.

mod blob_store;
mod class;
mod content;
mod contents;
mod diff;
mod effect;
mod error;
mod format;
mod format_1;
mod history;
mod journal;
mod log;
mod pending_writes;
mod prune;
mod scope;
mod state;
pub(crate) mod steps;
mod store;
mod summary;
mod timeline;
mod undo;

pub use diff::{Diff, FileDiff, Version};
pub use error::UndoError;
pub use history::{Selection, Which};
pub(crate) use journal::{Journal, Spot, Step, Unkept};
pub use log::{ChangeLog, ChangeSet};
pub use pending_writes::HeldWrite;
pub(crate) use pending_writes::{PendingWrites, Proposal};
pub(crate) use store::Store;
pub use undo::{UndoOptions, Undone};
