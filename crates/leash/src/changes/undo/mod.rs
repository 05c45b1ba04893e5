//! Taking changes back. An undo is a change like any other, with a journal of its own, so it too can be taken back.

mod apply;
mod history;
mod plan;
mod repository;

use std::io;
use std::path::Path;

use envelope_types::{Denial, FileChange, ToolEnvelope};
use rustix::fs::{FlockOperation, flock};

pub(super) use self::history::History;
pub use self::history::Selection;
use self::plan::Plan;
use super::class::Classes;
use super::contents::Contents;
use super::format::{About, Kind};
use super::journal::Journal;
use super::store::{Record, Store};
use super::summary::shown;
use crate::fs;
use crate::git::Repository;
use crate::guard::host_runs;
use crate::host::Host;
use crate::permissions::Grant;
use crate::text::some_of;

/// What an undo did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Undone {
    /// The undo's own id.
    pub id: String,
    /// The changes that it took back, oldest first.
    pub undoes: Vec<String>,
    /// What it did to files and links, as a command's result would list it.
    pub changes: Vec<FileChange>,
    /// How many more there were.
    pub changes_dropped: u64,
    /// How many were git's own, ignored, or outside the workspace.
    pub changes_unlisted: u64,
    /// The paths that were left as they are, because they have changed since.
    pub left: Vec<String>,
    /// The paths that could not be brought back, because their content was not kept.
    pub lost: Vec<String>,
    /// Whether all came back that git does not ignore.
    pub is_whole: bool,
    /// For an agent's undo: what it would have left for the host to run, which has been disarmed.
    pub denials: Vec<Denial>,
    /// What the owner should know. It includes sentences on `left` and `lost`.
    pub notes: Vec<String>,
}

/// Why nothing was taken back, or not everything.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// No change is kept, or all have been undone.
    #[error("no change stands in this workspace")]
    NoChange,
    /// There is no undo to take back.
    #[error("no undo stands in this workspace")]
    NoUndo,
    /// No change has this id.
    #[error("this workspace has no change {:?}; it may have been pruned, and `leash-cli log` lists the ids", envelope_types::abridge(.0, 64))]
    Unknown(String),
    /// It has been taken back already.
    #[error("change {0} has been undone already")]
    Undone(String),
    /// Its command has not ended.
    #[error("the command of change {0} still runs; end it first, or name an earlier change")]
    Running(String),
    /// Its command was not observed, or nothing could be stored.
    #[error(
        "what command {0} changed was not recorded, because it ran with --unbridled, with no listener or with no room; \
         earlier changes can be named by the ids that `leash-cli log` lists"
    )]
    Unrecorded(String),
    /// These paths have changed since. Nothing was touched.
    #[error("nothing was undone, because this has changed since: {}", .0.iter().take(50).cloned().collect::<Vec<_>>().join(", "))]
    Conflict(Vec<String>),
    /// The grant does not let a command change these paths. Nothing was touched.
    #[error("nothing was undone, because the grant does not allow changing {}", some_of(.0))]
    Refused(Vec<String>),
    /// It failed half way, and can be run again.
    #[error("cannot restore {path}: {source}; nothing is lost, and running this again finishes it")]
    Stopped {
        /// Where.
        path: String,
        /// What the system said.
        source: io::Error,
    },
    /// The stored changes could not be read or added to. Nothing was touched.
    #[error("cannot use the stored changes: {0}")]
    Store(#[from] io::Error),
}

impl UndoError {
    /// A short name for the kind of failure, for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoChange | Self::NoUndo | Self::Unknown(_) | Self::Undone(_) => "no_change",
            Self::Running(_) => "running",
            Self::Unrecorded(_) => "unrecorded",
            Self::Conflict(_) => "conflict",
            Self::Refused(_) => "refused",
            Self::Stopped { .. } | Self::Store(_) => "system",
        }
    }
}

pub(super) struct Request<'a> {
    pub(super) host: &'a Host,
    pub(super) workspace: Option<&'a Path>,
    pub(super) store: &'a Store,
    pub(super) history: &'a History,
    pub(super) kind: Kind,
    pub(super) force: bool,
    /// An agent's.
    pub(super) grant: Option<&'a Grant>,
}

impl Request<'_> {
    fn shown<'p>(&self, paths: impl IntoIterator<Item = &'p Vec<u8>>) -> Vec<String> {
        paths.into_iter().map(|path| shown(self.workspace.map(fs::bytes), path)).collect()
    }

    /// The selected changes with the undos that are part of them, and with earlier tries at this one.
    fn gather(&self, places: &[usize], about: &mut About) -> Result<Vec<usize>, UndoError> {
        let records = &self.history.records;
        for record in places.iter().map(|at| &records[*at]) {
            let id = record.id.clone();
            match record.about.kind {
                _ if record.is_running => return Err(UndoError::Running(id)),
                _ if !self.history.stands(record) => return Err(UndoError::Undone(id)),
                Kind::Unrecorded if places.len() == 1 => return Err(UndoError::Unrecorded(id)),
                _ => about.undoes.push(id),
            }
        }
        let is_a_try = |record: &&Record| {
            let has_the_aim = record.about.undoes.iter().any(|id| about.undoes.contains(id));
            has_the_aim && record.is_cut_short() && self.history.stands(record)
        };
        about.resumes = records.iter().filter(is_a_try).map(|record| record.id.clone()).collect();
        let parts: Vec<_> = places.iter().flat_map(|at| &records[*at].about.resumes).chain(&about.resumes).collect();
        Ok((0..records.len()).filter(|at| places.contains(at) || parts.contains(&&records[*at].id)).collect())
    }

    pub(super) fn carry_out(&self, places: &[usize]) -> Result<Undone, UndoError> {
        let mut about = About { kind: self.kind, ..About::default() };
        let places = self.gather(places, &mut about)?;
        let records = &self.history.records[places[0]..];
        let places: Vec<_> = places.iter().map(|at| at - places[0]).collect();
        for root in places.iter().flat_map(|at| &records[*at].about.roots) {
            about.roots.extend((!about.roots.contains(root)).then(|| root.clone()));
        }
        // No command moves a folder meanwhile, so what is judged is what is changed.
        let turn = self.grant.map(|grant| grant.spec().private.open_lock()).transpose()?;
        turn.iter().try_for_each(|turn| flock(turn, FlockOperation::LockExclusive)).map_err(io::Error::from)?;
        let snapshot = self.grant.map(Grant::snapshot).transpose().map_err(io::Error::other)?;

        let mut contents = Contents::of(records)?;
        let mut plan = Plan::new(records, &places, &about.roots, &mut contents, self.force)?;
        if !plan.conflicts.is_empty() && !self.force {
            return Err(UndoError::Conflict(self.shown(&plan.conflicts)));
        }
        let refused = snapshot.as_ref().map(|snapshot| plan.refused_by(snapshot, &contents)).unwrap_or_default();
        if !refused.is_empty() {
            return Err(UndoError::Refused(self.shown(&refused)));
        }

        let repository = self.workspace.and_then(|workspace| Repository::find(self.host, workspace).ok()?);
        let classes = Classes::new(self.host, self.workspace, repository.as_ref());
        let (undoes, roots) = (about.undoes.clone(), about.roots.clone());
        let journal = Journal::for_undo(about, self.workspace, classes, self.store.clone())?;
        let (id, folder) = journal.place().unwrap_or_default();
        contents.folders.push(folder);
        let applied = apply::apply(&mut plan, &roots, &contents, &journal, &id);
        let changed: Vec<_> = plan.targets.keys().map(|path| fs::from_bytes(path).to_owned()).collect();
        let review = snapshot.map(|snapshot| host_runs::review(&snapshot, &changed, true)).unwrap_or_default();
        if let Err((path, source)) = applied {
            journal.abandon();
            return Err(UndoError::Stopped { path: shown(self.workspace.map(fs::bytes), &path), source });
        }
        journal.finish();
        let mut envelope = ToolEnvelope::default();
        journal.fill(&mut envelope);
        let mut undone = Undone {
            id,
            undoes,
            changes: envelope.changes,
            changes_dropped: envelope.changes_dropped,
            changes_unlisted: envelope.changes_unlisted,
            left: self.shown(&plan.left),
            lost: self.shown(&plan.lost),
            is_whole: plan.is_whole,
            denials: review.denials,
            notes: review.notes,
        };
        undone.explain(places.iter().map(|at| &records[*at]), &self.shown(&plan.conflicts), &self.shown(&plan.spared));
        Ok(undone)
    }
}

impl Undone {
    fn explain<'a>(&mut self, records: impl Iterator<Item = &'a Record>, forced: &[String], spared: &[String]) {
        for Record { id, about, .. } in records {
            if about.kind == Kind::Unrecorded || about.unseen > 0 {
                self.is_whole = false;
                self.notes.push(format!("Not all that command {id} changed was recorded, and the rest stays."));
            } else if about.kind == Kind::Command && about.ended.is_none() {
                self.notes.push(format!(
                    "The record of {id} was cut short, so a later edit to its files may have been taken for its own. \
                     `leash-cli redo` brings that back."
                ));
            }
        }
        let remarks = [
            (&self.left[..], "Left as it is, because it has changed since or holds other files"),
            (
                &self.lost,
                "Not brought back, because its content was not kept (over [undo] max_size, no room, or pruned)",
            ),
            (spared, "Not removed, because it may hold what could not be brought back"),
            (forced, "Replaced though it had changed since, which `leash-cli redo` takes back"),
        ];
        let remarks = remarks.into_iter().filter(|(paths, _)| !paths.is_empty());
        self.notes.extend(remarks.map(|(paths, what)| format!("{what}: {}.", some_of(paths))));
        if forced.is_empty() && !(self.left.is_empty() && spared.is_empty()) {
            self.notes
                .push("To replace or remove such files too, run `leash-cli redo` and then undo with --force.".into());
        }
    }
}
