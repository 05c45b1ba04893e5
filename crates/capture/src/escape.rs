//! Recognises terminal escape sequences, one byte at a time.
//!
//! Unlike a terminal's parser, this one gives up on a sequence at a line's end or after a bounded length, so that a
//! stray escape byte cannot swallow the output that follows it.

/// Longer than any real title or hyperlink.
const MAX_LEN: usize = 4096;

const BELL: u8 = 0x07;
pub(crate) const ESCAPE: u8 = 0x1b;

/// What a finished sequence does to the line being written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Nothing,
    ToLineStart,
    EraseToEnd,
    EraseLine,
}

/// The answer to one more byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    More,
    Done(Effect),
    /// The byte is no part of the sequence, which is over.
    Rejected,
}

#[derive(Debug, Clone, Copy, Default)]
enum State {
    #[default]
    Start,
    Intermediate,
    /// `ESC [`, with its numeric parameter so far.
    Control(u16),
    /// A title, hyperlink or device string, which runs to a bell or to the next escape byte.
    Text,
}

/// A sequence whose escape byte has been read.
#[derive(Debug, Default)]
pub(crate) struct Sequence {
    state: State,
    len: usize,
}

impl Sequence {
    pub(crate) fn step(&mut self, byte: u8) -> Step {
        self.len += 1;
        if self.len > MAX_LEN {
            return Step::Rejected;
        }
        self.state = match (self.state, byte) {
            (State::Start, b'[') => State::Control(0),
            (State::Start, b']' | b'P' | b'X' | b'^' | b'_') => State::Text,
            (State::Start | State::Intermediate, 0x20..=0x2f) => State::Intermediate,
            (State::Start | State::Intermediate, 0x30..=0x7e) => return Step::Done(Effect::Nothing),
            (State::Control(number), b'0'..=b'9') => {
                State::Control(number.saturating_mul(10).saturating_add(u16::from(byte - b'0')))
            }
            (State::Control(_), 0x20..=0x3f) => self.state,
            (State::Control(number), 0x40..=0x7e) => return Step::Done(effect(byte, number)),
            (State::Text, BELL) => return Step::Done(Effect::Nothing),
            (State::Text, 0x20..) => State::Text,
            _ => return Step::Rejected,
        };
        Step::More
    }
}

fn effect(command: u8, number: u16) -> Effect {
    match (command, number) {
        (b'G', 0 | 1) => Effect::ToLineStart,
        (b'K', 0) => Effect::EraseToEnd,
        (b'K', 1 | 2) => Effect::EraseLine,
        _ => Effect::Nothing,
    }
}
