//! Why a command could not be confined.

use std::io;
use std::path::PathBuf;

#[derive(Debug)]
pub(crate) enum SetupError {
    /// With a phrase that follows "cannot".
    Step(&'static str, io::Error),
    Grant(PathBuf, io::Error),
    Mount(PathBuf, io::Error),
    WorkingFolder(PathBuf, io::Error),
    /// A path or an argument holds a NUL byte.
    Nul,
}

pub(super) trait During<T> {
    fn during(self, step: &'static str) -> Result<T, SetupError>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: &'static str) -> Result<T, SetupError> {
        self.map_err(|error| SetupError::Step(step, error.into()))
    }
}
