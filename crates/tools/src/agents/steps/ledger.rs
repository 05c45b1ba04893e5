//! Cuts a run into steps, hands each on to be recorded, and adds them up.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, mpsc};

use envelope_types::{Denial, ToolEnvelope};
use leash::{ChangeSet, Handle};

use crate::changes::add_changes;
use crate::lock;

/// A command that the client started.
pub(super) const COMMAND: &str = "step";
/// What the client or one of its servers did by itself.
pub(super) const EDIT: &str = "edit";
/// What a step's processes did after it.
pub(super) const BACKGROUND: &str = "background";

/// One row of a run.
#[derive(Debug)]
pub struct Step {
    /// `step`, `edit` or `background`.
    pub tool: &'static str,
    pub command: Option<String>,
    /// With this step's own denials and changes. Only a command has an exit code.
    pub envelope: ToolEnvelope,
}

/// The denials of one process tree that have been passed on.
#[derive(Default)]
pub(super) struct Seen(Mutex<HashSet<u64>>);

impl Seen {
    pub(super) fn keep_new(&self, mut denials: Vec<Denial>) -> Vec<Denial> {
        let mut seen = lock(&self.0);
        let hasher = seen.hasher().clone();
        denials.retain(|denial| seen.insert(hasher.hash_one(denial.identity())));
        denials
    }
}

/// A process tree that may come to several rows.
pub(super) struct Account {
    pub(super) handle: Handle,
    pub(super) command: Option<String>,
    recorded: Seen,
    /// To the model.
    pub(super) told: Seen,
}

impl Account {
    pub(super) fn new(handle: Handle, command: Option<String>) -> Arc<Self> {
        Arc::new(Self { handle, command, recorded: Seen::default(), told: Seen::default() })
    }

    /// What it has changed since the last time, which may take reading files, with all its denials so far.
    pub(super) async fn close_change(&self) -> ToolEnvelope {
        let handle = self.handle.clone();
        let closed = tokio::task::spawn_blocking(move || handle.close_change()).await;
        closed.unwrap_or_default().with_denials(self.handle.denials())
    }
}

#[derive(Default)]
pub(in crate::agents) struct Ledger {
    /// The client and its servers, which change files with no shell. Locked while their changes are closed.
    pub(super) editors: tokio::sync::Mutex<Vec<Arc<Account>>>,
    /// The denials and notes of all rows.
    total: Mutex<ToolEnvelope>,
    /// The rows that changed something, without their denials.
    changes: Mutex<Vec<ToolEnvelope>>,
    rows: Mutex<Option<mpsc::Sender<Step>>>,
}

impl Ledger {
    /// Gives the rows, which end with the run.
    pub(super) fn open(&self) -> mpsc::Receiver<Step> {
        let (sender, rows) = mpsc::channel();
        *lock(&self.rows) = Some(sender);
        rows
    }

    /// Makes a step of what the client's own tools have done since the last one.
    pub(in crate::agents) async fn close_edits(self: &Arc<Self>) {
        let ledger = self.clone();
        // A request that is given up must not lose a change that has been closed.
        let close = async move {
            for editor in ledger.editors.lock().await.iter() {
                ledger.enter(EDIT, editor, editor.close_change().await);
            }
        };
        _ = tokio::spawn(close).await;
    }

    /// A command always gets a row, and the rest only if they did something.
    pub(super) fn enter(&self, tool: &'static str, account: &Account, mut envelope: ToolEnvelope) {
        let denials = account.recorded.keep_new(std::mem::take(&mut envelope.denials));
        (envelope.denied, envelope.denials) = (!denials.is_empty(), denials);
        if tool != COMMAND {
            (envelope.exit_code, envelope.duration_ms, envelope.timed_out) = (None, None, None);
        }
        let has_changed = crate::describe_changes(&envelope).is_some();
        lock(&self.changes).extend(has_changed.then(|| envelope.clone().with_denials(vec![])));
        if envelope.denied || has_changed {
            add(&mut lock(&self.total), &envelope);
        }
        if envelope.denied || has_changed || tool == COMMAND {
            self.send(Step { tool, command: account.command.clone(), envelope });
        }
    }

    pub(super) fn send(&self, step: Step) {
        if let Some(rows) = &*lock(&self.rows) {
            _ = rows.send(step);
        }
    }

    /// For a process tree's end, since these counts are of its whole life.
    pub(super) fn count_unlisted(&self, last: &ToolEnvelope) {
        let mut total = lock(&self.total);
        total.denials_dropped += last.denials_dropped;
        total.denials_quiet += last.denials_quiet;
    }

    /// The client's own envelope, with the denials, notes and net changes of the whole run. Steps that the owner has
    /// undone meanwhile are not among those changes.
    pub(super) fn close(&self, mut client: ToolEnvelope, run_id: &str, kept: &[ChangeSet]) -> ToolEnvelope {
        lock(&self.rows).take();
        let mut total = std::mem::take(&mut *lock(&self.total));
        let undone: HashSet<_> = kept.iter().filter(|set| !set.stands && !set.is_pruned).map(|set| &set.id).collect();
        for step in lock(&self.changes).iter().filter(|it| it.change_id.as_ref().is_none_or(|id| !undone.contains(id)))
        {
            add_changes(&mut total, step);
        }
        add_notes(&mut client, &total);
        (client.denials_dropped, client.denials_quiet) = (total.denials_dropped, total.denials_quiet);
        (client.changes_dropped, client.changes_unlisted) = (total.changes_dropped, total.changes_unlisted);
        (client.changes_ignored, client.changes_refs) = (total.changes_ignored, total.changes_refs);
        (client.changes, client.change_id) = (total.changes, total.change_id.map(|_| run_id.into()));
        client.with_denials(total.denials)
    }
}

fn add(total: &mut ToolEnvelope, step: &ToolEnvelope) {
    add_notes(total, step);
    for denial in &step.denials {
        match total.denials.iter().position(|known| known.identity() == denial.identity()) {
            Some(at) => total.denials[at].count += denial.count,
            None if total.denials.len() < ToolEnvelope::MAX_DENIALS => total.denials.push(denial.clone()),
            None => total.denials_dropped += 1,
        }
    }
}

fn add_notes(to: &mut ToolEnvelope, from: &ToolEnvelope) {
    for note in &from.disclosure.notes {
        if !to.disclosure.notes.contains(note) {
            to.disclosure.notes.push(note.clone());
        }
    }
}
