//! Writes for people and for programs. Colour needs a terminal and heeds `NO_COLOR`; a closed pipe is no error.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use envelope_types::{OutputData, OutputNode, ToolEnvelope};
use leash::printable;
use serde::Serialize;
use tools::{describe_attempt, is_unprintable};

pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const PLAIN: Style = Style::new();
/// A wider cell sticks out of its column, and does not pad every other row.
const MAX_COLUMN: usize = 200;

/// Text in a style, with its own control characters spelled out.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(text.to_string()))
}

/// Writes painted or trusted text to standard output.
pub(crate) fn print(text: &str) -> Result<()> {
    written(anstream::stdout().write_all(text.as_bytes()))
}

/// Prints the value with `--json`, and otherwise the text.
pub(crate) fn print_either(json: bool, value: &impl Serialize, text: &str) -> Result<()> {
    if json { print_json(value) } else { print(text) }
}

/// Writes to standard output with no byte changed, for a program to read.
pub(crate) fn print_bytes(bytes: &[u8]) -> Result<()> {
    written(io::stdout().lock().write_all(bytes))
}

/// Asks on the terminal.
pub(crate) fn is_confirmed(question: &str) -> Result<bool> {
    eprint(&format!("{question} [y/N] "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Writes painted or trusted text to standard error. There is nowhere to report a failure of that.
pub(crate) fn eprint(text: &str) {
    if !text.is_empty() {
        let _ = anstream::stderr().write_all(text.as_bytes());
    }
}

/// One JSON value: on one line, or indented for a terminal.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let mut json =
        if stdout.is_terminal() { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) }?;
    json.push('\n');
    written(stdout.write_all(escape_unprintable(&json).as_bytes()))
}

/// For a stream of values. It fails when its reader has gone.
pub(crate) fn print_json_line(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", escape_unprintable(&serde_json::to_string(value)?))?)
}

pub(crate) fn flush() -> Result<()> {
    written(io::stdout().flush())
}

/// In at most five letters, such as `40ms` or `3m`.
pub(crate) fn short_time(millis: u64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| millis >= *size).unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

/// JSON or TOML that means the same, with the characters that a terminal would obey as `\uXXXX`.
pub(crate) fn escape_unprintable(text: &str) -> Cow<'_, str> {
    let needs_escape = |letter| !matches!(letter, '\n' | '\r' | '\t') && is_unprintable(letter);
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        let _ = if needs_escape(letter) {
            write!(escaped, "\\u{:04x}", u32::from(letter))
        } else {
            escaped.write_char(letter)
        };
    }
    escaped.into()
}

fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// A line from leash itself, such as `leash: note: ...`.
pub(crate) fn message(style: Style, label: &str, text: impl Display) -> String {
    format!("leash: {} {}\n", paint(style, format_args!("{label}:")), paint(PLAIN, text))
}

pub(crate) fn notes(notes: &[String]) -> String {
    notes.iter().map(|note| message(CAUTION, "note", note)).collect()
}

/// Rows of styled cells, indented and in aligned columns.
pub(crate) fn table<const N: usize>(rows: &[[(Style, String); N]]) -> String {
    aligned(&rows.iter().map(|row| row.as_slice()).collect::<Vec<_>>())
}

/// A tool's table, and below it the text of each row that has some.
pub(crate) fn output_table(data: &OutputData) -> String {
    let titles = data.headers.iter().map(|titles| titles.iter().map(|title| (STRONG, title.clone())).collect());
    let cells =
        |node: &OutputNode| [&node.name].into_iter().chain(&node.cells).map(|cell| (PLAIN, cell.clone())).collect();
    let rows: Vec<Vec<_>> = titles.chain(data.root.iter().map(cells)).collect();
    let mut text = aligned(&rows.iter().map(Vec::as_slice).collect::<Vec<_>>());
    for remark in data.root.iter().filter_map(|node| node.text.as_deref()) {
        text.push('\n');
        text.extend(remark.lines().map(|line| paint(PLAIN, line) + "\n"));
    }
    text
}

fn aligned(rows: &[&[(Style, String)]]) -> String {
    let width = |text: &str| printable(text).chars().count();
    let widest = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|(_, text): &(_, String)| width(text).min(MAX_COLUMN)).max()
    };
    let widths: Vec<usize> = (0usize..).map_while(widest).collect();
    let mut table = String::new();
    for row in rows {
        let mut line = String::new();
        for ((style, text), column) in row.iter().zip(&widths) {
            let _ = write!(line, "  {}{:pad$}", paint(*style, text), "", pad = column.saturating_sub(width(text)));
        }
        let _ = writeln!(table, "{}", line.trim_end());
    }
    table
}

/// All that an agent has changed, and the way back.
pub(crate) fn summary(envelope: &ToolEnvelope) -> String {
    let mut unnamed = envelope.clone();
    unnamed.change_id = None;
    let changes = tools::describe_changes(&unnamed);
    match (&envelope.change_id, changes) {
        (Some(id), changes) => {
            let [diff, undo] = ["diff", "undo"].map(|command| paint(STRONG, format_args!("leash-cli {command} {id}")));
            let changes = changes.unwrap_or("folders or special files".into());
            message(CAUTION, "changed", changes)
                + &format!("       To see it: {diff}\n       To take it back: {undo}\n")
        }
        (None, Some(changes)) => message(CAUTION, "changed", format_args!("{changes}. Nothing was kept to undo it")),
        (None, None) => String::new(),
    }
}

/// All that a plain `run` has to say at its end. On an ordinary run, that is nothing.
pub(crate) fn epilogue(envelope: &ToolEnvelope, with_removals: bool) -> String {
    let mut text = String::new();
    let mut explained = None;
    for denial in &envelope.denials {
        text += &message(BAD, "denied", describe_attempt(denial));
        if explained.replace((&denial.reason, &denial.remedy)) == Some((&denial.reason, &denial.remedy)) {
            continue;
        }
        let _ = write!(text, "       {}", paint(PLAIN, &denial.reason));
        if let Some(remedy) = &denial.remedy {
            let _ = write!(text, " To allow it: {}", paint(STRONG, tools::Allowance::line_for(remedy)));
        }
        text.push('\n');
    }
    if envelope.denials_dropped > 0 {
        text += &message(BAD, "denied", format_args!("{} more, not listed", envelope.denials_dropped));
    }
    if let Some(names) = tools::describe_removals(envelope).filter(|_| with_removals) {
        let way_back = envelope.change_id.as_ref().map(|id| format!(". To take it back: leash-cli undo {id}"));
        text += &message(CAUTION, "changed", names + &way_back.unwrap_or_default());
    }
    if envelope.timed_out == Some(true) {
        text += &message(BAD, "timeout", "the command and all that it started were ended");
    }
    if let Some(limit) = envelope.limit {
        text += &message(BAD, "limit", format_args!("the command reached its limit on {limit}"));
    }
    if envelope.disclosure.unbridled {
        text += &message(CAUTION, "unbridled", "the command ran with no sandbox");
    }
    text + &notes(&envelope.disclosure.notes)
}
