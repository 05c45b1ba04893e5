//! What a tool is.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use envelope_types::{Denial, OutputData, ToolResult};
use leash::Owner;
use serde_json::Value;

use crate::{Error, OutputSender, lock};

/// What [`Tool::execute`] returns.
pub type ToolFuture<'a> = Pin<Box<dyn Future<Output = Result<ToolOutput, Error>> + Send + 'a>>;

/// Something that an agent can call.
pub trait Tool: Send + Sync {
    /// How the tool presents itself to a model.
    fn definition(&self) -> ToolDefinition;

    /// Makes one call. Dropping the future cancels it, and must end whatever it started.
    ///
    /// An `Err` is for a call that could not be made. A command that fails is an `Ok` with its code.
    fn execute<'a>(&'a self, context: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a>;

    /// A compact form of an earlier [`ToolOutput::content`], for later turns.
    fn redact_for_history(&self, content: &str) -> String {
        content.to_owned()
    }
}

/// A tool's name, purpose and shapes.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// What a call names.
    pub name: String,
    /// What the model is told.
    pub description: String,
    /// The JSON Schema of the arguments.
    pub input_schema: Value,
    /// A name for people.
    pub title: Option<String>,
    /// The JSON Schema of [`ToolResult::data`].
    pub output_schema: Option<Value>,
    /// What a call can affect.
    pub reach: Reach,
}

/// What a tool's calls can affect. Clients use it to decide when to ask their user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Reach {
    /// Nothing: it only reads.
    ReadOnly,
    /// What the grant allows on this machine.
    Confined,
    /// What the grant allows, which includes hosts on the network.
    Networked,
    /// Whatever the owner can.
    #[default]
    Unconfined,
}

impl ToolDefinition {
    /// A definition that promises nothing about the tool's reach.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { name, description, input_schema, title: None, output_schema: None, reach: Reach::default() }
    }

    /// Sets the name for people.
    #[must_use]
    pub fn with_title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Sets the schema of the structured result, widened so that it also fits the `{"error": …}` of a call that could
    /// not be made: no top-level field is required, and others may be there.
    #[must_use]
    pub fn with_output_schema(self, mut schema: Value) -> Self {
        if let Some(keywords) = schema.as_object_mut() {
            keywords.retain(|keyword, _| !matches!(keyword.as_str(), "required" | "additionalProperties"));
        }
        Self { output_schema: Some(schema), ..self }
    }

    /// Says what a call can affect.
    #[must_use]
    pub fn with_reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }
}

const LOOK_EVERY: Duration = Duration::from_millis(450);

type Progress = Arc<dyn Fn(&str) + Send + Sync>;
pub(crate) type InputReceiver = tokio::sync::mpsc::Receiver<Vec<u8>>;
type DenialSource = Box<dyn FnOnce() -> Vec<Denial> + Send>;

/// What the caller, rather than the model, says about one call.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ExecutionContext {
    /// Opaque context, which comes back unchanged in the result.
    pub baggage: BTreeMap<String, String>,
    /// A command that still runs after this long comes back as a job. Without it, the call waits.
    pub job_after: Option<Duration>,
    progress: Option<Progress>,
    latest_line: Option<Progress>,
    pub(crate) output: Option<OutputSender>,
    input: Option<Arc<Mutex<Option<InputReceiver>>>>,
    pub(crate) owner: Option<Arc<dyn Owner>>,
    /// Present within [`Toolbox::call_until`](crate::Toolbox::call_until).
    pub(super) denial_sources: Option<Arc<Mutex<Vec<DenialSource>>>>,
}

impl ExecutionContext {
    /// Sets the baggage.
    #[must_use]
    pub fn with_baggage(self, baggage: BTreeMap<String, String>) -> Self {
        Self { baggage, ..self }
    }

    /// Has `listener` told of each step that a long call begins.
    #[must_use]
    pub fn with_progress(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(listener)), ..self }
    }

    /// Has `listener` told of the latest line of output while a call waits, about twice a second at most.
    #[must_use]
    pub fn with_latest_line(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { latest_line: Some(Arc::new(listener)), ..self }
    }

    /// Sends all that `bash` or `verify` writes to an [`output_channel`](crate::output_channel), also once it is a job.
    /// Read the channel while the call runs. It ends when the command has, and this context is dropped.
    #[must_use]
    pub fn with_output(self, sender: OutputSender) -> Self {
        Self { output: Some(sender), ..self }
    }

    /// Gives a tool of [`Toolbox::for_harness`](crate::Toolbox::for_harness) its input, in pieces. An empty piece ends
    /// it. If the channel closes before that, the input counts as cut short.
    #[must_use]
    pub fn with_input(self, pieces: tokio::sync::mpsc::Receiver<Vec<u8>>) -> Self {
        Self { input: Some(Arc::new(Mutex::new(Some(pieces)))), ..self }
    }

    pub(crate) fn take_input(&self) -> Option<InputReceiver> {
        lock(self.input.as_ref()?).take()
    }

    /// Waits for `work`, and passes on each new line that `latest` gives meanwhile.
    pub(crate) async fn showing<T>(&self, latest: impl Fn() -> Option<String>, work: impl Future<Output = T>) -> T {
        let Some(listener) = &self.latest_line else { return work.await };
        let (mut work, mut told) = (std::pin::pin!(work), None);
        loop {
            if let Ok(outcome) = tokio::time::timeout(LOOK_EVERY, &mut work).await {
                return outcome;
            } else if let Some(line) = latest().filter(|line| Some(line) != told.as_ref()) {
                listener(&crate::text::excerpt(told.insert(line)));
            }
        }
    }

    /// Puts the questions of this call, and of a job that it starts, to `owner` in place of the session's.
    #[must_use]
    pub fn with_owner(self, owner: impl Owner + 'static) -> Self {
        Self { owner: Some(Arc::new(owner)), ..self }
    }

    /// For a tool to say how to learn what was refused so far, should the call end without its output.
    pub(crate) fn track_denials(&self, source: impl FnOnce() -> Vec<Denial> + Send + 'static) {
        if let Some(sources) = &self.denial_sources {
            lock(sources).push(Box::new(source));
        }
    }

    pub(super) fn take_denial_sources(&self) -> Vec<DenialSource> {
        let take = |sources: &Mutex<_>| std::mem::take(&mut *lock(sources));
        self.denial_sources.as_deref().map(take).unwrap_or_default()
    }

    /// For a tool to say which step it begins.
    pub fn report_progress(&self, step: &str) {
        if let Some(listener) = &self.progress {
            listener(step);
        }
    }
}

impl fmt::Debug for ExecutionContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { baggage, job_after, .. } = self;
        f.debug_struct("ExecutionContext")
            .field("baggage", baggage)
            .field("job_after", job_after)
            .finish_non_exhaustive()
    }
}

/// What a tool gives back.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The whole result as compact text, for a model.
    pub content: String,
    /// The call could not be made, and `content` says why.
    pub is_error: bool,
    /// The structured result.
    pub data: Option<Value>,
    /// A table or tree for people.
    pub output: Option<OutputData>,
    /// The real exit code, before any spill.
    pub code: i32,
    /// Output was capped.
    pub did_spill: bool,
    /// What the sandbox refused during the call.
    pub denials: Vec<Denial>,
    /// A command's own stdout and stderr, which a [`ToolResult`] carries in place of `content`.
    pub streams: Option<(String, String)>,
}

impl ToolOutput {
    /// A call that was made.
    pub fn success(content: impl Into<String>) -> Self {
        Self { content: content.into(), ..Self::default() }
    }

    /// A call that could not be made.
    pub fn error(content: impl Into<String>) -> Self {
        Self { is_error: true, code: 1, ..Self::success(content) }
    }

    /// Sets the structured result.
    #[must_use]
    pub fn with_data(self, data: Value) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Sets the table or tree for people.
    #[must_use]
    pub fn with_output(self, output: OutputData) -> Self {
        Self { output: Some(output), ..self }
    }

    /// Sets the exit code.
    #[must_use]
    pub fn with_code(self, code: i32) -> Self {
        Self { code, ..self }
    }

    /// Lists what the sandbox refused.
    #[must_use]
    pub fn with_denials(self, denials: Vec<Denial>) -> Self {
        Self { denials, ..self }
    }

    /// Moves all but the text and the denials into a result.
    pub(super) fn take_result(&mut self) -> ToolResult {
        let code = if self.is_error && self.code == 0 { 1 } else { self.code };
        let mut result = ToolResult::failure(code, "").with_output(self.output.take());
        result.data = self.data.take();
        match self.streams.take() {
            Some(streams) => (result.stdout, result.stderr) = streams,
            None if self.is_error => result.stderr.clone_from(&self.content),
            None => result.stdout.clone_from(&self.content),
        }
        if self.did_spill { result.spilled() } else { result }
    }
}

impl From<Error> for ToolOutput {
    fn from(error: Error) -> Self {
        Self::error(error.message()).with_code(error.exit_code()).with_data(error.to_json())
    }
}
