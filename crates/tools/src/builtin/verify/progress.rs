//! The check that is running, and the end of its output.

use std::sync::Arc;

use bytes::Bytes;
use envelope_types::{Disclosure, ToolEnvelope};

use super::transcript::Step;
use crate::policy::Scrubber;
use crate::runner::{Filter, Running, Work};
use crate::tool::render;

/// Takes secrets out of a stream before a cut or a look could split one.
#[derive(Debug)]
pub(super) struct SecretFilter {
    pub(super) secrets: Arc<Scrubber>,
    /// The last bytes, if they may begin a secret.
    pub(super) held_back: Bytes,
}

impl Filter for SecretFilter {
    fn pass(&mut self, bytes: &[u8], is_last: bool) -> Bytes {
        let (clean, open) = self.secrets.settle([&self.held_back, bytes].concat().into(), is_last);
        self.held_back = open;
        clean
    }
}

#[derive(Debug, Default)]
pub(super) struct RunningCheck {
    pub(super) command: String,
    /// Nothing until it has started.
    pub(super) running: Option<Arc<Running>>,
    /// How it stood at the last look.
    pub(super) envelope: ToolEnvelope,
    max_tail: usize,
    secrets: Arc<Scrubber>,
    /// A check that is meant to run outside the sandbox has nothing to disclose.
    discloses: bool,
    /// All that the looks have taken, down to its tail.
    tail: String,
    total_bytes: u64,
    is_cut: bool,
}

impl RunningCheck {
    pub(super) fn new(command: &str, max_tail: usize, secrets: Arc<Scrubber>, discloses: bool) -> Self {
        Self { command: command.to_owned(), max_tail, secrets, discloses, ..Self::default() }
    }

    /// The output since the last look.
    pub(super) fn look(&mut self) -> Step {
        self.envelope = match self.running.as_ref().map(|running| running.look()) {
            None => return Step::default(),
            Some(Err(error)) => return Step { remarks: format!("{error}\n"), ..Step::default() },
            Some(Ok(envelope)) if self.discloses => envelope,
            Some(Ok(envelope)) => envelope.with_disclosure(Disclosure::default()),
        };
        let text = self.envelope.stdout.take().unwrap_or_default();
        let (bytes, is_cut) = (self.envelope.stdout_bytes.unwrap_or(0), self.envelope.stdout_truncated);
        if is_cut {
            self.tail.clear();
        }
        self.tail += &text;
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(self.max_tail));
        self.tail.drain(..excess);
        self.total_bytes += bytes;
        self.is_cut |= is_cut || excess > 0;
        // Once more, since cleaning joins what a colour code kept apart.
        Step { tail: self.secrets.text(&text), cut_from: is_cut.then_some(bytes), ..Step::default() }
    }

    /// The whole check. `exit_code` is for one that has not been seen to end.
    pub(super) fn end(&mut self, exit_code: i32, remarks: &str) -> Step {
        let (lost, envelope) = (self.look().remarks, &self.envelope);
        let timed_out = if envelope.timed_out == Some(true) { "timed out\n" } else { "" };
        let limit = envelope.limit.map(|limit| format!("reached the limit on {limit}\n")).unwrap_or_default();
        Step {
            exit_code: envelope.exit_code.unwrap_or(exit_code),
            tail: self.secrets.text(&self.tail),
            cut_from: self.is_cut.then_some(self.total_bytes),
            remarks: format!("{timed_out}{limit}{}{lost}{remarks}", render::remarks(envelope)),
        }
    }
}
