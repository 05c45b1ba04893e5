//! The private writer of transcripts, for the targets in `tests/fuzz`.

use super::transcript::{Step, Verdict};

/// The block and the verdict of one command.
pub fn transcript(command: &str, output: &str, exit_code: i32) -> (String, Verdict) {
    let step = Step { exit_code, tail: output.into(), remarks: output.into(), ..Step::default() };
    (step.block(command), Verdict::new(command, exit_code))
}
