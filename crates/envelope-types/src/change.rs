//! What a command has changed: files, ignored content and git's references.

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

/// Ignored content that was there before a command, and that it removed or modified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct IgnoredChange {
    /// The topmost ignored path, relative to the workspace.
    pub path: String,
    /// What became of these files.
    pub kind: ChangeKind,
    /// How many they are.
    pub files: u64,
}

impl IgnoredChange {
    /// A change to so many files at or below this path.
    pub fn new(path: impl Into<String>, kind: ChangeKind, files: u64) -> Self {
        Self { path: path.into(), kind, files }
    }
}

words! {
    /// What became of one of git's references.
    #[non_exhaustive]
    RefChangeKind as "kind of change to a reference" {
        /// It was not there before.
        Added = "added",
        /// It names another object.
        Moved = "moved",
        /// It is gone.
        Removed = "removed",
    } else Unknown
}

/// A command's net effect on a branch, a tag or the stash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RefChange {
    /// Such as `refs/heads/main`.
    pub name: String,
    /// What became of it.
    pub kind: RefChangeKind,
    /// The object that it named before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    /// The object that it names now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<String>,
}

impl RefChange {
    /// The kind follows from which of the two objects there are.
    pub fn new(name: impl Into<String>, old: Option<String>, new: Option<String>) -> Self {
        let kind = match (&old, &new) {
            (None, _) => RefChangeKind::Added,
            (_, None) => RefChangeKind::Removed,
            _ => RefChangeKind::Moved,
        };
        Self { name: name.into(), kind, old, new }
    }
}
