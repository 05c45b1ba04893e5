//! The entries of one change while it goes on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use envelope_types::ToolEnvelope;
use rustix::io::Errno;

use super::aliases::Aliases;
use crate::changes::blob_store::BlobStore;
use crate::changes::class::{Class, Classes, has_patterns};
use crate::changes::content::Content;
use crate::changes::format::{About, Entry, Kind, VERSION};
use crate::changes::state::{Inode, Name, State};
use crate::changes::store::{Store, micros};
use crate::fs::below;
use crate::git::refs;

/// Bounds the supervisor's memory, at about a gigabyte.
const MAX_ENTRIES: usize = 2_000_000;
/// The room for content that is nice to have: what the command left in small files, and small files that only moved.
const SPARE_ROOM: u64 = 32 << 20;

/// A host's path with no link in it, and what a call has found there. The path is empty for a file that has lost it.
#[derive(Clone, Debug)]
pub(crate) struct Spot {
    pub(crate) path: Vec<u8>,
    pub(crate) inode: Option<Inode>,
    pub(crate) has_other_names: bool,
    pub(crate) is_folder: bool,
}

impl Spot {
    pub(in crate::changes) fn of(path: &[u8], now: Option<&State>) -> Self {
        let has_other_names = now.is_some_and(|now| now.is_file() && now.links > 1);
        Self {
            path: path.into(),
            inode: now.map(State::inode),
            has_other_names,
            is_folder: now.is_some_and(State::is_folder),
        }
    }
}

/// Where there are two spots, the first is the source.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Opening for writing, or truncating.
    Write(Spot),
    /// Of the mode or the owner.
    Attributes(Spot),
    Times(Spot),
    Create(Spot),
    Remove(Spot),
    Link(Spot, Spot),
    Move(Spot, Spot),
    Swap(Spot, Spot),
}

/// A step is refused, because what it would destroy cannot be kept.
#[derive(Debug)]
pub(crate) struct Unkept {
    pub(crate) path: Vec<u8>,
    pub(crate) error: io::Error,
}

impl From<Unkept> for io::Error {
    fn from(unkept: Unkept) -> Self {
        unkept.error
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kept {
    /// The file still has it.
    InPlace,
    /// The store has a hard link to the file.
    Linked,
    Copied,
    Lost(io::ErrorKind),
}

/// A file that was there before. It is followed by its inode, since it can be changed through any of its names, and
/// after it has lost them all.
pub(super) struct Original {
    /// The entries that begin with it.
    pub(super) entries: Vec<usize>,
    pub(super) kept: Kept,
    /// It has been opened for writing.
    pub(super) is_written: bool,
    pub(super) is_retimed: bool,
}

pub(super) struct Book {
    pub(super) about: About,
    /// Folders that may lie in a root, and are no part of it.
    left_out: Vec<Name>,
    pub(super) classes: Classes,
    /// The command has changed what git ignores.
    pub(super) has_new_patterns: bool,
    pub(super) store: Option<Store>,
    pub(super) blobs: Option<BlobStore>,
    /// Why there is a store and no folder in it.
    pub(super) fault: Option<Errno>,
    pub(super) entries: Vec<Entry>,
    /// By its path now, the entry that the next change to a name goes into.
    pub(super) numbers: BTreeMap<Name, usize>,
    /// The paths now of the entries whose folders have moved.
    pub(super) renamed: HashMap<usize, Name>,
    /// The entries with no state after. It may also have some that have one by now.
    pub(super) unsettled: Vec<usize>,
    /// The entries that differ from their last lines.
    pub(super) dirty: Vec<usize>,
    pub(super) originals: HashMap<Inode, Original>,
    pub(super) aliases: Aliases,
    /// What the files that hold git's references had at first.
    pub(super) ref_files: HashMap<Name, Option<Name>>,
    /// The entry of the step under way that must be written down before it is taken.
    pub(super) at_stake: Option<usize>,
    /// The threads whose programs' names are known.
    pub(super) named: HashSet<i32>,
    pub(super) spare_room: u64,
    /// The time of the last step. No two have the same.
    pub(super) clock: u64,
    /// Once it has ended.
    pub(super) summary: Option<ToolEnvelope>,
}

impl Book {
    pub(super) fn new(about: About, left_out: Vec<Name>, classes: Classes, store: Option<Store>) -> Self {
        let keep_for = store.as_ref().map_or(0, |store| store.retention.keep_for.as_secs());
        Self {
            about: About { version: VERSION, keep_for, ..about },
            left_out,
            classes,
            store,
            has_new_patterns: false,
            blobs: None,
            fault: None,
            entries: vec![],
            numbers: BTreeMap::new(),
            renamed: HashMap::new(),
            unsettled: vec![],
            dirty: vec![],
            originals: HashMap::new(),
            aliases: Aliases::default(),
            ref_files: HashMap::new(),
            at_stake: None,
            named: HashSet::new(),
            spare_room: SPARE_ROOM,
            clock: 0,
            summary: None,
        }
    }

    /// For the same command's next change.
    pub(super) fn next(&self) -> Self {
        let About { kind, workspace, roots, run, .. } = self.about.clone();
        let about = About { kind, workspace, roots, run, ..About::default() };
        Self::new(about, self.left_out.clone(), self.classes.afresh(), self.store.clone())
    }

    pub(super) fn follow(&mut self, folder: &Name) {
        self.left_out.retain(|other| other != folder);
        if !self.about.roots.contains(folder) {
            self.about.roots.push(folder.clone());
        }
    }

    pub(super) fn is_undo(&self) -> bool {
        self.about.kind != Kind::Command
    }

    /// Whether a step is refused if it would lose content of this class.
    pub(super) fn must_keep(&self, class: Class) -> bool {
        self.store.is_some() && class <= if self.is_undo() { Class::Ignored } else { Class::Git }
    }

    /// The innermost folder that is a root or is left out decides.
    pub(super) fn follows(&self, path: &[u8]) -> bool {
        let depth = |folders: &[Name]| {
            folders.iter().filter(|folder| below(folder, path).is_some()).map(|folder| folder.len()).max()
        };
        depth(&self.about.roots).is_some_and(|root| Some(root) > depth(&self.left_out))
    }

    /// Whether all in a folder is followed alike, under this name.
    pub(super) fn follows_whole(&self, folder: &[u8]) -> bool {
        self.follows(folder)
            && self.about.roots.iter().chain(&self.left_out).all(|inner| below(folder, inner).is_none())
    }

    pub(super) fn path_of(&self, number: usize) -> Name {
        self.renamed.get(&number).unwrap_or(&self.entries[number].path).clone()
    }

    pub(super) fn tick(&mut self) -> u64 {
        self.clock = micros(SystemTime::now()).max(self.clock + 1);
        self.clock
    }

    /// Makes the change's folder, the first time that there is something to put in it.
    pub(super) fn open_store(&mut self) {
        if let (Some(store), None, None) = (&self.store, &self.blobs, &self.fault) {
            match BlobStore::open(store, &self.about) {
                Ok(blobs) => self.blobs = Some(blobs),
                Err(error) => self.fault = Some(Errno::from_io_error(&error).unwrap_or(Errno::IO)),
            }
        }
    }

    /// Writes the dirty entries down.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.dirty.sort_unstable();
        self.dirty.dedup();
        let dirty = self.dirty.drain(..);
        let Some(blobs) = &mut self.blobs else { return self.fault.map_or(Ok(()), |fault| Err(fault.into())) };
        dirty.for_each(|number| blobs.add(number, &self.entries[number]));
        blobs.flush().inspect(|()| blobs.set_torn(self.about.unseen > 0))
    }

    pub(super) fn miss(&mut self) {
        self.open_store();
        self.about.unseen += 1;
    }

    /// Makes sure that a path has an open entry, and gives its number.
    pub(super) fn note(&mut self, at: &Spot) -> Result<Option<usize>, Unkept> {
        let known = self.numbers.get(&at.path[..]).copied();
        if known.is_none() && !self.follows(&at.path) {
            return Ok(None);
        }
        let number = match known.filter(|&number| self.entries[number].ended.is_none()) {
            Some(open) => open,
            None => match at.inode.map_or(Ok(None), |_| State::at_resolved(&at.path)) {
                Ok(found) if known.is_some_and(|number| self.is_as_left(number, &at.path, found.as_ref())) => {
                    known.unwrap_or(0)
                }
                Ok(found) if self.entries.len() < MAX_ENTRIES || self.is_undo() => self.begin(&at.path, found),
                failed => {
                    let (class, path) = (self.classes.of(&at.path, at.is_folder, None), at.path.clone());
                    if at.inode.is_some() && self.must_keep(class) {
                        return Err(Unkept { path, error: failed.err().unwrap_or(Errno::NOMEM.into()) });
                    }
                    self.miss();
                    return Ok(None);
                }
            },
        };
        self.entries[number].touched = self.tick();
        self.reopen(number);
        if self.entries[number].before.is_some() && self.must_keep(self.entries[number].class) {
            self.at_stake = Some(number);
        }
        Ok(Some(number))
    }

    pub(super) fn reopen(&mut self, number: usize) {
        let entry = &mut self.entries[number];
        if entry.ended.take().is_some() {
            (entry.after, entry.is_same) = (None, false);
            self.unsettled.push(number);
            self.dirty.push(number);
        }
    }

    /// Whether nobody else has been at an entry's path since it was settled.
    fn is_as_left(&self, number: usize, path: &[u8], found: Option<&State>) -> bool {
        let (Some(found), Some(left)) = (found, &self.entries[number].after) else {
            return found.is_none() && self.entries[number].after.is_none();
        };
        let has_content = || match left.hash {
            _ if found.stamp == left.stamp => true,
            Some(hash) => Content::at(path, found).and_then(|content| content.hash()).ok() == Some(hash),
            None => found.stamp.loose() == left.stamp.loose(),
        };
        found.has_shape_of(left) && (!found.is_file() || found.stamp.file == left.stamp.file && has_content())
    }

    pub(super) fn begin(&mut self, path: &[u8], mut found: Option<State>) -> usize {
        self.open_store();
        let (number, path) = (self.entries.len(), Name::from(path));
        let (is_folder, born) =
            (found.as_ref().is_some_and(State::is_folder), found.as_ref().map(|found| found.stamp.file.1));
        let class = self.classes.of(&path, is_folder, born);
        self.has_new_patterns |= has_patterns(&path);
        if self.classes.git_folder.as_ref().is_some_and(|folder| refs::is_stored_in(folder, &path)) {
            let read = |found: &State| Content::at(&path, found).ok()?.read(refs::LARGEST).ok();
            self.ref_files
                .entry(path.clone())
                .or_insert_with(|| found.as_ref().filter(|it| it.is_file()).and_then(read));
        }
        found.iter_mut().filter(|found| found.is_file()).for_each(|found| self.meet(found, number));
        let began = self.tick();
        self.entries.push(Entry {
            path: path.clone(),
            class,
            before: found.map(Arc::new),
            began,
            touched: began,
            ..Entry::default()
        });
        self.numbers.insert(path, number);
        self.unsettled.push(number);
        self.dirty.push(number);
        number
    }

    /// The original whose content this file has, with its first state.
    pub(super) fn unwritten(&self, now: &State) -> Option<&Arc<State>> {
        let original = self.originals.get(&now.inode()).filter(|original| !original.is_written)?;
        let first = self.entries[original.entries[0]].before.as_ref()?;
        let has_time = original.is_retimed || first.stamp.mtime == now.stamp.mtime;
        ((first.stamp.file, first.stamp.size) == (now.stamp.file, now.stamp.size) && has_time).then_some(first)
    }

    /// Takes note of the file that an entry begins with, which may be known by another name.
    fn meet(&mut self, found: &mut State, number: usize) {
        match (self.unwritten(found).cloned(), self.originals.get_mut(&found.inode())) {
            (Some(first), Some(original)) => {
                (found.origin, found.links) = (Some(first.stamp.into()), found.links.max(first.links));
                (found.source, found.hash) = (first.source.clone(), first.hash);
                original.entries.push(number);
                // This name may be worth more than the last.
                if matches!(original.kept, Kept::Lost(_)) {
                    original.kept = Kept::InPlace;
                }
            }
            _ => {
                let original =
                    Original { entries: vec![number], kept: Kept::InPlace, is_written: false, is_retimed: false };
                self.originals.insert(found.inode(), original);
            }
        }
    }
}
