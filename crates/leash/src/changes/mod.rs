//! What commands change, and taking it back.
//!
//! The supervisor performs each change, so it sees each file just before. A [`Journal`] notes that state and keeps the
//! old content, ahead of the change. Nothing is scanned, so the cost follows what a command touches. The finished
//! journals of a workspace are its [`ChangeLog`].

mod blob_store;
mod class;
mod contents;
mod format;
mod journal;
mod log;
mod pending_writes;
mod prune;
mod state;
pub(crate) mod steps;
mod store;
mod summary;
mod undo;

pub use contents::{FileDiff, Version};
pub(crate) use journal::{Journal, Spot, Step};
pub use log::{ChangeLog, ChangeSet, Diff};
pub use pending_writes::HeldWrite;
pub(crate) use pending_writes::{PendingWrites, Proposal};
pub(crate) use state::Inode;
pub(crate) use store::Store;
pub use undo::{Selection, UndoError, Undone};
