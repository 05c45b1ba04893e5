//! Taking changes back. An undo is a change like any other, with a journal of its own, so it too can be taken back.

mod apply;
mod fill;
mod groups;
mod host_tmp;
mod in_use;
mod plan;
mod repository;
mod within;

use std::collections::BTreeSet;
use std::io;

use envelope_types::{Denial, FileChange, ToolEnvelope};
use rustix::fs::{FlockOperation, flock};

use self::host_tmp::HostTmp;
use self::plan::{Plan, Why};
use super::class::{Class, Classes};
use super::contents::Contents;
use super::effect::Effect;
use super::error::UndoError;
use super::format::{About, Kind};
use super::journal::Journal;
use super::scope::{Change, Scope};
use super::state::Name;
use super::store::Store;
use super::summary::{shown, summary};
use crate::fs;
use crate::guard::host_runs;
use crate::permissions::Grant;
use crate::text::some_of;

/// How to take changes back.
#[derive(Clone, Copy, Debug, Default)]
pub struct UndoOptions<'a> {
    /// Also replace what has changed since. That is kept, so a redo brings it back.
    pub force: bool,
    /// Only say what would be done.
    pub dry_run: bool,
    /// For an agent: do only what a command under this grant could.
    pub within: Option<&'a Grant>,
}

/// What an undo did, or would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Undone {
    /// The undo's own id. Empty for a dry run.
    pub id: String,
    /// The changes that it took back, or for a redo made again, oldest first.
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
    /// Whether all old content is back, rebuildable folders aside.
    pub is_whole: bool,
    /// For an agent's undo: what it would have left for the host to run, which has been disarmed.
    pub denials: Vec<Denial>,
    /// What the owner should know. It includes sentences on `left` and `lost`.
    pub notes: Vec<String>,
}

pub(super) struct Request<'a> {
    pub(super) store: &'a Store,
    pub(super) kind: Kind,
    pub(super) options: UndoOptions<'a>,
    /// For a reset, its sandbox's grant. What has been undone already is then gone through too, with its undo.
    pub(super) reset: Option<&'a Grant>,
    pub(super) classes: Classes,
}

/// The first and last numbers of each run of chosen entries.
fn runs(chosen: &[bool]) -> Vec<[usize; 2]> {
    let mut start = 0;
    let run = |run: &[bool]| {
        start += run.len();
        run[0].then(|| [start - run.len(), start - 1])
    };
    chosen.chunk_by(|a, b| a == b).filter_map(run).collect()
}

impl Request<'_> {
    fn shown<'p>(&self, paths: impl IntoIterator<Item = &'p Name>) -> Vec<String> {
        paths.into_iter().map(|path| shown(self.store.workspace.as_deref(), path)).collect()
    }

    /// Says what the undo is about. It also chooses the undos that are part of that, and earlier tries at this one.
    fn aim(&self, scope: &mut Scope) -> Result<About, UndoError> {
        let mut about = About { kind: self.kind, workspace: self.store.workspace.clone(), ..About::default() };
        let (history, is_alone) = (scope.history, scope.selected().count() == 1);
        for Change { record, entries, chosen } in scope.selected() {
            let (id, stands) =
                (record.id.clone(), |number: usize| !entries[number].is_same && !history.is_taken_back(record, number));
            match record.about.kind {
                _ if record.is_running => return Err(UndoError::Running(id)),
                _ if !history.stands(record) && self.reset.is_none() => return Err(UndoError::Undone(id)),
                Kind::Unrecorded if is_alone => return Err(UndoError::Unrecorded(id)),
                _ if record.is_pruned() && is_alone => return Err(UndoError::Pruned(id)),
                _ if (0..entries.len()).all(|number| chosen[number] || !stands(number)) => about.undoes.push(id),
                _ => about.parts.extend(Some((id, runs(chosen))).filter(|(_, runs)| !runs.is_empty())),
            }
        }
        let records = history.records.iter().filter(|record| record.is_cut_short() && history.stands(record));
        let tries = records.filter(|record| record.about.aims().any(|id| about.aims().any(|aim| aim == id)));
        about.resumes = tries.map(|record| record.id.clone()).collect();
        let parts = Vec::from_iter(
            scope.selected().flat_map(|change| &change.record.about.resumes).chain(&about.resumes).cloned(),
        );
        scope.add(&parts)?;
        about.roots = BTreeSet::from_iter(scope.selected().flat_map(|change| change.record.about.roots.clone()))
            .into_iter()
            .collect();
        Ok(about)
    }

    fn plan(&self, scope: &mut Scope, roots: &[Name], contents: &mut Contents) -> Plan {
        let (force, mut unmoved) = (self.options.force, Vec::new());
        // A folder that cannot come back stays where it is, which changes the paths of all that it holds.
        let mut plan = loop {
            match Plan::new(scope, roots, contents, force) {
                Ok(plan) => break plan,
                Err(blocked) => {
                    for (at, number) in blocked {
                        let Change { entries, chosen, .. } = &mut scope.changes[at as usize];
                        let ends = number as usize - 1..=number as usize;
                        unmoved.extend(entries[ends.clone()].iter().map(|end| (end.path.clone(), end.class)));
                        chosen[ends].fill(false);
                    }
                }
            }
        };
        unmoved.into_iter().for_each(|(path, class)| plan.leave(path, class, true));
        let git_folder = self.classes.git_folder.as_deref();
        git_folder.into_iter().for_each(|folder| repository::restore_refs(&mut plan, scope, folder, contents, force));
        groups::hold_together(&mut plan, scope, contents, force);
        repository::spare_objects(&mut plan, scope, contents);
        let is_unknown = |change: &Change| {
            change.record.is_torn || change.record.is_pruned() || change.record.about.kind == Kind::Unrecorded
        };
        plan.is_unknown = scope.selected().any(is_unknown);
        (!force).then(|| plan.spare_added());
        plan
    }

    pub(super) fn carry_out(self, mut scope: Scope) -> Result<Undone, UndoError> {
        let (UndoOptions { force, dry_run, within }, about) = (self.options, self.aim(&mut scope)?);
        // No command moves a folder meanwhile, so what is judged is what is changed.
        let lock = within.map(|grant| grant.spec().private.open_lock()).transpose()?;
        lock.iter().try_for_each(|lock| flock(lock, FlockOperation::LockExclusive)).map_err(io::Error::from)?;
        let snapshot = within.map(Grant::snapshot).transpose().map_err(io::Error::other)?;

        let (mut contents, workspace) = (scope.contents(), self.store.workspace.as_deref());
        let mut plan = self.plan(&mut scope, &about.roots, &mut contents);
        if !plan.conflicts.is_empty() && !force {
            return Err(UndoError::Conflict(self.shown(&plan.conflicts)));
        }
        let tmp = HostTmp::of(&plan, &about.roots, within.or(self.reset))?;
        let mut refused = tmp.taken();
        refused.extend(snapshot.iter().flat_map(|snapshot| within::refused(&plan, snapshot, &contents, &tmp)));
        if !refused.is_empty() {
            return Err(UndoError::Refused(self.shown(&refused)));
        }
        in_use::check(&mut plan, workspace)?;
        let is_inexact = self.reset.is_some() && (plan.is_unknown || !plan.missing.is_empty());
        // What a part leaves out would count as taken back, and an undo of the rest would pass over it in silence.
        let is_half_a_part = !about.parts.is_empty() && !plan.missing.is_empty() && !plan.is_whole();
        if (is_inexact || is_half_a_part) && !force {
            return Err(UndoError::Incomplete(self.shown(plan.missing.keys())));
        }
        let fills = fill::choose(&plan, &about.roots, workspace, &contents)?;
        let mut undone = self.explain(&scope, &about, &plan);
        undone.is_whole &= !is_inexact;
        drop(scope);
        if dry_run {
            let moves = plan.targets.iter().filter_map(|target| target.arrives.as_ref().zip(target.goal.as_ref()));
            undone.notes.extend(moves.map(|(from, to)| {
                format!("It would move {}/ back to {}/.", shown(workspace, from), shown(workspace, to))
            }));
            let effects = plan
                .targets
                .into_iter()
                .filter_map(|it| Some((it.goal.or(it.real)?, Effect::new(it.class, it.now, it.want))));
            return Ok(undone.with_changes(summary(workspace, &effects.collect(), None, &self.classes)));
        }

        let changed = snapshot.iter().flat_map(|_| &plan.targets).filter_map(|target| target.goal.as_ref());
        let changed = Vec::from_iter(changed.map(|path| fs::from_bytes(path).to_owned()));
        let (roots, journal) =
            (about.roots.clone(), Journal::for_undo(about, self.classes.afresh(), self.store.clone())?);
        undone.id = journal.id().unwrap_or_default();
        let explained: BTreeSet<Name> = plan.missing.into_keys().collect();
        let applied = apply::apply(plan.targets, fills, &roots, contents, &journal, &undone.id);
        tmp.note_restored();
        let review = snapshot.map(|snapshot| host_runs::review(&snapshot, &changed, true)).unwrap_or_default();
        let mut not_empty = applied.map_err(|(path, source)| {
            journal.abandon();
            UndoError::Stopped { path: shown(workspace, &path), source }
        })?;
        not_empty.retain(|folder| {
            !explained
                .range(folder.clone()..)
                .take_while(|it| it.starts_with(folder))
                .any(|it| it.get(folder.len()) == Some(&b'/'))
        });
        if !not_empty.is_empty() {
            undone
                .notes
                .push(format!("Not removed, because it holds other files: {}.", some_of(&self.shown(&not_empty))));
            undone.left.extend(self.shown(&not_empty));
        }
        journal.finish();
        let mut envelope = ToolEnvelope::default();
        journal.fill(&mut envelope);
        undone.notes.extend(review.notes);
        Ok(Undone { denials: review.denials, ..undone.with_changes(envelope) })
    }

    fn explain(&self, scope: &Scope, about: &About, plan: &Plan) -> Undone {
        let (mut notes, mut undoes) = (Vec::new(), Vec::new());
        for Change { record, .. } in scope.selected().filter(|change| about.aims().any(|id| *id == change.record.id)) {
            let id = &record.id;
            undoes.extend(if self.kind == Kind::Redo {
                record.about.aims().cloned().collect()
            } else {
                vec![id.clone()]
            });
            if record.is_pruned() {
                notes.push(format!("Change {id} has been pruned, and what it did stays."));
            } else if record.about.kind == Kind::Unrecorded || record.is_torn {
                notes.push(format!("Not all that command {id} changed was recorded, and the rest stays."));
            } else if record.about.kind == Kind::Command && record.about.ended.is_none() {
                notes.push(format!(
                    "The record of {id} was cut short, so a later edit to its files may have been taken for its own. \
                     `leash-cli redo` brings that back."
                ));
            }
        }
        let named = |wanted: Why| {
            let missing = plan.missing.iter().filter(|(_, it)| it.why == wanted && it.class != Class::Rebuildable);
            self.shown(missing.map(|(path, _)| path))
        };
        let [left, lost, spared] = [Why::Changed, Why::Lost, Why::Spared].map(named);
        let forced = self.shown(plan.conflicts.iter().filter(|path| !plan.missing.contains_key(*path)));
        let stale = plan.missing.values().filter(|missing| missing.class == Class::Rebuildable).count();
        for (paths, what) in [
            (&left, "Left as it is, because it has changed since"),
            (&lost, "Not brought back, because its content was not kept (too large, no room, or pruned)"),
            (&spared, "Not removed, because it may hold what could not be brought back"),
            (&self.shown(&plan.merged), "Merged with the edits made since"),
            (&forced, "Replaced though it had changed since, which `leash-cli redo` takes back"),
        ] {
            notes.extend((!paths.is_empty()).then(|| format!("{what}: {}.", some_of(paths))));
        }
        notes.extend(
            (stale > 0)
                .then(|| format!("{stale} paths in rebuildable folders stay as they are; build or install again.")),
        );
        if !(self.options.force || left.is_empty() && spared.is_empty()) {
            notes.push("To replace or remove such files too, run `leash-cli redo` and then undo with --force.".into());
        }
        Undone { undoes, left, lost, is_whole: plan.is_whole(), notes, ..Undone::default() }
    }
}

impl Undone {
    fn with_changes(mut self, envelope: ToolEnvelope) -> Self {
        let ToolEnvelope { changes, changes_dropped, changes_unlisted, disclosure, .. } = envelope;
        self.notes.extend(disclosure.notes);
        Self { changes, changes_dropped, changes_unlisted, ..self }
    }
}
