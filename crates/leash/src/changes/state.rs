//! What a path holds at one moment.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::fs;
use crate::git::index_format;

/// A path or a link's target. In JSON it is percent-encoded, since it may hold any bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Name(pub(super) Vec<u8>);

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        to.collect_str(&percent_encode(&self.0, ESCAPED))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(percent_decode_str(&String::deserialize(from)?).collect()))
    }
}

/// A device and an inode on it.
pub(crate) type Inode = (u64, u64);

/// Names one content of one file. The change time is left out, because links and renames move it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) inode: Inode,
    pub(super) size: u64,
    pub(super) mtime: (i64, u64),
}

pub(super) type Digest = [u8; 16];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// With the file's type. It is 0 if nothing is there.
    pub(super) mode: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) owner: (u32, u32),
    #[serde(skip_serializing_if = "is_default")]
    pub(super) stamp: Stamp,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) target: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) digest: Option<Digest>,
    #[serde(skip_serializing_if = "is_at_most_one")]
    pub(super) links: u64,
    #[serde(skip)]
    pub(super) ctime: (i64, u64),
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is_at_most_one(count: &u64) -> bool {
    *count <= 1
}

impl From<Stat> for State {
    // The fields' types differ between architectures.
    #[allow(clippy::unnecessary_cast)]
    fn from(stat: Stat) -> Self {
        let mtime = (stat.st_mtime as i64, stat.st_mtime_nsec as u64);
        Self {
            mode: stat.st_mode,
            owner: (stat.st_uid, stat.st_gid),
            stamp: Stamp { inode: (stat.st_dev, stat.st_ino), size: stat.st_size as u64, mtime },
            links: stat.st_nlink as u64,
            ctime: (stat.st_ctime as i64, stat.st_ctime_nsec as u64),
            ..Self::default()
        }
    }
}

impl State {
    /// For a path that has just been resolved, and so has no link among its folders.
    pub(super) fn of_resolved(path: &[u8]) -> Result<Self, Errno> {
        absent_if_missing(
            rustix::fs::statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW)
                .map(Self::from)
                .and_then(|state| state.with_target(|| rustix::fs::readlink(path, []))),
        )
    }

    /// Nothing is at a path that leads through a link.
    pub(super) fn of(path: &[u8]) -> Result<Self, Errno> {
        absent_if_missing(pin(path).and_then(|file| {
            Self::from(rustix::fs::fstat(&file)?).with_target(|| rustix::fs::readlinkat(&file, "", []))
        }))
    }

    fn with_target(self, read: impl FnOnce() -> Result<std::ffi::CString, Errno>) -> Result<Self, Errno> {
        Ok(if self.kind() == FileType::Symlink { Self { target: Name(read()?.into_bytes()), ..self } } else { self })
    }

    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub(super) fn exists(&self) -> bool {
        self.mode != 0
    }

    pub(super) fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub(super) fn is_folder(&self) -> bool {
        self.kind() == FileType::Directory
    }

    /// Whether it is a file or a link, which are what results list.
    pub(super) fn is_listable(&self) -> bool {
        self.is_file() || self.kind() == FileType::Symlink
    }

    /// Whether the two agree in all but a file's content and owner.
    pub(super) fn has_shape_of(&self, other: &Self) -> bool {
        (self.mode, &self.target) == (other.mode, &other.target)
    }
}

fn absent_if_missing(state: Result<State, Errno>) -> Result<State, Errno> {
    match state {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(State::default()),
        state => state,
    }
}

/// Whatever is at a path with no link among its folders, a link included.
pub(super) fn pin(path: &[u8]) -> Result<OwnedFd, Errno> {
    fs::open_direct(fs::from_bytes(path), OFlags::PATH | OFlags::NOFOLLOW)
}

/// Opens a file through no link. One of this user's that lacks the permission gets it for that moment.
pub(super) fn open_to_read(path: &[u8]) -> Result<File, Errno> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    match fs::open_direct(fs::from_bytes(path), flags) {
        Err(Errno::ACCESS) => {
            let file = pin(path)?;
            let (link, mode) = (fs::link_to(&file), Mode::from_raw_mode(rustix::fs::fstat(&file)?.st_mode));
            rustix::fs::chmod(&link, mode | Mode::RUSR).map_err(|_| Errno::ACCESS)?;
            let opened = rustix::fs::open(&link, flags, Mode::empty());
            rustix::fs::chmod(&link, mode).and(opened)
        }
        opened => opened,
    }
    .map(File::from)
}

/// Opens the file at a path, if it still has this content.
pub(super) fn open_stamped(path: &[u8], stamp: Stamp) -> io::Result<File> {
    open_with_state(path, stamp).map(|(file, _)| file)
}

/// The same, with all that is known of it now.
pub(super) fn open_with_state(path: &[u8], stamp: Stamp) -> io::Result<(File, State)> {
    let file = open_to_read(path)?;
    let found = State::from(rustix::fs::fstat(&file)?);
    if found.is_file() && found.stamp == stamp { Ok((file, found)) } else { Err(Errno::STALE.into()) }
}

/// Git rewrites an index whenever it has looked at the files, so only what that lists counts as its content.
pub(super) fn digest(file: &File, is_index: bool) -> Option<Digest> {
    const LARGEST_INDEX: u64 = 1 << 30;
    let size = file.metadata().ok()?.len();
    let mut hasher = blake3::Hasher::new();
    if is_index && size <= LARGEST_INDEX {
        let mut index = vec![0; size as usize];
        file.read_exact_at(&mut index, 0).ok()?;
        let is_index = [20, 32].into_iter().any(|hash_size| {
            let mut listed = Vec::with_capacity(index.len());
            let visit = |entry: index_format::Entry| {
                [entry.path, b"\0", entry.object, &entry.mode.to_be_bytes(), &entry.flags.to_be_bytes()]
                    .iter()
                    .for_each(|part| listed.extend_from_slice(part));
            };
            index_format::walk_entries(&index, hash_size, visit).inspect(|_| _ = hasher.update(&listed)).is_some()
        });
        if !is_index {
            hasher.update(&index);
        }
    } else {
        io::copy(&mut file.take(size), &mut hasher).ok()?;
    }
    hasher.finalize().as_bytes().first_chunk().copied()
}
