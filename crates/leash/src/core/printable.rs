//! Names that a command chose, as text that is safe in JSON and on a terminal.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

/// Characters that move the cursor, start an escape sequence or reorder what a reader sees.
pub(crate) fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn escape(name: &OsStr, also: &[char]) -> String {
    let mut text = String::with_capacity(name.len());
    let hex = |text: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    for chunk in name.as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_unsafe(c) {
                hex(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.extend(also.contains(&c).then_some('\\'));
                text.push(c);
            }
        }
        hex(&mut text, chunk.invalid());
    }
    text
}

/// A name as text: control characters and bytes that are not UTF-8 become `\xNN`, and all else stays.
pub fn printable(name: impl AsRef<OsStr>) -> String {
    escape(name.as_ref(), &[])
}
