//! Which agents are running in a repository. Each holds a shared lock on a file in leash's state.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use leash::Host;

fn file(host: &Host, workspace: &Path, program: &str) -> Option<PathBuf> {
    let repository = blake3::hash(leash::repository_of(host, workspace).as_os_str().as_encoded_bytes()).to_hex();
    Some(host.state_dir()?.join(format!("agents/{}-{program}", &repository[..32])))
}

/// It lasts while the file is open. Without it, `allow` only has less to say.
pub(super) fn announce(host: &Host, workspace: &Path, program: &str) -> Option<File> {
    let path = file(host, workspace, program)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
    File::create(path).ok().filter(|file| file.lock_shared().is_ok())
}

pub(super) fn is_running(host: &Host, workspace: &Path, program: &str) -> bool {
    let opened = file(host, workspace, program).and_then(|path| File::open(path).ok());
    opened.is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
