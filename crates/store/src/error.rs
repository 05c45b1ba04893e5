//! What can go wrong with history, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::FORMAT_VERSION;

/// A failure of the store. None of them changes what was already recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another process held the write lock for too long.
    #[error("the history at {} is locked by another process; try again when that has finished", .0.display())]
    Locked(PathBuf),
    /// The file or its folder cannot be written.
    #[error("the history at {} cannot be written; check its permissions and its folder's", .0.display())]
    ReadOnly(PathBuf),
    /// The disk is full.
    #[error("there is no room for the history at {}; free some space, or prune it", .0.display())]
    Full(PathBuf),
    /// The file is not a history database, or no longer a sound one.
    #[error("the history at {} is damaged and was left as it is; move it away to start a new one", .0.display())]
    Damaged(PathBuf),
    /// A later release wrote the file.
    #[error(
        "the history at {} has the newer format {found} and was left untouched; this release knows format \
         {FORMAT_VERSION}, so upgrade leash",
        path.display()
    )]
    Newer {
        /// The database.
        path: PathBuf,
        /// Its format version.
        found: u32,
    },
    /// A file or folder could not be used.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// Any other failure of SQLite.
    #[error("cannot use the history at {}: {cause}", path.display())]
    Database {
        /// The database.
        path: PathBuf,
        /// SQLite's error.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn sqlite(path: &Path, cause: rusqlite::Error) -> Self {
        let path = path.to_owned();
        match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked(path),
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied | ErrorCode::CannotOpen) => Self::ReadOnly(path),
            Some(ErrorCode::DiskFull) => Self::Full(path),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(path),
            _ => Self::Database { path, cause: cause.into() },
        }
    }

    pub(crate) fn io(path: impl Into<PathBuf>, cause: impl Into<io::Error>) -> Self {
        Self::Io { path: path.into(), cause: cause.into() }
    }
}
