//! One change's folder while it is being written: its journal, and the old content that it keeps.

use std::cell::OnceCell;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;

use super::class::Class;
use super::content::{Content, SMALL};
use super::format::{About, Entry, JOURNAL, Kind, PACK, REFS, SHELVES, SUMMARY, TORN};
use super::state::{Hash, Source, State};
use super::store::{Store, private_file};
use crate::access;
use crate::fs;
use crate::git::refs;

/// Up to this size a copy goes into a pack, which is one write.
const PACKED: u64 = 64 << 10;
const BLOCK: u64 = 4096;
/// Files for each folder of a shelf. ext4 searches a block of a folder name by name, which in a full one takes longer
/// than the rest of keeping a file.
const GROUP: u32 = 64;

/// The path of a kept file, from its shelf.
fn name_of(number: u32) -> String {
    if number < GROUP { number.to_string() } else { format!("{}.d/{number}", number / GROUP) }
}

/// A state's content, if its change's folder has it whole.
pub(super) fn open_kept(folder: &Path, state: &State) -> Option<Content> {
    let shelf = |shelf: u8| SHELVES.get(usize::from(shelf)).map(|name| folder.join(name));
    let (open, stamp) = (|path: PathBuf| access::open(fs::bytes(&path), OFlags::RDONLY).ok(), state.stamp);
    let file = match state.source.as_ref()? {
        Source::Pack(at, offset) => {
            let mut bytes = vec![0; usize::try_from(stamp.size).ok().filter(|_| stamp.size <= SMALL)?];
            return open(shelf(*at)?.join(PACK))?
                .read_exact_at(&mut bytes, *offset)
                .ok()
                .map(|()| Content::Bytes(bytes.into()));
        }
        Source::File(at, number) => open(shelf(*at)?.join(name_of(*number)))?,
        Source::Named(name) => [0, 2].into_iter().find_map(|at| open(shelf(at)?.join(fs::from_bytes(name))))?,
        Source::Live(_) | Source::Text(_) => return None,
    };
    // A copy may have been cut short, and a linked file written to through another name.
    let found = State::of(&file).ok()?.stamp;
    let is_unwritten = state.hash.is_some() || found.file.0 != stamp.file.0 || found.mtime == stamp.mtime;
    (found.size == stamp.size && is_unwritten).then_some(Content::File(file, stamp.size))
}

pub(super) struct BlobStore {
    pub(super) id: String,
    pub(super) folder: PathBuf,
    objects: PathBuf,
    /// Locked for as long as the change goes on.
    journal: File,
    /// Lines that are not written yet.
    pending: Vec<u8>,
    written: u64,
    is_torn: bool,
    /// The largest ignored file that is copied, and twice the room for all that is rebuildable.
    limit: u64,
    shelves: [Shelf; SHELVES.len()],
    files: u32,
    /// The room that new objects take, which outlive a change that comes to nothing.
    pub(super) new_objects: u64,
    is_disk_tight: OnceCell<bool>,
    /// The device from which a link failed last, since it is another than the store's.
    elsewhere: Option<u64>,
}

#[derive(Default)]
struct Shelf {
    folder: Option<File>,
    /// With its length.
    pack: Option<(File, u64)>,
    /// The last group that has its folder.
    group: u32,
    bytes: u64,
}

impl BlobStore {
    pub(super) fn open(store: &Store, about: &About) -> io::Result<Self> {
        let (id, folder) = store.begin()?;
        let journal = private_file().open(folder.join(JOURNAL));
        let journal =
            journal.inspect_err(|_| _ = (about.kind != Kind::Command).then(|| std::fs::remove_dir(&folder)))?;
        flock(&journal, FlockOperation::LockExclusive)?;
        let pending = [serde_json::to_vec(about)?, vec![b'\n']].concat();
        let (objects, limit) = (store.objects(), store.retention.max_size);
        let (written, is_torn, shelves, files, new_objects, is_disk_tight, elsewhere) = Default::default();
        Ok(Self {
            id,
            folder,
            objects,
            journal,
            pending,
            written,
            is_torn,
            limit,
            shelves,
            files,
            new_objects,
            is_disk_tight,
            elsewhere,
        })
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

    pub(super) fn set_torn(&mut self, is_torn: bool) {
        if std::mem::replace(&mut self.is_torn, is_torn) != is_torn {
            _ = self.journal.set_permissions(Permissions::from_mode(if is_torn { 0o600 | TORN } else { 0o600 }));
        }
    }

    /// Whether so many more bytes would leave a twentieth of the disk, or a gibibyte.
    fn has_room_for(&self, bytes: u64) -> bool {
        let Ok(disk) = rustix::fs::fstatvfs(&self.journal) else { return true };
        let [free, all] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        all == 0 || free >= bytes.saturating_add((all / 20).min(1 << 30))
    }

    fn shelf(&mut self, class: Class, size: u64, room: u64) -> io::Result<(u8, &mut Shelf)> {
        let at = match class {
            Class::Source | Class::Git => usize::from(size > SMALL),
            Class::Ignored => 2 + usize::from(size > SMALL),
            Class::Rebuildable if self.shelves[4].bytes + room > self.limit / 2 => return Err(Errno::FBIG.into()),
            // People remove these to make room.
            Class::Rebuildable if *self.is_disk_tight.get_or_init(|| !self.has_room_for(0)) => {
                return Err(Errno::NOSPC.into());
            }
            Class::Rebuildable => 4,
        };
        if self.shelves[at].folder.is_none() {
            fs::create_private_dir(&self.folder.join(SHELVES[at]))?;
            self.shelves[at].folder = Some(File::open(self.folder.join(SHELVES[at]))?);
        }
        Ok((at as u8, &mut self.shelves[at]))
    }

    /// Runs `put` with the folder and the name that this content gets.
    fn keep(
        &mut self,
        class: Class,
        content: &Content,
        put: impl FnOnce(&File, &str) -> io::Result<()>,
    ) -> io::Result<Source> {
        let (number, room) = (self.files, content.room());
        let (at, shelf) = self.shelf(class, content.size(), room)?;
        let (folder, name) = (shelf.folder.as_ref().ok_or(Errno::NOENT)?, name_of(number));
        if let Some((group, _)) = name.split_once('/').filter(|_| shelf.group < number / GROUP) {
            rustix::fs::mkdirat(folder, group, Mode::RWXU)?;
            (shelf.group, shelf.bytes) = (number / GROUP, shelf.bytes + BLOCK);
        }
        put(folder, &name).inspect_err(|_| _ = rustix::fs::unlinkat(folder, &name, AtFlags::empty()))?;
        shelf.bytes += room;
        self.files += 1;
        Ok(Source::File(at, number))
    }

    /// For a file that is about to lose its name.
    pub(super) fn link(&mut self, class: Class, content: &Content, device: u64) -> io::Result<Source> {
        let (Content::File(file, _), false) = (content, self.elsewhere == Some(device)) else {
            return Err(Errno::XDEV.into());
        };
        // Before Linux 6.10, only a privileged process may link by descriptor.
        let link = |folder: &File, name: &str| match rustix::fs::linkat(file, "", folder, name, AtFlags::EMPTY_PATH) {
            Err(Errno::NOENT) => rustix::fs::linkat(CWD, fs::link_to(file), folder, name, AtFlags::SYMLINK_FOLLOW),
            linked => linked,
        };
        let linked = self.keep(class, content, |folder, name| Ok(link(folder, name)?));
        let is_elsewhere = || rustix::fs::fstat(&self.journal).is_ok_and(|own| own.st_dev != device);
        if linked.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices) && is_elsewhere() {
            self.elsewhere = Some(device);
        }
        linked
    }

    /// Gives the hash of what was copied, too. With `may_pass_over`, an ignored file that is too large is not copied.
    pub(super) fn copy(&mut self, class: Class, content: &Content, may_pass_over: bool) -> io::Result<(Source, Hash)> {
        if content.size() <= PACKED {
            return self.pack(class, content);
        }
        let (room, is_optional) = (content.room(), class >= Class::Ignored && may_pass_over);
        if is_optional && room > self.limit {
            return Err(Errno::FBIG.into());
        }
        self.shelf(class, content.size(), room)?;
        // Read once, a small file cannot change between its hash and its copy.
        let whole = (content.size() <= SMALL).then(|| content.read(SMALL).map(Content::Bytes)).transpose()?;
        let content = whole.as_ref().unwrap_or(content);
        let (objects, mut hash) = (self.objects.clone(), content.hash()?);
        let object = |[high, low]: Hash| objects.join(format!("{high:016x}{low:016x}"));
        let reuse =
            |folder: &File, name: &str| Ok(rustix::fs::linkat(CWD, object(hash), folder, name, AtFlags::empty())?);
        if let Ok(source) = self.keep(class, content, reuse) {
            return Ok((source, hash));
        } else if is_optional && !self.has_room_for(room) {
            return Err(Errno::NOSPC.into());
        }
        let source = self.keep(class, content, |folder, name| {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let copy = File::from(rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            content.copy_to(&copy)?;
            // The host may have written to the file meanwhile, and an object's name must be true.
            if whole.is_none() {
                hash = Content::File(copy, content.size()).hash()?;
            }
            _ = fs::create_private_dir(&objects)
                .map(|()| rustix::fs::linkat(folder, name, CWD, object(hash), AtFlags::empty()));
            Ok(())
        })?;
        self.new_objects += room;
        Ok((source, hash))
    }

    /// For at most [`SMALL`] bytes.
    pub(super) fn pack(&mut self, class: Class, content: &Content) -> io::Result<(Source, Hash)> {
        let (bytes, path) = (content.read(SMALL)?, self.folder.clone());
        let (at, shelf) = self.shelf(class, content.size(), content.size())?;
        let (pack, end) = match &mut shelf.pack {
            Some(pack) => pack,
            none => none.insert((private_file().open(path.join(SHELVES[usize::from(at)]).join(PACK))?, 0)),
        };
        pack.write_all_at(&bytes, *end)?;
        shelf.bytes += content.size();
        Ok((Source::Pack(at, std::mem::replace(end, *end + content.size())), Content::Bytes(bytes).hash()?))
    }

    pub(super) fn release(&mut self, source: &Source) {
        if let Source::File(at, number) = *source
            && let Shelf { folder: Some(folder), bytes, .. } = &mut self.shelves[usize::from(at)]
            && let Ok(found) = rustix::fs::statat(&*folder, name_of(number), AtFlags::SYMLINK_NOFOLLOW)
            && rustix::fs::unlinkat(&*folder, name_of(number), AtFlags::empty()).is_ok()
        {
            *bytes =
                bytes.saturating_sub((found.st_size as u64).min(found.st_blocks as u64 * 512).next_multiple_of(BLOCK));
        }
    }

    /// Writes the rest and the summary, and gives the room that the change takes.
    pub(super) fn close(mut self, about: &mut About, refs: Option<&refs::Changed>) -> io::Result<u64> {
        self.flush()?;
        let write = |name, json: Vec<u8>| private_file().open(self.folder.join(name))?.write_all(&json);
        refs.map_or(Ok(()), |refs| write(REFS, serde_json::to_vec(refs)?))?;
        about.bytes = self.written.next_multiple_of(BLOCK) + 2 * BLOCK;
        about.shelves = self
            .shelves
            .each_ref()
            .map(|it| it.bytes.next_multiple_of(BLOCK) + if it.folder.is_some() { BLOCK } else { 0 });
        write(SUMMARY, serde_json::to_vec(about)?)?;
        Ok(about.bytes + about.shelves.iter().sum::<u64>())
    }

    /// The journal goes last, since a folder without one stands for a command that nobody saw.
    pub(super) fn discard(self) {
        let shelves = SHELVES.iter().zip(&self.shelves).filter(|(_, shelf)| shelf.folder.is_some());
        shelves.for_each(|(name, _)| _ = std::fs::remove_dir_all(self.folder.join(name)));
        _ = std::fs::remove_file(self.folder.join(JOURNAL)).and(std::fs::remove_dir(&self.folder));
    }
}
