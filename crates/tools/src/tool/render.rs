//! An envelope as compact text for a model, and as the output of a tool.
//!
//! Facts come first and the command's own output last, so nothing that a command prints can pass for a fact.

use std::fmt::Write;

use envelope_types::{Denial, ToolEnvelope};
use serde_json::json;

use crate::ToolOutput;
use crate::changes::describe_changes;
use crate::results::CommandResult;
use crate::text::push_lines;

/// Starts each stream's heading, and so ends the facts.
const HEADING: &str = "--- ";
const MAX_ADVISED: usize = 5;

pub(crate) fn output(mut envelope: ToolEnvelope) -> ToolOutput {
    if let Some(id) = &envelope.output_id {
        let advice = format!("Output was cut. Page or search the rest with read_output, id \"{id}\".");
        envelope.disclosure.notes.push(advice);
    }
    let text = |stream: &Option<String>| stream.clone().unwrap_or_default();
    ToolOutput {
        content: content(&envelope),
        code: envelope.exit_code.unwrap_or(0),
        did_spill: envelope.stdout_truncated || envelope.stderr_truncated,
        denials: envelope.denials.clone(),
        streams: Some((text(&envelope.stdout), text(&envelope.stderr))),
        data: Some(json!(result(envelope))),
        ..ToolOutput::default()
    }
}

/// The envelope, and what the text says beyond it. Some clients show the model nothing else.
pub(crate) fn result(envelope: ToolEnvelope) -> CommandResult {
    let running = envelope.exit_code.is_none();
    let needs_telling = running || envelope.timed_out == Some(true) || envelope.limit.is_some();
    let mut advice = Vec::from_iter(needs_telling.then(|| status(&envelope)));
    advice.extend(advice_on(&envelope.denials));
    CommandResult { envelope, running, advice, matched: None }
}

/// How the first few remedies are granted.
fn advice_on(denials: &[Denial]) -> Vec<String> {
    let mut lines = Vec::new();
    for remedy in denials.iter().filter_map(|denial| denial.remedy.as_ref()) {
        let line = format!("Ask for it with request_access, or have the owner run: leash-cli allow {remedy}");
        if lines.len() < MAX_ADVISED && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

fn content(envelope: &ToolEnvelope) -> String {
    let mut text = status(envelope) + "\n";
    text += &remarks(envelope);
    let streams = [
        ("stdout", &envelope.stdout, envelope.stdout_bytes.filter(|_| envelope.stdout_truncated)),
        ("stderr", &envelope.stderr, envelope.stderr_bytes.filter(|_| envelope.stderr_truncated)),
    ];
    for (name, shown, cut_from) in streams {
        let Some(shown) = shown.as_deref().filter(|shown| !shown.is_empty()) else { continue };
        let size = cut_from.map(|bytes| format!(" (cut from {bytes} bytes)")).unwrap_or_default();
        let _ = writeln!(text, "{HEADING}{name}{size} ---");
        push_lines(&mut text, shown);
    }
    text
}

fn status(envelope: &ToolEnvelope) -> String {
    let job = envelope.job_id.as_ref().map(|id| format!("job_id={id}"));
    let Some(code) = envelope.exit_code else {
        return format!("{} is still running; wait for it or kill it with the job tool", job.unwrap_or_default());
    };
    let facts = [
        Some(format!("exit_code={code}")),
        envelope.signal.map(|signal| format!("signal={signal}")),
        (envelope.timed_out == Some(true)).then(|| "timed_out (raise timeout_secs, or use background)".into()),
        envelope.limit.map(|limit| format!("limit={limit} (the owner's limit was reached)")),
        job,
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn denial_lines(envelope: &ToolEnvelope) -> Vec<String> {
    let previous = std::iter::once(None).chain(envelope.denials.iter().map(Some));
    let mut lines: Vec<String> = envelope.denials.iter().zip(previous).map(|(this, last)| denial(this, last)).collect();
    if envelope.denials_dropped > 0 {
        lines.push(format!("denied: {} more, not listed", envelope.denials_dropped));
    }
    lines
}

/// A line for each denial, and for a limit that ended the command.
pub(crate) fn explanation(envelope: &ToolEnvelope) -> String {
    let limit = envelope.limit.map(|limit| format!("ended: the owner's limit on {limit} was reached."));
    denial_lines(envelope).into_iter().chain(limit).map(|line| format!("leash: {line}\n")).collect()
}

/// A line for each denial, for the changes, and for each note.
pub(crate) fn remarks(envelope: &ToolEnvelope) -> String {
    let mut lines = denial_lines(envelope);
    lines.extend(describe_changes(envelope).map(|changes| format!("changed: {changes}")));
    if envelope.disclosure.unbridled {
        lines.push("note: This ran with no sandbox.".into());
    }
    lines.extend(envelope.disclosure.notes.iter().map(|note| format!("note: {}", leash::printable(note))));
    lines.into_iter().map(|line| line + "\n").collect()
}

/// What was refused, and to whom.
pub fn describe_attempt(denial: &Denial) -> String {
    let action = denial.access.map_or(denial.kind.as_str(), |access| access.as_str());
    let times = (denial.count > 1).then(|| format!("{} times", denial.count));
    let details: Vec<String> = denial.program.iter().map(|name| format!("by {name}")).chain(times).collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
    format!("{action} {}{details}", denial.target)
}

fn denial(denial: &Denial, previous: Option<&Denial>) -> String {
    let mut line = format!("denied: {}", describe_attempt(denial));
    // A loop that is refused a hundred files would otherwise explain itself a hundred times.
    if previous.is_some_and(|previous| (&previous.reason, &previous.remedy) == (&denial.reason, &denial.remedy)) {
        return leash::printable(line + ", likewise.");
    }
    let _ = write!(line, ". {}", denial.reason);
    if let Some(remedy) = &denial.remedy {
        let _ = write!(line, " The owner can grant it: leash-cli allow {remedy}");
    }
    leash::printable(line)
}

/// The facts alone: the exit code, the denials, and the notes with the id of spilled output.
pub(crate) fn without_streams(content: &str) -> String {
    match content.split_once(&format!("\n{HEADING}")) {
        Some((facts, streams)) => format!("{facts}\n[{} bytes of output left out]\n", streams.len()),
        None => content.to_owned(),
    }
}
