//! What git would have written to protected files, kept aside until the owner accepts it.
//!
//! Each path has a note, and for a file or a link its content. Both lie in the repository's private folder.

use std::cell::LazyCell;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::diff::{FileDiff, Version};
use super::journal::Journal;
use super::log::ChangeLog;
use super::state::{Name, State};
use super::store::private_file;
use crate::fs;
use crate::git::Repository;
use crate::permissions::Grant;

const LARGEST_NOTE: u64 = 64 << 10;

/// What git asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Proposal<'a> {
    Remove,
    /// With its permissions.
    File(u32),
    Link(&'a [u8]),
}

#[derive(Debug, Serialize, Deserialize)]
struct Note {
    path: Name,
    /// With the type, or 0 to remove it.
    mode: u32,
    /// What was there. If something else is by now, the note is out of date.
    base: Option<[u8; 16]>,
    /// The change that it is part of. Undoing that withdraws it.
    change: Option<String>,
}

/// A file or a link as it is now.
fn version_at(path: &[u8]) -> Option<Version> {
    let now = State::at(path).ok()??;
    let content = now.target.clone().or_else(|| Content::at(path, &now).and_then(|it| it.read(Version::LARGEST)).ok());
    (now.is_file() || now.target.is_some()).then(|| Version { mode: now.mode, content: content.map(|it| it.to_vec()) })
}

fn content_of(path: &[u8]) -> Option<[u8; 16]> {
    blake3::hash(&version_at(path)?.content?).as_bytes().first_chunk().copied()
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PendingWrites<'a>(pub(crate) &'a Path);

impl PendingWrites<'_> {
    fn place(self, path: &[u8]) -> PathBuf {
        self.0.join(fs::short_hash(&[path]))
    }

    /// Replaces what is held for a path, and gives the file for its content.
    pub(crate) fn hold(self, path: &[u8], proposal: Proposal, journal: Option<&Journal>) -> io::Result<File> {
        let (mode, content) = match proposal {
            Proposal::Remove => (0, &b""[..]),
            Proposal::File(permissions) => (libc::S_IFREG | permissions & 0o777, &b""[..]),
            Proposal::Link(target) => (libc::S_IFLNK | 0o777, target),
        };
        let (place, note) = (
            self.place(path),
            Note { path: path.into(), mode, base: content_of(path), change: journal.and_then(Journal::id) },
        );
        // A new file, which no descriptor of an earlier write leads to.
        _ = std::fs::remove_file(&place);
        let mut file = private_file().create_new(true).open(&place)?;
        file.write_all(content)?;
        fs::replace(&place.with_extension("json"), &serde_json::to_vec(&note)?).map(|()| file)
    }

    fn note(file: &Path) -> Option<Note> {
        let note: Note = serde_json::from_slice(&fs::read_direct(file, LARGEST_NOTE).ok()?).ok()?;
        (content_of(&note.path) == note.base).then_some(note)
    }

    fn notes(self) -> impl Iterator<Item = Note> {
        let files = fs::entries(self.0).unwrap_or_default().into_iter().map(|entry| entry.path());
        files.filter(|file| file.extension() == Some("json".as_ref())).filter_map(|file| Self::note(&file))
    }

    pub(crate) fn holds(self, path: &[u8]) -> bool {
        Self::note(&self.place(path).with_extension("json")).is_some()
    }

    /// Whether git takes this path for removed.
    pub(crate) fn is_removed(self, path: &[u8]) -> bool {
        Self::note(&self.place(path).with_extension("json")).is_some_and(|note| note.mode == 0)
    }

    /// The files that git takes for removed, and that are still there.
    pub(crate) fn removed(self) -> impl Iterator<Item = Vec<u8>> {
        self.notes().filter(|note| note.mode == 0).map(|note| note.path.to_vec())
    }
}

/// A write by git to a protected file, which seemed to succeed and was kept aside.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeldWrite {
    /// The file as it is, and as git would have left it.
    pub diff: FileDiff,
    path: PathBuf,
    place: PathBuf,
    repository: Option<Repository>,
}

impl HeldWrite {
    /// Those that wait in a grant's workspace, by path.
    pub fn waiting(grant: &Grant) -> Vec<Self> {
        let aside = PendingWrites(&grant.spec().private.pending_writes);
        let repository = grant.workspace().and_then(|workspace| Repository::find(grant.host(), workspace).ok()?);
        let held = |note: Note| {
            let path = fs::from_bytes(&note.path);
            let relative = path.strip_prefix(grant.workspace()?).ok()?;
            if fs::lexical(path) != path || relative.iter().any(|name| name == ".git") {
                return None;
            }
            let (before, place) = (version_at(&note.path), aside.place(&note.path));
            let content = fs::read_direct(&place, Version::LARGEST).ok()?;
            let after = (note.mode != 0).then_some(Version { mode: note.mode, content: Some(content) });
            // Git knows of no permission but the one to run a file.
            let essence =
                |version: &Option<Version>| version.clone().map(|it| (it.mode & (libc::S_IFMT | 0o100), it.content));
            (essence(&before) != essence(&after)).then(|| Self {
                diff: FileDiff { path: relative.into(), before, after },
                path: path.into(),
                place,
                repository: repository.clone(),
            })
        };
        let history = LazyCell::new(|| ChangeLog::new(grant.host(), grant.workspace(), Default::default()).history());
        let stands = |note: &Note| {
            note.change.as_ref().is_none_or(|id| !history.as_ref().is_ok_and(|history| history.undone.contains(id)))
        };
        let mut waiting: Vec<_> = aside.notes().filter(stands).filter_map(held).collect();
        waiting.sort_by(|a, b| a.path.cmp(&b.path));
        waiting
    }

    /// Writes exactly what [`diff`](Self::diff) shows, through no link.
    pub fn accept(&self) -> io::Result<()> {
        let inside = || self.path.ancestors().skip(1).take(self.diff.path.components().count() - 1);
        if let Some(Version { mode, content }) = &self.diff.after {
            // Git's index describes the file that is there now.
            if let Some(repository) = self.repository.as_ref().filter(|_| self.diff.before.is_some())
                && let Ok(relative) = self.path.strip_prefix(&repository.worktree)
            {
                let is_busy =
                    |error: io::Error| io::Error::new(error.kind(), format!("git's index cannot be updated: {error}"));
                repository.doubt_entry(fs::bytes(relative)).map_err(is_busy)?;
            }
            for missing in inside().collect::<Vec<_>>().into_iter().rev().filter(|folder| !folder.exists()) {
                let (folder, name) = fs::split(missing)?;
                rustix::fs::mkdirat(folder, name, Mode::from_raw_mode(0o777))?;
            }
            let ((folder, name), content) = (fs::split(&self.path)?, content.as_deref().unwrap_or_default());
            // A file is made under its own name, which is protected. A draft beside it would not be.
            match rustix::fs::unlinkat(&folder, name, AtFlags::empty()) {
                Err(rustix::io::Errno::NOENT) => {}
                removed => removed?,
            }
            if FileType::from_raw_mode(*mode) == FileType::Symlink {
                rustix::fs::symlinkat(content, &folder, name)?;
            } else {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                File::from(rustix::fs::openat(&folder, name, flags, Mode::from_raw_mode(*mode & 0o777))?)
                    .write_all(content)?;
            }
        } else {
            let remove =
                |path, flags| fs::split(path).and_then(|(folder, name)| rustix::fs::unlinkat(folder, name, flags));
            remove(&self.path, AtFlags::empty())?;
            // As git does, with the folders that are empty now.
            _ = inside().try_for_each(|folder| remove(folder, AtFlags::REMOVEDIR));
        }
        std::fs::remove_file(self.place.with_extension("json")).and_then(|()| std::fs::remove_file(&self.place))
    }
}
