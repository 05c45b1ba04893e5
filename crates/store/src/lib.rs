//! History for tool calls, in one SQLite file: turns with a full-text index, denials, and verify verdicts.
//!
//! A call is kept as a [`ToolEvent`](envelope_types::ToolEvent), which holds a digest of the arguments and never their
//! values. This crate runs no program and knows nothing of the sandbox.
//!
//! ```
//! use std::path::Path;
//! use store::{Recall, Store, Turn};
//!
//! let state = tempfile::tempdir()?;
//! let workspace = Path::new("/srv/project");
//! let mut store = Store::open(state.path().join("history.db"))?;
//! store.record(workspace, &[Turn::new("c1").with_user("Why does the café test flake?")], &[])?;
//!
//! let hits = store.recall(&Recall::new("CAFE").within(workspace))?;
//! assert_eq!(hits[0].conversation, "c1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod content;
mod database;
mod denials;
mod error;
mod gate;
mod import;
mod log;
mod prune;
mod query;
mod recall;
mod schema;
mod turn;
mod wal;
mod withdrawal;

pub use content::{Change, ChangeKind, IgnoreRules};
pub use database::Store;
pub use error::Error;
pub use gate::{Gate, Verification};
pub use recall::{Hit, Recall};
pub use turn::Turn;
// For `leash-cli` alone.
#[doc(hidden)]
pub use {
    import::{MAX_LINE, read_turns},
    log::{LogEntry, LogFilter},
    schema::FORMAT_VERSION,
    turn::{Outcome, new_conversation},
};
