//! Turns from another harness, as JSON lines.

use std::io::{BufRead, Read};

use envelope_types::abridge;

use crate::Turn;

/// The longest line that [`read_turns`] takes, in bytes.
pub const MAX_LINE: usize = 16 * 1024 * 1024;
const MAX_CONVERSATION: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The first line that is not a turn.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ImportError {
    /// Its number, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub problem: String,
}

/// Reads `{conversation, user?, assistant?, events?}` from each line: all of them, or none.
///
/// CRLF, a byte order mark and blank lines are fine. Unknown fields are dropped, so they never reach the disk.
pub fn read_turns(mut input: impl BufRead) -> Result<Vec<Turn>, ImportError> {
    let mut turns = Vec::new();
    let mut bytes = Vec::new();
    for line in 1.. {
        let bad = |problem: String| ImportError { line, problem };
        bytes.clear();
        // Stops a little past the limit, so that an endless line costs no more memory than a long one.
        let read = input.by_ref().take(MAX_LINE as u64 + 8).read_until(b'\n', &mut bytes);
        if read.map_err(|error| bad(format!("cannot read it: {error}")))? == 0 {
            break;
        }
        let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if text.len() > MAX_LINE {
            return Err(bad("it is longer than the limit of 16 MiB; shorten or split the turn".to_owned()));
        }
        if !text.trim_ascii().is_empty() {
            turns.push(parse(text).map_err(|why| bad(format!("{why}; expected {SHAPE}")))?);
        }
    }
    Ok(turns)
}

const SHAPE: &str =
    r#"{"conversation": "…", "user"?: "…", "assistant"?: "…", "events"?: [{"tool", "args_digest", "ok"}]}"#;

fn parse(text: &[u8]) -> Result<Turn, String> {
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err("it is not a JSON object".to_owned());
    }
    // The parser counts lines within the one that it was given.
    let turn: Turn = serde_json::from_slice(text)
        .map_err(|error| abridge(&error.to_string(), 500).replace(" at line 1 ", " at "))?;
    if turn.conversation.is_empty() {
        return Err("its conversation is empty".to_owned());
    }
    if turn.conversation.len() > MAX_CONVERSATION {
        return Err("its conversation's name is longer than the limit of 4 KiB".to_owned());
    }
    match turn.events.iter().position(|event| event.tool.is_empty()) {
        Some(index) => Err(format!("events[{index}] names no tool")),
        None => Ok(turn),
    }
}
