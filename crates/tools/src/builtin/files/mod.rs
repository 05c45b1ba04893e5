//! The tools `read_file`, `write_file` and `edit_file`.

mod access;
mod encoding;
mod page;
mod replace;
pub(super) mod transfer;

use std::io::Read;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::access::{Access, TIMEOUT};
use crate::results::{FileEdited, FilePage, FileResult, FileWritten};
use crate::text::push_lines;
use crate::{Error, ExecutionContext, Reach, Session, ToolDefinition, ToolOutput, flat_schema};

/// How often an edit starts again because another program changed the file under it.
const TRIES: usize = 3;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadArguments {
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
pub(super) struct WriteArguments {
    /// Absolute, or relative to the workspace.
    path: String,
    /// The whole file.
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct EditArguments {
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

pub(super) async fn read(
    session: &Session,
    _: &ExecutionContext,
    arguments: ReadArguments,
) -> Result<ToolOutput, Error> {
    let ReadArguments { path, line, lines, offset } = arguments;
    let (line, lines) = (line.unwrap_or(1).max(1), lines.filter(|&lines| lines > 0).unwrap_or(u64::MAX));
    let cap = session.spilled_output()?.1;
    let read = move |file, _| FilePage::read(file, line, offset.unwrap_or(0), lines, cap);
    let (page, outcome) = access::run(session, &path, Access::Read, TIMEOUT, read).await?;
    if let Some(failure) = outcome.failure("read", !page.as_ref().is_ok_and(|page| page.total_lines.is_some())) {
        return Ok(failure);
    }
    let page = page.map_err(|cause| Error::failed(format!("cannot read {}: {cause}", outcome.path)))?;
    let mut output = outcome.output(&format!("{}: {}", outcome.path, extent(&page)), &page);
    output.streams = Some((page.text.clone(), output.content.clone()));
    output.content += "--- text ---\n";
    push_lines(&mut output.content, &page.text);
    Ok(output)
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

pub(super) async fn write(
    session: &Session,
    _: &ExecutionContext,
    WriteArguments { path, content }: WriteArguments,
) -> Result<ToolOutput, Error> {
    let write = move |file: std::io::PipeReader, replacement: access::Replacement| {
        let mut before = Vec::new();
        _ = { file }.read_to_end(&mut before);
        // It was cut, perhaps within a letter.
        before.truncate(if before.len() < replace::MAX_SIZE { before.len() } else { page::BOM.len() });
        encoding::whole(&before, &content).inspect(|bytes| replacement.write(bytes)).map(|bytes| bytes.len())
    };
    let (written, outcome) = access::run(session, &path, Access::Rewrite, TIMEOUT, write).await?;
    if let Some(failure) = outcome.failure("write", false) {
        return Ok(failure);
    }
    let bytes = written.map_err(|why| Error::invalid_input(format!("{} is unchanged: {why}", outcome.path)))?;
    Ok(outcome.output(&format!("Wrote {bytes} bytes to {}.", outcome.path), FileWritten { bytes }))
}

pub(super) async fn edit(
    session: &Session,
    _: &ExecutionContext,
    arguments: EditArguments,
) -> Result<ToolOutput, Error> {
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
        let ((replaced, is_too_large), outcome) =
            access::run(session, &arguments.path, Access::Edit, TIMEOUT, edit).await?;
        if outcome.lost_a_race() && tries < TRIES {
            tries += 1;
            continue;
        } else if let Some(failure) = outcome.failure("edit", is_too_large) {
            return Ok(failure);
        }
        let path = &outcome.path;
        let replaced = replaced.map_err(|why| Error::invalid_input(format!("{path} is unchanged: {why}")))?;
        let headline = match replaced.replacements {
            1 => format!("Edited {path} at line {}.", replaced.line),
            count => format!("Edited {path} in {count} places, from line {} on.", replaced.line),
        };
        return Ok(outcome.output(&headline, replaced));
    }
}

pub(super) fn read_definition(_: &Session) -> ToolDefinition {
    ToolDefinition::new("read_file", "Read a text file, a page at a time.", flat_schema::<ReadArguments>())
        .with_title("Read a file")
        .with_output_schema(flat_schema::<FileResult<FilePage>>())
        .with_reach(Reach::ReadOnly)
}

pub(super) fn write_definition(session: &Session) -> ToolDefinition {
    let description = "Create or replace a file, with any missing folders.";
    ToolDefinition::new("write_file", description, flat_schema::<WriteArguments>())
        .with_title("Write a file")
        .with_output_schema(flat_schema::<FileResult<FileWritten>>())
        .with_reach(reach(session))
}

pub(super) fn edit_definition(session: &Session) -> ToolDefinition {
    ToolDefinition::new("edit_file", "Replace text in a file. Line ends are kept.", flat_schema::<EditArguments>())
        .with_title("Edit a file")
        .with_output_schema(flat_schema::<FileResult<FileEdited>>())
        .with_reach(reach(session))
}
