//! A place in the list of a sandbox's changes. Nothing is copied or scanned, so going back costs what has changed.

use std::sync::atomic::Ordering::SeqCst;

use super::Sandbox;
use crate::changes::{Selection, UndoError, Undone, Which};
use crate::lock;

/// The state of a sandbox's files at one time, as far as its own commands change them.
///
/// From the first checkpoint on, changes in scratch are recorded too. Right after taking one, call
/// [`close_change`](crate::Handle::close_change) on each command that still runs.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    sandbox: Sandbox,
    place: usize,
    /// The reset that has led back to this state, which may lie behind the place.
    reset: Option<String>,
}

impl Checkpoint {
    /// The present state.
    pub fn new(sandbox: &Sandbox) -> Self {
        sandbox.0.records_scratch.store(true, SeqCst);
        Self { sandbox: sandbox.clone(), place: lock(&sandbox.0.change_ids).len(), reset: None }
    }

    /// The changes and undos between this and a later checkpoint of the same sandbox.
    pub fn until(&self, later: &Self) -> Selection {
        let mut ids = lock(&self.sandbox.0.change_ids).get(self.place..later.place).unwrap_or_default().to_vec();
        ids.retain(|id| !id.is_empty() && Some(id) != self.reset.as_ref());
        Selection { which: Which::All, among: Some(ids), paths: vec![] }
    }

    /// Goes back to this state from `now`. Unless it is forced, all comes back or nothing is touched.
    pub fn reset(&mut self, now: &Self, force: bool) -> Result<Undone, UndoError> {
        let undone = self.sandbox.change_log().reset(&self.until(now), force, &self.sandbox.grant())?;
        // The next reset need not go through these changes again.
        if undone.is_whole {
            (self.place, self.reset) = (now.place, Some(undone.id.clone()));
        }
        Ok(undone)
    }
}
