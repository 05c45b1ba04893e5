//! Finding and comparing the content that a recorded state had.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use rustix::fs::FileType;

use super::blob_store::open_kept;
use super::format::Kind;
use super::state::{Digest, Stamp, State, digest, open_stamped};
use super::store::Record;

#[derive(Default)]
pub(super) struct Contents {
    /// The folders of the changes that may have kept it, oldest first.
    pub(super) folders: Vec<PathBuf>,
    /// Where each content is now, and under which stamp.
    live: HashMap<Stamp, (Vec<u8>, Stamp)>,
    /// For each file that an undo wrote, the one that it is a copy of.
    origins: HashMap<Stamp, Stamp>,
}

impl Contents {
    /// For the first of these changes, and any of those that follow it.
    pub(super) fn of(records: &[Record]) -> io::Result<Self> {
        let mut contents =
            Self { folders: records.iter().map(|record| record.folder.clone()).collect(), ..Self::default() };
        for record in records.iter().filter(|record| matches!(record.about.kind, Kind::Undo | Kind::Redo)) {
            let copies = record.entries()?.into_iter().filter_map(|entry| Some((entry.after?.stamp, entry.origin?)));
            contents.origins.extend(copies);
        }
        Ok(contents)
    }

    /// What is at a path now. Nothing if it cannot be looked at.
    pub(super) fn look(&mut self, path: &[u8]) -> Option<State> {
        let now = State::of(path).ok()?;
        if now.is_file() {
            self.live.insert(self.first(now.stamp), (path.to_vec(), now.stamp));
        }
        Some(now)
    }

    /// Like [`Self::look`], for a path that was left in the state `left`. Its digest shows a file that has only been
    /// touched since, or saved as it was.
    pub(super) fn look_again(&mut self, path: &[u8], left: Option<&State>, is_index: bool) -> Option<State> {
        let mut now = self.look(path)?;
        if let Some(left) = left.filter(|left| now.is_file() && left.digest.is_some()) {
            now.digest = open_stamped(path, now.stamp).ok().and_then(|file| digest(&file, is_index));
            if now.digest == left.digest && !is_index {
                self.live.insert(self.first(left.stamp), (path.to_vec(), now.stamp));
            }
        }
        Some(now)
    }

    /// The stamp under which this content was first seen.
    fn first(&self, stamp: Stamp) -> Stamp {
        let chain = std::iter::successors(Some(stamp), |stamp| self.origins.get(stamp).copied());
        chain.take(self.folders.len() + 1).last().unwrap_or(stamp)
    }

    /// `near` is the change to ask first. A program can give two contents one stamp, and the digest tells them apart.
    pub(super) fn open(&self, state: &State, near: usize, is_index: bool) -> Option<File> {
        let fits = |mut file: File| {
            let is_it = state.digest.is_none_or(|wanted| digest(&file, is_index) == Some(wanted));
            (is_it && io::Seek::rewind(&mut file).is_ok()).then_some(file)
        };
        let live = || {
            let (path, stamp) = self.live.get(&self.first(state.stamp))?;
            // The undo that is under way may have removed it.
            open_stamped(path, *stamp).ok().or_else(|| open_kept(self.folders.last()?, *stamp))
        };
        let kept = |folder: &PathBuf| open_kept(folder, state.stamp).and_then(fits);
        let (earlier, later) = self.folders.split_at(near.min(self.folders.len()));
        let (own, later) = later.split_at(later.len().min(1));
        let has_digest = state.digest.is_some();
        // The file itself is the quickest to find, and is believed first if it can be checked.
        (own.iter().find_map(kept))
            .or_else(|| live().filter(|_| has_digest).and_then(fits))
            .or_else(|| later.iter().chain(earlier).find_map(kept))
            .or_else(|| live().filter(|_| !has_digest))
    }

    /// Whether two states are the same, their owners aside.
    pub(super) fn same(&self, a: &State, b: &State, near: usize, is_index: bool) -> bool {
        a.has_shape_of(b) && self.same_content(a, b, near, is_index)
    }

    /// Whether `now` needs no writing to become `wanted`. Unlike [`Self::same`], it minds every byte of an index.
    pub(super) fn has_bytes(&self, now: &State, wanted: &State, near: usize, is_index: bool) -> bool {
        let is_one_index = !is_index || !now.is_file() || self.first(now.stamp) == self.first(wanted.stamp);
        is_one_index && self.same_content(now, wanted, near, is_index)
    }

    fn same_content(&self, a: &State, b: &State, near: usize, is_index: bool) -> bool {
        let digest = |state: &State| -> Option<Digest> {
            state.digest.or_else(|| digest(&self.open(state, near, is_index)?, is_index))
        };
        match (a.digest, b.digest) {
            _ if !a.is_file() || !b.is_file() => (a.kind(), &a.target) == (b.kind(), &b.target),
            (Some(a), Some(b)) => a == b,
            _ if self.first(a.stamp) == self.first(b.stamp) => true,
            _ => (is_index || a.stamp.size == b.stamp.size) && digest(a).is_some_and(|a| Some(a) == digest(b)),
        }
    }

    /// Nothing unless it is a file or a link.
    pub(super) fn version(&self, state: &State, near: usize) -> Option<Version> {
        let content = match state.kind() {
            FileType::Symlink => Some(state.target.0.clone()),
            FileType::RegularFile => self.open(state, near, false).and_then(Version::read),
            _ => return None,
        };
        Some(Version { mode: state.mode, content })
    }
}

/// One file or link, before and after.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileDiff {
    /// Relative to the workspace.
    pub path: PathBuf,
    /// Nothing if it was added.
    pub before: Option<Version>,
    /// Nothing if it was removed.
    pub after: Option<Version>,
}

/// A file or a link at one time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Version {
    /// As `stat` gives it, with the type.
    pub mode: u32,
    /// A link's is its target. Nothing if it was not kept, or is larger than [`Self::LARGEST`].
    pub content: Option<Vec<u8>>,
}

impl Version {
    /// The most content that is read for showing.
    pub const LARGEST: u64 = 256 << 20;

    pub(super) fn read(file: File) -> Option<Vec<u8>> {
        let mut content =
            Vec::with_capacity(file.metadata().ok().filter(|file| file.len() <= Self::LARGEST)?.len() as usize);
        file.take(Self::LARGEST).read_to_end(&mut content).ok().map(|_| content)
    }
}
