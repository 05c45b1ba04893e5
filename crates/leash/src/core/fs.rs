//! Looking at files that a confined command may have prepared, without being led astray by them.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

pub(crate) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(crate) fn from_bytes(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

/// Opens a path of which no component is a link.
pub(crate) fn open_direct(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub(crate) fn parent_of(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash.max(1))]
}

/// A host path's folder, opened through no link, and its last component.
pub(crate) fn split(path: &Path) -> Result<(OwnedFd, &Path), Errno> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    Ok((open_direct(folder, OFlags::PATH | OFlags::DIRECTORY)?, Path::new(name)))
}

/// A path that leads to the very file that one of this process's descriptors is open on.
pub(crate) fn link_to(file: &impl std::os::fd::AsRawFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Opens the file behind a descriptor anew, with flags and an offset of its own.
pub(crate) fn reopen(file: &impl std::os::fd::AsRawFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(link_to(file), flags | OFlags::CLOEXEC, Mode::empty())
}

/// Creates a file for writing, unless the name is taken.
pub(crate) fn create_new(folder: &OwnedFd, name: impl rustix::path::Arg, mode: u32) -> Result<File, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(mode)).map(File::from)
}

/// Whether an error says that the look could not be made, and so nothing about the file.
pub(crate) fn could_not_look(error: Errno) -> bool {
    matches!(error, Errno::MFILE | Errno::NFILE | Errno::NOMEM)
}

/// `None` if a look found nothing usable, and an error if it could not be made. Taking the second for the first would
/// leave a file without its guard.
pub(crate) fn found<T>(look: io::Result<T>) -> io::Result<Option<T>> {
    match look {
        Err(error) if Errno::from_io_error(&error).is_some_and(could_not_look) => Err(error),
        look => Ok(look.ok()),
    }
}

/// What a folder holds, which is nothing if it is missing or closed.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<std::fs::DirEntry>> {
    found(std::fs::read_dir(folder))?.into_iter().flatten().filter_map(|entry| found(entry).transpose()).collect()
}

/// Whether [`open_direct`] failed in a way that leaves the path's links to be read one by one, which takes no descriptor.
pub(crate) fn may_hold_links(error: Errno) -> bool {
    error == Errno::LOOP || could_not_look(error)
}

/// Whether names that differ in letter case mean one file in this folder, or will once it is made. Yes if in doubt.
pub(crate) fn ignores_case(folder: &Path) -> bool {
    /// ext4, btrfs, F2FS and tmpfs, which have a flag on each such folder.
    const FLAGGED: [u32; 4] = [0xef53, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];
    const CASEFOLD: u32 = 0x4000_0000;
    let folder = folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(folder);
    let Ok(open) = open_direct(folder, OFlags::RDONLY | OFlags::DIRECTORY) else { return true };
    if rustix::fs::fstatfs(&open).is_ok_and(|system| FLAGGED.contains(&(system.f_type as u32))) {
        return rustix::fs::ioctl_getflags(&open).is_ok_and(|flags| flags.bits() & CASEFOLD != 0);
    }
    let names: Vec<_> = entries(folder).unwrap_or_default().iter().map(std::fs::DirEntry::file_name).collect();
    let look = |name: &OsStr| {
        folder.join(name).symlink_metadata().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
    };
    let tells = |name: &std::ffi::OsString| {
        let other = [name.to_ascii_uppercase(), name.to_ascii_lowercase()].into_iter().find(|other| other != name)?;
        let (before, found, after) = (look(name).ok()?, look(&other), look(name).ok()?);
        let is_absent = found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        (before == after).then(|| !is_absent && !names.contains(&other))
    };
    names.iter().find_map(tells).unwrap_or(true)
}

/// Removes `.` and `..` without asking the file system.
pub(crate) fn lexical(path: &Path) -> PathBuf {
    let mut clean = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = clean.pop(),
            other => clean.push(other),
        }
    }
    clean
}

/// The real name of an absolute path that exists. Most paths hold no link, and cost one call.
pub(crate) fn existing(path: &Path) -> io::Result<PathBuf> {
    match open_direct(path, OFlags::PATH) {
        Ok(_) => Ok(lexical(path)),
        Err(error) if may_hold_links(error) => std::fs::canonicalize(path),
        Err(error) => Err(error.into()),
    }
}

/// Creates a folder and its parents, for this user alone.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A name from a link in `/proc`, without the mark that the kernel adds once the file is removed.
/// A file may also really be called so, and `is_gone` says that none is.
pub(crate) fn undeleted(name: &[u8], is_gone: impl FnOnce() -> bool) -> &[u8] {
    match name.strip_suffix(b" (deleted)") {
        Some(bare) if is_gone() => bare,
        _ => name,
    }
}

/// Whether a name from a link in `/proc` is that of a file in memory, which lies in no folder.
pub(crate) fn is_memfd(name: &[u8]) -> bool {
    name.starts_with(b"/memfd:")
}

/// A file in memory that holds `content` and cannot be changed.
pub(crate) fn sealed(content: &[u8]) -> io::Result<OwnedFd> {
    use rustix::fs::{MemfdFlags, SealFlags};
    let file = File::from(rustix::fs::memfd_create("leash", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    std::os::unix::fs::FileExt::write_all_at(&file, content, 0)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
    Ok(file.into())
}

/// What follows `folder` in `path`, if `path` is that folder or lies under it.
pub(crate) fn below<'a>(folder: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest[0] == b'/' || folder == b"/")
}
