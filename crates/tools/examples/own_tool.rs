//! A tool from outside this crate, with typed data that survives the trip through `ExecResult`.

use std::sync::Arc;

use envelope_types::{ExecResult, ToolResult};
use leash::Host;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tools::{
    ExecutionContext, Reach, Session, Sources, Tool, ToolDefinition, ToolFuture, ToolOutput, Toolbox, flat_schema,
};

struct WordCount;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The text to count.
    text: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Counts {
    words: usize,
    lines: usize,
}

impl Tool for WordCount {
    fn definition(&self) -> ToolDefinition {
        ToolDefinition::new("word_count", "Count a text's words and lines.", flat_schema::<Arguments>())
            .with_output_schema(flat_schema::<Counts>())
            .with_reach(Reach::ReadOnly)
    }

    fn execute<'a>(&'a self, _: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move {
            let Arguments { text } = tools::parse_arguments(arguments)?;
            let counts = Counts { words: text.split_whitespace().count(), lines: text.lines().count() };
            Ok(ToolOutput::success(format!("{} words", counts.words)).with_data(json!(counts)))
        })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), serde_json::Error> {
    let session = Arc::new(Session::new(Sources::new(Host::current())));
    let toolbox = Toolbox::standard(&session).with(WordCount);
    let context = ExecutionContext::default().with_baggage([("trace".into(), "7".into())].into());
    let call = toolbox.call(&context, "word_count", json!({ "text": "one two\nthree" })).await;

    let back = ToolResult::from(ExecResult::from(call.result));
    let counts: Counts = serde_json::from_value(back.data.unwrap_or_default())?;
    assert_eq!(counts, Counts { words: 3, lines: 2 });
    println!("{counts:?}, baggage {:?}, recorded as {:?}", back.baggage, call.event);
    Ok(())
}
