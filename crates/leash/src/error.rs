//! Why a grant or a sandbox could not be made, or a command not started.

use std::io;
use std::path::{Path, PathBuf};

use crate::core::error::SetupError;
use crate::text::printable;

/// A failure of leash itself. The command did not run, or its end could not be observed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The workspace or a granted path cannot be used.
    #[error("cannot grant {}: {source}; create it first, or leave it out", printable(path))]
    Path {
        /// The path as it was given.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A granted path passes through a link that a confined command could have made.
    #[error(
        "cannot grant {}: it is a link inside a writable folder that leads to {}; if you mean that, grant it by that name",
        printable(path),
        printable(target)
    )]
    UntrustedLink {
        /// The path as it was given.
        path: PathBuf,
        /// Where it leads.
        target: PathBuf,
    },
    /// A `hide`, `protect` or `quiet` pattern is not a glob.
    #[error("the pattern {pattern:?} is not valid: {reason}")]
    Pattern {
        /// The pattern as it was given.
        pattern: String,
        /// What is wrong with it.
        reason: String,
    },
    /// An environment variable or an argument cannot be handed to a program.
    #[error("{0}")]
    Argument(String),
    /// The command's folder cannot be entered.
    #[error("cannot run in {}: {source}; name a folder that exists", printable(path))]
    WorkingDirectory {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The kernel has no Landlock, or it is switched off.
    #[error("this kernel offers no Landlock ({0}), so nothing can be confined; {cure}, or pass --unbridled to run with no sandbox", cure = landlock_cure(.0))]
    NoLandlock(io::Error),
    /// There is no seccomp listener, and the owner has not agreed to go without. The text has the cause and its cure.
    #[error(
        "without a seccomp listener, leash cannot hide secrets, protect what the host runs or undo changes: {0}. To run \
         without those, pass --best-effort"
    )]
    NoListener(String),
    /// Backend `namespaces` was asked for, and this machine refuses it.
    #[error("backend namespaces is not available here ({0}); use --backend landlock or auto")]
    NoNamespaces(String),
    /// An axis would be enforced more weakly than the caller requires.
    #[error("{axis} would be enforced as {actual} here, and {required} is required; {}", match &**actual {
        "nothing" => "no limit or rule restricts it",
        _ => "`leash-cli doctor` says how to raise it",
    })]
    TooWeak {
        /// The axis.
        axis: envelope_types::Axis,
        /// What the caller asked for.
        required: envelope_types::Strength,
        /// What this run would have had, or `nothing`.
        actual: String,
    },
    /// A step of building or watching the sandbox failed.
    #[error("cannot {step}: {source}")]
    System {
        /// The step, as a phrase that follows "cannot".
        step: String,
        /// What the system said.
        source: io::Error,
    },
}

impl Error {
    /// A short name for the kind of failure, for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Path { .. } | Self::UntrustedLink { .. } | Self::WorkingDirectory { .. } => "invalid_path",
            Self::Pattern { .. } | Self::Argument(_) => "invalid_input",
            Self::NoLandlock(_) => "no_landlock",
            Self::NoListener(_) => "no_listener",
            Self::NoNamespaces(_) => "no_namespaces",
            Self::TooWeak { .. } => "too_weak",
            Self::System { .. } => "system",
        }
    }
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Step(step, source) => Self::System { step: step.into(), source },
            SetupError::Grant(path, source) => Self::Path { path, source },
            SetupError::Mount(path, source) => Self::System { step: format!("mount {}", printable(path)), source },
            SetupError::WorkingFolder(path, source) => Self::WorkingDirectory { path, source },
            SetupError::Nul => Self::Argument("the command holds a NUL byte, which no program can be given".into()),
        }
    }
}

/// Names the step that a system error belongs to.
pub(crate) trait During<T> {
    fn during(self, step: &str) -> Result<T, Error>;
    fn during_on(self, step: &str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: &str) -> Result<T, Error> {
        self.map_err(|source| Error::System { step: step.to_owned(), source: source.into() })
    }

    fn during_on(self, step: &str, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::System { step: format!("{step} {}", printable(path)), source: source.into() })
    }
}

fn landlock_cure(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EOPNOTSUPP) => "add `landlock` to its `lsm=` list",
        Some(libc::EPERM) => "allow Landlock's calls in the container's seccomp profile",
        _ => "use Linux 5.13 or later that was built with it, and not gVisor, which has none",
    }
}
