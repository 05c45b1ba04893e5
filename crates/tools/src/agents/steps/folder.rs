//! One run's folder in leash's state, which only the client may read.
//!
//! ```text
//! socket              where the supervisor takes requests
//! leash-shims/NAME    links to this program, first on the client's PATH
//! real/NAME           links to the shells that they stand for
//! ```

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::UnixListener;

pub(super) const SHIMS: &str = "leash-shims";
pub(super) const REAL: &str = "real";
pub(super) const SOCKET: &str = "socket";
/// The shim's name where it stands for an MCP server.
pub(in crate::agents) const SERVER_SHIM: &str = "leash-server";
const PREFIX: &str = "run-";

pub(in crate::agents) struct RunFolder {
    folder: TempDir,
    /// The shells, by name.
    shells: BTreeMap<OsString, PathBuf>,
    pub(super) listener: UnixListener,
    _lock: File,
}

impl RunFolder {
    pub(in crate::agents) fn new(state: &Path, binary: &Path, shells: BTreeMap<OsString, PathBuf>) -> io::Result<Self> {
        let runs = state.join("agents");
        DirBuilder::new().recursive(true).mode(0o700).create(&runs)?;
        remove_abandoned(&runs);
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(runs.canonicalize()?)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        let [shims, real] = [SHIMS, REAL].map(|name| folder.path().join(name));
        fs::create_dir(&shims).and_then(|()| fs::create_dir(&real))?;
        symlink(binary, shims.join(SERVER_SHIM))?;
        for (name, shell) in &shells {
            symlink(binary, shims.join(name)).and_then(|()| symlink(shell, real.join(name)))?;
        }
        // A socket's address has room for only 107 bytes.
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", lock.as_raw_fd()))?;
        Ok(Self { folder, shells, listener, _lock: lock })
    }

    pub(in crate::agents) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(in crate::agents) fn shims(&self) -> PathBuf {
        self.path().join(SHIMS)
    }

    pub(in crate::agents) fn socket(&self) -> PathBuf {
        self.path().join(SOCKET)
    }

    pub(super) fn shell(&self, name: &OsStr) -> Option<&Path> {
        self.shells.get(name).map(PathBuf::as_path)
    }
}

/// Those of supervisors that were killed. A new one may not be locked yet.
fn remove_abandoned(runs: &Path) {
    let is_abandoned = |entry: &fs::DirEntry| {
        let age = entry.metadata().ok().and_then(|status| status.modified().ok()?.elapsed().ok());
        entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && age > Some(Duration::from_secs(60))
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
    };
    for entry in fs::read_dir(runs).into_iter().flatten().flatten().filter(is_abandoned) {
        _ = fs::remove_dir_all(entry.path());
    }
}
