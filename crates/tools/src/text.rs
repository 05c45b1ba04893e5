//! Small pieces of messages.

use std::time::Duration;

use crate::config::LONGEST;

/// The known word that is closest to a mistyped one.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = excerpt(word).to_lowercase();
    let likeness =
        |known: &&str| strsim::jaro_winkler(&word, known) + strsim::normalized_damerau_levenshtein(&word, known);
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// Outside text as one short, printable line.
pub(crate) fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(200)];
    leash::printable(start) + if start.len() < text.len() { "..." } else { "" }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// Appends `text` so that whatever follows starts on a line of its own.
pub(crate) fn push_lines(out: &mut String, text: &str) {
    out.push_str(text);
    if !text.is_empty() && !text.ends_with('\n') {
        out.push('\n');
    }
}

/// A number of seconds from a tool's arguments, however large.
pub(crate) fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(LONGEST).min(LONGEST)
}
