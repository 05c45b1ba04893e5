//! Which agents are running in a repository. Each holds a shared lock on a file in leash's state.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use leash::Host;

use super::table::{ROWS, Row};

fn file(host: &Host, workspace: &Path, row: &Row) -> Option<PathBuf> {
    let repository = blake3::hash(leash::repository_of(host, workspace).as_os_str().as_encoded_bytes()).to_hex();
    Some(host.state_dir()?.join(format!("agents/{}-{}", &repository[..32], row.program)))
}

/// It lasts while the file is open. Without it, `allow` only has less to say.
pub(super) fn announce(host: &Host, workspace: &Path, row: &Row) -> Option<File> {
    let path = file(host, workspace, row)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
    File::create(path).ok().filter(|file| file.lock_shared().is_ok())
}

pub(super) fn running(host: &Host, workspace: &Path) -> impl Iterator<Item = &'static Row> {
    ROWS.iter().filter(|row| {
        let opened = file(host, workspace, row).and_then(|path| File::open(path).ok());
        opened.is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    })
}
