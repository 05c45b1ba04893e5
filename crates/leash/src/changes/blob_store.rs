//! One change's folder while it is being written: its journal, and the old content that it keeps.
//!
//! Kept content is named after its [`Stamp`], so whoever needs it can look for it in any change's folder.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};
use rustix::io::Errno;

use super::class::Class;
use super::format::{About, Entry};
use super::state::{Stamp, State, open_to_read};
use super::store::{SUMMARY, Store, private_file};
use crate::fs;

pub(super) const KEPT: &str = "kept";
/// Apart, so that pruning can drop it first.
pub(super) const IGNORED: &str = "ignored";

/// The room that a file takes, roughly.
pub(super) fn room(size: u64) -> u64 {
    size.next_multiple_of(4096)
}

fn name(Stamp { inode: (device, inode), size, mtime: (seconds, nanos) }: Stamp) -> String {
    format!("{device:x}.{inode:x}.{size:x}.{seconds:x}.{nanos:x}")
}

/// The content with this stamp, if a change's folder has it whole.
pub(super) fn open_kept(folder: &Path, stamp: Stamp) -> Option<File> {
    let file =
        [KEPT, IGNORED].iter().find_map(|shelf| open_to_read(fs::bytes(&folder.join(shelf).join(name(stamp)))).ok())?;
    let found = State::from(rustix::fs::fstat(&file).ok()?).stamp;
    // A copy may have been cut short, and a linked file written to through another name.
    (found == stamp || (found.inode != stamp.inode && found.size == stamp.size)).then_some(file)
}

pub(super) struct BlobStore {
    pub(super) id: String,
    pub(super) folder: PathBuf,
    journal: File,
    /// Lines that are not written yet.
    pending: Vec<u8>,
    written: u64,
    /// Of all that is not ignored, and of the rest.
    shelves: [Shelf; 2],
}

struct Shelf {
    name: &'static str,
    folder: Option<File>,
    bytes: u64,
    limit: u64,
}

impl BlobStore {
    pub(super) fn open(store: &Store, about: &About, limit: u64) -> io::Result<Self> {
        let (id, folder, journal) = store.begin()?;
        let mut pending = serde_json::to_vec(about)?;
        pending.push(b'\n');
        let shelves =
            [(KEPT, limit), (IGNORED, limit / 2)].map(|(name, limit)| Shelf { name, folder: None, bytes: 0, limit });
        Ok(Self { id, folder, journal, pending, written: 0, shelves })
    }

    pub(super) fn add(&mut self, number: usize, entry: &Entry) {
        // Writing to memory cannot fail, and neither can an entry's serializer.
        _ = serde_json::to_writer(&mut self.pending, &(number, entry));
        self.pending.push(b'\n');
    }

    /// What a full disk does not take now is tried again the next time.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        while !self.pending.is_empty() {
            let written = self.journal.write(&self.pending)?;
            self.pending.drain(..written);
            self.written += written as u64;
        }
        Ok(())
    }

    /// Runs `put` with the folder and the name that this content gets, if there is room for it.
    fn keep(&mut self, class: Class, stamp: Stamp, put: impl FnOnce(&File, &str) -> io::Result<()>) -> io::Result<()> {
        let shelf = &mut self.shelves[usize::from(class == Class::Ignored)];
        if shelf.bytes.saturating_add(room(stamp.size)) > shelf.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let folder = match &mut shelf.folder {
            Some(folder) => folder,
            none => {
                let path = self.folder.join(shelf.name);
                std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
                none.insert(File::open(path)?)
            }
        };
        let name = name(stamp);
        put(folder, &name).inspect_err(|_| _ = rustix::fs::unlinkat(&*folder, &name, AtFlags::empty()))?;
        shelf.bytes += room(stamp.size);
        Ok(())
    }

    pub(super) fn link(&mut self, class: Class, stamp: Stamp, path: &[u8]) -> io::Result<()> {
        self.keep(class, stamp, |folder, name| {
            rustix::fs::linkat(CWD, path, folder, name, AtFlags::empty())?;
            let linked = State::from(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?);
            if linked.stamp == stamp { Ok(()) } else { Err(Errno::STALE.into()) }
        })
    }

    /// The kernel clones the file where the file system can.
    pub(super) fn copy(&mut self, class: Class, stamp: Stamp, source: &File) -> io::Result<()> {
        use rustix::fs::{Mode, OFlags};
        self.keep(class, stamp, |folder, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            let copied = io::copy(&mut source.take(stamp.size), &mut copy)?;
            if copied == stamp.size { Ok(()) } else { Err(Errno::STALE.into()) }
        })
    }

    pub(super) fn release(&mut self, class: Class, stamp: Stamp) {
        let shelf = &mut self.shelves[usize::from(class == Class::Ignored)];
        if shelf
            .folder
            .as_ref()
            .is_some_and(|folder| rustix::fs::unlinkat(folder, name(stamp), AtFlags::empty()).is_ok())
        {
            shelf.bytes -= room(stamp.size);
        }
    }

    /// Writes the rest and the summary, and gives the room that the change takes.
    pub(super) fn close(mut self, about: &mut About) -> io::Result<u64> {
        self.flush()?;
        let folders = 1 + self.shelves.iter().filter(|shelf| shelf.folder.is_some()).count() as u64;
        about.bytes = self.shelves[0].bytes + room(self.written) + room(1) * (folders + 1);
        about.ignored_bytes = self.shelves[1].bytes;
        private_file().open(self.folder.join(SUMMARY))?.write_all(&serde_json::to_vec(about)?)?;
        Ok(about.bytes + about.ignored_bytes)
    }

    pub(super) fn discard(self) {
        _ = std::fs::remove_dir_all(&self.folder);
    }
}
