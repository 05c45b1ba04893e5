//! Replaces text in a file's bytes, and leaves every other byte as it is.

use std::fmt::Write;

use memchr::{memchr, memmem, memrchr};

use super::encoding;
use super::page::{escaped, not_text};
use crate::text::line_at;

/// The largest file that is edited, before and after.
pub(super) const MAX_SIZE: usize = 16 << 20;
/// The search for the nearest text compares this many of the file's lines, of `old`'s lines, and of each line's bytes.
const COMPARED: [usize; 3] = [200_000, 16, 200];
const MAX_PLACES: usize = 8;

#[derive(Debug)]
pub(super) struct Edited {
    pub(super) content: Vec<u8>,
    pub(super) replacements: usize,
    /// Where the first one starts.
    pub(super) line: usize,
}

/// A file with each CRLF as a line feed.
struct LfText {
    bytes: Vec<u8>,
    /// The offsets in `bytes` of the line feeds that had a carriage return.
    returns: Vec<u32>,
}

impl LfText {
    fn of(file: &[u8]) -> Self {
        let (mut unix, mut from) = (Self { bytes: Vec::with_capacity(file.len()), returns: vec![] }, 0);
        for at in memmem::find_iter(file, b"\r\n") {
            unix.bytes.extend(&file[from..at]);
            unix.returns.push(unix.bytes.len() as u32);
            from = at + 1;
        }
        unix.bytes.extend(&file[from..]);
        unix
    }

    fn in_file(&self, offset: usize) -> usize {
        offset + self.returns.partition_point(|&at| (at as usize) < offset)
    }
}

/// The error says what to do instead. `old` is not empty.
///
/// Models write line feeds whatever the file has. So a line feed in `old` also matches CRLF, and those in `new` take the
/// form that the line has. A carriage return in `old` makes both mean just their bytes.
pub(super) fn replace(file: &[u8], old: &str, new: &str, all: bool) -> Result<Edited, String> {
    if file.len() > MAX_SIZE {
        return Err("it is larger than 16 MiB, which is the most; use bash".into());
    } else if let Some(why) = not_text(file) {
        return Err(why.into());
    }
    let (old, new, is_exact) = (&encoding::part(file, old)?[..], &encoding::part(file, new)?[..], old.contains('\r'));
    let text = if is_exact { LfText { bytes: file.into(), returns: vec![] } } else { LfText::of(file) };
    let finder = memmem::Finder::new(old);
    let first = finder.find(&text.bytes).ok_or_else(|| no_match(file, old))?;
    if !all {
        // Matches that overlap are two places too.
        let next = |&last: &usize| finder.find(&text.bytes[last + 1..]).map(|at| last + 1 + at);
        let places: Vec<_> = std::iter::successors(Some(first), next).take(MAX_PLACES + 1).collect();
        if places.len() > 1 {
            let lines = places.iter().take(MAX_PLACES).map(|&at| line_at(&text.bytes, at).to_string());
            let lines: Vec<_> = lines.chain((places.len() > MAX_PLACES).then(|| "and more".into())).collect();
            return Err(format!(
                "`old` matches more than once, at lines {}; add the text around the one that you mean, or set `all`",
                lines.join(", ")
            ));
        }
    }
    // What both start and end with is not touched, so those lines keep their ends even where a file mixes them.
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
    let end = if end > 0 && !is_exact && new[..new.len() - end].ends_with(b"\r") { end - 1 } else { end };
    let added = &new[start..new.len() - end];
    let with_returns = LfText::of(added).bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);

    let (mut content, mut copied, mut replacements) = (Vec::with_capacity(file.len()), 0, 0);
    let (last_line_end, mut line_end) = (memrchr(b'\n', file).unwrap_or(0), None);
    for at in finder.find_iter(&text.bytes) {
        let (from, to) = (text.in_file(at + start), text.in_file(at + old.len() - end));
        // Each line's end is looked for once, or a long line with many matches would take quadratic time.
        if line_end.is_none_or(|known| known < from && known < last_line_end) {
            line_end = Some(memchr(b'\n', &file[from..]).map_or(last_line_end, |after| from + after));
        }
        let has_return = !is_exact && file[..line_end.unwrap_or(0)].ends_with(b"\r");
        content.extend(&file[copied..from]);
        content.extend(if has_return { &with_returns } else { added });
        (copied, replacements) = (to, replacements + 1);
        if content.len() + file.len() - copied > MAX_SIZE {
            return Err("it would be larger than 16 MiB, which is the most; use bash".into());
        }
    }
    content.extend(&file[copied..]);
    Ok(Edited { content, replacements, line: line_at(&text.bytes, first) })
}

/// The pairs of adjacent bytes in a line, as a set of 256 bits. White space and case are left out.
fn signature(line: &[u8]) -> [u64; 4] {
    let letters = line.iter().take(COMPARED[2]).filter(|byte| !byte.is_ascii_whitespace()).map(u8::to_ascii_lowercase);
    let (mut bits, mut last) = ([0; 4], 0_u8);
    for letter in letters {
        let bit = usize::from(last.wrapping_mul(31).wrapping_add(letter));
        bits[bit / 64] |= 1 << (bit % 64);
        last = letter;
    }
    bits
}

fn likeness(a: &[u64; 4], b: &[u64; 4]) -> f32 {
    let count = |join: fn(u64, u64) -> u64| a.iter().zip(b).map(|(a, b)| join(*a, *b).count_ones()).sum::<u32>() as f32;
    let (shared, either) = (count(|a, b| a & b), count(|a, b| a | b));
    // A fragment of a line is near that line, and nearer still to one that has little else.
    shared / either.max(1.0) + shared / count(|_, b| b).max(1.0)
}

fn no_match(file: &[u8], old: &[u8]) -> String {
    let lines: Vec<_> = file.split_inclusive(|&byte| byte == b'\n').take(COMPARED[0]).collect();
    let have: Vec<_> = lines.iter().map(|line| signature(line)).collect();
    let old_lines = || old.trim_ascii().split(|&byte| byte == b'\n');
    let wanted: Vec<_> = old_lines().take(COMPARED[1]).map(signature).collect();
    let score = |at: usize| have[at..].iter().zip(&wanted).map(|(have, wanted)| likeness(have, wanted)).sum::<f32>();
    let best = (0..have.len()).rev().map(|at| (score(at), at)).max_by(|a, b| a.0.total_cmp(&b.0));

    let mut message = String::from("`old` is not in it, and must match exactly, white space too");
    if let Some((_, at)) = best.filter(|(score, _)| *score > 0.0) {
        let _ = writeln!(message, ". The nearest text starts at line {}:", at + 1);
        for line in lines[at..].iter().take(old_lines().take(40).count()) {
            let shown = escaped(&line[..line.len().min(400)]);
            let _ = writeln!(message, "{}{}", shown.trim_end_matches('\n'), if line.len() > 400 { "..." } else { "" });
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_touched() {
        let cases: [(&[u8], &str, &str, &[u8]); 9] = [
            (b"a\r\nb\r\nc", "a\nb", "a\nx\ny", b"a\r\nx\r\ny\r\nc"),
            (b"a\r\nb\nc\r\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\n"),
            (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
            (b"a\r\nb\r\n", "a\n", "x\r\n", b"x\r\nb\r\n"),
            (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
            (b"\xef\xbb\xbfa \xe9\n", "a", "$1", b"\xef\xbb\xbf$1 \xe9\n"),
            (b"ab ab\nab", "ab", "a\nb", b"a\nb a\nb\na\nb"),
            ("é".as_bytes(), "é", "è", "è".as_bytes()),
        ];
        for (file, old, new, expected) in cases {
            assert_eq!(escaped(&replace(file, old, new, true).unwrap().content), escaped(expected), "{old:?}");
        }
    }

    #[test]
    fn a_failed_match_says_where_to_look() {
        let file = b"fn one() {\n\tlet total = 1;\n}\nfn two() {\n\tlet total = 2;\n}\n";
        let error = replace(file, "fn two() {\n    let total = 2;", "", false).unwrap_err();
        assert!(error.ends_with("line 4:\nfn two() {\n\tlet total = 2;\n"), "{error}");
        assert!(replace(file, "let total", "", false).unwrap_err().contains("at lines 2, 5;"));
        assert!(replace(b"aaa", "aa", "b", false).unwrap_err().contains("more than once"));
    }
}
