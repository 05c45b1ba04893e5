//! One stream of what happens in a sandbox.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use envelope_types::{Denial, DenialKind};
use tokio::sync::broadcast;

/// A reader that falls further behind is told how many it has missed.
const KEPT: usize = 1024;

/// Something that a command has done or met. `id` numbers a sandbox's commands from 1, in the order of their starts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of a denial, a question and an envelope")]
pub enum Event {
    /// With its command line, as printable text.
    Started { id: u64, command: String },
    /// A repeat is not told again.
    Denied { id: u64, denial: Box<Denial> },
    /// It waits for its owner's answer.
    Question { id: u64, kind: DenialKind, target: String, text: String },
    /// With no exit code, nobody waited for it.
    Ended { id: u64, exit_code: Option<i32>, change_id: Option<String> },
}

#[derive(Debug, Default)]
pub(super) struct Events {
    /// Made for the first reader, since it takes memory for all that it keeps.
    sender: Arc<OnceLock<broadcast::Sender<Event>>>,
    started: AtomicU64,
}

/// For one command. Sending never waits.
#[derive(Clone, Debug)]
pub(crate) struct Emitter(u64, Arc<OnceLock<broadcast::Sender<Event>>>);

impl Events {
    pub(super) fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.sender.get_or_init(|| broadcast::Sender::new(KEPT)).subscribe()
    }

    pub(super) fn next_command(&self) -> Emitter {
        Emitter(self.started.fetch_add(1, Relaxed) + 1, self.sender.clone())
    }
}

impl Emitter {
    pub(super) fn emit(&self, event: impl FnOnce(u64) -> Event) {
        self.1.get().map(|sender| sender.send(event(self.0)));
    }
}
