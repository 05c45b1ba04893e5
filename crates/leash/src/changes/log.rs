//! A workspace's stored changes, for the owner and for the agent.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use envelope_types::FileChange;

use super::class::Classes;
use super::diff::{self, Diff};
use super::error::UndoError;
use super::format::{Entry, Kind};
use super::history::{History, Selection, Which};
use super::scope::Scope;
use super::store::{Record, Store, id_of, micros};
use super::undo::{Request, UndoOptions, Undone};
use crate::core::rules::Need;
use crate::fs::{self, below};
use crate::git::Repository;
use crate::grant::Retention;
use crate::guard::{Snapshot, secrets};
use crate::host::Host;
use crate::permissions::Grant;

/// The changes that commands have made in one workspace, as far as they are kept.
///
/// Commands add to it under a grant that has [`keep_changes`](crate::GrantBuilder::keep_changes).
#[derive(Clone, Debug)]
pub struct ChangeLog {
    host: Host,
    workspace: Option<PathBuf>,
    store: Option<Store>,
}

/// All that one command, undo or redo changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangeSet {
    /// The `change_id` of its result.
    pub id: String,
    /// When it last changed something.
    pub time: SystemTime,
    /// The `changes` of its result. Empty until it has ended.
    pub changes: Vec<FileChange>,
    /// The names of the programs that made it. Empty until it has ended.
    pub programs: Vec<String>,
    /// Some of it has not been undone.
    pub stands: bool,
    /// None of it has been undone.
    pub stands_whole: bool,
    /// The command has not ended.
    pub is_running: bool,
    /// It can no longer be undone.
    pub is_pruned: bool,
    /// Some of its old content has been pruned.
    pub lacks_content: bool,
}

impl ChangeLog {
    /// The changes of a workspace, or of commands that had none. `retention` applies to what an undo adds.
    pub fn new(host: &Host, workspace: Option<&Path>, retention: Retention) -> Self {
        let workspace = workspace.map(fs::resolve);
        Self { host: host.clone(), store: Store::of(host, workspace.as_deref(), retention), workspace }
    }

    /// Adds the id of each undo to this list.
    pub(crate) fn telling(self, begun: Arc<Mutex<Vec<String>>>) -> Self {
        Self { store: self.store.map(|store| store.telling(begun)), ..self }
    }

    /// An id for [`Command::part_of`](crate::Command::part_of).
    pub fn new_run_id() -> String {
        format!("r{}", id_of(micros(SystemTime::now()) / 1000))
    }

    pub(super) fn history(&self) -> io::Result<History> {
        self.store.as_ref().map_or(Ok(vec![]), |store| store.records(false)).map(History::of)
    }

    /// As much of the history as a selection needs.
    fn history_for(&self, selection: &Selection) -> io::Result<History> {
        let Some(store) = self.store.as_ref().filter(|_| selection.which == Which::All) else { return self.history() };
        let first = selection.among.iter().flatten().min_by_key(|id| (id.len(), *id));
        first.map_or(Ok(vec![]), |first| store.records_from(false, first)).map(History::of)
    }

    fn workspace(&self) -> Option<&[u8]> {
        self.workspace.as_deref().map(fs::bytes)
    }

    fn classes(&self) -> Classes {
        let repository = self.workspace.as_ref().and_then(|workspace| Repository::find(&self.host, workspace).ok()?);
        Classes::new(&self.host, self.workspace.as_deref(), repository.as_ref())
    }

    /// Oldest first.
    pub fn list(&self) -> io::Result<Vec<ChangeSet>> {
        let history = self.history()?;
        let described =
            history.records.iter().filter(|record| record.about.kind != Kind::Unrecorded).map(|record| ChangeSet {
                id: record.id.clone(),
                time: SystemTime::UNIX_EPOCH + Duration::from_micros(record.time),
                changes: record.about.changes.clone(),
                programs: record.about.programs.iter().cloned().collect(),
                stands: history.stands(record),
                stands_whole: history.stands_whole(record),
                is_running: record.is_running,
                is_pruned: record.is_pruned(),
                lacks_content: record.lacks_content(),
            });
        Ok(described.collect())
    }

    /// The ids of the changes to a path, or to anything below it, whether results list it or not.
    pub fn touching(&self, path: &Path) -> io::Result<HashSet<String>> {
        let (path, mut ids) = (fs::bytes(path), HashSet::new());
        let is_moved = |entry: &Entry| {
            entry.moved_from.iter().flat_map(|from| [from, &entry.path]).any(|end| below(end, path).is_some())
        };
        for record in self.history()?.records {
            if record
                .entries(0)?
                .iter()
                .any(|entry| !entry.is_same && (below(path, &entry.path).is_some() || is_moved(entry)))
            {
                ids.insert(record.id);
            }
        }
        Ok(ids)
    }

    /// What the selected changes did, with `all` to ignored files too. Those of a command that still runs are shown as
    /// they are now. For an agent, pass its `grant`: nothing is then shown that it hides, or could hide.
    pub fn diff(&self, selection: &Selection, all: bool, grant: Option<&Grant>) -> Result<Diff, UndoError> {
        let (history, snapshot) =
            (self.history_for(selection)?, grant.map(Grant::snapshot).transpose().map_err(io::Error::other)?);
        let is_open = |snapshot: &Snapshot, path: &[u8]| {
            snapshot.rules.decide(path, Need::Read).is_allowed() && secrets::suspect(snapshot, path).is_none()
        };
        let scope = Scope::of(&history, selection, self.workspace(), false)?;
        Ok(diff::diff(&scope, self.workspace(), self.classes(), all, |path| {
            snapshot.iter().all(|it| is_open(it, path))
        }))
    }

    /// Takes changes back. Unless it is forced, a later change that overlaps with them stops it before it has begun.
    pub fn undo(&self, selection: &Selection, options: UndoOptions) -> Result<Undone, UndoError> {
        self.take_back(Kind::Undo, options, |history| Scope::of(history, selection, self.workspace(), true))
    }

    /// Takes back the latest undo that still stands.
    pub fn redo(&self, options: UndoOptions) -> Result<Undone, UndoError> {
        self.take_back(Kind::Redo, options, |history| {
            let is_undo = |record: &Record| record.about.kind == Kind::Undo && history.stands(record);
            Scope::around(history, &[history.records.iter().rposition(is_undo).ok_or(UndoError::NoUndo)?].into(), true)
        })
    }

    /// Takes back [`Which::All`] of some changes, made under `grant`. Unless it is forced, all comes back or nothing.
    pub(crate) fn reset(&self, selection: &Selection, force: bool, grant: &Grant) -> Result<Undone, UndoError> {
        let Some(store) = self.store.as_ref().filter(|_| selection.among.iter().any(|ids| !ids.is_empty())) else {
            return Ok(Undone { is_whole: true, ..Undone::default() });
        };
        let (_alone, history) = (store.lock("undo")?, self.history_for(selection)?);
        let options = UndoOptions { force, ..UndoOptions::default() };
        Request { store, kind: Kind::Undo, options, reset: Some(grant), classes: self.classes() }.carry_out(Scope::of(
            &history,
            selection,
            self.workspace(),
            true,
        )?)
    }

    fn take_back(
        &self,
        kind: Kind,
        options: UndoOptions,
        scope: impl Fn(&History) -> Result<Scope, UndoError>,
    ) -> Result<Undone, UndoError> {
        let store = self.store.as_ref().ok_or(UndoError::NoChange)?;
        let _alone = store.folder.exists().then(|| store.lock("undo")).transpose()?;
        let history = self.history()?;
        Request { store, kind, options, reset: None, classes: self.classes() }.carry_out(scope(&history)?)
    }

    /// How many changes are stored for this workspace, and how many bytes they take.
    pub fn usage(&self) -> io::Result<(usize, u64)> {
        self.store.as_ref().map_or(Ok((0, 0)), Store::usage)
    }

    /// Removes one workspace's changes, or every one's, that ended up to `before` or have expired. Gives the bytes freed.
    pub fn prune(host: &Host, workspace: Option<&Path>, before: SystemTime) -> io::Result<u64> {
        let store = Store::of(host, workspace.map(fs::resolve).as_deref(), Retention::default());
        store.map_or(Ok(0), |store| store.prune(workspace.is_none(), before))
    }
}
