//! Reads a spill file back, a page at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use regex::Regex;

use super::{SpillStore, Stream};

/// How much of a long line a search shows around a match.
const EXCERPT: usize = 400;

/// A place in an output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The line, from 1.
    pub line: u64,
    /// Bytes into that line, from 0. It is how a line that is longer than a page is read on.
    pub offset: usize,
}

/// Which part of a spilled output to read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PageRequest {
    /// The stream. Without one: stdout if that spilled, else stderr.
    pub stream: Option<Stream>,
    /// Where to begin.
    pub from: Position,
    /// The most lines, or matches, to give.
    pub lines: Option<u64>,
    /// Gives only lines that hold this text or match it as a regular expression, each after its number.
    pub grep: Option<String>,
    /// The most bytes to give. A page always holds at least one character, so that reading goes forward.
    pub cap: usize,
}

impl PageRequest {
    /// Asks for the first `cap` bytes.
    pub fn new(cap: usize) -> Self {
        Self { stream: None, from: Position { line: 1, offset: 0 }, lines: None, grep: None, cap }
    }
}

/// A part of a spilled output.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The stream that was read.
    pub stream: Stream,
    /// The lines. A search gives `LINE:text`, or `LINE+OFFSET:text` for a part of a long line.
    pub text: String,
    /// Where the next page begins, if there is more.
    pub next: Option<Position>,
    /// How many lines the whole stream has.
    pub total_lines: u64,
}

/// Why a page could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PageError {
    /// The text is not an id. Paths are never accepted.
    #[error("that is not an output id: give the `output_id` of a result, which is 16 hex digits")]
    NotAnId,
    /// No such output is kept.
    #[error("no output {id} is kept: the id is wrong, or the output has expired and the command must be run again")]
    NotFound {
        /// The id that was asked for.
        id: String,
    },
    /// Only the other stream was cut.
    #[error("{} of output {id} was not saved, as the result has all of it: ask for the other stream", stream.name())]
    NotSpilled {
        /// The id that was asked for.
        id: String,
        /// The stream that was asked for.
        stream: Stream,
    },
    /// The pattern is too large.
    #[error("cannot search for that pattern: {0}")]
    Pattern(String),
    /// The file could not be read.
    #[error("cannot read the saved output: {0}")]
    Io(#[from] io::Error),
}

impl SpillStore {
    /// Reads a part of the output `id`. It blocks, and holds one line in memory at a time.
    pub fn page(&self, id: &str, request: &PageRequest) -> Result<Page, PageError> {
        let (stream, file) = self.open(id, request.stream)?;
        let pattern = request.grep.as_deref().map(compile).transpose()?;
        let mut reader = BufReader::with_capacity(64 << 10, file);
        let mut page =
            PageBuilder { text: String::new(), cap: request.cap, lines_left: request.lines.unwrap_or(u64::MAX) };
        let (mut number, mut next, mut bytes) = (0, None, Vec::new());

        while number + 1 < request.from.line && reader.skip_until(b'\n')? > 0 {
            number += 1;
        }
        while next.is_none() && reader.read_until(b'\n', &mut bytes)? > 0 {
            number += 1;
            let line = String::from_utf8_lossy(&bytes);
            let offset = if number == request.from.line { line.floor_char_boundary(request.from.offset) } else { 0 };
            let stopped = match &pattern {
                Some(pattern) => page.add_matches(pattern, number, line.trim_end_matches(['\n', '\r']), offset),
                None => page.add_line(&line, offset),
            };
            next = stopped.map(|offset| Position { line: number, offset });
            bytes.clear();
        }
        while reader.skip_until(b'\n')? > 0 {
            number += 1;
        }
        Ok(Page { stream, text: page.text, next, total_lines: number })
    }

    fn open(&self, id: &str, wanted: Option<Stream>) -> Result<(Stream, File), PageError> {
        let mut other_exists = false;
        for stream in [Stream::Stdout, Stream::Stderr] {
            match File::open(self.path(id, stream).ok_or(PageError::NotAnId)?) {
                Ok(file) if wanted.is_none_or(|wanted| wanted == stream) => return Ok((stream, file)),
                Ok(_) => other_exists = true,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(match wanted {
            Some(stream) if other_exists => PageError::NotSpilled { id: id.to_owned(), stream },
            _ => PageError::NotFound { id: id.to_owned() },
        })
    }
}

/// People paste `foo(bar)` as often as they write `foo|bar`, so a pattern matches in either reading.
fn compile(pattern: &str) -> Result<Regex, PageError> {
    let literal = regex::escape(pattern);
    Regex::new(pattern)
        .and_then(|_| Regex::new(&format!("{literal}|(?:{pattern})")))
        .or_else(|_| Regex::new(&literal))
        .map_err(|error| PageError::Pattern(error.to_string()))
}

/// Each method returns the offset in its line at which the page became full.
struct PageBuilder {
    text: String,
    cap: usize,
    lines_left: u64,
}

impl PageBuilder {
    fn add_line(&mut self, line: &str, offset: usize) -> Option<usize> {
        let added = self.add(&line[offset..]);
        (offset + added < line.len()).then_some(offset + added)
    }

    fn add_matches(&mut self, pattern: &Regex, number: u64, line: &str, mut offset: usize) -> Option<usize> {
        offset = offset.min(line.len());
        // Leaves room for the prefix and the marks.
        let width = EXCERPT.min(self.cap.saturating_sub(32)).max(4);
        while let Some(found) = pattern.find_at(line, offset) {
            let (entry, end) = if line.len() <= width {
                (format!("{number}:{line}\n"), line.len())
            } else {
                let start = line.ceil_char_boundary(found.start().saturating_sub(width / 4).max(offset));
                let end = line.floor_char_boundary(start + width).max(line.ceil_char_boundary(found.start() + 1));
                let more = if end < line.len() { "..." } else { "" };
                (format!("{number}+{start}:{}{more}\n", &line[start..end]), end)
            };
            if self.add(&entry) == 0 {
                return Some(offset);
            }
            if end == line.len() {
                break;
            }
            offset = end;
        }
        None
    }

    /// Adds `entry` whole or not at all, but for a page's first, which is cut to fit. Returns the bytes added.
    fn add(&mut self, entry: &str) -> usize {
        let len = match self.text.len() {
            _ if self.lines_left == 0 => return 0,
            0 => entry.floor_char_boundary(self.cap).max(entry.ceil_char_boundary(1)),
            used if used + entry.len() <= self.cap => entry.len(),
            _ => return 0,
        };
        self.text.push_str(&entry[..len]);
        self.lines_left -= 1;
        len
    }
}
