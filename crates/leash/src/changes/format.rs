//! What is stored about one change: a `journal` of JSON lines, and once it has ended a `summary`.
//!
//! The journal's first line and the summary are an [`About`]. Each other line is a number and an [`Entry`], and replaces
//! the earlier line with that number.

use envelope_types::FileChange;
use serde::{Deserialize, Serialize};

use super::class::Class;
use super::state::{Name, Stamp, State, is_default};

pub(super) const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Command,
    Undo,
    Redo,
    /// A command whose changes were not seen, or could not be written down.
    #[default]
    Unrecorded,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct About {
    pub(super) version: u32,
    pub(super) kind: Kind,
    /// Every entry lies at or below one of these.
    pub(super) roots: Vec<Name>,
    /// The changes that it takes back.
    pub(super) undoes: Vec<String>,
    /// Earlier tries at that, which were cut short.
    pub(super) resumes: Vec<String>,
    /// How many seconds it is kept.
    pub(super) keep_for: u64,
    /// In microseconds since 1970. This and the rest are in the summary alone.
    pub(super) ended: Option<u64>,
    pub(super) changes: Vec<FileChange>,
    /// It changed something that git does not ignore.
    pub(super) has_work: bool,
    /// How many paths could not be noted.
    pub(super) unseen: u64,
    /// The room that it takes, without ignored files' content.
    pub(super) bytes: u64,
    pub(super) ignored_bytes: u64,
}

/// One path that was touched.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    pub(super) path: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) class: Class,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) before: State,
    /// Unknown while the file may still be written, and if it cannot be looked at.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) after: Option<State>,
    /// It ended as it began.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_same: bool,
    /// Someone else changed it between two of this command's changes.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_shared: bool,
    /// An undo has copied this content to it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) origin: Option<Stamp>,
}

impl Entry {
    /// Whether it is an index that lists the same as before.
    pub(super) fn is_refresh(&self) -> bool {
        let lists_the_same = |after: &State| after.digest.is_some() && after.digest == self.before.digest;
        self.class.is_index(&self.path.0) && self.after.as_ref().is_some_and(lists_the_same)
    }
}

/// A last line that was cut short is about a change that was never made.
pub(super) fn entries(journal: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::<Entry>::new();
    for line in journal.split_inclusive(|&byte| byte == b'\n').skip(1).filter(|line| line.ends_with(b"\n")) {
        let (number, entry): (usize, Entry) = serde_json::from_slice(line).ok()?;
        if number == entries.len() {
            entries.push(entry);
        } else {
            *entries.get_mut(number)? = entry;
        }
    }
    Some(entries)
}
