//! One page of a file, as text.

use std::io::{self, BufRead, BufReader, Read};

use crate::results::FilePage;

/// How far past the page the lines are still counted.
const MAX_COUNTED: u64 = 64 << 20;

pub(super) const BOM: &[u8] = b"\xef\xbb\xbf";

/// Why a file that starts like this is not text.
pub(super) fn not_text(start: &[u8]) -> Option<&'static str> {
    match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some("it is UTF-16 text; convert it with iconv, through bash"),
        _ => start[..start.len().min(8000)]
            .contains(&0)
            .then_some("it holds binary data; use bash, with a program that reads it"),
    }
}

/// The bytes as text, with `\xNN` for those that are not UTF-8.
pub(super) fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

/// How many of these bytes give at most `room` bytes of text, without cutting a character.
fn fitting(bytes: &[u8], mut room: usize) -> usize {
    let mut taken = 0;
    for chunk in bytes.utf8_chunks() {
        let (valid, invalid) = (chunk.valid(), chunk.invalid().len());
        if valid.len() + 4 * invalid > room {
            return taken + valid.floor_char_boundary(room);
        }
        (taken, room) = (taken + valid.len() + invalid, room - valid.len() - 4 * invalid);
    }
    taken
}

impl FilePage {
    /// Holds no more than about `cap` bytes at a time, however long the file and its lines are.
    pub(super) fn read(mut file: impl Read, line: u64, offset: u64, lines: u64, cap: usize) -> io::Result<Self> {
        let mut start = Vec::new();
        file.by_ref().take(8000).read_to_end(&mut start)?;
        if let Some(why) = not_text(&start) {
            return Err(io::Error::other(why));
        }
        let mut file = BufReader::with_capacity(64 << 10, start.strip_prefix(BOM).unwrap_or(&start).chain(file));
        let (mut page, mut passed, cap) = (Self { line, ..Self::default() }, 0, cap.max(16));
        while passed + 1 < line && file.skip_until(b'\n')? > 0 {
            passed += 1;
        }
        let (mut skipped, mut bytes) = (0, Vec::new());
        while skipped < offset {
            let buffer = file.fill_buf()?;
            let length = memchr::memchr(b'\n', buffer).unwrap_or(buffer.len()).min((offset - skipped) as usize);
            if length == 0 {
                break;
            }
            file.consume(length);
            skipped += length as u64;
        }
        // A few bytes more than fit, so that a character at the edge is whole.
        let most = (cap as u64).saturating_add(4);
        while page.next_line.is_none() && file.by_ref().take(most).read_until(b'\n', &mut bytes)? > 0 {
            passed += 1;
            let mut length = if passed - line < lines { fitting(&bytes, cap - page.text.len()) } else { 0 };
            if length < bytes.len() {
                page.next_line = Some(passed);
                // Only a line that no page could hold is cut.
                length = if passed == line { length } else { 0 };
                page.next_offset = (length > 0).then_some(skipped + length as u64);
            }
            page.has_escapes |= str::from_utf8(&bytes[..length]).is_err();
            page.text += &escaped(&bytes[..length]);
            if page.next_line.is_none() {
                bytes.clear();
            }
        }
        let mut rest = file.take(MAX_COUNTED);
        if page.next_line.is_some() && !bytes.ends_with(b"\n") {
            rest.skip_until(b'\n')?;
        }
        while rest.skip_until(b'\n')? > 0 {
            passed += 1;
        }
        page.total_lines = (rest.limit() > 0).then_some(passed);
        Ok(page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_add_up_to_the_file() {
        let file = [BOM, "one\r\n\n".as_bytes(), "é日".repeat(40).as_bytes(), b"\n\xff\xfe\xe6 x\nlast"].concat();
        for (cap, lines) in (16..60).flat_map(|cap| [(cap, 1), (cap, 100)]) {
            let (mut text, mut next) = (String::new(), Some((1, 0)));
            while let Some((line, offset)) = next {
                let page = FilePage::read(&file[..], line, offset, lines, cap).unwrap();
                assert!(page.text.len() <= cap && page.total_lines == Some(5), "{page:?}");
                text += &page.text;
                next = page.next_line.map(|line| (line, page.next_offset.unwrap_or(0)));
            }
            assert_eq!(text, escaped(&file[3..]));
        }
    }
}
