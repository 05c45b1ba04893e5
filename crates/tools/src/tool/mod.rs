//! What a tool is, and the dispatch of calls by name. It knows no particular tool.

mod arguments;
mod definition;
pub(crate) mod render;

use std::fmt;
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use envelope_types::{Denial, Disclosure, ToolEvent, ToolResult};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use arguments::{check_arguments_size, parse_arguments};
pub(crate) use definition::InputReceiver;
pub use definition::{ExecutionContext, Reach, Tool, ToolDefinition, ToolFuture, ToolOutput};

use crate::Error;
use crate::results::CallError;
use crate::text::{excerpt, millis, push_lines};

/// A set of tools. Every call to it, even one that names no tool, ends in a result and an event.
#[derive(Default)]
pub struct Toolbox {
    pub(crate) tools: Vec<(String, Box<dyn Tool>)>,
}

/// A call that has ended.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FinishedCall {
    /// The result, for programs.
    pub result: ToolResult,
    /// What history keeps of it.
    pub event: ToolEvent,
    /// The whole result as compact text, for a model.
    pub content: String,
    /// The call could not be made.
    pub is_error: bool,
    /// What the sandbox refused during the call.
    pub denials: Vec<Denial>,
}

impl FinishedCall {
    /// The result's data as one of the types in [`results`](crate::results), or as your own tool's.
    ///
    /// The error is why the call could not be made, or has the code `wrong_type` if the data is no `T`.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        let data = self.result.data.as_ref().unwrap_or(&Value::Null);
        if self.is_error {
            let untyped = |_| CallError { code: "failed".into(), message: self.content.clone(), errno: None };
            return Err(CallError::deserialize(&data["error"]).unwrap_or_else(untyped));
        }
        T::deserialize(data).map_err(|error| CallError {
            code: "wrong_type".into(),
            message: format!("the data of `{}` is no {}: {error}", self.event.tool, std::any::type_name::<T>()),
            errno: None,
        })
    }

    /// Adds a note from the caller's side, to the text and to the `disclosure` of the data.
    pub fn disclose(&mut self, note: String) {
        self.content.insert_str(0, &format!("note: {note}\n"));
        let Some(Value::Object(data)) = &mut self.result.data else {
            return push_lines(&mut self.result.stderr, &note);
        };
        let earlier = data.remove("disclosure").and_then(|earlier| serde_json::from_value::<Disclosure>(earlier).ok());
        data.insert("disclosure".into(), json!(earlier.unwrap_or_default().with_note(note)));
    }
}

impl Toolbox {
    /// A toolbox with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool, in place of any that has its name.
    #[must_use]
    pub fn with(mut self, tool: impl Tool + 'static) -> Self {
        let name = tool.definition().name;
        self.tools.retain(|(other, _)| *other != name);
        self.tools.push((name, Box::new(tool)));
        self
    }

    /// The tool of this name.
    pub fn get(&self, name: &str) -> Option<&dyn Tool> {
        self.tools.iter().find(|(known, _)| known == name).map(|(_, tool)| tool.as_ref())
    }

    /// Every tool's definition, in the order in which they were added.
    pub fn definitions(&self) -> Vec<ToolDefinition> {
        self.tools.iter().map(|(_, tool)| tool.definition()).collect()
    }

    /// Calls a tool.
    pub async fn call(&self, context: &ExecutionContext, name: &str, arguments: Value) -> FinishedCall {
        self.call_until(context, name, arguments, pending()).await
    }

    /// Calls a tool, and ends it and its processes if `cancelled` completes first.
    pub async fn call_until(
        &self,
        context: &ExecutionContext,
        name: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> FinishedCall {
        let began = Instant::now();
        let mut event = ToolEvent::from_call(name, &arguments, false, None);
        let mut context = context.clone();
        context.denial_sources = Some(Default::default());
        let outcome = tokio::select! {
            biased;
            () = cancelled => Err(Error::Cancelled),
            outcome = without_panic(self.execute(&context, name, arguments)) => outcome,
        };
        let sources = context.take_denial_sources();
        let mut output = outcome.unwrap_or_else(|error| {
            ToolOutput::from(error).with_denials(sources.into_iter().flat_map(|source| source()).collect())
        });
        let result = output.take_result().with_baggage(context.baggage);
        event.ok = result.real_code() == 0 && output.denials.is_empty();
        event.duration_ms = Some(millis(began.elapsed()));
        FinishedCall { result, event, content: output.content, is_error: output.is_error, denials: output.denials }
    }

    async fn execute(&self, context: &ExecutionContext, name: &str, arguments: Value) -> Result<ToolOutput, Error> {
        let Some(tool) = self.get(name) else {
            return Err(Error::UnknownTool { name: excerpt(name), known: self.names().join(", ") });
        };
        tool.execute(context, arguments).await
    }

    fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|(name, _)| name.as_str()).collect()
    }
}

/// Tools come from other crates too, and a caller that gets no answer waits for ever.
async fn without_panic(call: impl Future<Output = Result<ToolOutput, Error>>) -> Result<ToolOutput, Error> {
    let mut call = pin!(call);
    poll_fn(|waker| {
        catch_unwind(AssertUnwindSafe(|| call.as_mut().poll(waker)))
            .unwrap_or_else(|_| Poll::Ready(Err(Error::failed("the tool panicked, which is a bug in it"))))
    })
    .await
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Toolbox").field(&self.names()).finish()
    }
}
