//! A bound on text that comes from outside.

use std::borrow::Cow;

const GAP: &str = "…";

/// The text if it has at most `most` bytes, and else its start and its end around `…`, within that many.
///
/// ```
/// assert_eq!(envelope_types::abridge("abcdefghijk", 9), "abc…ijk");
/// ```
pub fn abridge(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let half = most.saturating_sub(GAP.len()) / 2;
    [&text[..text.floor_char_boundary(half)], GAP, &text[text.ceil_char_boundary(text.len() - half)..]].concat().into()
}
