//! The calls on files that the supervisor makes in a command's place, each on what was pinned and judged.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use crate::core::fs::{self, link_to, split};
use crate::core::mediator::decode::{Change, New, OpenHow};
use crate::core::mediator::operation::{Ending, Location, Operation, Rename};
use crate::core::mediator::tree::Tree;
use crate::core::sys::{self, Umask};

pub(super) struct Performer<'a> {
    pub(super) tree: &'a Tree<'a>,
    pub(super) umask: Umask,
    /// The caller's umask, if the operation may create a file.
    pub(super) mask: Option<u32>,
}

pub(super) enum Performed {
    Done,
    Opened(OwnedFd),
    /// Opening this file would block.
    Waits(OwnedFd),
}

fn pinned(pin: &Result<OwnedFd, Errno>) -> Result<&OwnedFd, Errno> {
    pin.as_ref().map_err(|error| *error)
}

/// The folder, and the name with the ending that it was spelled with, so that the kernel gives the same error.
fn entry(file: &Location) -> io::Result<(&OwnedFd, CString)> {
    let name = match file.ending {
        Ending::Name => file.name().to_vec(),
        Ending::Slash => [file.name(), b"/"].concat(),
        Ending::Dot => file.status.map(|_| ".".into())?,
        Ending::DotDot => file.status.map(|_| "..".into())?,
    };
    Ok((pinned(&file.parent)?, CString::new(name)?))
}

impl Performer<'_> {
    pub(super) fn perform(&self, operation: &Operation) -> io::Result<Performed> {
        match operation {
            Operation::Open(file, how) => return self.open(file, *how),
            Operation::Create(file, new) => {
                let ((folder, name), mask) = (entry(file)?, self.mask.unwrap_or(0));
                match new {
                    New::Folder(mode) => self.umask.make_folder(mask, folder.as_fd(), &name, *mode)?,
                    New::Node(mode) => self.umask.make_node(mask, folder.as_fd(), &name, *mode)?,
                    New::Symlink(target) => rustix::fs::symlinkat(&target[..], folder, name)?,
                }
            }
            Operation::Remove { file, is_folder } => {
                let (folder, name) = entry(file)?;
                rustix::fs::unlinkat(folder, name, if *is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
            }
            Operation::Rename(Rename { from, to, flags, .. }) => {
                let ((a, old), (b, new)) = (entry(from)?, entry(to)?);
                let renamed = rustix::fs::renameat_with(a, &old, b, &new, *flags);
                self.or_on_host(renamed, from, to, |a, b| rustix::fs::renameat_with(a, &old, b, &new, *flags))?;
            }
            Operation::Link { from, to } => {
                let (source, (folder, new)) = (link_to(pinned(&from.file)?), entry(to)?);
                let linked = rustix::fs::linkat(CWD, source, folder, &new, AtFlags::SYMLINK_FOLLOW);
                self.or_on_host(linked, from, to, |a, b| {
                    let (found, source) =
                        (rustix::fs::statat(&a, from.name(), AtFlags::SYMLINK_NOFOLLOW), from.status?);
                    if !found.is_ok_and(|found| found.st_ino == source.inode) {
                        return Err(Errno::XDEV);
                    }
                    rustix::fs::linkat(a, from.name(), b, &new, AtFlags::empty())
                })?;
            }
            Operation::Change(file, change) => self::change(file, change)?,
            _ => return Err(Errno::NOSYS.into()),
        }
        Ok(Performed::Done)
    }

    /// Each writable tree is a mount of its own, so the kernel says `EXDEV` between two that are one file system on the host.
    fn or_on_host(
        &self,
        result: Result<(), Errno>,
        from: &Location,
        to: &Location,
        call: impl FnOnce(OwnedFd, OwnedFd) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let view = self.tree.view;
        let is_on_host = |end: &Location| view.covering(&end.path).is_none_or(|cover| cover == "/tmp");
        if result != Err(Errno::XDEV) || !is_on_host(from) || !is_on_host(to) {
            return result;
        }
        let [old, new] = [from, to].map(|end| view.on_host(&end.path));
        call(split(fs::from_bytes(&old))?.0, split(fs::from_bytes(&new))?.0)
    }

    fn open(&self, file: &Location, how: OpenHow) -> io::Result<Performed> {
        // A file that the call itself makes is no FIFO, and nobody has a lease on it.
        let may_wait = !how.has(libc::O_NONBLOCK) && !how.has(libc::O_CREAT | libc::O_EXCL);
        let mut flags = how.flags | libc::O_CLOEXEC | libc::O_NOCTTY | if may_wait { libc::O_NONBLOCK } else { 0 };
        let mut mode = how.mode;
        match file.kind() {
            // What is opened must be the kind of thing that was judged, even if another has taken its name since.
            Ok(_) if how.has(libc::O_CREAT | libc::O_EXCL) && file.ending != Ending::Slash => {
                return Err(Errno::EXIST.into());
            }
            _ if how.has(libc::O_CREAT) && file.ending == Ending::Slash => {
                self.tree.enter_parent(&file.path)?;
                return Err(Errno::ISDIR.into());
            }
            Err(Errno::NOENT) if how.has(libc::O_CREAT) && file.ending == Ending::Name => {}
            Err(error) => return Err(error.into()),
            Ok(FileType::Directory) if how.has(libc::O_CREAT) => return Err(Errno::ISDIR.into()),
            Ok(FileType::Directory) => flags |= libc::O_DIRECTORY,
            Ok(_) if how.has(libc::O_CREAT) && !file.may_be_created => (flags, mode) = (flags & !libc::O_CREAT, 0),
            Ok(_) => {}
        }
        let jump = file.file.as_ref().map(link_to);
        let ((folder, path), resolve) = match (&jump, &file.parent) {
            (Ok(link), _) => ((CWD, link.as_bytes()), 0),
            // An entry of the command's in the host's `/proc`, or a file of its own in the host's `/tmp`.
            (_, Ok(parent)) => ((parent.as_fd(), file.name()), libc::RESOLVE_NO_SYMLINKS),
            _ => (self.tree.inside(&file.path)?, libc::RESOLVE_NO_SYMLINKS),
        };
        let path = CString::new(path)?;
        let open = |flags: i32, mode| self.umask.open(self.mask, folder, &path, [flags as u32 as u64, mode, resolve]);
        let pin = || open(libc::O_PATH | libc::O_CLOEXEC, 0).map(Performed::Waits);
        if may_wait && file.is(FileType::Fifo) && how.flags & libc::O_ACCMODE == libc::O_RDONLY {
            return pin();
        }
        let opened = match open(flags, mode.into()) {
            Err(error) if may_wait && file.is(FileType::Fifo) && error.raw_os_error() == Some(libc::ENXIO) => {
                return pin();
            }
            // Someone holds a lease on it.
            Err(error) if may_wait && error.kind() == io::ErrorKind::WouldBlock => return pin(),
            opened => opened?,
        };
        // A process may always open its own memory, and only `/proc` itself is judged with that in mind.
        let is_unjudged = file.status.is_ok() && !file.path.starts_with(b"/proc");
        if is_unjudged && rustix::fs::fstatfs(&opened)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            return Err(Errno::ACCESS.into());
        }
        if may_wait {
            rustix::io::ioctl_fionbio(&opened, false)?;
        }
        Ok(Performed::Opened(opened))
    }
}

fn change(location: &Location, change: &Change) -> io::Result<()> {
    let file = pinned(&location.file)?;
    match change {
        Change::Mode(_) if location.is(FileType::Symlink) => return Err(Errno::OPNOTSUPP.into()),
        Change::Mode(mode) => match rustix::fs::fchmod(file, Mode::from_raw_mode(*mode)) {
            Err(Errno::BADF) => rustix::fs::chmod(link_to(file), Mode::from_raw_mode(*mode))?,
            result => result?,
        },
        Change::Owner(user, group) => {
            let [user, group] = [*user, *group].map(|id| Some(id).filter(|&id| id != u32::MAX));
            rustix::fs::chownat(file, "", user.map(Uid::from_raw), group.map(Gid::from_raw), AtFlags::EMPTY_PATH)?;
        }
        Change::Times(times) => {
            let [last_access, last_modification] = times.map(|[tv_sec, tv_nsec]| Timespec { tv_sec, tv_nsec });
            rustix::fs::utimensat(file, "", &Timestamps { last_access, last_modification }, AtFlags::EMPTY_PATH)?;
        }
        Change::Length(length) => match location.kind()? {
            FileType::RegularFile => {
                rustix::fs::ftruncate(fs::reopen(file, OFlags::WRONLY | OFlags::NONBLOCK)?, *length)?
            }
            FileType::Directory => return Err(Errno::ISDIR.into()),
            _ => return Err(Errno::INVAL.into()),
        },
        Change::SetAttribute { name, value, flags } => {
            rustix::fs::setxattr(link_to(file), &name[..], value, XattrFlags::from_bits_retain(*flags))?;
        }
        Change::RemoveAttribute(name) => rustix::fs::removexattr(link_to(file), &name[..])?,
        Change::FileAttributes(attributes) => sys::set_file_attributes(&CString::new(link_to(file))?, attributes)?,
        Change::Flags(request, argument) if matches!(location.kind()?, FileType::RegularFile | FileType::Directory) => {
            sys::set_flags(fs::reopen(file, OFlags::RDONLY | OFlags::NONBLOCK)?.as_fd(), *request, argument)?;
        }
        Change::Flags(..) => return Err(Errno::NOTTY.into()),
    }
    Ok(())
}
