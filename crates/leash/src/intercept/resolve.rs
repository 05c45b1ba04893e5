//! From a path as a program spelled it to the one real name that the grant can judge.
//!
//! Names are looked up in the host's tree, which is what the program would have seen without the leash, except in the
//! folders that the command has to itself. Nothing is remembered between calls.

use std::borrow::Cow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use super::caller::{Caller, read_link};
use super::table::At;
use super::{Halt, Interceptor};
use crate::grant::{Need, Verdict};
use crate::paths;

/// The kernel's own limit.
const MAX_LINKS: u8 = 40;

/// An absolute path in the command's view, with no link, `.` or `..` in it. Its last component may not exist.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) path: Vec<u8>,
    /// A link was followed on the way.
    pub(super) through_link: bool,
    /// It was spelled so that only a folder will do.
    pub(super) is_folder: bool,
}

impl Place {
    pub(super) fn new(path: Vec<u8>) -> Self {
        Self { path, through_link: false, is_folder: false }
    }

    pub(super) fn parent(&self) -> Self {
        let mut path = self.path.clone();
        pop(&mut path, 0);
        Self::new(if path.is_empty() { b"/".into() } else { path })
    }

    pub(super) fn join(&self, name: &[u8]) -> Self {
        Self::new([self.path.strip_suffix(b"/").unwrap_or(&self.path), b"/", name].concat())
    }
}

pub(super) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Removes the last component, but nothing of the first `floor` bytes.
fn pop(path: &mut Vec<u8>, floor: usize) {
    path.truncate(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0).max(floor));
}

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}

/// How to look a path up.
#[derive(Clone, Copy, Default)]
pub(super) struct Lookup {
    /// Follow a link in the last component.
    pub(super) follow: bool,
    /// An empty path means the descriptor itself.
    pub(super) empty: bool,
    /// The starting folder counts as the root.
    pub(super) in_root: bool,
}

impl Lookup {
    pub(super) const ENTRY: Self = Self { follow: false, empty: false, in_root: false };
    pub(super) const FOLLOW: Self = Self { follow: true, ..Self::ENTRY };

    pub(super) fn from_at_flags(flags: i32) -> Self {
        Self { follow: flags & libc::AT_SYMLINK_NOFOLLOW == 0, empty: flags & libc::AT_EMPTY_PATH != 0, in_root: false }
    }
}

impl Interceptor {
    /// The file that a call's arguments name. Nothing for a pipe, a socket or a file in memory, which no rule is about.
    pub(super) fn locate(&self, caller: &Caller, at: At, lookup: Lookup) -> Result<Option<Place>, Halt> {
        let descriptor = at.descriptor.map_or(libc::AT_FDCWD, |index| caller.arguments[index] as i32);
        // `utimensat` and the newest calls take a null path for the descriptor itself.
        let address = at
            .path
            .map(|index| caller.arguments[index])
            .filter(|&address| address != 0 || (descriptor == libc::AT_FDCWD && !lookup.empty));
        let spelled = address.map(|address| caller.string(address)).transpose()?;
        match spelled {
            Some(spelled) if !spelled.is_empty() => self.resolve(caller, descriptor, &spelled, lookup),
            Some(_) if !lookup.empty => Err(Halt::Fail(libc::ENOENT)),
            _ => Ok(self.named(&caller.name_of(descriptor)?).map(|path| Place::new(path.to_vec()))),
        }
    }

    pub(super) fn resolve(
        &self,
        caller: &Caller,
        descriptor: i32,
        spelled: &[u8],
        lookup: Lookup,
    ) -> Result<Option<Place>, Halt> {
        let mut path = Vec::new();
        if !spelled.starts_with(b"/") || lookup.in_root {
            path = caller.name_of(descriptor)?;
            path.truncate(self.named(&path).ok_or(Halt::Fail(libc::ENOTDIR))?.len());
            path.pop_if(|byte| *byte == b'/');
        }
        let is_folder = matches!(spelled.rsplit(|&byte| byte == b'/').next(), Some(b"" | b"." | b".."));
        // A trailing slash follows a link too. The calls that work on the name itself then fail, whatever is decided.
        let follow = lookup.follow || is_folder;
        let start = path.len();
        let mut count = 0;
        for name in components(spelled) {
            count += if name == b".." { usize::from(u16::MAX) } else { 1 };
            path.push(b'/');
            path.extend_from_slice(name);
        }
        // Most paths hold no link. One look shows that, and a single name that is not to be followed needs none.
        let is_direct = match count {
            0 => true,
            1 => {
                !follow
                    || self
                        .look(&path, |folder, path| read_link(folder, path))
                        .is_err_and(|error| matches!(error, Errno::INVAL | Errno::NOENT))
            }
            _ if count >= usize::from(u16::MAX) => false,
            _ => matches!(
                self.reach(&path, OFlags::PATH | if follow { OFlags::empty() } else { OFlags::NOFOLLOW }),
                Ok(_) | Err(Errno::NOENT)
            ),
        };
        let mut place = Place { path, through_link: false, is_folder };
        if !is_direct {
            place.path.truncate(start);
            if !self.walk(caller, &mut place, spelled, follow, if lookup.in_root { start } else { 0 })? {
                return Ok(None);
            }
        }
        if place.path.is_empty() {
            place.path.push(b'/');
        }
        Ok(Some(place))
    }

    /// Follows a path a component at a time. Says whether it ended at something with a name.
    fn walk(
        &self,
        caller: &Caller,
        place: &mut Place,
        spelled: &[u8],
        follow: bool,
        root: usize,
    ) -> Result<bool, Halt> {
        let mut pending: Vec<Cow<[u8]>> = components(spelled).rev().map(Cow::from).collect();
        let mut links = 0;
        let path = &mut place.path;
        while let Some(name) = pending.pop() {
            if *name == *b".." {
                if !path.is_empty()
                    && !kind(&self.look(path, |folder, path| rustix::fs::statat(folder, path, AtFlags::empty()))?)
                        .is_dir()
                {
                    return Err(Halt::Fail(libc::ENOTDIR));
                }
                pop(path, root);
                continue;
            }
            path.push(b'/');
            path.extend_from_slice(&name);
            let is_last = pending.is_empty();
            let innermost = |line| caller.status(line).rsplit('\t').next().unwrap_or_default();
            let target = match &path[..] {
                _ if is_last && !follow => break,
                b"/proc/self" => innermost("NStgid").into(),
                b"/proc/thread-self" => format!("{}/task/{}", innermost("NStgid"), innermost("NSpid")).into_bytes(),
                _ => match self.look(path, |folder, path| read_link(folder, path)) {
                    Ok(target) => target,
                    Err(Errno::INVAL) => continue,
                    Err(Errno::NOENT) if is_last => break,
                    Err(error) => return Err(error.into()),
                },
            };
            (links, place.through_link) = (links + 1, true);
            if links > MAX_LINKS {
                return Err(Halt::Fail(libc::ELOOP));
            }
            // Where a link in a hidden folder leads is part of what is hidden.
            let link = Place::new(path.clone());
            if let hidden @ Verdict::Guarded(_) = self.decide(&link.parent(), Need::List) {
                return Err(self.refuse(caller, &link, Need::Read, hidden));
            }
            // A process's links are jumps to an open file. Their text is its real name, or says that it has none.
            if path.strip_prefix(b"/proc/").is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit)) {
                let Some(name) = self.named(&target) else {
                    return if is_last { Ok(false) } else { Err(Halt::Fail(libc::ENOTDIR)) };
                };
                *path = name.strip_suffix(b"/").unwrap_or(name).to_vec();
                continue;
            }
            if target.starts_with(b"/") {
                path.truncate(root)
            } else {
                pop(path, root)
            }
            pending.extend(components(&target).rev().map(|name| Cow::from(name.to_vec())));
        }
        Ok(true)
    }

    /// Makes a call on a path of the command's, in whichever tree holds it.
    pub(super) fn look<T>(
        &self,
        path: &[u8],
        call: impl FnOnce(BorrowedFd, &[u8]) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        if self.context.view.covering(path).is_none() {
            return call(CWD, path);
        }
        self.look_inside(path, call)
    }

    /// Makes a call on a path as the command's mounts have it.
    pub(super) fn look_inside<T>(
        &self,
        path: &[u8],
        call: impl FnOnce(BorrowedFd, &[u8]) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let open = || {
            rustix::fs::open(
                format!("/proc/{}/root", self.context.keeper),
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .ok()
        };
        call(self.root.get_or_init(open).as_ref().ok_or(Errno::ACCESS)?.as_fd(), &path[1..])
    }

    /// Opens a path of the command's that has no link in it.
    pub(super) fn reach(&self, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
        self.look(path, |folder, path| {
            rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        })
    }

    pub(super) fn stat(&self, place: &Place) -> Result<Stat, Errno> {
        let stat =
            self.look(&place.path, |folder, path| rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW))?;
        if place.is_folder && !kind(&stat).is_dir() { Err(Errno::NOTDIR) } else { Ok(stat) }
    }

    /// Whether the file's own permissions would let this user do it.
    pub(super) fn permits(&self, place: &Place, access: rustix::fs::Access) -> Result<(), Errno> {
        match self.look(&place.path, |folder, path| rustix::fs::accessat(folder, path, access, AtFlags::empty())) {
            // That mount is read-only because of the leash.
            Err(Errno::ROFS) if self.context.view.covering(&place.path) == Some("/proc") => Ok(()),
            result => result,
        }
    }

    pub(super) fn decide(&self, place: &Place, need: Need) -> Verdict<'_> {
        self.context.snapshot.rules.decide(&self.context.view.on_host(&place.path), need)
    }

    /// The path in the text of a link in `/proc`, unless the file has none.
    fn named<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let is_gone = || self.stat(&Place::new(text.to_vec())).err() == Some(Errno::NOENT);
        (text.starts_with(b"/") && !paths::is_memfd(text)).then(|| paths::undeleted(text, is_gone))
    }
}
