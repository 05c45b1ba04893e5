//! Puts links to the host's downloads into the private cache.
//!
//! Commands write in that cache too, so every step goes by descriptor and follows no link there.

use std::ffi::OsStr;
use std::fs::DirEntry;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use crate::guard::Snapshot;
use crate::host::row::Seed;
use crate::{fs, text};

const LARGEST_COPY: u64 = 256 << 20;
/// Each start looks at this many of a seed's folders at most.
const MAX_WATCHED: usize = 256;

/// A folder in the private cache.
pub(super) struct Folder(OwnedFd);

impl Folder {
    pub(super) fn cache(snapshot: &Snapshot) -> Option<Self> {
        fs::open_direct(&snapshot.spec.private.cache, OFlags::PATH | OFlags::DIRECTORY).ok().map(Self)
    }

    /// Makes the folders that are missing, also in the place of a link.
    pub(super) fn enter(&self, path: impl AsRef<Path>) -> Option<Self> {
        path.as_ref().iter().try_fold(Self(self.0.try_clone().ok()?), |folder, name| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let open = || rustix::fs::openat(&folder.0, name, flags, Mode::empty());
            let made = open().or_else(|_| {
                _ = rustix::fs::unlinkat(&folder.0, name, AtFlags::empty());
                _ = rustix::fs::mkdirat(&folder.0, name, Mode::RWXU);
                open()
            });
            made.ok().map(Self)
        })
    }

    /// Puts a new file in the place of whatever has the name.
    pub(super) fn write(&self, name: &OsStr, content: &[u8], mode: u32) -> Option<()> {
        _ = rustix::fs::unlinkat(&self.0, name, AtFlags::empty());
        fs::create_new(&self.0, name, mode & 0o700 | 0o600).ok()?.write_all(content).ok()
    }

    /// Copies a host's file under its own name, unless the file here is newer.
    pub(super) fn copy(&self, source: &Path) -> Option<()> {
        let (name, theirs) = (source.file_name()?, rustix::fs::lstat(source).ok()?);
        let is_current = rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|ours| {
            FileType::from_raw_mode(ours.st_mode).is_file()
                && (ours.st_mtime, ours.st_mtime_nsec) > (theirs.st_mtime, theirs.st_mtime_nsec)
        });
        if is_current {
            Some(())
        } else {
            self.write(name, &fs::read_direct(source, LARGEST_COPY).ok()?, theirs.st_mode)
        }
    }

    /// Removes a tree, following no link.
    pub(super) fn remove(&self, name: &OsStr) {
        _ = std::fs::remove_dir_all(Path::new(&fs::link_to(&self.0)).join(name));
    }

    /// Links to `target` under another name, unless that is taken.
    pub(super) fn link_as(&self, target: &Path, name: &OsStr) {
        _ = rustix::fs::symlinkat(target, &self.0, name);
    }

    /// Links to a host's file under its own name, unless the name is taken.
    pub(super) fn link(&self, target: &Path) {
        target.file_name().into_iter().for_each(|name| self.link_as(target, name));
    }

    /// Repeats a host's folder here: real folders down to `depth`, and links to what lies below.
    pub(super) fn mirror(&self, source: &Path, depth: u8) {
        self.mirror_with(source, depth, &|_, _| false);
    }

    /// The same, where `handles` is offered each entry first, with the folder that it belongs in.
    pub(super) fn mirror_with(&self, source: &Path, depth: u8, handles: &dyn Fn(&Self, &DirEntry) -> bool) {
        for entry in std::fs::read_dir(source).into_iter().flatten().flatten().filter(|entry| !handles(self, entry)) {
            match depth.checked_sub(1).filter(|_| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
                Some(depth) => self
                    .enter(entry.file_name())
                    .iter()
                    .for_each(|inner| inner.mirror_with(&entry.path(), depth, handles)),
                None => self.link(&entry.path()),
            }
        }
    }
}

/// Carries out one of the table's seeds.
pub(super) fn apply(snapshot: &Snapshot, seed: &Seed) {
    let spec = &snapshot.spec;
    let Some(workspace) = &spec.workspace else { return };
    let Some(source) = spec.host.locate(seed.from).and_then(|source| spec.trusted(&source)) else { return };
    let is_there = |name: &&str| snapshot.manifests.contains(name) || workspace.join(name).exists();
    // The owner's rules hold for copies too.
    let is_hidden = |path: &Path| snapshot.rules.hides(fs::bytes(path));
    if !(seed.when.is_empty() || seed.when.iter().any(is_there)) || is_hidden(&source) {
        return;
    }
    // A new download changes one of these folders, or comes with a change to the project.
    let below = subfolders(&source).into_iter().filter(|_| seed.depth > 0);
    let below = below.flat_map(|folder| subfolders(&folder).into_iter().chain([folder]));
    let own = seed.when.iter().map(|name| workspace.join(name));
    let inputs: Vec<_> = own.chain([source.clone()]).chain(below.take(MAX_WATCHED)).collect();

    let handles = |folder: &Folder, entry: &DirEntry| {
        let fits = |names: &[&str]| names.iter().any(|name| text::fits(name, entry.file_name().as_encoded_bytes()));
        fits(seed.skips)
            || is_hidden(&entry.path())
            || fits(seed.copies)
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && folder.copy(&entry.path()).is_some()
    };
    when_changed(snapshot, &seed.to.replace(['/', '.'], "-"), &inputs, || {
        let Some(folder) = Folder::cache(snapshot).and_then(|cache| cache.enter(seed.to)) else { return false };
        folder.mirror_with(&source, seed.depth, &handles);
        source.is_dir() || folder.copy(&source).is_some()
    });
}

/// What `work` gives, or gave when it last ran, if none of `inputs` has changed since.
pub(super) fn when_changed(snapshot: &Snapshot, name: &str, inputs: &[PathBuf], work: impl FnOnce() -> bool) -> bool {
    let stamp: String = inputs
        .iter()
        .map(|input| input.metadata().map(|metadata| fs::stamp(&metadata)).unwrap_or_default() + " ")
        .collect();
    // Worktrees share the cache, and each has its own lock file.
    let workspace = snapshot.spec.workspace.as_deref().map_or(&b""[..], fs::bytes);
    let memo = snapshot.spec.private.provided.join(format!("{name}-{}", fs::short_hash(&[workspace])));
    std::fs::read_to_string(&memo).ok().and_then(|text| text.strip_prefix(&stamp)?.parse().ok()).unwrap_or_else(|| {
        let result = work();
        _ = fs::replace(&memo, format!("{stamp}{result}").as_bytes());
        result
    })
}

pub(super) fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

/// The name and version of each downloaded package in one of cargo's or uv's lock files. Both programs write one key a line.
pub(super) fn locked_packages(lock: &Path) -> Vec<(String, String)> {
    let text = String::from_utf8(fs::read_direct(lock, 64 << 20).unwrap_or_default()).unwrap_or_default();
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
