//! The tools `read_file`, `write_file` and `edit_file`.

mod access;
mod page;
mod replace;

use std::io::Read;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::access::Access;
use crate::results::{FileEdited, FilePage, FileResult, FileWritten};
use crate::text::push_lines;
use crate::tool::render;
use crate::{
    Error, ExecutionContext, Reach, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema, parse_arguments,
};

/// How often an edit starts again because another program changed the file under it.
const TRIES: usize = 3;

#[derive(Debug, Clone)]
pub(crate) struct ReadFileTool(pub(crate) Arc<Session>);

#[derive(Debug, Clone)]
pub(crate) struct WriteFileTool(pub(crate) Arc<Session>);

#[derive(Debug, Clone)]
pub(crate) struct EditFileTool(pub(crate) Arc<Session>);

#[derive(Deserialize, JsonSchema)]
struct ReadArguments {
    /// Absolute, or relative to the workspace.
    path: String,
    /// The first line, from 1.
    line: Option<u64>,
    /// Default: as many as fit.
    #[schemars(range(min = 1))]
    lines: Option<u64>,
    /// Bytes to skip in the first line.
    offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct WriteArguments {
    /// Absolute, or relative to the workspace.
    path: String,
    /// The whole file.
    content: String,
}

#[derive(Deserialize, JsonSchema)]
struct EditArguments {
    /// Absolute, or relative to the workspace.
    path: String,
    /// The exact text to replace. It must match once.
    old: String,
    /// The text to put there.
    new: String,
    /// Replace every match.
    all: Option<bool>,
}

/// A file tool reaches no host, whatever the grant allows.
fn reach(session: &Session) -> Reach {
    if session.reach() == Reach::Unconfined { Reach::Unconfined } else { Reach::Confined }
}

impl ReadFileTool {
    async fn read(&self, ReadArguments { path, line, lines, offset }: ReadArguments) -> Result<ToolOutput, Error> {
        let (line, lines) = (line.unwrap_or(1).max(1), lines.filter(|&lines| lines > 0).unwrap_or(u64::MAX));
        let cap = self.0.spilled_output()?.1;
        let read = move |file, _| FilePage::read(file, line, offset.unwrap_or(0), lines, cap);
        let (page, outcome) = access::run(&self.0, &path, Access::Read, read).await?;
        if let Some(failure) = outcome.failure("read", !page.as_ref().is_ok_and(|page| page.total_lines.is_some())) {
            return Ok(failure);
        }
        let page = page.map_err(|cause| Error::failed(format!("cannot read {}: {cause}", outcome.path())))?;
        let mut output = outcome.output(&format!("{}: {}", outcome.path(), extent(&page)), &page);
        output.streams = Some((page.text.clone(), output.content.clone()));
        output.content += "--- text ---\n";
        push_lines(&mut output.content, &page.text);
        Ok(output)
    }
}

fn extent(page: &FilePage) -> String {
    let total = page.total_lines.map(|total| format!(" of {total}")).unwrap_or_default();
    let shown = match page.text.split_inclusive('\n').count() as u64 {
        0 if page.total_lines == Some(0) => "it is empty".into(),
        0 => format!("there is no line {}{total}", page.line),
        count => format!("lines {}-{}{total}", page.line, page.line + count - 1),
    };
    let next = page.next_line.map(|line| format!("; read on with line={line}")).unwrap_or_default();
    let offset = page.next_offset.map(|offset| format!(" offset={offset}")).unwrap_or_default();
    let escapes = if page.has_escapes { "; bytes that are not UTF-8 are shown as \\xNN" } else { "" };
    [&shown, &next, &offset, escapes].concat()
}

impl WriteFileTool {
    async fn write(&self, WriteArguments { path, content }: WriteArguments) -> Result<ToolOutput, Error> {
        let bytes = content.len();
        let write = move |_, replacement: access::Replacement| replacement.write(content.as_bytes());
        let ((), outcome) = access::run(&self.0, &path, Access::Write, write).await?;
        let written = || outcome.output(&format!("Wrote {bytes} bytes to {}.", outcome.path()), FileWritten { bytes });
        Ok(outcome.failure("write", false).unwrap_or_else(written))
    }
}

impl EditFileTool {
    async fn edit(&self, arguments: EditArguments) -> Result<ToolOutput, Error> {
        if arguments.old.is_empty() {
            return Err(Error::invalid_input("`old` is empty; to make or replace a whole file, use write_file"));
        } else if arguments.old == arguments.new {
            return Err(Error::invalid_input("`old` and `new` are the same, so there is nothing to change"));
        }
        let (arguments, mut tries) = (Arc::new(arguments), 1);
        loop {
            let given = arguments.clone();
            let edit = move |file: std::io::PipeReader, replacement: access::Replacement| {
                let mut before = Vec::new();
                let edited = (file.take(replace::MAX_SIZE as u64 + 1).read_to_end(&mut before))
                    .map_err(|error| error.to_string())
                    .and_then(|_| replace::replace(&before, &given.old, &given.new, given.all == Some(true)))
                    .inspect(|edited| replacement.write(&edited.content));
                let replaced = edited.map(|it| FileEdited { replacements: it.replacements, line: it.line });
                (replaced, before.len() > replace::MAX_SIZE)
            };
            let ((replaced, is_too_large), outcome) = access::run(&self.0, &arguments.path, Access::Edit, edit).await?;
            if outcome.lost_a_race() && tries < TRIES {
                tries += 1;
                continue;
            } else if let Some(failure) = outcome.failure("edit", is_too_large) {
                return Ok(failure);
            }
            let path = outcome.path();
            let replaced = replaced.map_err(|why| Error::invalid_input(format!("{path} is unchanged: {why}")))?;
            let headline = match replaced.replacements {
                1 => format!("Edited {path} at line {}.", replaced.line),
                count => format!("Edited {path} in {count} places, from line {} on.", replaced.line),
            };
            return Ok(outcome.output(&headline, replaced));
        }
    }
}

impl Tool for ReadFileTool {
    fn definition(&self) -> ToolDefinition {
        ToolDefinition::new("read_file", "Read a text file, a page at a time.", flat_schema::<ReadArguments>())
            .with_title("Read a file")
            .with_output_schema(flat_schema::<FileResult<FilePage>>())
            .with_reach(Reach::ReadOnly)
    }

    fn execute<'a>(&'a self, _: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move { self.read(parse_arguments(arguments)?).await })
    }

    fn redact_for_history(&self, content: &str) -> String {
        render::without_streams(content)
    }
}

impl Tool for WriteFileTool {
    fn definition(&self) -> ToolDefinition {
        let description = "Create or replace a file, with any missing folders.";
        ToolDefinition::new("write_file", description, flat_schema::<WriteArguments>())
            .with_title("Write a file")
            .with_output_schema(flat_schema::<FileResult<FileWritten>>())
            .with_reach(reach(&self.0))
    }

    fn execute<'a>(&'a self, _: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move { self.write(parse_arguments(arguments)?).await })
    }
}

impl Tool for EditFileTool {
    fn definition(&self) -> ToolDefinition {
        ToolDefinition::new("edit_file", "Replace text in a file. Line ends are kept.", flat_schema::<EditArguments>())
            .with_title("Edit a file")
            .with_output_schema(flat_schema::<FileResult<FileEdited>>())
            .with_reach(reach(&self.0))
    }

    fn execute<'a>(&'a self, _: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move { self.edit(parse_arguments(arguments)?).await })
    }
}
