//! Turns text back into a file's own bytes, so that what `read_file` gives can be written back.

use super::page::{BOM, not_text};

const MIXED: &str = "it is not UTF-8, and the new text has a letter that is not ASCII, so the file would mix two encodings; \
                     write that letter's byte as \\xNN, or convert the file with iconv";

/// The bytes of a part of `file`. Where that is not UTF-8, `\xNN` stands for the byte that is shown so.
pub(super) fn part(file: &[u8], text: &str) -> Result<Vec<u8>, String> {
    if str::from_utf8(file).is_ok() {
        return Ok(text.into());
    }
    let has = |part: &str| memchr::memmem::find(file, part.as_bytes()).is_some();
    let letters = std::collections::BTreeSet::from_iter(text.chars().filter(|letter| !letter.is_ascii()));
    if !letters.iter().all(|letter| has(&letter.to_string())) {
        return Err(MIXED.into());
    }
    let (mut bytes, mut pieces) = (Vec::with_capacity(text.len()), text.split("\\x"));
    let mut is_literal = [None; 256];
    bytes.extend(pieces.next().unwrap_or_default().bytes());
    for piece in pieces {
        let digits =
            piece.get(..2).filter(|digits| digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()).filter(|byte| !byte.is_ascii());
        match byte
            .map(|byte| (byte, *is_literal[usize::from(byte)].get_or_insert_with(|| has(&format!("\\x{byte:02x}")))))
        {
            Some((byte, false)) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            Some((byte, true)) if file.contains(&byte) => {
                return Err(format!(
                    "it is not UTF-8, and has both the byte and the four characters \\x{byte:02x}; use bash"
                ));
            }
            _ => bytes.extend("\\x".bytes().chain(piece.bytes())),
        }
    }
    Ok(bytes)
}

/// The bytes that replace all of `file`. It keeps its byte order mark, and becomes UTF-8 if the text has no `\xNN`.
pub(super) fn whole(file: &[u8], text: &str) -> Result<Vec<u8>, String> {
    let has_escapes = text.split("\\x").skip(1).any(|rest| rest.starts_with(['8', '9', 'a', 'b', 'c', 'd', 'e', 'f']));
    let bytes = if has_escapes && not_text(file).is_none() { part(file, text)? } else { text.into() };
    Ok(if file.starts_with(BOM) && !bytes.is_empty() && !bytes.starts_with(BOM) {
        [BOM, &bytes].concat()
    } else {
        bytes
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builtin::files::page::escaped;

    #[test]
    fn what_is_shown_gives_the_same_bytes_or_a_refusal() {
        for file in [&b"a\xe7\xe3o \\x41 \\xff\r\n"[..], b"\xef\xbb\xbfcaf\xc3\xa9 \\xe9", b"\xc3\xa9 \xe9"] {
            assert_eq!(whole(file, &escaped(file.strip_prefix(BOM).unwrap_or(file))).unwrap(), file);
        }
        assert_eq!(whole(b"\xe7", "ç").unwrap(), "ç".as_bytes());
        assert!(
            whole(b"\xe7", r"\xe7 é").is_err() && part(b"\xe7", "é").is_err() && part(b"\xe7 \\xe7", r"\xe7").is_err()
        );
    }
}
