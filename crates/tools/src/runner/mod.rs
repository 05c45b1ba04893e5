//! Joins the sandbox and the capture of output into one envelope.

mod input;
mod output;
mod running;
mod tap;

use std::sync::Arc;

use capture::{Keep, SpillStore};
use envelope_types::ToolEnvelope;
use leash::{Command, Grant, Handle, Owner, Sandbox, Stdio};

pub(crate) use self::output::Filter;
use self::output::Output;
pub(crate) use self::running::{Running, StartOptions, Work, remainder};
use crate::Error;

/// How much of each stream an envelope keeps, unless the owner says otherwise.
pub(crate) const DEFAULT_CAP: usize = 16 << 10;

/// The columns and rows of a command's own terminal. It is wide, so that programs break few lines.
const TERMINAL: [u16; 2] = [200, 50];

/// What one call adds to its questions.
#[derive(Debug, Clone, Default)]
pub(crate) struct AskOptions {
    /// In place of the conversation's.
    pub(crate) owner: Option<Arc<dyn Owner>>,
    /// The agent's own words.
    pub(crate) reason: Option<String>,
}

/// What a runner's commands are part of.
pub(crate) trait Conversation: std::fmt::Debug + Send + Sync {
    /// Whom a command under this grant asks.
    fn owner(self: Arc<Self>, grant: Grant, asker: AskOptions) -> Option<Arc<dyn Owner>>;
    /// Takes each envelope before anyone else.
    fn observe(&self, envelope: &mut ToolEnvelope);
}

/// Runs commands in a sandbox, and gives an envelope for each. Cheap to clone.
#[derive(Debug, Clone)]
#[must_use]
pub struct Runner {
    sandbox: Sandbox,
    pub(crate) cap: usize,
    keep: Keep,
    pub(crate) spill: Option<SpillStore>,
    notes: Vec<String>,
    conversation: Option<Arc<dyn Conversation>>,
}

impl Runner {
    /// A runner that keeps the head and tail of each stream, 16 KiB together, and saves nothing.
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, cap: DEFAULT_CAP, keep: Keep::HeadAndTail, spill: None, notes: Vec::new(), conversation: None }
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
    pub(crate) fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// The same sandbox and conversation, with nothing saved and no notes.
    pub(crate) fn plain(&self) -> Self {
        Self { conversation: self.conversation.clone(), ..Self::new(self.sandbox.clone()) }
    }

    pub(crate) fn within(self, conversation: Arc<dyn Conversation>) -> Self {
        Self { conversation: Some(conversation), ..self }
    }

    /// The sandbox that commands run in.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Runs a command to its end. Streams that it pipes are captured; dropping the future ends its process tree.
    pub async fn run(&self, command: Command) -> Result<ToolEnvelope, Error> {
        self.run_with(command, StartOptions::default()).await
    }

    /// As [`run`](Self::run), for a program that only wraps this one command: the signals that would end or suspend
    /// this process go to the command.
    #[doc(hidden)]
    pub async fn run_in_foreground(&self, command: Command) -> Result<ToolEnvelope, Error> {
        self.run_with(command, StartOptions { in_foreground: true, ..StartOptions::default() }).await
    }

    async fn run_with(&self, command: Command, options: StartOptions) -> Result<ToolEnvelope, Error> {
        let running = self.start(command, options).await?;
        running.ended().await;
        running.look()
    }

    pub(crate) async fn start(&self, command: Command, options: StartOptions) -> Result<Running, Error> {
        self.start_under(self.sandbox.grant(), command, options).await.map(|(running, _)| running)
    }

    pub(crate) async fn start_under(
        &self,
        grant: Grant,
        command: Command,
        options: StartOptions,
    ) -> Result<(Running, Handle), Error> {
        let child = self.sandbox.start_under(grant, self.prepare(command, &options)?).await?;
        let (output, handle) = (Output::new(self, [child.stdout.is_some(), child.stderr.is_some()]), child.handle());
        let running = Running::watch(child, output, options)
            .map_err(|error| Error::failed(format!("cannot watch the command's pipes, so it was ended: {error}")))?;
        Ok((running, handle))
    }

    fn prepare(&self, mut command: Command, options: &StartOptions) -> Result<Command, Error> {
        if options.has_terminal {
            input::column_after(0, options.input.as_deref().unwrap_or_default())?;
            command = command.terminal(TERMINAL[0], TERMINAL[1]);
        } else if options.input.is_some() || options.awaits_input {
            command = command.stdin(Stdio::Piped);
        }
        let owner = self.conversation.clone().and_then(|it| it.owner(self.sandbox.grant(), options.asker.clone()));
        Ok(owner.into_iter().fold(command, Command::owner))
    }
}
