//! The configuration: its files, the trust in them, the kept flags, and the grant that they add up to.

mod dotenv;
mod grant;
mod kept;
mod lenient;
mod merge;
mod parse;
mod policies;
mod settings;
mod shape;
mod starter;
mod state;
mod trust;
mod units;

use std::io;
use std::path::PathBuf;

use leash::printable;

pub use kept::{Allowance, KeptFlags};
pub use policies::{CredentialConfig, EdgeConfig, NodeConfig, PolicyConfig, RouteConfig};
pub(crate) use settings::read_secret_file;
pub use settings::{Settings, Sources};
pub use shape::{
    Config, EnvConfig, ExecConfig, FsConfig, HistoryConfig, LimitsConfig, McpConfig, NetConfig, ReportConfig,
    VerifyConfig,
};
pub use starter::Starter;
pub use trust::WorkspaceFile;
pub(crate) use units::LONGEST;
pub use units::{UnitError, parse_duration, parse_size};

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
    #[error("{}", .0.join("; "))]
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
