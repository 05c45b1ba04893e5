//! A command's two streams. All that is read passes here: into the envelope, the tap and the caller's channel.

use std::sync::Arc;

use bytes::Bytes;
use capture::{Capture, Captured, SpillStore, Spilled, Stream};
use envelope_types::ToolEnvelope;

use super::tap::Tap;
use super::{Conversation, Runner};
use crate::OutputSender;

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// Rewrites standard output before anything keeps or cuts it.
pub(crate) trait Filter: std::fmt::Debug + Send + Sync {
    /// What is passed on of these bytes and of those held back before.
    fn pass(&mut self, bytes: &[u8], is_last: bool) -> Bytes;
}

#[derive(Debug)]
pub(super) struct Output {
    /// In the order of [`STREAMS`]. A stream that is not piped has none.
    captures: [Option<Capture>; 2],
    /// What was left at the end, until it is looked at.
    last: [Option<Captured>; 2],
    store: Option<SpillStore>,
    notes: Vec<String>,
    conversation: Option<Arc<dyn Conversation>>,
    pub(super) tap: Tap,
    pub(super) filter: Option<Box<dyn Filter>>,
    pub(super) sender: Option<OutputSender>,
}

impl Output {
    pub(super) fn new(runner: &Runner, piped: [bool; 2]) -> Self {
        let captures = piped.map(|is_piped| is_piped.then(|| Capture::new(runner.cap, runner.keep)));
        let mut output = Self {
            captures,
            last: [None, None],
            store: runner.spill.clone(),
            notes: runner.notes.clone(),
            conversation: runner.conversation.clone(),
            tap: Tap::default(),
            filter: None,
            sender: None,
        };
        output.begin_spill();
        output
    }

    /// Each look has an id of its own, which names just the output that this look cut.
    fn begin_spill(&mut self) {
        let Some(spill) = self.store.as_ref().map(SpillStore::spill) else { return };
        for (capture, stream) in self.captures.iter_mut().zip(STREAMS) {
            if let Some(capture) = capture {
                capture.spill_to(&spill, stream);
            }
        }
    }

    pub(super) fn push(&mut self, stream: Stream, bytes: &[u8]) {
        let filtered = self.filter.as_mut().filter(|_| stream == Stream::Stdout).map(|it| it.pass(bytes, false));
        let bytes = filtered.as_deref().unwrap_or(bytes);
        let index = usize::from(stream == Stream::Stderr);
        if let Some(capture) = &mut self.captures[index] {
            capture.push(bytes);
            self.tap.push(index, bytes);
            self.sender.iter().for_each(|sender| sender.send(stream, bytes));
        }
    }

    /// Ends both streams and closes their spill files, since nobody may ever look.
    pub(super) fn finish(&mut self) {
        if let Some(mut filter) = self.filter.take() {
            self.push(Stream::Stdout, &filter.pass(&[], true));
        }
        self.sender = None;
        self.last = self.captures.each_mut().map(|capture| capture.as_mut().map(Capture::finish));
    }

    /// Moves the output since the last look into the envelope.
    pub(super) fn take_into(&mut self, envelope: &mut ToolEnvelope) {
        envelope.disclosure.notes.splice(0..0, self.notes.iter().cloned());
        self.conversation.iter().for_each(|conversation| conversation.observe(envelope));
        self.tap.looked();
        let fields = [
            (&mut envelope.stdout, &mut envelope.stdout_bytes, &mut envelope.stdout_truncated),
            (&mut envelope.stderr, &mut envelope.stderr_bytes, &mut envelope.stderr_truncated),
        ];
        let sources = self.captures.iter_mut().zip(&mut self.last).zip(STREAMS);
        for (((capture, last), stream), (text, bytes, truncated)) in sources.zip(fields) {
            let Some(capture) = capture else { continue };
            let captured = last.take().unwrap_or_else(|| capture.take());
            if let Some(spilled) = captured.spilled {
                envelope.output_id = envelope.output_id.take().or(spilled.id().map(str::to_owned));
                envelope.disclosure.notes.extend(shortfall(stream, &spilled));
            }
            (*text, *bytes, *truncated) = (Some(captured.text), Some(captured.raw_bytes), captured.truncated);
        }
        self.begin_spill();
    }
}

/// Says so if less than the whole stream was saved.
fn shortfall(stream: Stream, spilled: &Spilled) -> Option<String> {
    let stream = stream.name();
    match spilled {
        Spilled::Start { bytes, .. } => {
            Some(format!("Only the first {bytes} bytes of {stream} were saved, which is the most."))
        }
        Spilled::Failed { cause } => Some(format!(
            "The whole of {stream} could not be saved ({cause}), so its head and tail are all that is kept."
        )),
        _ => None,
    }
}
