//! One stream of what happens in a sandbox.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use envelope_types::{Denial, ToolEnvelope};

use crate::lock;

/// Something that a command has done or met.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// With its command line, as printable text.
    Started(&'a str),
    /// A repeat is not told again.
    Denied(&'a Denial),
    /// Its first process has ended with this exit code, and others live on.
    Outlived(i32),
    /// It has [closed a change](crate::Handle::close_change), and goes on.
    Changed(&'a ToolEnvelope),
    /// With no exit code, nobody waited for it.
    Ended(&'a ToolEnvelope),
}

pub(super) type Observer = Box<dyn Fn(u64, Event) + Send + Sync>;

#[derive(Default)]
pub(super) struct Events {
    pub(super) observer: OnceLock<Observer>,
    started: AtomicU64,
    /// What ends each command that runs.
    running: Mutex<HashMap<u64, Box<dyn Fn() + Send>>>,
}

impl std::fmt::Debug for Events {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// For one command.
#[derive(Clone, Debug)]
pub(super) struct Emitter(u64, Arc<Events>);

impl Events {
    pub(super) fn next_command(self: &Arc<Self>) -> Emitter {
        Emitter(self.started.fetch_add(1, Relaxed) + 1, self.clone())
    }

    pub(super) fn kill(&self, id: u64) -> bool {
        lock(&self.running).get(&id).map(|kill| kill()).is_some()
    }
}

impl Emitter {
    pub(super) fn started(&self, line: &str, kill: impl Fn() + Send + 'static) {
        lock(&self.1.running).insert(self.0, Box::new(kill));
        self.emit(Event::Started(line));
    }

    /// Only the first call tells anything, and only for a command that has started.
    pub(super) fn ended(&self, envelope: &ToolEnvelope) {
        let kill = lock(&self.1.running).remove(&self.0);
        if kill.is_some() {
            self.emit(Event::Ended(envelope));
        }
    }

    pub(super) fn emit(&self, event: Event) {
        self.1.observer.get().inspect(|observer| observer(self.0, event));
    }
}
