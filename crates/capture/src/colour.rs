//! The fast path for coloured output, in which short pieces of text alternate with sequences that only style them.

use crate::escape::ESCAPE;

/// The most that is gathered at once, so that it stays in the processor's first cache.
const BATCH: usize = 8 << 10;
/// Longer than any real style. A longer sequence takes the general path.
const MAX_STYLE: usize = 48;
/// After this much text with no sequence, the path for plain text is faster.
const LONG_PIECE: usize = 256;

/// Fills `text` with the start of `bytes` less its styles, and returns how many bytes that took. It stops before
/// anything that needs a closer look.
///
/// `ESC [ K` follows each colour of grep and gcc. It changes nothing, unless the cursor `is_at_start` of an old line.
pub(crate) fn strip_styles(bytes: &[u8], is_at_start: bool, text: &mut Vec<u8>) -> usize {
    let bytes = &bytes[..bytes.len().min(BATCH)];
    text.clear();
    text.resize(bytes.len().min(LONG_PIECE) + 8, 0);
    let (mut at, mut len, mut last_style) = (0, 0, 0);
    while at - last_style < LONG_PIECE {
        if text.len() < len + 8 {
            text.resize(2 * len + 8, 0);
        }
        let taken = match &bytes[at..] {
            [ESCAPE, b'[', b'K', ..] if len > 0 || !is_at_start => {
                at += 3;
                continue;
            }
            [ESCAPE, b'[', rest @ ..] => {
                let parameters = rest.iter().take(MAX_STYLE).take_while(|byte| matches!(byte, b'0'..=b';')).count();
                if rest.get(parameters) != Some(&b'm') {
                    break;
                }
                at += parameters + 3;
                last_style = at;
                continue;
            }
            [b'\n' | b'\t', ..] => 1,
            rest @ [0x80..=0xff, ..] => character_len(rest),
            rest => rest.first_chunk().map_or(0, |word| printable_len(*word)),
        };
        // Copying a whole word, and keeping a part of it, is faster than a copy of varying length.
        let Some(word) = bytes[at..].first_chunk::<8>().filter(|_| taken > 0) else { break };
        text[len..len + 8].copy_from_slice(word);
        (at, len) = (at + taken, len + taken);
    }
    text.truncate(len);
    at
}

/// How many of these bytes come before the first that is not printable ASCII.
fn printable_len(word: [u8; 8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let word = u64::from_le_bytes(word);
    // A carry or a borrow only spoils the bytes after the first that is flagged.
    let flagged = (word | word.wrapping_add(ONES) | word.wrapping_sub(ONES * 0x20)) & (ONES * 0x80);
    flagged.trailing_zeros() as usize / 8
}

/// The length of the first character, or 0 if it is invalid, incomplete or a control character.
fn character_len(bytes: &[u8]) -> usize {
    let len = bytes.first().map_or(0, |lead| lead.leading_ones() as usize);
    let character = bytes.get(..len).and_then(|bytes| str::from_utf8(bytes).ok());
    character.filter(|text| !text.starts_with(char::is_control)).map_or(0, str::len)
}

#[cfg(test)]
mod tests {
    use crate::{Capture, Keep};

    /// One byte at a time never takes the fast path.
    #[test]
    fn the_fast_path_gives_what_the_general_one_does() {
        let long = [b'x'; 300];
        #[rustfmt::skip]
        let pieces: [&[u8]; 20] = [
            b"\x1b[0m", b"\x1b[38;5;12m", b"\x1b[m", b"\x1b[K", b"\x1b[2K", b"\x1b[", b"\x1b]0;t\x07", b"\r", b"\n",
            b"\x08", b"a", b"some words ~", "é─".as_bytes(), b"\xc3", b"\xa9", b"\xc2\x9b", b"\x7f", b"\xff", b"\0", &long,
        ];
        let mut seed = 1_u64;
        let mut piece = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            pieces[(seed >> 33) as usize % pieces.len()]
        };
        for _ in 0..500 {
            let bytes = (0..60).map(|_| piece()).collect::<Vec<_>>().concat();
            let [whole, single] = [bytes.len(), 1].map(|size| {
                let mut capture = Capture::new(1 << 20, Keep::Tail);
                bytes.chunks(size).for_each(|chunk| capture.push(chunk));
                capture.finish()
            });
            assert_eq!(whole, single, "{}", bytes.escape_ascii());
        }
    }
}
