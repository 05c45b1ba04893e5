//! Tells a stray byte in text from binary data, and finds where binary data ends.

/// This many odd bytes, with little text between them, are binary data.
const ODD_BYTES: usize = 16;
/// This much text between two odd bytes makes them unrelated.
const GAP: usize = 6;
/// This much printable ASCII ends binary data. Random bytes give such a run once in about 10 GB.
const TEXT_RUN: usize = 24;
/// So does a whole line of this length.
const TEXT_LINE: usize = 8;

/// Watches how densely odd bytes (control characters and invalid UTF-8) come in text.
#[derive(Debug, Default)]
pub(crate) struct Density {
    odd: usize,
    text_since: usize,
}

impl Density {
    pub(crate) fn text(&mut self, len: usize) {
        self.text_since = self.text_since.saturating_add(len);
    }

    /// Counts an odd byte, and says whether the stream has turned binary with it.
    pub(crate) fn turns_binary(&mut self, byte: u8) -> bool {
        let text_since = std::mem::take(&mut self.text_since);
        if text_since >= GAP {
            self.odd = 0;
        }
        // One NUL after text is a separator, as `find -print0` writes.
        if byte != 0 || text_since == 0 {
            self.odd += 1;
        }
        self.odd >= ODD_BYTES
    }
}

/// A stretch of binary data, which is counted instead of shown.
#[derive(Debug)]
pub(crate) struct BinaryRun {
    skipped: u64,
    /// The printable bytes at its end, which may turn out to be text again.
    maybe_text: String,
}

impl BinaryRun {
    /// A stretch of the one byte that tipped the balance.
    pub(crate) fn new() -> Self {
        Self { skipped: 1, maybe_text: String::new() }
    }

    /// Returns how many bytes it took if the stretch ends within `bytes`. Otherwise it took them all.
    pub(crate) fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let zeros = bytes.chunks_exact(64).take_while(|block| *block == [0; 64]).count() * 64;
        if zeros > 0 {
            self.skip(zeros);
        }
        for (at, &byte) in bytes.iter().enumerate().skip(zeros) {
            if !matches!(byte, b' '..=b'~' | b'\n' | b'\t') {
                self.skip(1);
                continue;
            }
            self.maybe_text.push(char::from(byte));
            if self.maybe_text.len() >= if byte == b'\n' { TEXT_LINE } else { TEXT_RUN } {
                return Some(at + 1);
            }
        }
        None
    }

    fn skip(&mut self, len: usize) {
        self.skipped += (self.maybe_text.len() + len) as u64;
        self.maybe_text.clear();
    }

    /// What stands for the stretch, and the text that ended it.
    pub(crate) fn describe(self) -> String {
        format!("[{} more bytes of binary data]{}", self.skipped, self.maybe_text)
    }
}
