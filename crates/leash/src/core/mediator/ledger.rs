//! The list of what a repository's commands have made at the top of the host's `/tmp`.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;

use crate::core::fs;
use crate::core::rules::{Effect, Rule};

pub(crate) const TMP: &str = "/tmp";

/// The rule that stands for what the ledger lists.
pub(crate) static OWN_IN_TMP: LazyLock<Rule> =
    LazyLock::new(|| Rule::new(Effect::Write, TMP, "what commands have made in /tmp"));

/// One file, as distinct from any that had or will have its name or its inode's number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity(String);

impl Identity {
    /// Of a name in a folder, or with an empty one of the open file itself. It fails where no birth time is kept.
    pub(crate) fn at(folder: impl AsFd, name: &[u8]) -> Result<Self, Errno> {
        let wanted = StatxFlags::INO | StatxFlags::BTIME;
        let found = rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH, wanted)?;
        if !StatxFlags::from_bits_retain(found.stx_mask).contains(wanted) {
            return Err(Errno::NOTSUP);
        }
        let (device, born) = (rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_btime);
        Ok(Self(format!("{device}-{}-{}.{}", found.stx_ino, born.tv_sec, born.tv_nsec)))
    }
}

/// What one repository's commands have put at the top of `/tmp`: a folder with an empty file for each identity.
#[derive(Debug)]
pub(crate) struct Ledger(OwnedFd);

impl Ledger {
    /// It lies among the provided files, which no grant lets a command change.
    pub(crate) fn folder(provided: &Path) -> PathBuf {
        provided.join("tmp")
    }

    pub(crate) fn open(provided: &Path) -> io::Result<Self> {
        Ok(Self(fs::open_direct(&Self::folder(provided), OFlags::PATH | OFlags::DIRECTORY)?))
    }

    pub(crate) fn has(&self, file: &Identity) -> bool {
        rustix::fs::statat(&self.0, &file.0, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    pub(crate) fn add(&self, file: &Identity) -> Result<(), Errno> {
        let made = rustix::fs::mknodat(&self.0, &file.0, FileType::RegularFile, Mode::empty(), 0);
        if made == Err(Errno::EXIST) { Ok(()) } else { made }
    }

    pub(crate) fn remove(&self, file: &Identity) {
        _ = rustix::fs::unlinkat(&self.0, &file.0, AtFlags::empty());
    }
}

/// The name at the top of `/tmp` that a path is, or lies under.
pub(crate) fn top_of(path: &[u8]) -> Option<&[u8]> {
    let name = path.strip_prefix(b"/tmp/")?.split(|&byte| byte == b'/').next()?;
    (!name.is_empty()).then(|| &path[..TMP.len() + 1 + name.len()])
}
