//! The entries of one change, and what each step does to them.

use std::collections::HashMap;
use std::io;

use rustix::fs::{Dir, OFlags};

use super::originals::Originals;
use crate::changes::blob_store::BlobStore;
use crate::changes::class::{Class, Classes, has_patterns};
use crate::changes::format::{About, Entry, Kind, VERSION};
use crate::changes::state::{Inode, Name, Stamp, State, digest, open_to_read};
use crate::changes::store::Store;
use crate::fs;
use crate::fs::below;

/// Bounds the supervisor's memory, at about 300 MB.
const MAX_ENTRIES: usize = 500_000;

/// A host's path with no link in it, and the file that a call has found for it. A file that was reached through a
/// descriptor may no longer be at that path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) inode: Option<Inode>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step<'a> {
    /// Opening for writing, or truncating.
    Write(Spot<'a>),
    /// Of the mode or the owner.
    Attributes(Spot<'a>),
    Times(Spot<'a>),
    Create(Spot<'a>),
    Remove(Spot<'a>),
    Link {
        from: Spot<'a>,
        to: Spot<'a>,
    },
    Move {
        from: Spot<'a>,
        to: Spot<'a>,
        swaps: bool,
    },
}

pub(super) struct JournalState {
    pub(super) about: About,
    /// Folders that may lie in a root, and are no part of it.
    left_out: Vec<Name>,
    pub(super) workspace: Option<Name>,
    pub(super) classes: Classes,
    /// The command has changed what git ignores.
    pub(super) has_new_patterns: bool,
    pub(super) store: Option<Store>,
    pub(super) blobs: Option<BlobStore>,
    /// Why there is a store and no vault.
    pub(super) fault: Option<io::Error>,
    pub(super) entries: Vec<Entry>,
    /// How often each entry was touched.
    pub(super) touches: Vec<u32>,
    numbers: HashMap<Vec<u8>, usize>,
    /// The entries with no state after. It may also have some that have one by now.
    pub(super) unsettled: Vec<usize>,
    /// The entries of files that have several names.
    pub(super) aliases: HashMap<Inode, Vec<usize>>,
    pub(super) originals: Originals,
    pub(super) is_finished: bool,
}

impl JournalState {
    pub(super) fn new(
        about: About,
        left_out: Vec<Name>,
        workspace: Option<Name>,
        classes: Classes,
        store: Option<Store>,
    ) -> Self {
        let keep_for = store.as_ref().map_or(0, |store| store.retention.keep_for.as_secs());
        Self {
            about: About { version: VERSION, keep_for, ..about },
            left_out,
            workspace,
            classes,
            store,
            has_new_patterns: false,
            blobs: None,
            fault: None,
            entries: vec![],
            touches: vec![],
            numbers: HashMap::new(),
            unsettled: vec![],
            aliases: HashMap::new(),
            originals: Originals::new(),
            is_finished: false,
        }
    }

    pub(super) fn is_undo(&self) -> bool {
        self.about.kind != Kind::Command
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.about.unseen == 0
    }

    /// The innermost folder that is a root or is left out decides.
    fn follows(&self, path: &[u8]) -> bool {
        let depth = |folders: &[Name]| {
            folders.iter().filter(|folder| below(&folder.0, path).is_some()).map(|folder| folder.0.len()).max()
        };
        depth(&self.about.roots).is_some_and(|root| Some(root) > depth(&self.left_out))
    }

    /// Makes the change's folder, the first time that there is something to put in it.
    fn open_vault(&mut self) {
        if let (Some(store), None, None) = (&self.store, &self.blobs, &self.fault) {
            let limit = if self.is_undo() { u64::MAX } else { store.retention.max_size };
            match BlobStore::open(store, &self.about, limit) {
                Ok(blobs) => self.blobs = Some(blobs),
                Err(error) => self.fault = Some(error),
            }
        }
    }

    pub(super) fn flush_always(&mut self) -> io::Result<()> {
        self.open_vault();
        self.fault.take().map_or(Ok(()), Err)?;
        self.flush()
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.blobs.as_mut().map_or(Ok(()), BlobStore::flush)
    }

    pub(super) fn write_down(&mut self, number: usize) {
        self.blobs.iter_mut().for_each(|blobs| blobs.add(number, &self.entries[number]));
    }

    /// Does all that it can, and gives the first failure.
    pub(super) fn prepare(&mut self, step: &Step) -> io::Result<()> {
        if self.is_finished {
            return Ok(());
        }
        let prepared = match *step {
            Step::Write(at) => self.note(at, None).and(self.before_write(at)),
            // New times are no change, but they do alter a stamp.
            Step::Times(at) if self.numbers.contains_key(at.path) => self.note(at, None).and(self.before_write(at)),
            Step::Times(at) => self.before_write(at),
            Step::Attributes(at) => self.note(at, None).and(self.note_aliases(at)),
            Step::Create(at) => self.note(at, None),
            Step::Remove(at) => self.note(at, Some(State::default())).and(self.before_removal(at)),
            Step::Link { from, to } => self.note(from, None).and(self.note(to, None)),
            Step::Move { from, to, swaps: true } => self.before_move(from, to).and(self.before_move(to, from)),
            Step::Move { from, to, .. } if from.inode == to.inode => Ok(()),
            Step::Move { from, to, .. } => self.before_move(from, to).and(self.before_removal(to)),
        };
        prepared.and(self.flush())
    }

    /// Takes back what was assumed of a step that failed.
    pub(super) fn retract(&mut self, step: &Step) {
        if let Step::Remove(at) | Step::Move { to: at, .. } = *step {
            at.inode.into_iter().for_each(|inode| self.originals.still_there(inode, &mut self.blobs));
            self.numbers.get(at.path).copied().into_iter().for_each(|number| self.set_after(number, None));
        }
    }

    fn before_write(&mut self, at: Spot) -> io::Result<()> {
        let kept = at.inode.map_or(Ok(()), |inode| self.originals.before_write(inode, at.path, &mut self.blobs));
        self.note_aliases(at).and(kept)
    }

    fn before_removal(&mut self, at: Spot) -> io::Result<()> {
        at.inode.map_or(Ok(()), |inode| self.originals.before_removal(inode, at.path, &mut self.blobs))
    }

    /// A change through one name of a file is a change to the others.
    fn note_aliases(&mut self, at: Spot) -> io::Result<()> {
        for number in at.inode.and_then(|inode| self.aliases.remove(&inode)).unwrap_or_default() {
            if self.entries[number].after.as_ref().is_some_and(|after| Some(after.stamp.inode) == at.inode) {
                self.touch(number, None);
            }
        }
        Ok(())
    }

    /// Notes each path that moves under both of its names. The content moves along, so it needs keeping only if it
    /// leaves the roots.
    fn before_move(&mut self, from: Spot, to: Spot) -> io::Result<()> {
        let mut outcome = Ok(());
        let mut pending = Vec::from_iter((self.follows(from.path) || self.follows(to.path)).then_some(vec![]));
        while let Some(rest) = pending.pop() {
            let [old, new] = [from, to].map(|end| [end.path, &rest].concat());
            let [found, replaced] = [&old, &new].map(|path| State::of_resolved(path).unwrap_or_default());
            let inode = |state: &State| state.exists().then_some(state.stamp.inode);
            let old = Spot { path: &old, inode: inode(&found) };
            outcome =
                outcome.and(self.note(old, None)).and(self.note(Spot { path: &new, inode: inode(&replaced) }, None));
            if !self.follows(&new) {
                outcome = outcome.and(self.before_write(old));
            }
            if found.is_folder() {
                match names_in(old.path) {
                    Ok(names) => pending.extend(names.iter().map(|name| [&rest[..], b"/", name].concat())),
                    Err(error) => outcome = outcome.and(self.miss(error)),
                }
            }
        }
        outcome
    }

    fn miss(&mut self, error: io::Error) -> io::Result<()> {
        self.open_vault();
        self.about.unseen += 1;
        Err(error)
    }

    /// Makes sure that a path has an entry. `after` is its state once the step is taken, where that is known already.
    fn note(&mut self, at: Spot, after: Option<State>) -> io::Result<()> {
        if let Some(&number) = self.numbers.get(at.path) {
            self.touch(number, after);
            return Ok(());
        } else if !self.follows(at.path) {
            return Ok(());
        } else if self.entries.len() >= MAX_ENTRIES && !self.is_undo() {
            return self.miss(io::ErrorKind::OutOfMemory.into());
        }
        let found = match at.inode.map_or(Ok(State::default()), |_| State::of_resolved(at.path)) {
            Ok(found) if found.exists() == at.inode.is_some() => found,
            // It was reached through a descriptor, and has no name any more.
            Ok(_) => return Ok(()),
            Err(error) => return self.miss(error.into()),
        };
        self.open_vault();
        let (number, class) = (self.entries.len(), self.classes.of(at.path, found.is_folder()));
        self.has_new_patterns |= has_patterns(at.path);
        let before = self.originals.meet(found, class, at.path);
        self.entries.push(Entry { path: Name(at.path.to_vec()), class, before, after, ..Entry::default() });
        self.touches.push(0);
        self.numbers.insert(at.path.to_vec(), number);
        self.unsettled.extend(self.entries[number].after.is_none().then_some(number));
        self.write_down(number);
        Ok(())
    }

    /// Opens an entry again, and sees whether someone else has been at its path since it was settled.
    fn touch(&mut self, number: usize, after: Option<State>) {
        self.touches[number] = self.touches[number].wrapping_add(1);
        let entry = &mut self.entries[number];
        if let Some(left) = &entry.after
            && let Ok(now) = State::of_resolved(&entry.path.0)
        {
            let has_content = || {
                let now = || digest(&open_to_read(&entry.path.0).ok()?, entry.class.is_index(&entry.path.0));
                left.digest.is_some_and(|left| now() == Some(left))
            };
            entry.is_shared |= !now.has_shape_of(left) || (now.is_file() && now.stamp != left.stamp && !has_content());
        }
        if entry.after.is_some() || after.is_some() {
            self.set_after(number, after);
        }
    }

    fn set_after(&mut self, number: usize, after: Option<State>) {
        self.unsettled.extend(after.is_none().then_some(number));
        let entry = &mut self.entries[number];
        (entry.is_same, entry.after) = (after.is_some() && !entry.before.exists(), after);
        self.write_down(number);
    }

    pub(super) fn set_origin(&mut self, path: &[u8], origin: Stamp) {
        if let Some(&number) = self.numbers.get(path) {
            self.entries[number].origin = Some(origin);
        }
    }

    /// A path that was absent at first is classed by what it is now, and by the patterns as they are now.
    pub(super) fn class_now(&mut self, number: usize, now: &State) -> Class {
        let entry = &self.entries[number];
        let may_differ = !entry.before.exists() && now.exists() && (now.is_folder() || self.has_new_patterns);
        if may_differ { self.classes.of(&entry.path.0, now.is_folder()) } else { entry.class }
    }
}

fn names_in(folder: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let entries = Dir::new(fs::open_direct(fs::from_bytes(folder), OFlags::RDONLY | OFlags::DIRECTORY)?)?;
    let mut names = entries.map(|entry| Ok(entry?.file_name().to_bytes().to_vec())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !matches!(&name[..], b"." | b".."));
    Ok(names)
}
