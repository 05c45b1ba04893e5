//! What a path holds at one moment.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, StatxTimestamp};
use rustix::io::Errno;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::access::pin;
use crate::fs::below;

/// A path or a link's target. In JSON it is percent-encoded, since it may hold any bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name(Arc<[u8]>);

impl Name {
    /// This path, once the folder `from` is called `to`. Nothing if it does not lie there.
    pub(super) fn moved(&self, from: &[u8], to: &[u8]) -> Option<Self> {
        Some([to, below(from, self)?].concat().into())
    }
}

impl<T: Into<Arc<[u8]>>> From<T> for Name {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl std::ops::Deref for Name {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::borrow::Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        to.collect_str(&percent_encode(self, ESCAPED))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(percent_decode_str(&String::deserialize(from)?).collect()))
    }
}

/// A device and an inode on it. It is never stored, since a remount changes the device's number.
pub(crate) type Inode = (u64, u64);
/// An inode's number and its birth time, which is 0 where the file system keeps none.
pub(super) type FileId = (u64, i64);
pub(super) type Hash = [u64; 2];

/// One content of one file, but for two writes within a tick of the clock. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "(FileId, u64, i64, i64)")]
pub(super) struct Stamp {
    pub(super) file: FileId,
    pub(super) size: u64,
    pub(super) mtime: i64,
    pub(super) ctime: i64,
}

impl From<Stamp> for (FileId, u64, i64, i64) {
    fn from(Stamp { file, size, mtime, ctime }: Stamp) -> Self {
        (file, size, mtime, ctime)
    }
}

impl Stamp {
    /// A link or a rename moves that time too.
    pub(super) fn without_ctime(self) -> Self {
        Self { ctime: 0, ..self }
    }

    /// Without the birth time either. Format 1 has no more.
    pub(super) fn loose(self) -> Self {
        Self { file: (self.file.0, 0), ..self.without_ctime() }
    }
}

/// Where a file's content can be read. The first number is that of a shelf in its change's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    /// A file of its own, which is named after this number.
    File(u8, u32),
    /// From this offset in the shelf's pack.
    Pack(u8, u64),
    /// As format 1 names it.
    #[serde(skip)]
    Named(Name),
    /// At this path.
    #[serde(skip)]
    Live(Name),
    #[serde(skip)]
    Text(Name),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// With the file's type.
    pub(super) mode: u32,
    pub(super) owner: (u32, u32),
    pub(super) stamp: Stamp,
    pub(super) links: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) target: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) hash: Option<Hash>,
    /// For git's index, a hash of what it lists. Git rewrites the file whenever it has looked at the worktree.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) listing: Option<Box<Hash>>,
    /// An earlier stamp of the same content: before a rename, or of the file that an undo has copied.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) origin: Option<Box<Stamp>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) source: Option<Source>,
    /// With no source, the file is no longer in place either: its content could not be kept.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_lost: bool,
    /// The place of its change among those that have been read.
    #[serde(skip)]
    pub(super) change: u32,
    #[serde(skip)]
    pub(super) device: u64,
}

/// Nothing if nothing is there.
pub(super) type Found = Option<Arc<State>>;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn nanos(seconds: i64, rest: u32) -> i64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(rest.into())
}

impl State {
    /// Nothing is at a path that leads through a link.
    pub(super) fn at(path: &[u8]) -> io::Result<Option<Self>> {
        match pin(path).and_then(Self::of) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            state => Ok(Some(state?)),
        }
    }

    /// Quicker, for a path that has just been resolved.
    pub(super) fn at_resolved(path: &[u8]) -> io::Result<Option<Self>> {
        Self::read(CWD, path).map_or_else(|_| Self::at(path), |state| Ok(Some(state)))
    }

    pub(super) fn of(file: impl AsFd) -> Result<Self, Errno> {
        Self::read(file, b"")
    }

    fn read(folder: impl AsFd, path: &[u8]) -> Result<Self, Errno> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let found = rustix::fs::statx(&folder, path, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let time = |time: StatxTimestamp| nanos(time.tv_sec, time.tv_nsec);
        let born = if found.stx_mask & StatxFlags::BTIME.bits() == 0 { 0 } else { time(found.stx_btime) };
        let (mode, mtime, ctime) = (found.stx_mode.into(), time(found.stx_mtime), time(found.stx_ctime));
        let is_link = FileType::from_raw_mode(mode).is_symlink();
        Ok(Self {
            mode,
            owner: (found.stx_uid, found.stx_gid),
            stamp: Stamp { file: (found.stx_ino, born), size: found.stx_size, mtime, ctime },
            links: found.stx_nlink,
            target: is_link
                .then(|| rustix::fs::readlinkat(folder, path, []))
                .transpose()?
                .map(|it| it.into_bytes().into()),
            device: rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor),
            ..Self::default()
        })
    }

    pub(super) fn inode(&self) -> Inode {
        (self.device, self.stamp.file.0)
    }

    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub(super) fn is_file(&self) -> bool {
        self.kind().is_file()
    }

    pub(super) fn is_folder(&self) -> bool {
        self.kind().is_dir()
    }

    /// Whether the two agree in all but a file's content and owner.
    pub(super) fn has_shape_of(&self, other: &Self) -> bool {
        (self.mode, &self.target) == (other.mode, &other.target)
    }
}

pub(super) fn file(found: &Found) -> Option<&Arc<State>> {
    found.as_ref().filter(|state| state.is_file())
}

pub(super) fn is_folder(found: &Found) -> bool {
    found.as_ref().is_some_and(|state| state.is_folder())
}
