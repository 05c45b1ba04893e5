//! A workspace's content: the files that git does not ignore, by BLAKE3.
//!
//! The workspace is untrusted. Nothing here runs a program, not even git, or follows a link inside it.

mod file;
mod ignored;
mod walk;

use std::collections::HashMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::file::FileState;
pub(crate) use self::ignored::Excludes;
pub use self::ignored::IgnoreRules;
use crate::Error;

/// A file that is not as it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// Its path in the workspace.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
}

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content, its link target or its executable bit is another.
    Modified,
    /// It is gone.
    Removed,
    /// It changed while the commands ran, so nobody knows which state they saw.
    DuringVerify,
}

impl std::fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Removed => "removed",
            Self::DuringVerify => "changed while verify ran",
        })
    }
}

/// For each file, in no order: its [`FileState`], its relative path and a NUL. This is also the form in the database.
#[derive(Debug, Default)]
pub(crate) struct Snapshot(pub(crate) Vec<u8>);

type Files<'a> = HashMap<&'a [u8], FileState>;

impl Snapshot {
    /// Reads the workspace. A file with the same inode, size and ctime as in `earlier` is not read again.
    pub(crate) fn take(workspace: &Path, excludes: &Excludes, earlier: &Self) -> Result<Self, Error> {
        walk::walk(workspace, excludes, &earlier.files())
    }

    /// How the workspace differs from this.
    pub(crate) fn changes(&self, workspace: &Path, excludes: &Excludes) -> Result<Vec<Change>, Error> {
        let before = self.files();
        let now = walk::walk(workspace, excludes, &before)?;
        Ok(describe(&differences(before, &now)))
    }

    /// The workspace now, with each file that differs from this marked so that it never matches; and those files.
    pub(crate) fn settle(&self, workspace: &Path, excludes: &Excludes) -> Result<(Self, Vec<Change>), Error> {
        let before = self.files();
        let now = walk::walk(workspace, excludes, &before)?;
        let changed = differences(before, &now);
        let mut files = now.files();
        files.extend(changed.iter().map(|(path, _)| (*path, FileState::UNSETTLED)));
        let mut settled = Self::default();
        files.iter().for_each(|(path, state)| settled.push(path, state));
        Ok((settled, describe(&changed)))
    }

    fn push(&mut self, path: &[u8], state: &FileState) {
        state.write(&mut self.0);
        self.0.extend(path);
        self.0.push(0);
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], FileState)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (state, after) = FileState::read(rest)?;
            let path = std::ffi::CStr::from_bytes_until_nul(after).ok()?.to_bytes();
            rest = &after[path.len() + 1..];
            Some((path, state))
        })
    }

    fn files(&self) -> Files<'_> {
        let mut files = Files::with_capacity(self.entries().count());
        files.extend(self.entries());
        files
    }
}

fn differences<'a>(mut before: Files<'a>, now: &'a Snapshot) -> Vec<(&'a [u8], ChangeKind)> {
    let or_unsettled = |was: FileState, kind| if was == FileState::UNSETTLED { ChangeKind::DuringVerify } else { kind };
    let mut changed = Vec::new();
    for (path, state) in now.entries() {
        match before.remove(path) {
            None => changed.push((path, ChangeKind::Added)),
            Some(was) if was.digest != state.digest => changed.push((path, or_unsettled(was, ChangeKind::Modified))),
            Some(_) => {}
        }
    }
    changed.extend(before.into_iter().map(|(path, was)| (path, or_unsettled(was, ChangeKind::Removed))));
    changed
}

fn describe(changed: &[(&[u8], ChangeKind)]) -> Vec<Change> {
    let mut changes: Vec<_> =
        changed.iter().map(|&(path, kind)| Change { path: String::from_utf8_lossy(path).into_owned(), kind }).collect();
    changes.sort();
    changes
}
