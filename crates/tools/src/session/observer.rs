//! Lets an embedder see each verification begin and end, also one that goes on as a job.

use std::fmt::Debug;
use std::path::Path;

/// What a [`VerifyObserver`] does with the verdict. It gives notes for the transcript, and is dropped uncalled if the
/// checks are cancelled.
pub type OnVerdict = Box<dyn FnOnce(bool) -> Vec<String> + Send>;

/// Learns verdicts from the commands' exit codes, never from their output. Both steps may block.
pub trait VerifyObserver: Debug + Send + Sync {
    /// Called before the first command starts.
    fn begin(&self, workspace: &Path, commands: &[String]) -> OnVerdict;
}
