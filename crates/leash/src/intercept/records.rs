//! One command's denials, merged and bounded.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use envelope_types::{Denial, ToolEnvelope};

use crate::grant::Quiet;
use crate::lock;

/// Beyond this many dropped denials, repeats are no longer recognised, and count again.
const MAX_REMEMBERED: usize = 200_000;
const MAX_QUIET_NAMED: usize = 8;

#[derive(Debug)]
pub(crate) struct Records {
    quiet: Quiet,
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    listed: Vec<Denial>,
    places: HashMap<u64, usize>,
    dropped: u64,
    dropped_keys: HashSet<u64>,
    quiet: u64,
    quiet_targets: Vec<String>,
}

impl Records {
    pub(crate) fn new(quiet: Quiet) -> Self {
        Self { quiet, hasher: RandomState::new(), state: Mutex::default() }
    }

    /// Records a refusal. Call it before the program can learn of the refusal, so that its end cannot come first.
    pub(crate) fn add(&self, denial: Denial) {
        if self.quiet.has_name(denial.kind, &denial.target) {
            return self.add_quiet(denial.target);
        }
        let key = self.hasher.hash_one((denial.kind, &denial.target, denial.access));
        let state = &mut *lock(&self.state);
        if let Some(known) = state.places.get(&key).and_then(|&at| state.listed.get_mut(at)) {
            known.count += 1;
        } else if state.listed.len() < ToolEnvelope::MAX_DENIALS {
            state.places.insert(key, state.listed.len());
            state.listed.push(denial);
        } else if !state.dropped_keys.contains(&key) {
            state.dropped += 1;
            state.dropped_keys.extend((state.dropped_keys.len() < MAX_REMEMBERED).then_some(key));
        }
    }

    pub(crate) fn add_quiet(&self, target: String) {
        let mut state = lock(&self.state);
        state.quiet += 1;
        if state.quiet_targets.len() <= MAX_QUIET_NAMED && !state.quiet_targets.contains(&target) {
            state.quiet_targets.push(target);
        }
    }

    pub(crate) fn fill(&self, envelope: ToolEnvelope) -> ToolEnvelope {
        let state = lock(&self.state);
        let mut envelope = envelope.with_denials(state.listed.clone());
        (envelope.denials_dropped, envelope.denials_quiet) = (state.dropped, state.quiet);
        envelope
    }

    /// For a command that failed, since a quiet refusal may be the cause.
    pub(crate) fn quiet_note(&self) -> Option<String> {
        let state = lock(&self.state);
        let (named, more) = state.quiet_targets.split_at(state.quiet_targets.len().min(MAX_QUIET_NAMED));
        let more = if more.is_empty() { "" } else { " and more" };
        (!named.is_empty())
            .then(|| format!("Also refused, though programs usually do without: {}{more}.", named.join(", ")))
    }
}
