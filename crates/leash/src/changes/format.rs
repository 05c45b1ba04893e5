//! What is stored about one change: a `journal` of JSON lines, and once it has ended a `summary`.
//!
//! The journal's first line and the summary are an [`About`]. Each other line is a number and an [`Entry`], and replaces
//! the earlier line with that number. Times are in microseconds since 1970.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use envelope_types::FileChange;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::class::Class;
use super::state::{Found, Name, is_default};

pub(super) const VERSION: u32 = 2;
pub(super) const JOURNAL: &str = "journal";
pub(super) const SUMMARY: &str = "summary";
/// What the change did to git's references, as [`Changed`](crate::git::refs::Changed).
pub(super) const REFS: &str = "refs";
/// The folders of kept content, in the order in which it is worth keeping.
pub(super) const SHELVES: [&str; 5] = ["kept", "large", "ignored", "ignored-large", "rebuildable"];
/// A shelf's small copies, end to end.
pub(super) const PACK: &str = "pack";
/// The journal has this bit in its mode while a change has been made that it could not take. Setting that needs no room.
pub(super) const TORN: u32 = 0o100;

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
    /// Its path at the time.
    pub(super) workspace: Option<Name>,
    /// Every entry lies at or below one of these.
    pub(super) roots: Vec<Name>,
    /// The run of several commands that it is part of.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) run: Option<String>,
    /// The changes that it takes back, or takes the rest of.
    pub(super) undoes: Vec<String>,
    /// Those that it takes back in part, each with the first and last numbers of some runs of entries.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) parts: BTreeMap<String, Vec<[usize; 2]>>,
    /// Earlier tries at that, which were cut short.
    pub(super) resumes: Vec<String>,
    /// How many seconds it is kept.
    pub(super) keep_for: u64,
    /// This and the rest are in the summary alone.
    pub(super) ended: Option<u64>,
    /// When it last changed anything.
    pub(super) touched: Option<u64>,
    pub(super) changes: Vec<FileChange>,
    /// The names of the programs that made it.
    pub(super) programs: BTreeSet<String>,
    /// It changed something that is not rebuildable.
    pub(super) has_work: bool,
    /// Commands that ran beside it took back all that it did. It only serves to undo those along with it.
    pub(super) is_reverted: bool,
    /// How many paths could not be noted.
    pub(super) unseen: u64,
    /// The room that it takes beside its shelves.
    pub(super) bytes: u64,
    pub(super) shelves: [u64; SHELVES.len()],
    /// Format 1's size of the third shelf. Its first is part of `bytes`.
    #[serde(skip_serializing)]
    pub(super) ignored_bytes: u64,
}

impl About {
    pub(super) fn aims(&self) -> impl Iterator<Item = &String> {
        self.undoes.iter().chain(self.parts.keys())
    }
}

/// One name, for as long as the command alone changed it. A later change by the command goes into the same entry,
/// unless someone else has been at the name meanwhile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    /// As it was called when the entry began. A folder above it may have moved since.
    pub(super) path: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) class: Class,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) before: Found,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) after: Found,
    /// This orders the entries of all of a workspace's changes.
    pub(super) began: u64,
    /// The command's last call on it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) touched: u64,
    /// When `after` was seen. Without this, that is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) ended: Option<u64>,
    /// A folder came here from that path, with all that it holds. The entry before this one is its old name's.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) moved_from: Option<Name>,
    /// It ended as it began.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_same: bool,
    /// Another process had it open for writing when it began.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) had_writer: bool,
    /// Format 1 has one entry for a path, and this if someone else changed it in between.
    #[serde(skip)]
    pub(super) is_shared: bool,
}

impl Entry {
    /// Whether another entry began while this one was open.
    pub(super) fn spans(&self, other: &Self) -> bool {
        self.began < other.began && self.ended.is_none_or(|ended| other.began < ended)
    }

    /// Whether its end was looked for at a path that the other entry had just moved away, with a folder above it.
    pub(super) fn was_carried_off_by(&self, other: &Self) -> bool {
        other.moved_from.as_ref().is_some_and(|folder| crate::fs::below(folder, &self.path).is_some())
            && self.ended > Some(self.touched)
            && self.spans(other)
    }

    /// Whether it is an index that lists the same as before.
    pub(super) fn is_refresh(&self) -> bool {
        self.before
            .as_ref()
            .zip(self.after.as_ref())
            .is_some_and(|(a, b)| a.listing.is_some() && a.listing == b.listing)
    }
}

/// Nothing if it is damaged. A last line that was cut short is about a change that was never made.
pub(super) fn entries<T: DeserializeOwned>(mut journal: impl BufRead) -> Option<Vec<T>> {
    let (mut entries, mut line) = (Vec::new(), Vec::new());
    journal.skip_until(b'\n').ok()?;
    while journal.read_until(b'\n', &mut line).ok()? > 0 && line.ends_with(b"\n") {
        let (number, entry): (usize, T) = serde_json::from_slice(&line).ok()?;
        if number == entries.len() {
            entries.push(entry);
        } else {
            *entries.get_mut(number)? = entry;
        }
        line.clear();
    }
    entries.shrink_to_fit();
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_line_replaces_its_entry_and_one_cut_short_counts_for_nothing() {
        assert_eq!(entries(&b"head\n[0,1]\n[1,2]\n[0,3]\n[2,4]"[..]), Some(vec![3, 2]));
        assert_eq!(entries::<u8>(&b"head\n[1,2]\n"[..]), None);
    }
}
