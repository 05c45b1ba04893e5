//! What is done once a command has ended: the look at what it has left for the host to run, and the end of its journal.

use std::sync::{Arc, OnceLock};

use crate::changes::Journal;
use crate::grant::Snapshot;
use crate::linux::intercept::{Context, Drafts, Objects};
use crate::records::Records;

/// The child and the interceptor's thread both hold this. So if nobody waits for the command, the look is still
/// taken, once its last process has ended.
#[derive(Debug)]
pub(super) struct Aftermath {
    snapshot: Arc<Snapshot>,
    records: Arc<Records>,
    drafts: Arc<Drafts>,
    objects: Arc<Objects>,
    /// Nothing if the command's changes are not seen.
    journal: Option<Arc<Journal>>,
    notes: OnceLock<Vec<String>>,
}

impl Aftermath {
    pub(super) fn of(context: &Context) -> Arc<Self> {
        Arc::new(Self {
            snapshot: context.snapshot.clone(),
            records: context.records.clone(),
            drafts: context.drafts.clone(),
            objects: context.objects.clone(),
            journal: context.journal.clone(),
            notes: OnceLock::new(),
        })
    }

    /// Disarms and records what git would run, and gives the notes on the rest.
    pub(super) fn review(&self) -> &[String] {
        self.notes.get_or_init(|| {
            self.objects.remove_all();
            self.drafts.finish();
            self.records.settle();
            let (changed, is_complete) = self.records.changed_paths();
            let review = self.snapshot.review(&changed, is_complete && self.journal.is_some());
            review.denials.into_iter().for_each(|denial| self.records.add(denial));
            self.journal.iter().for_each(|journal| journal.finish());
            review.notes
        })
    }
}

impl Drop for Aftermath {
    fn drop(&mut self) {
        self.review();
    }
}
