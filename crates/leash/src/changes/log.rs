//! A workspace's stored changes, for the owner and for the agent.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use envelope_types::FileChange;

use super::class::Class;
use super::contents::{Contents, FileDiff};
use super::format::Kind;
use super::state::State;
use super::store::{Record, Store};
use super::summary::{relative, shown};
use super::undo::{History, Request, Selection, UndoError, Undone};
use crate::fs;
use crate::fs::below;
use crate::grant::Retention;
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

/// All that one command changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangeSet {
    /// The `change_id` of its result.
    pub id: String,
    /// When the command ended, or last changed something.
    pub time: SystemTime,
    /// The `changes` of its result. Empty until it has ended.
    pub changes: Vec<FileChange>,
    /// It has not been undone.
    pub stands: bool,
    /// The command has not ended.
    pub is_running: bool,
}

/// The net effect of some changes on the files and links that results list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diff {
    /// The changes, oldest first.
    pub ids: Vec<String>,
    /// By path.
    pub files: Vec<FileDiff>,
    /// What is not shown as it was.
    pub notes: Vec<String>,
}

impl ChangeLog {
    /// The changes of a workspace, or of commands that had none. `retention` applies to what an undo adds.
    pub fn new(host: &Host, workspace: Option<&Path>, retention: Retention) -> Self {
        let workspace = workspace.map(fs::resolve);
        Self { host: host.clone(), store: Store::of(host, workspace.as_deref(), retention), workspace }
    }

    fn history(&self) -> io::Result<History> {
        let records = self.store.as_ref().map_or(Ok(vec![]), |store| store.records(false))?;
        let mut undone = HashSet::new();
        for record in records.iter().rev().filter(|record| record.about.ended.is_some()) {
            if !undone.contains(&record.id) {
                undone.extend(record.about.undoes.iter().cloned());
            }
            // Whatever becomes of the undo that finished them, these count as part of it.
            undone.extend(record.about.resumes.iter().cloned());
        }
        Ok(History { records, undone })
    }

    pub(super) fn undone(&self) -> HashSet<String> {
        self.history().map(|history| history.undone).unwrap_or_default()
    }

    /// The commands' changes, oldest first.
    pub fn list(&self) -> io::Result<Vec<ChangeSet>> {
        let history = self.history()?;
        let commands = history.records.iter().filter(|record| record.about.kind == Kind::Command);
        let described = commands.map(|record| ChangeSet {
            id: record.id.clone(),
            time: SystemTime::UNIX_EPOCH + Duration::from_micros(record.time),
            changes: record.about.changes.clone(),
            stands: history.stands(record),
            is_running: record.is_running,
        });
        Ok(described.collect())
    }

    /// The ids of the changes to a path, or to anything below it, whether results list it or not.
    pub fn touching(&self, path: &Path) -> io::Result<HashSet<String>> {
        let mut ids = HashSet::new();
        for record in self.history()?.records {
            if record.entries()?.iter().any(|entry| !entry.is_same && below(fs::bytes(path), &entry.path.0).is_some()) {
                ids.insert(record.id);
            }
        }
        Ok(ids)
    }

    /// What the selected changes did. Those of a command that still runs are shown as they are now.
    pub fn diff(&self, selection: &Selection) -> Result<Diff, UndoError> {
        let history = self.history()?;
        let places = history.select(selection, false)?;
        let mut contents = Contents::of(&history.records[places[0]..])?;
        let (workspace, mut diff) = (self.workspace.as_deref().map(fs::bytes), Diff::default());
        let mut net = BTreeMap::<Vec<u8>, ((State, usize), (Option<State>, usize))>::new();
        for (record, near) in places.iter().map(|at| (&history.records[*at], at - places[0])) {
            diff.ids.push(record.id.clone());
            diff.notes.extend(
                (record.about.kind == Kind::Unrecorded).then(|| UndoError::Unrecorded(record.id.clone()).to_string()),
            );
            for entry in record.entries()?.into_iter().filter(|entry| entry.class == Class::Source && !entry.is_same) {
                let now = contents.look_again(&entry.path.0, entry.after.as_ref(), false);
                net.entry(entry.path.0).or_insert(((entry.before, near), (None, 0))).1 =
                    (entry.after.or(now), near + 1);
            }
        }
        let (mut edited, mut outside) = (vec![], vec![]);
        for (path, ((before, first), (after, last))) in net {
            let (before, mut after) =
                (contents.version(&before, first), after.and_then(|after| contents.version(&after, last)));
            if after.as_ref().is_some_and(|after| after.content.is_none())
                && let Some(now) = contents.look(&path).and_then(|now| contents.version(&now, last))
                && now.content.is_some()
            {
                edited.push(shown(workspace, &path));
                after = Some(now);
            }
            let is_same = before == after && before.as_ref().is_none_or(|before| before.content.is_some());
            match relative(workspace, &path) {
                _ if is_same => {}
                Some(relative) => diff.files.push(FileDiff { path: fs::from_bytes(relative).into(), before, after }),
                None => outside.push(shown(None, &path)),
            }
        }
        let remarks =
            [(edited, "Changed since, and shown as it is now"), (outside, "Also changed, outside the workspace")];
        let remarks = remarks.into_iter().filter(|(paths, _)| !paths.is_empty());
        diff.notes.extend(remarks.map(|(paths, what)| format!("{what}: {}.", crate::text::some_of(&paths))));
        Ok(diff)
    }

    /// Takes changes back. Unless `force` is set, a later change to one of their paths stops it before it has begun.
    pub fn undo(&self, selection: &Selection, force: bool) -> Result<Undone, UndoError> {
        self.take_back(Kind::Undo, force, None, |history| history.select(selection, true))
    }

    /// Like [`undo`](Self::undo), for an agent: never forced, and only if a command under `grant` could do the same.
    pub fn undo_within(&self, selection: &Selection, grant: &Grant) -> Result<Undone, UndoError> {
        self.take_back(Kind::Undo, false, Some(grant), |history| history.select(selection, true))
    }

    /// Takes back the latest undo that still stands.
    pub fn redo(&self, force: bool) -> Result<Undone, UndoError> {
        self.take_back(Kind::Redo, force, None, |history| {
            let is_undo = |record: &Record| record.about.kind == Kind::Undo && history.stands(record);
            Ok(vec![history.records.iter().rposition(is_undo).ok_or(UndoError::NoUndo)?])
        })
    }

    fn take_back(
        &self,
        kind: Kind,
        force: bool,
        grant: Option<&Grant>,
        select: impl Fn(&History) -> Result<Vec<usize>, UndoError>,
    ) -> Result<Undone, UndoError> {
        // This also fails where there is no folder to hold the lock.
        select(&self.history()?)?;
        let store = self.store.as_ref().ok_or(UndoError::NoChange)?;
        let _alone = store.lock("undo")?;
        let history = self.history()?;
        let (places, workspace) = (select(&history)?, self.workspace.as_deref());
        Request { host: &self.host, workspace, store, history: &history, kind, force, grant }.carry_out(&places)
    }

    /// How many changes are stored for this workspace, and how many bytes they take.
    pub fn usage(&self) -> io::Result<(usize, u64)> {
        self.store.as_ref().map_or(Ok((0, 0)), Store::usage)
    }

    /// Removes every workspace's changes that ended up to `before`, or have expired. Gives the bytes freed.
    pub fn prune(host: &Host, before: SystemTime) -> io::Result<u64> {
        // No workspace has this key, so each change expires by its own age.
        let store = Store::of(host, Some("every workspace".as_ref()), Retention::default());
        store.map_or(Ok(0), |store| store.prune(before))
    }
}
