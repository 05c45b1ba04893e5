//! Keeps a bounded part of a text of any length.

use std::collections::VecDeque;

/// Which part of an output that outgrows its cap is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// The start and the end, with a marker between them that counts towards the cap.
    HeadAndTail,
    /// The end alone, with no marker.
    Tail,
}

/// `head` and `tail` together never hold more than `cap` bytes.
#[derive(Debug)]
pub(crate) struct Capped {
    cap: usize,
    keep: Keep,
    /// The whole text for as long as it fits.
    head: String,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capped {
    pub(crate) fn new(cap: usize, keep: Keep) -> Self {
        Self { cap, keep, head: String::new(), tail: VecDeque::new(), total: 0 }
    }

    /// Takes the text so far, and starts again.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.cap, self.keep))
    }

    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.total > self.cap as u64
    }

    /// The whole text so far, if `text` is the first that does not fit.
    pub(crate) fn whole_before_overflow(&self, text: &str) -> Option<&str> {
        (!self.is_cut() && text.len() > self.cap - self.head.len()).then_some(&self.head)
    }

    pub(crate) fn push(&mut self, text: &str) {
        let was_cut = self.is_cut();
        self.total += text.len() as u64;
        if was_cut {
            self.push_tail(text);
        } else if self.is_cut() {
            self.split(text);
        } else {
            self.head.push_str(text);
        }
    }

    fn split(&mut self, text: &str) {
        let head_room = match self.keep {
            Keep::HeadAndTail => self.cap / 2,
            Keep::Tail => 0,
        };
        let (for_head, for_tail) = text.split_at(text.floor_char_boundary(head_room.saturating_sub(self.head.len())));
        self.head.push_str(for_head);
        let moved = self.head.split_off(self.head.floor_char_boundary(head_room));
        self.head.shrink_to_fit();
        self.tail.reserve_exact(self.cap - self.head.len());
        self.push_tail(&moved);
        self.push_tail(for_tail);
    }

    fn push_tail(&mut self, text: &str) {
        let room = self.cap - self.head.len();
        let last = &text.as_bytes()[text.len().saturating_sub(room)..];
        self.tail.drain(..(self.tail.len() + last.len()).saturating_sub(room));
        self.tail.extend(last);
    }

    pub(crate) fn into_text(mut self) -> String {
        if !self.is_cut() {
            return self.head;
        }
        // The ring may begin within a character. All that follows is whole.
        let tail = self.tail.make_contiguous().utf8_chunks().last().map_or("", |chunk| chunk.valid());
        let room = match self.cap.checked_sub(marker(self.total).len()) {
            Some(room) if self.keep == Keep::HeadAndTail => room,
            _ => return self.head + tail,
        };
        let head = &self.head[..self.head.floor_char_boundary(room / 2)];
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(room - head.len()))..];
        [head, &marker(self.total - (head.len() + tail.len()) as u64), tail].concat()
    }
}

fn marker(omitted: u64) -> String {
    format!("\n[... {omitted} bytes omitted ...]\n")
}
