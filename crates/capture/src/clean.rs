//! Raw bytes in, safe text out. The result does not depend on how the bytes are split into reads.

use simdutf8::compat::from_utf8;

use crate::binary::{BinaryRun, Density};
use crate::colour::strip_styles;
use crate::escape::{ESCAPE, Effect, Sequence, Step};
use crate::line::{Line, Sink};

/// Leads the C1 control characters in UTF-8, which some terminals obey.
const C1_LEAD: u8 = 0xc2;

#[derive(Debug, Default)]
enum Mode {
    #[default]
    Text,
    /// Within a character whose other bytes are yet to come.
    Character {
        bytes: [u8; 4],
        len: usize,
    },
    Escape(Sequence),
    Binary(BinaryRun),
}

#[derive(Debug, Default)]
pub(crate) struct Cleaner {
    mode: Mode,
    line: Line,
    density: Density,
    /// Room for [`strip_styles`].
    unstyled: Vec<u8>,
}

impl Cleaner {
    pub(crate) fn push(&mut self, mut bytes: &[u8], out: &mut impl Sink) {
        // How much of `bytes` is known to hold no control byte. Remembering it keeps invalid UTF-8 linear.
        let mut plain = 0;
        while let Some(&first) = bytes.first() {
            let taken = match &mut self.mode {
                Mode::Text if first == ESCAPE => self.escape(bytes, out),
                Mode::Text => {
                    if plain == 0 {
                        plain = plain_len(bytes);
                    }
                    match valid_prefix(&bytes[..plain]) {
                        "" => {
                            self.special(first, out);
                            1
                        }
                        text => {
                            self.text(text, out);
                            text.len()
                        }
                    }
                }
                &mut Mode::Character { bytes, len } => self.continue_character(bytes, len, first, out),
                Mode::Escape(sequence) => {
                    let step = sequence.step(first);
                    self.after_step(step)
                }
                Mode::Binary(stretch) => {
                    let Some(taken) = stretch.end_in(bytes) else { return };
                    self.end_binary(out);
                    taken
                }
            };
            bytes = &bytes[taken..];
            plain = plain.saturating_sub(taken);
        }
    }

    /// Passes on all that can be shown so far. Half a character or escape sequence waits for its rest.
    pub(crate) fn flush(&mut self, out: &mut impl Sink) {
        if matches!(self.mode, Mode::Binary(_)) {
            self.end_binary(out);
        }
        self.line.flush(out);
    }

    pub(crate) fn finish(&mut self, out: &mut impl Sink) {
        if let Mode::Character { bytes, len } = self.mode {
            self.odd(&bytes[..len], out);
        }
        self.flush(out);
    }

    fn text(&mut self, text: &str, out: &mut impl Sink) {
        self.density.text(text.len());
        self.line.text(text, out);
    }

    /// Returns how many bytes it took of `bytes`, which start with an escape byte.
    fn escape(&mut self, bytes: &[u8], out: &mut impl Sink) -> usize {
        let taken = strip_styles(bytes, self.line.has_returned(), &mut self.unstyled);
        if taken > 0 {
            let text = valid_prefix(&self.unstyled);
            self.density.text(text.len());
            self.line.text(text, out);
            return taken;
        }
        let mut sequence = Sequence::default();
        for (at, &byte) in bytes.iter().enumerate().skip(1) {
            match sequence.step(byte) {
                Step::More => {}
                last => return at + self.after_step(last),
            }
        }
        self.mode = Mode::Escape(sequence);
        bytes.len()
    }

    fn special(&mut self, byte: u8, out: &mut impl Sink) {
        match byte {
            b'\r' => self.line.carriage_return(),
            0x08 => self.line.backspace(),
            // The bell, and the shift-in that `tput sgr0` sends: meant for a terminal, and shown by none.
            0x07 | 0x0f => {}
            0xc2..=0xf4 => self.mode = Mode::Character { bytes: [byte, 0, 0, 0], len: 1 },
            _ => self.odd(&[byte], out),
        }
    }

    /// Returns how many bytes it took: `next`, or none if that cannot belong to the character.
    fn continue_character(&mut self, mut bytes: [u8; 4], len: usize, next: u8, out: &mut impl Sink) -> usize {
        bytes[len] = next;
        self.mode = Mode::Text;
        match str::from_utf8(&bytes[..=len]) {
            Ok(character) if character.starts_with(char::is_control) => self.odd(character.as_bytes(), out),
            Ok(character) => self.text(character, out),
            Err(error) if error.error_len().is_none() => self.mode = Mode::Character { bytes, len: len + 1 },
            Err(_) => {
                self.odd(&bytes[..len], out);
                return 0;
            }
        }
        1
    }

    /// Returns how many bytes the sequence took.
    fn after_step(&mut self, step: Step) -> usize {
        match step {
            Step::More => return 1,
            Step::Done(Effect::ToLineStart) => self.line.carriage_return(),
            Step::Done(Effect::EraseToEnd) => self.line.erase_to_end(),
            Step::Done(Effect::EraseLine) => self.line.erase(),
            Step::Done(Effect::Nothing) | Step::Rejected => {}
        }
        self.mode = Mode::Text;
        usize::from(step != Step::Rejected)
    }

    /// Shows bytes that are not text as `\xNN`, until there are so many that they are binary data.
    fn odd(&mut self, bytes: &[u8], out: &mut impl Sink) {
        self.mode = Mode::Text;
        for (at, &byte) in bytes.iter().enumerate() {
            if self.density.turns_binary(byte) {
                let mut stretch = BinaryRun::new();
                stretch.end_in(&bytes[at + 1..]);
                self.mode = Mode::Binary(stretch);
                return;
            }
            let [high, low] = [byte >> 4, byte & 0xf].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
            self.line.text(str::from_utf8(&[b'\\', b'x', high, low]).unwrap_or_default(), out);
        }
    }

    fn end_binary(&mut self, out: &mut impl Sink) {
        if let Mode::Binary(stretch) = std::mem::take(&mut self.mode) {
            self.line.text(&stretch.describe(), out);
            self.density = Density::default();
        }
    }
}

/// Has no branch, so that a block of these compiles to vector instructions.
fn is_special(byte: u8) -> bool {
    ((byte < b' ') & (byte != b'\n') & (byte != b'\t')) | (byte == 0x7f) | (byte == C1_LEAD)
}

/// The fast path: how many bytes come before the first that needs a closer look.
fn plain_len(bytes: &[u8]) -> usize {
    // Coloured output has a special byte every few words, so the first steps are short.
    let mut len = plain_blocks::<16>(&bytes[..bytes.len().min(128)]);
    if len == 128 {
        len += plain_blocks::<256>(&bytes[len..]);
        len += plain_blocks::<16>(&bytes[len..]);
    }
    len + bytes[len..].iter().take_while(|&&byte| !is_special(byte)).count()
}

fn plain_blocks<const SIZE: usize>(bytes: &[u8]) -> usize {
    let is_plain = |block: &&[u8; SIZE]| block.iter().fold(0, |any, &byte| any | u8::from(is_special(byte))) == 0;
    bytes.as_chunks().0.iter().take_while(is_plain).count() * SIZE
}

fn valid_prefix(bytes: &[u8]) -> &str {
    from_utf8(bytes).or_else(|error| from_utf8(&bytes[..error.valid_up_to()])).unwrap_or_default()
}
