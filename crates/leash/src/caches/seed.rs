//! Puts links to the host's downloads into the private cache.
//!
//! Commands write in that cache too, so every step goes by descriptor and follows no link there.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::grant::Snapshot;
use crate::paths;

/// A folder in the private cache.
pub(super) struct Folder(OwnedFd);

impl Folder {
    pub(super) fn cache(snapshot: &Snapshot) -> Option<Self> {
        paths::open_direct(&snapshot.terms.private.cache, OFlags::PATH | OFlags::DIRECTORY).ok().map(Self)
    }

    /// Makes the folders that are missing.
    pub(super) fn enter(&self, path: impl AsRef<Path>) -> Option<Self> {
        path.as_ref().iter().try_fold(Self(self.0.try_clone().ok()?), |folder, name| {
            _ = rustix::fs::mkdirat(&folder.0, name, Mode::RWXU);
            rustix::fs::openat(
                &folder.0,
                name,
                OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .ok()
            .map(Self)
        })
    }

    /// Links to a host's file under its own name, unless the name is taken.
    pub(super) fn link(&self, target: &Path) {
        target.file_name().map(|name| rustix::fs::symlinkat(target, &self.0, name));
    }

    /// Repeats a host's folder here: real folders down to `depth`, and links to what lies below.
    pub(super) fn mirror(&self, source: &Path, depth: u8) {
        for entry in fs::read_dir(source).into_iter().flatten().flatten() {
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
            match depth.checked_sub(1) {
                Some(depth) if is_dir => {
                    self.enter(entry.file_name()).iter().for_each(|folder| folder.mirror(&entry.path(), depth))
                }
                _ => self.link(&entry.path()),
            }
        }
    }
}

/// What `work` gives, or gave when it last ran, if none of `inputs` has changed since.
pub(super) fn when_changed(snapshot: &Snapshot, name: &str, inputs: &[PathBuf], work: impl FnOnce() -> bool) -> bool {
    let stamp: String = inputs
        .iter()
        .map(|input| input.metadata().map(|metadata| paths::stamp(&metadata)).unwrap_or_default() + " ")
        .collect();
    // Worktrees share the cache, and each has its own lock file.
    let workspace = snapshot.terms.workspace.as_deref().map_or(&b""[..], paths::bytes);
    let memo = snapshot.terms.private.given.join(format!("{name}-{}", paths::short_hash(&[workspace])));
    fs::read_to_string(&memo).ok().and_then(|text| text.strip_prefix(&stamp)?.parse().ok()).unwrap_or_else(|| {
        let result = work();
        _ = paths::replace(&memo, format!("{stamp}{result}").as_bytes());
        result
    })
}

pub(super) fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

/// The name and version of each downloaded package in one of cargo's or uv's lock files. Both programs write one key a line.
pub(super) fn locked_packages(lock: &Path) -> Vec<(String, String)> {
    let text = String::from_utf8(paths::read_direct(lock, 64 << 20).unwrap_or_default()).unwrap_or_default();
    let packages = text.split("[[package]]").filter(|package| package.contains("\nsource = ")).filter_map(|package| {
        let value =
            |key| package.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"'));
        // The file is the workspace's, and these words become parts of paths.
        let word = |key| {
            value(key).filter(|word| word.starts_with(char::is_alphanumeric) && !word.contains('/')).map(str::to_owned)
        };
        word("name").zip(word("version"))
    });
    packages.collect()
}
