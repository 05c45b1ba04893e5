//! Small pieces of messages.

use std::path::Path;
use std::time::Duration;

use envelope_types::abridge;
use leash::{Host, printable};

pub(crate) const MAX_ITEM: usize = 1 << 10;
const MAX_ITEMS: usize = 50;
const MAX_LINE: usize = 4 << 10;
const MAX_MESSAGE: usize = 64 << 10;

/// Longer than anyone waits, and short enough to add to any clock reading.
pub(crate) const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// The known word that is closest to a mistyped one, if any is close.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = excerpt(word).to_lowercase();
    let edits = |known: &str| strsim::normalized_damerau_levenshtein(&word, known);
    let is_part = |part: &str, whole: &str| part.len() > 2 && whole.contains(part);
    let near = known.into_iter().filter(|known| edits(known) >= 0.5 || is_part(&word, known) || is_part(known, &word));
    let likeness = |known: &&str| strsim::jaro_winkler(&word, known) + edits(known);
    near.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// The nearest known word as a suggestion, or nothing if none is near.
pub(crate) fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map(|known| format!(" (did you mean `{known}`?)")).unwrap_or_default()
}

/// Outside text as one short, printable line.
pub(crate) fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(200)];
    printable(start) + if start.len() < text.len() { "..." } else { "" }
}

/// The number, from 1, of the line that holds this offset.
pub(crate) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count()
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

/// A message that may quote outside text, at a length that is fit to show to a model.
pub(crate) fn bounded(message: &str) -> String {
    let lines: Vec<_> = message.split('\n').map(|line| abridge(line, MAX_LINE)).collect();
    abridge(&lines.join("\n"), MAX_MESSAGE).into_owned()
}

/// Bounds each item of a list of notes or faults, and their number.
pub(crate) fn bounded_list(items: &[String]) -> Vec<String> {
    let more = (items.len() > MAX_ITEMS).then(|| format!("{} more are not shown.", items.len() - MAX_ITEMS));
    items.iter().take(MAX_ITEMS).map(|item| abridge(item, MAX_ITEM).into_owned()).chain(more).collect()
}

/// Whether [`printable`] would spell this character out.
pub fn is_unprintable(letter: char) -> bool {
    letter.is_control() || !letter.is_ascii() && printable(&*letter.encode_utf8(&mut [0; 4])).is_ascii()
}

/// A path as people write it, from `~` if it lies there.
pub(crate) fn from_home(host: &Host, path: &Path) -> String {
    match host.home().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => printable(Path::new("~").join(rest)),
        None => printable(path),
    }
}
