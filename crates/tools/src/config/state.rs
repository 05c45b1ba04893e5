//! Where a repository's trust and kept flags are filed, how they are written, and where `~` leads.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use leash::Host;

use crate::ConfigError;

/// The folder, shared by all of a repository's worktrees. It may not exist.
pub(super) fn folder(host: &Host, workspace: &Path) -> Option<PathBuf> {
    let name = blake3::hash(leash::repository_of(host, workspace).as_os_str().as_bytes()).to_hex();
    Some(host.state_dir()?.join("repositories").join(&name[..32]))
}

/// A file's content, or `None` where there is no such file.
pub(super) fn if_present(path: &Path, read: io::Result<Vec<u8>>) -> Result<Option<Vec<u8>>, ConfigError> {
    match read {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        // A container's user often gets a HOME that belongs to someone else.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.symlink_metadata().is_err() => Ok(None),
        Err(cause) => Err(ConfigError::Unreadable { path: path.to_owned(), cause }),
    }
}

/// Replaces a file with what `change` makes of it. Writers hold an `flock`, and the `rename` is atomic for readers.
pub(super) fn update(path: &Path, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Result<(), ConfigError> {
    let private = |path: &Path| File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    let attempt = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        let lock = private(&path.with_extension("lock"))?;
        lock.lock()?;
        let old = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            old => old?,
        };
        let draft = path.with_extension("new");
        let mut file = private(&draft)?;
        file.write_all(&change(&old))?;
        file.sync_all()?;
        fs::rename(draft, path)
    };
    attempt().map_err(|cause| ConfigError::Unwritable { path: path.to_owned(), cause })
}

/// With no home folder, `~` is an ordinary name.
pub(super) fn expanded(host: &Host, path: &Path) -> PathBuf {
    host.expand_home(path).unwrap_or_else(|| path.to_owned())
}
