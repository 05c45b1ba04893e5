//! Joins the stages for one stream.

use crate::cap::{Capped, Keep};
use crate::clean::Cleaner;
use crate::line::Sink;
use crate::spill::{Spill, Spilled, Stream, Writer};

/// One stream on its way to capped, clean text.
///
/// It holds at most the cap, and beside that one unfinished line of up to 4 KiB.
#[derive(Debug)]
pub struct Capture {
    cleaner: Cleaner,
    kept: Kept,
    raw_bytes: u64,
}

/// What was kept of a stream.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Captured {
    /// The cleaned text, within the cap.
    pub text: String,
    /// How many bytes the program wrote.
    pub raw_bytes: u64,
    /// The length of the cleaned text before the cap.
    pub text_bytes: u64,
    /// Whether `text` is less than the whole cleaned text.
    pub truncated: bool,
    /// What became of the whole text, if it was truncated and a spill was attached.
    pub spilled: Option<Spilled>,
}

#[derive(Debug)]
struct Kept {
    capped: Capped,
    writer: Option<Writer>,
}

impl Sink for Kept {
    fn write(&mut self, text: &str) {
        if let Some(writer) = &mut self.writer {
            if let Some(so_far) = self.capped.whole_before_overflow(text) {
                writer.write(so_far);
                writer.write(text);
            } else if self.capped.is_cut() {
                writer.write(text);
            }
        }
        self.capped.push(text);
    }
}

impl Capture {
    /// A capture that keeps at most `cap` bytes of text.
    pub fn new(cap: usize, keep: Keep) -> Self {
        Self { cleaner: Cleaner::default(), kept: Kept { capped: Capped::new(cap, keep), writer: None }, raw_bytes: 0 }
    }

    /// Sends the whole text to `spill` if it outgrows the cap. Until then, nothing touches the disk.
    ///
    /// Call it before the text outgrows the cap: at the start, or right after [`Capture::take`].
    pub fn spill_to(&mut self, spill: &Spill, stream: Stream) {
        if !self.kept.capped.is_cut() {
            self.kept.writer = Some(Writer::new(spill.clone(), stream));
        }
    }

    /// Takes the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.raw_bytes += bytes.len() as u64;
        self.cleaner.push(bytes, &mut self.kept);
    }

    /// The output since the last look, of a stream that goes on. It uses up the attached spill.
    pub fn take(&mut self) -> Captured {
        self.cleaner.flush(&mut self.kept);
        let capped = self.kept.capped.take();
        Captured {
            raw_bytes: std::mem::take(&mut self.raw_bytes),
            text_bytes: capped.total(),
            truncated: capped.is_cut(),
            spilled: self.kept.writer.take().and_then(Writer::finish),
            text: capped.into_text(),
        }
    }

    /// The output since the last look, of a stream that has ended.
    pub fn finish(&mut self) -> Captured {
        std::mem::take(&mut self.cleaner).finish(&mut self.kept);
        self.take()
    }
}
