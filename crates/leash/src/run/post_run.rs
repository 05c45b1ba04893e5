//! What is done once a command has ended: the look at what it has left for the host to run, and the end of its journal.

use std::sync::{Arc, OnceLock};

use super::interceptor::Interceptor;
use crate::changes::Journal;
use crate::core::mediator::Mediator;
use crate::guard::drafts::Drafts;
use crate::guard::{Snapshot, host_runs};
use crate::records::Records;

/// The child and the interceptor's thread both hold this. So if nobody waits for the command, the look is still
/// taken, once its last process has ended.
pub(super) struct PostRun {
    snapshot: Arc<Snapshot>,
    records: Arc<Records>,
    drafts: Arc<Drafts>,
    cleanup: Option<Box<dyn Fn() + Send + Sync>>,
    /// Nothing if the command's changes are not seen.
    journal: Option<Arc<Journal>>,
    notes: OnceLock<Vec<String>>,
}

impl PostRun {
    pub(super) fn of(interceptor: &Interceptor, mediator: Option<&Mediator>) -> Arc<Self> {
        Arc::new(Self {
            snapshot: interceptor.snapshot.clone(),
            records: interceptor.records.clone(),
            drafts: interceptor.drafts.clone(),
            cleanup: mediator.map(|mediator| Box::new(mediator.cleanup()) as _),
            journal: interceptor.journal.clone(),
            notes: OnceLock::new(),
        })
    }

    /// Disarms and records what git would run, and gives the notes on the rest.
    pub(super) fn review(&self) -> &[String] {
        self.notes.get_or_init(|| {
            self.cleanup.iter().for_each(|cleanup| cleanup());
            self.drafts.finish();
            self.records.settle();
            let (changed, is_complete) = self.records.changed_paths();
            let review = host_runs::review(&self.snapshot, &changed, is_complete && self.journal.is_some());
            review.denials.into_iter().for_each(|denial| self.records.add(denial));
            self.journal.iter().for_each(|journal| journal.finish());
            review.notes
        })
    }
}

impl std::fmt::Debug for PostRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PostRun").finish_non_exhaustive()
    }
}

impl Drop for PostRun {
    fn drop(&mut self) {
        self.review();
    }
}
