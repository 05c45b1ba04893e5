//! One file that a command has changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

words! {
    /// What became of a file or a link.
    #[non_exhaustive]
    ChangeKind as "kind of change" {
        /// It was not there before.
        Added = "added",
        /// Its content, target, mode or owner differs.
        Modified = "modified",
        /// It is gone.
        Removed = "removed",
    } else Unknown
}

/// A command's net effect on one file or link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileChange {
    /// Relative to the workspace.
    pub path: String,
    /// What became of it.
    pub kind: ChangeKind,
}

impl FileChange {
    /// A change to this path.
    pub fn new(path: impl Into<String>, kind: ChangeKind) -> Self {
        Self { path: path.into(), kind }
    }
}
