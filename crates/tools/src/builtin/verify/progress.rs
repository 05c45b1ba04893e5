//! The check that is running, and the end of its output.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use capture::{Capture, Keep};
use envelope_types::ToolEnvelope;

use super::transcript::Step;
use crate::Running;
use crate::policy::Scrubber;
use crate::runner::Tap;
use crate::tool::render;

/// Shared by the task that runs a check and by whoever looks at its job.
#[derive(Debug, Clone)]
pub(super) struct Progress(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    max_tail: usize,
    secrets: Arc<Scrubber>,
    /// An unconfined check's output since the last look, and its last bytes if they may begin a secret.
    capture: Capture,
    held_back: Bytes,
    raw_bytes: u64,
    tap: Tap,
    /// A confined check, whose runner captures its output, and how it stood at the last look.
    confined: Option<Arc<Running>>,
    envelope: ToolEnvelope,
    /// All that the looks have taken, down to its tail.
    tail: String,
    total_bytes: u64,
    is_cut: bool,
}

impl Progress {
    pub(super) fn new(max_tail: usize, secrets: Arc<Scrubber>) -> Self {
        let (held_back, raw_bytes, tap, confined, envelope, tail, total_bytes, is_cut) = Default::default();
        let capture = Capture::new(max_tail, Keep::Tail);
        let state = State {
            max_tail,
            secrets,
            capture,
            held_back,
            raw_bytes,
            tap,
            confined,
            envelope,
            tail,
            total_bytes,
            is_cut,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes an unconfined check's output. Secrets go first, since the cut or a look could split one.
    pub(super) fn push(&self, bytes: &[u8]) {
        let state = &mut *self.state();
        let (clean, open) = state.secrets.settle([&state.held_back, bytes].concat().into(), false);
        state.capture.push(&clean);
        state.tap.push(0, &clean);
        state.held_back = open;
        state.raw_bytes += bytes.len() as u64;
    }

    pub(super) fn last_line(&self) -> Option<String> {
        let state = &mut *self.state();
        let line = state.confined.as_ref().map_or_else(|| state.tap.last_line(), |running| running.last_line())?;
        Some(state.secrets.text(&line))
    }

    pub(super) fn follow(&self, confined: Arc<Running>) {
        self.state().confined = Some(confined);
    }

    /// The output since the last look, and the denials and changes so far.
    pub(super) fn look(&self) -> (Step, ToolEnvelope) {
        let mut state = self.state();
        (state.take(false), state.envelope.clone())
    }

    /// The whole check. `exit_code` and `remarks` are for one whose runner has not seen it end.
    pub(super) fn end(&self, exit_code: i32, remarks: &str) -> (Step, ToolEnvelope) {
        let mut state = self.state();
        let lost = state.take(true).remarks;
        let envelope = &state.envelope;
        let timed_out = if envelope.timed_out == Some(true) { "timed out\n" } else { "" };
        let limit = envelope.limit.map(|limit| format!("reached the limit on {limit}\n")).unwrap_or_default();
        let step = Step {
            exit_code: envelope.exit_code.unwrap_or(exit_code),
            tail: state.secrets.text(&state.tail),
            cut_from: state.is_cut.then_some(state.total_bytes),
            remarks: format!("{timed_out}{limit}{}{lost}{remarks}", render::remarks(envelope)),
        };
        (step, envelope.clone())
    }
}

impl State {
    fn take(&mut self, is_last: bool) -> Step {
        let (text, bytes, is_cut) = match self.confined.as_ref().map(|running| running.look()) {
            Some(Err(error)) => return Step { remarks: format!("{error}\n"), ..Step::default() },
            Some(Ok(envelope)) => {
                self.envelope = envelope;
                let ToolEnvelope { stdout, stdout_bytes, stdout_truncated, .. } = &mut self.envelope;
                (stdout.take().unwrap_or_default(), stdout_bytes.unwrap_or(0), *stdout_truncated)
            }
            None => {
                if is_last {
                    self.capture.push(&self.secrets.settle(std::mem::take(&mut self.held_back), true).0);
                }
                let captured = if is_last { self.capture.finish() } else { self.capture.take() };
                (captured.text, std::mem::take(&mut self.raw_bytes), captured.truncated)
            }
        };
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
}
