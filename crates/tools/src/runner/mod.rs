//! Joins the sandbox and the capture of output into one envelope.

mod output;
mod running;

use capture::{Keep, SpillStore};
use envelope_types::ToolEnvelope;
use leash::{Command, Sandbox, Stdio};

use self::output::Output;
pub use self::running::Running;
pub(crate) use self::running::{Extras, remainder};
use crate::Error;

/// How much of each stream an envelope keeps, unless the operator says otherwise.
pub(crate) const DEFAULT_CAP: usize = 16 << 10;

/// Runs commands in a sandbox, and gives an envelope for each. Cheap to clone.
#[derive(Debug, Clone)]
#[must_use]
pub struct Runner {
    sandbox: Sandbox,
    cap: usize,
    keep: Keep,
    spill: Option<SpillStore>,
    notes: Vec<String>,
}

impl Runner {
    /// A runner that keeps the head and tail of each stream, 16 KiB together, and saves nothing.
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, cap: DEFAULT_CAP, keep: Keep::HeadAndTail, spill: None, notes: Vec::new() }
    }

    /// Sets how many bytes of each stream an envelope keeps, and which.
    pub fn with_cap(self, cap: usize, keep: Keep) -> Self {
        Self { cap, keep, ..self }
    }

    /// Saves the whole of any output that outgrows the cap. The envelope then has its `output_id`.
    pub fn with_spill(self, store: SpillStore) -> Self {
        Self { spill: Some(store), ..self }
    }

    /// Adds notes to the disclosure of every envelope.
    pub fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// The sandbox that commands run in.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Runs a command to its end. Streams that it pipes are captured; dropping the future ends its process tree.
    pub async fn run(&self, command: Command) -> Result<ToolEnvelope, Error> {
        self.run_with(command, Extras::default()).await
    }

    /// As [`run`](Self::run), for a program that only wraps this one command: the signals that would end or suspend
    /// this process go to the command.
    pub async fn run_in_foreground(&self, command: Command) -> Result<ToolEnvelope, Error> {
        self.run_with(command, Extras { in_foreground: true, ..Extras::default() }).await
    }

    async fn run_with(&self, command: Command, extras: Extras) -> Result<ToolEnvelope, Error> {
        let running = self.start_with(command, extras)?;
        running.ended().await;
        running.look()
    }

    /// Starts a command, with `input` as its standard input if there is any.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    pub fn start(&self, command: Command, input: Option<Vec<u8>>) -> Result<Running, Error> {
        self.start_with(command, Extras { input, ..Extras::default() })
    }

    pub(crate) fn start_with(&self, command: Command, extras: Extras) -> Result<Running, Error> {
        let child = self.sandbox.spawn(if extras.input.is_some() { command.stdin(Stdio::Piped) } else { command })?;
        let output = Output::new(self, [child.stdout.is_some(), child.stderr.is_some()]);
        Running::watch(child, output, extras)
            .map_err(|error| Error::failed(format!("cannot watch the command's pipes, so it was ended: {error}")))
    }

    pub(crate) fn spilled_output(&self) -> (Option<SpillStore>, usize) {
        (self.spill.clone(), self.cap)
    }
}
