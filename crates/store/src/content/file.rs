//! The state of one file.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Mode, OFlags, Stat, openat, readlinkat};

/// How long after a change a second one may get the same change time: a clock tick, or the file system's unit.
const FINE_TICK: Duration = Duration::from_millis(25);
const COARSE_TICK: Duration = Duration::from_secs(3);
const NO_STAMP: Stamp = [0; 24];

/// Inode, size and change time. No program can set the last, so it shows an edit that keeps the size and the mtime.
type Stamp = [u8; 24];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileState {
    stamp: Stamp,
    pub(super) digest: [u8; 32],
}

impl FileState {
    /// A state that no file has.
    pub(super) const UNSETTLED: Self = Self { stamp: NO_STAMP, digest: [0; 32] };

    /// The state of a file or a link. A folder comes here only if it cannot be read.
    pub(super) fn of(folder: BorrowedFd<'_>, name: &CStr, stat: &Stat, earlier: Option<&Self>) -> io::Result<Self> {
        let mut stamp = NO_STAMP;
        let changed_at =
            Duration::new(stat.st_ctime.try_into().unwrap_or(0), stat.st_ctime_nsec.try_into().unwrap_or(0));
        stamp[..8].copy_from_slice(&stat.st_ino.to_le_bytes());
        stamp[8..16].copy_from_slice(&stat.st_size.to_le_bytes());
        stamp[16..].copy_from_slice(&changed_at.as_nanos().to_le_bytes()[..8]);
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp && stamp != NO_STAMP) {
            return Ok(*earlier);
        }
        let tick = if changed_at.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
        let settled = SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now > changed_at + tick);

        let mut hasher = blake3::Hasher::new();
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Symlink => hasher.update(b"l").update(readlinkat(folder, name, Vec::new())?.as_bytes()),
            _ => match open_regular(folder, name) {
                Ok(file) => hasher.update(if stat.st_mode & 0o100 == 0 { b"f" } else { b"x" }).update_reader(file)?,
                // What cannot be read counts as changed whenever it is touched.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => hasher.update(b"?").update(&stamp),
                Err(error) => return Err(error),
            },
        };
        Ok(Self { stamp: if settled { stamp } else { NO_STAMP }, digest: hasher.finalize().into() })
    }

    pub(super) fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.stamp);
        bytes.extend(self.digest);
    }

    pub(super) fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&stamp, rest) = bytes.split_first_chunk()?;
        let (&digest, rest) = rest.split_first_chunk()?;
        Some((Self { stamp, digest }, rest))
    }
}

/// `O_NOFOLLOW` refuses a symlink, and `O_NONBLOCK` keeps a FIFO from blocking the open.
fn open_regular(folder: impl AsFd, name: impl rustix::path::Arg) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(openat(folder, name, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

pub(super) fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> io::Result<std::os::fd::OwnedFd> {
    Ok(openat(parent, name, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}
