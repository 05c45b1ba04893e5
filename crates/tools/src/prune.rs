//! Removes saved output, kept changes, scratch folders and caches that are no longer used.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use leash::Host;

use crate::Session;

/// What [`PrunedFiles::remove`] freed.
#[derive(Debug, Clone, Default)]
pub struct PrunedFiles {
    /// Bytes of saved output.
    pub output: u64,
    /// Bytes of scratch folders and private caches.
    pub private: u64,
    /// Bytes of kept changes.
    pub changes: u64,
    /// What could not be removed, and why.
    pub problems: Vec<String>,
}

impl PrunedFiles {
    /// Removes what was last used up to `before`, in one workspace or in all. One failure does not stop the rest.
    ///
    /// Saved output belongs to no workspace, and scratch folders and caches to its repository.
    pub fn remove(host: &Host, workspace: Option<&Path>, before: SystemTime) -> Self {
        let mut pruned = Self::default();
        match workspace.map_or_else(|| Session::prune_output(host, before.elapsed().unwrap_or_default()), |_| Ok(0)) {
            Ok(bytes) => pruned.output = bytes,
            Err(error) => pruned.problems.push(format!("cannot prune saved output: {error}")),
        }
        match leash::ChangeLog::prune(host, workspace, before) {
            Ok(bytes) => pruned.changes = bytes,
            Err(error) => pruned.problems.push(format!("cannot prune kept changes: {error}")),
        }
        if workspace.is_none() {
            leash::Fresh::prune(host);
        }
        let unused = leash::private_folders(host).into_iter().filter(|private| private.last_used <= before);
        let unused = unused.filter(|private| workspace.is_none_or(|workspace| private.serves(workspace)));
        for folder in unused.flat_map(|private| private.folders) {
            match measure(&folder).and_then(|bytes| remove(&folder).map(|()| bytes)) {
                Ok(bytes) => pruned.private += bytes,
                Err(error) => pruned.problems.push(format!("cannot remove {}: {error}", folder.display())),
            }
        }
        pruned
    }
}

fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// The size of a tree, following no link. It also opens up read-only folders, such as Go's module cache has.
fn measure(tree: &Path) -> io::Result<u64> {
    let (mut bytes, mut waiting) = (0, vec![tree.to_owned()]);
    while let Some(path) = waiting.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if !found.is_dir() {
            bytes += found.len();
            continue;
        }
        if found.permissions().mode() & 0o700 != 0o700 {
            fs::set_permissions(&path, PermissionsExt::from_mode(0o700))?;
        }
        waiting.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
    }
    Ok(bytes)
}
