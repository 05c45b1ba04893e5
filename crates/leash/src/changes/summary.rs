//! A change as its command's result tells it.

use std::io::{self, ErrorKind};

use envelope_types::{ChangeKind, FileChange, ToolEnvelope};

use super::class::Class;
use super::format::Entry;
use super::state::{Name, State};
use crate::fs;
use crate::fs::below;
use crate::text::{printable, some_of};

#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    workspace: Option<Name>,
    pub(super) changes: Vec<FileChange>,
    dropped: u64,
    unlisted: u64,
    id: Option<String>,
    /// Of any kind, a folder's too.
    pub(super) has_changes: bool,
    other_names: Vec<String>,
    /// The paths whose content was not kept, with whether each is ignored, and why.
    losses: Vec<(bool, String, ErrorKind)>,
    notes: Vec<String>,
}

/// A path as results give it: relative to the workspace, if it lies there.
pub(super) fn relative<'a>(workspace: Option<&[u8]>, path: &'a [u8]) -> Option<&'a [u8]> {
    below(workspace?, path)?.strip_prefix(b"/")
}

pub(super) fn shown(workspace: Option<&[u8]>, path: &[u8]) -> String {
    printable(fs::from_bytes(relative(workspace, path).unwrap_or(path)))
}

/// What happened to a path, as far as files and links go. One that cannot be looked at is taken to be a file.
pub(super) fn kind_of(before: &State, after: Option<&State>) -> Option<ChangeKind> {
    match (before.is_listable(), after.map_or(!before.is_folder(), State::is_listable)) {
        (true, true) => Some(ChangeKind::Modified),
        (true, false) => Some(ChangeKind::Removed),
        (false, true) => Some(ChangeKind::Added),
        (false, false) => None,
    }
}

impl Summary {
    pub(super) fn new(workspace: Option<&Name>) -> Self {
        Self { workspace: workspace.cloned(), ..Self::default() }
    }

    fn workspace(&self) -> Option<&[u8]> {
        self.workspace.as_ref().map(|name| &name.0[..])
    }

    pub(super) fn add(&mut self, entry: &Entry, after: Option<&State>) {
        self.has_changes = true;
        let Some(kind) = kind_of(&entry.before, after) else { return };
        match relative(self.workspace(), &entry.path.0).filter(|_| entry.class == Class::Source) {
            Some(path) => self.changes.push(FileChange::new(printable(fs::from_bytes(path)), kind)),
            None => self.unlisted += 1,
        }
    }

    pub(super) fn note_other_names(&mut self, path: &[u8]) {
        self.other_names.push(shown(self.workspace(), path));
    }

    pub(super) fn note_loss(&mut self, entry: &Entry, why: ErrorKind) {
        self.losses.push((entry.class == Class::Ignored, shown(self.workspace(), &entry.path.0), why));
    }

    pub(super) fn note_fault(&mut self, error: &io::Error) {
        self.notes.push(format!("The changes could not be stored whole, so undo may not bring all back: {error}."));
    }

    pub(super) fn conclude(&mut self, unseen: u64, id: Option<&str>, fault: Option<&io::Error>) {
        self.changes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        self.dropped = self.changes.len().saturating_sub(ToolEnvelope::MAX_CHANGES) as u64;
        self.changes.truncate(ToolEnvelope::MAX_CHANGES);
        self.has_changes |= unseen > 0;
        self.id = id.filter(|_| self.has_changes).map(String::from);
        if let Some(error) = fault.filter(|_| self.has_changes) {
            self.notes.push(format!("The changes were not kept, so undo cannot take them back: {error}."));
        }
        if unseen > 0 {
            self.notes.push(format!(
                "{unseen} changes are neither listed nor kept for undo: their paths were too many, too long or closed."
            ));
        }
        if !self.other_names.is_empty() {
            let names = some_of(&std::mem::take(&mut self.other_names));
            self.notes.push(format!("Other hard links to {names} changed too, and are not listed."));
        }
        let mut losses = std::mem::take(&mut self.losses);
        losses.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        if let Some((.., why)) = losses.first() {
            let why = match why {
                ErrorKind::FileTooLarge => "it is over [undo] max_size".into(),
                other => other.to_string(),
            };
            let names = some_of(&losses.into_iter().map(|(_, path, _)| path).collect::<Vec<_>>());
            self.notes.push(format!("The old content of {names} was not kept, so undo cannot bring it back: {why}."));
        }
    }

    pub(super) fn fill(self, envelope: &mut ToolEnvelope) {
        (envelope.changes, envelope.change_id) = (self.changes, self.id);
        (envelope.changes_dropped, envelope.changes_unlisted) = (self.dropped, self.unlisted);
        envelope.disclosure.notes.extend(self.notes);
    }
}
