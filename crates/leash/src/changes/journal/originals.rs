//! The files that were there before the command, and keeping their content until just before it would be lost.
//!
//! They are followed by inode, since a file can be changed through any of its names, and after it has lost them all.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use crate::changes::blob_store::{BlobStore, open_kept};
use crate::changes::class::Class;
use crate::changes::state::{Digest, Inode, Stamp, State, digest, open_stamped, open_with_state};

/// Where nothing is stored, a digest tells a file that was written anew from one that was changed.
const MAX_DIGESTS: usize = 256;
const LARGEST_DIGESTED: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
enum Content {
    /// The file still has it.
    InPlace,
    /// The vault has a hard link to the file.
    Linked,
    Copied,
    Lost(io::ErrorKind),
}

struct Original {
    state: State,
    class: Class,
    is_index: bool,
    content: Content,
    /// Its last name has been removed, so another file may get its inode.
    is_gone: bool,
    /// How many of its names have an entry.
    names: u64,
}

/// Says whether any process has a file open for writing, if the kernel tells.
pub(crate) type HasWriter = fn(BorrowedFd) -> Option<bool>;

pub(super) struct Originals {
    pub(super) has_writer: HasWriter,
    by_stamp: HashMap<Stamp, Original>,
    by_inode: HashMap<Inode, Stamp>,
    digests: usize,
}

impl Originals {
    pub(super) fn new() -> Self {
        Self { has_writer: |_| None, by_stamp: HashMap::new(), by_inode: HashMap::new(), digests: 0 }
    }

    /// Gives the state before the command of what was found at a path's first touch. That is the state as found, unless
    /// the file was changed through another name.
    pub(super) fn meet(&mut self, found: State, class: Class, path: &[u8]) -> State {
        if !found.is_file() {
            return found;
        }
        match self.at(found.stamp.inode) {
            Some(known) if known.names < known.state.links && !known.is_gone => {
                known.names += 1;
                known.state.clone()
            }
            _ => {
                let (state, is_index) = (found.clone(), class.is_index(path));
                let original = Original { state, class, is_index, content: Content::InPlace, is_gone: false, names: 1 };
                self.by_inode.insert(found.stamp.inode, found.stamp);
                self.by_stamp.entry(found.stamp).or_insert(original);
                found
            }
        }
    }

    fn at(&mut self, inode: Inode) -> Option<&mut Original> {
        self.by_stamp.get_mut(self.by_inode.get(&inode)?)
    }

    pub(super) fn before_write(&mut self, inode: Inode, path: &[u8], blobs: &mut Option<BlobStore>) -> io::Result<()> {
        let may_digest = self.digests < MAX_DIGESTS;
        let Some(original) = self.at(inode) else { return Ok(()) };
        let (stamp, class) = (original.state.stamp, original.class);
        let source = match (&original.content, blobs.as_mut()) {
            (Content::InPlace, Some(_)) => open_stamped(path, stamp),
            (Content::InPlace, None) => {
                original.content = Content::Lost(io::ErrorKind::Unsupported);
                if original.is_index || (may_digest && class != Class::Ignored && stamp.size <= LARGEST_DIGESTED) {
                    original.state.digest =
                        open_stamped(path, stamp).ok().and_then(|file| digest(&file, original.is_index));
                    self.digests += 1;
                }
                return Ok(());
            }
            (Content::Linked, Some(blobs)) => {
                let linked = open_kept(&blobs.folder, stamp).ok_or(io::ErrorKind::NotFound.into());
                blobs.release(class, stamp);
                linked
            }
            _ => return Ok(()),
        };
        let copied = source.and_then(|source| blobs.iter_mut().try_for_each(|blobs| blobs.copy(class, stamp, &source)));
        original.content = copied.as_ref().map_or_else(|error| Content::Lost(error.kind()), |()| Content::Copied);
        copied
    }

    /// A hard link is enough, unless another name or an open descriptor could still change the file. Package managers link
    /// ignored files from their caches, so there another name is risked, and a change is found out from the stamp.
    pub(super) fn before_removal(
        &mut self,
        inode: Inode,
        path: &[u8],
        blobs: &mut Option<BlobStore>,
    ) -> io::Result<()> {
        let has_writer = self.has_writer;
        let Some(original) = self.at(inode) else { return Ok(()) };
        let (stamp, class) = (original.state.stamp, original.class);
        if let (Content::InPlace, Some(blobs)) = (&original.content, blobs.as_mut()) {
            let is_out_of_reach = || {
                let Ok((file, found)) = open_with_state(path, stamp) else { return true };
                (class == Class::Ignored || found.links == 1) && has_writer(file.as_fd()) != Some(true)
            };
            if is_out_of_reach() && blobs.link(class, stamp, path).is_ok() {
                original.content = Content::Linked;
            }
        }
        original.is_gone = original.state.links > 1 && original.names == original.state.links;
        if original.content == Content::InPlace { self.before_write(inode, path, blobs) } else { Ok(()) }
    }

    /// The file was not removed after all, and programs would notice its further link.
    pub(super) fn still_there(&mut self, inode: Inode, blobs: &mut Option<BlobStore>) {
        if let (Some(original), Some(blobs)) = (self.at(inode), blobs)
            && original.content == Content::Linked
        {
            blobs.release(original.class, original.state.stamp);
            original.content = Content::InPlace;
        }
    }

    /// Whether no step could have changed this content.
    pub(super) fn is_in_place(&self, stamp: Stamp) -> bool {
        self.by_stamp.get(&stamp).is_some_and(|original| original.content == Content::InPlace)
    }

    pub(super) fn digest(&self, stamp: Stamp, blobs: Option<&BlobStore>) -> Option<Digest> {
        let original = self.by_stamp.get(&stamp)?;
        original.state.digest.or_else(|| digest(&open_kept(&blobs?.folder, stamp)?, original.is_index))
    }

    /// Why this content could not be kept.
    pub(super) fn loss(&self, stamp: Stamp) -> Option<io::ErrorKind> {
        match self.by_stamp.get(&stamp)?.content {
            Content::Lost(kind) => Some(kind),
            _ => None,
        }
    }

    /// Whether the file has names that no entry is about.
    pub(super) fn has_other_names(&self, stamp: Stamp) -> bool {
        self.by_stamp.get(&stamp).is_some_and(|original| original.names < original.state.links)
    }

    /// Drops the content that no undo can need.
    pub(super) fn release(&mut self, is_needed: impl Fn(&Stamp) -> bool, blobs: &mut BlobStore) {
        for (stamp, original) in self.by_stamp.iter().filter(|(stamp, _)| !is_needed(stamp)) {
            if matches!(original.content, Content::Linked | Content::Copied) {
                blobs.release(original.class, *stamp);
            }
        }
    }

    /// Copies a file that has only moved, so that it can come back whatever happens to it under its new name. If there is
    /// no room for that, nothing is lost yet.
    pub(super) fn keep_moved(&mut self, stamp: Stamp, path: &[u8], blobs: &mut BlobStore) {
        if let Some(original) = self.by_stamp.get_mut(&stamp).filter(|original| original.class != Class::Ignored)
            && original.content == Content::InPlace
            && open_stamped(path, stamp).and_then(|file| blobs.copy(original.class, stamp, &file)).is_ok()
        {
            original.content = Content::Copied;
        }
    }
}
