//! A copy of a command's newest output, to search and to show while the command runs.

use std::collections::VecDeque;

use capture::{Capture, Keep};
use regex::Regex;
use tokio::sync::watch;

/// How much of each stream a search can look back on.
const MAX_KEPT: usize = 1 << 20;
/// How much text ahead of the newest output a match can start in.
const OVERLAP: usize = 16 << 10;
const LATEST: usize = 1 << 10;

#[derive(Debug, Default)]
pub(super) struct Tap {
    /// Nothing until the first look. Only a job is searched, and no other command pays for the copy.
    streams: Option<[Recent; 2]>,
    /// The last bytes of both.
    latest: VecDeque<u8>,
    grew: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct Recent {
    bytes: VecDeque<u8>,
    /// Offsets in the stream: just after `bytes`, and of the last look.
    end: u64,
    seen: u64,
}

fn keep_last(kept: &mut VecDeque<u8>, bytes: &[u8], most: usize) {
    let bytes = &bytes[bytes.len().saturating_sub(most)..];
    kept.drain(..(kept.len() + bytes.len()).saturating_sub(most));
    kept.extend(bytes);
}

impl Tap {
    pub(super) fn push(&mut self, stream: usize, bytes: &[u8]) {
        keep_last(&mut self.latest, bytes, LATEST);
        if let Some(streams) = &mut self.streams {
            keep_last(&mut streams[stream].bytes, bytes, MAX_KEPT);
            streams[stream].end += bytes.len() as u64;
            self.grew.send_replace(());
        }
    }

    pub(super) fn looked(&mut self) {
        for recent in self.streams.get_or_insert_default() {
            recent.seen = recent.end;
            if self.grew.is_closed() {
                recent.bytes = VecDeque::new();
            }
        }
    }

    pub(super) fn growth(&self) -> watch::Receiver<()> {
        self.grew.subscribe()
    }

    /// Each stream's bytes from `from` on, which moves to the end. It starts at the last look.
    pub(super) fn read_on(&self, from: &mut Option<[u64; 2]>) -> [Vec<u8>; 2] {
        let Some(streams) = &self.streams else { return Default::default() };
        let ends = streams.each_ref().map(|recent| recent.end);
        let starts = from.replace(ends).unwrap_or(streams.each_ref().map(|recent| recent.seen));
        [0, 1].map(|at| {
            let (bytes, new) = (&streams[at].bytes, (ends[at] - starts[at]) as usize);
            bytes.range(bytes.len().saturating_sub(new)..).copied().collect()
        })
    }

    /// The last line that has any text, cleaned.
    pub(super) fn last_line(&mut self) -> Option<String> {
        let mut capture = Capture::new(4 * LATEST, Keep::Tail);
        capture.push(self.latest.make_contiguous());
        capture.take().text.lines().map(str::trim).rfind(|line| !line.is_empty()).map(Into::into)
    }
}

/// Looks for a pattern in each stream's cleaned text, piece by piece.
#[derive(Debug)]
pub(super) struct Search {
    pattern: Regex,
    streams: [(Capture, String); 2],
}

impl Search {
    pub(super) fn new(pattern: Regex) -> Self {
        // Cleaning can spell one byte with four.
        Self { pattern, streams: [(); 2].map(|()| (Capture::new(4 * MAX_KEPT, Keep::Tail), String::new())) }
    }

    pub(super) fn finds(&mut self, pieces: [Vec<u8>; 2]) -> bool {
        self.streams.iter_mut().zip(pieces).filter(|(_, piece)| !piece.is_empty()).any(|((capture, text), piece)| {
            // What is dropped ends with a line if it can, so that `^` stays true.
            let excess = text.ceil_char_boundary(text.len().saturating_sub(OVERLAP));
            text.drain(..text[excess..].find('\n').filter(|_| excess > 0).map_or(excess, |at| excess + at + 1));
            capture.push(&piece);
            *text += &capture.take().text;
            self.pattern.is_match(text)
        })
    }
}
