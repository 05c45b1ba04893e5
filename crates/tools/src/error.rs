//! Why a call could not be made, or the configuration not be used.

use std::io;
use std::path::PathBuf;

use leash::printable;
use serde_json::{Value, json};

use crate::text::{bounded, bounded_list};

/// Why a command could not be started or a call not be made. A command that fails is a result, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is broken, so nothing runs.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The sandbox could not be made, or the command not be started in it.
    #[error(transparent)]
    Sandbox(#[from] leash::Error),
    /// The arguments are wrong. The message shows the right call.
    #[error("{0}")]
    InvalidInput(String),
    /// The arguments name something that does not exist.
    #[error("{0}")]
    NotFound(String),
    /// There is nothing to show or to undo.
    #[error("{0}")]
    NoChange(String),
    /// A checkpoint's state cannot be shown or brought back.
    #[error(transparent)]
    Undo(#[from] leash::UndoError),
    /// No tool has that name.
    #[error("there is no tool `{name}`; the tools are: {known}")]
    UnknownTool {
        /// The name as it was called.
        name: String,
        /// The names that exist.
        known: String,
    },
    /// Too many commands are running.
    #[error("{0} commands are already running, which is the most; wait for one, or end one with the `job` tool")]
    Busy(usize),
    /// The caller gave up on the call.
    #[error("the call was cancelled")]
    Cancelled,
    /// Any other failure.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// An [`Error::InvalidInput`].
    pub fn invalid_input(message: impl Into<String>) -> Self {
        Self::InvalidInput(message.into())
    }

    /// An [`Error::Failed`].
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(message.into())
    }

    /// A short name for the kind of failure, for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Config(_) => "invalid_config",
            Self::Sandbox(error) => error.code(),
            Self::InvalidInput(_) => "invalid_input",
            Self::NotFound(_) => "not_found",
            Self::NoChange(_) => "no_change",
            Self::Undo(error) => error.code(),
            Self::UnknownTool { .. } => "unknown_tool",
            Self::Busy(_) => "busy",
            Self::Cancelled => "cancelled",
            Self::Failed(_) => "failed",
        }
    }

    /// The error's text, with the middle of any line over 4 KiB left out, and 64 KiB at most.
    pub fn message(&self) -> String {
        bounded(&self.to_string())
    }

    /// `{"error": {"code", "message", "errno"?}}`.
    pub fn to_json(&self) -> Value {
        let cause = match self {
            Self::Sandbox(error) => std::error::Error::source(error).and_then(|source| source.downcast_ref()),
            Self::Config(ConfigError::Unreadable { cause, .. } | ConfigError::Workspace { cause, .. }) => Some(cause),
            _ => None,
        };
        let mut error = json!({ "code": self.code(), "message": self.message() });
        if let Some(errno) = cause.and_then(io::Error::raw_os_error) {
            error["errno"] = errno.into();
        }
        json!({ "error": error })
    }

    /// The code of a result that ends in this error, after a shell's habits.
    pub(crate) fn exit_code(&self) -> i32 {
        match self {
            Self::NotFound(_) | Self::NoChange(_) | Self::Undo(_) | Self::Failed(_) => 1,
            Self::InvalidInput(_) => 2,
            Self::Config(_) | Self::Sandbox(_) | Self::Busy(_) => 125,
            Self::UnknownTool { .. } => 127,
            Self::Cancelled => 130,
        }
    }
}

/// Why the configuration cannot be used or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A file says something that is not understood.
    #[error("{}:{line}: {problem}", printable(path))]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },
    /// Routes, credentials or policies have these faults, each of which starts with its place.
    #[error("{}", bounded_list(.0).join("; "))]
    Policies(Vec<String>),
    /// A file cannot be read.
    #[error("cannot read {}: {cause}", printable(path))]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// A first `leash.toml` cannot be written.
    #[error("cannot create {}: {cause}", printable(path))]
    NotCreated {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// The workspace that was named cannot be used.
    #[error("cannot use {} as the workspace: {cause}; name a folder that exists", printable(path))]
    Workspace {
        /// The folder as it was given.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// Leash's state cannot be changed.
    #[error(
        "cannot write {}: {cause}; leash's state can be changed only by its owner, from outside any sandbox",
        printable(path)
    )]
    Unwritable {
        /// The file in the state folder.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// There is no place for state.
    #[error("there is nowhere to keep leash's state; set HOME or XDG_STATE_HOME")]
    NoStateFolder,
}
