//! Reaching a host's path through no link, however long it is, and whatever modes this user has put on the way.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::fs;

/// Makes a call. If that is refused, this user's `files` get all of their owner's permissions for a second try.
pub(crate) fn permitted<T>(files: &[&OwnedFd], call: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
    match call() {
        Err(Errno::ACCESS) => {}
        result => return result,
    }
    let open = |file: &&OwnedFd| {
        let (link, mode) = (fs::link_to(*file), rustix::fs::fstat(file).ok()?.st_mode);
        let is_closed = mode & 0o700 != 0o700 && !FileType::from_raw_mode(mode).is_symlink();
        (is_closed && rustix::fs::chmod(&link, Mode::from_raw_mode(mode | 0o700)).is_ok()).then_some((link, mode))
    };
    let (opened, result) = (Vec::from_iter(files.iter().filter_map(open)), call());
    opened.into_iter().try_for_each(|(link, mode)| rustix::fs::chmod(link, Mode::from_raw_mode(mode))).and(result)
}

/// Whatever is at a path, a link included.
pub(crate) fn pin(path: &[u8]) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match fs::open_direct(fs::from_bytes(path), flags) {
        Err(Errno::ACCESS | Errno::NAMETOOLONG) => {
            let enter =
                |folder, name| permitted(&[&folder], || rustix::fs::openat(&folder, name, flags, Mode::empty()));
            fs::from_bytes(path).iter().skip(1).try_fold(fs::open_direct("/".as_ref(), flags)?, enter)
        }
        pinned => pinned,
    }
}

/// A path's folder and its last component.
pub(crate) fn split(path: &[u8]) -> Result<(OwnedFd, &[u8]), Errno> {
    Ok((pin(fs::parent_of(path))?, path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()))
}

pub(crate) fn open(path: &[u8], access: OFlags) -> Result<File, Errno> {
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    match fs::open_direct(fs::from_bytes(path), flags) {
        Err(Errno::ACCESS | Errno::NAMETOOLONG) => {
            let file = pin(path)?;
            permitted(&[&file], || rustix::fs::open(fs::link_to(&file), flags, Mode::empty()))
        }
        opened => opened,
    }
    .map(File::from)
}

/// Visits all that a folder holds, and enters the folders for which `visit` says so. It goes on past an error.
pub(crate) fn walk(top: &[u8], mut visit: impl FnMut(&[u8], FileType) -> bool) -> io::Result<()> {
    let (mut pending, mut outcome) = (vec![top.to_vec()], Ok(()));
    while let Some(mut path) = pending.pop() {
        let (folder, length) = (open(&path, OFlags::RDONLY | OFlags::DIRECTORY), path.len());
        let list = || {
            for entry in Dir::new(folder?)? {
                let entry = entry?;
                if [c".", c".."].contains(&entry.file_name()) {
                    continue;
                }
                path.truncate(if length == 1 { 0 } else { length });
                path.push(b'/');
                path.extend(entry.file_name().to_bytes());
                let kind = match entry.file_type() {
                    FileType::Unknown => FileType::from_raw_mode(rustix::fs::fstat(pin(&path)?)?.st_mode),
                    kind => kind,
                };
                pending.extend((visit(&path, kind) && kind.is_dir()).then(|| path.clone()));
            }
            Ok(())
        };
        outcome = outcome.and({ list }());
    }
    outcome
}
