//! The `read_output` tool: pages and searches output that outgrew the cap. It takes ids only, never paths.

use std::fmt::Write;

use capture::{Page, PageError, PageRequest, Position, Stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::results::OutputPage;
use crate::text::push_lines;
use crate::{Error, ExecutionContext, Reach, Session, ToolDefinition, ToolOutput, flat_schema};

/// Room within the cap for the line that says how to read on.
const FOOTER_ROOM: usize = 128;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// The `output_id` of an earlier result.
    id: String,
    /// Default: stdout if it was cut, else stderr.
    stream: Option<StreamName>,
    /// The first line, counted from 1.
    line: Option<u64>,
    /// The most lines, or matches, to give. Default: as many as fit.
    #[schemars(range(min = 1))]
    lines: Option<u64>,
    /// Give only the lines that hold this text or match this regular expression, with their numbers.
    grep: Option<String>,
    /// Bytes to skip in the first line, to read on in a line that is longer than a page.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum StreamName {
    Stdout,
    Stderr,
}

pub(super) async fn run(session: &Session, _: &ExecutionContext, arguments: Arguments) -> Result<ToolOutput, Error> {
    let (store, cap) = session.spilled_output()?;
    let store = store.ok_or_else(|| Error::NotFound("no output is saved here, for want of a state folder".into()))?;
    let mut request = PageRequest::new(cap - FOOTER_ROOM.min(cap / 2));
    request.stream = arguments.stream.map(|name| match name {
        StreamName::Stdout => Stream::Stdout,
        StreamName::Stderr => Stream::Stderr,
    });
    request.from = Position { line: arguments.line.unwrap_or(1).max(1), offset: arguments.offset.unwrap_or(0) };
    request.lines = arguments.lines;
    request.grep = arguments.grep.filter(|pattern| !pattern.is_empty());

    let searches = request.grep.is_some();
    let page = tokio::task::spawn_blocking(move || store.page(arguments.id.trim(), &request)).await;
    match page.map_err(|error| Error::failed(error.to_string()))? {
        Ok(page) => Ok(output(page, searches, cap)),
        Err(error @ (PageError::NotAnId | PageError::Pattern(_))) => Err(Error::invalid_input(error.to_string())),
        Err(error @ PageError::Io(_)) => Err(Error::failed(error.to_string())),
        Err(error) => Err(Error::NotFound(error.to_string())),
    }
}

fn output(page: Page, searches: bool, cap: usize) -> ToolOutput {
    let data = OutputPage {
        text: page.text,
        stream: page.stream.name().into(),
        total_lines: page.total_lines,
        next_line: page.next.map(|next| next.line),
        next_offset: page.next.map(|next| next.offset).filter(|&offset| offset > 0),
    };
    let mut footer = format!("[{} has {} lines; ", data.stream, data.total_lines);
    let _ = match (data.next_line, data.next_offset) {
        (Some(line), Some(offset)) => write!(footer, "read on with line={line} offset={offset}]"),
        (Some(line), None) => write!(footer, "read on with line={line}]"),
        (None, _) if searches && data.text.is_empty() => write!(footer, "no match]"),
        (None, _) => write!(footer, "no more]"),
    };
    let mut content = String::new();
    push_lines(&mut content, &data.text);
    if content.len() + footer.len() <= cap {
        content += &footer;
    }
    let streams = Some((data.text.clone(), footer));
    ToolOutput { streams, ..ToolOutput::success(content).with_data(json!(data)) }
}

pub(super) fn definition(_: &Session) -> ToolDefinition {
    let description =
        "Read or search the whole output of a command whose result was cut. Cheaper than running it again.";
    ToolDefinition::new("read_output", description, flat_schema::<Arguments>())
        .with_title("Read saved output")
        .with_output_schema(flat_schema::<OutputPage>())
        .with_reach(Reach::ReadOnly)
}
