//! Looking at the files that a command names, and opening them as it would.
//!
//! Names are looked up in the host's tree, which is what the program would have seen without the leash, except in the
//! folders that the command has to itself. What the supervisor changes or hands over is opened through the command's
//! own mounts. Every path is opened with no link in it, so the file that is reached has the name that is judged.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, OnceLock};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::path::DecInt;

use crate::core::fs::{below, parent_of};
use crate::core::mediator::caller::read_link;
use crate::core::mediator::operation::Status;
use crate::core::view::View;

pub(super) const PATH_MAX: usize = libc::PATH_MAX as usize;

/// Folders that stay the same for a whole command, each opened when it is first needed.
#[derive(Default)]
pub(crate) struct Roots {
    command: OnceLock<Result<OwnedFd, Errno>>,
    own_descriptors: OnceLock<Result<OwnedFd, Errno>>,
    /// The paths past `PATH_MAX` that the command has used last. They are guesses, and each is checked before it is believed.
    pub(super) long_names: Mutex<VecDeque<Vec<u8>>>,
}

/// For one call.
pub(crate) struct Tree<'a> {
    pub(crate) view: &'a View,
    pub(crate) keeper: i32,
    has_mounts: bool,
    pub(super) roots: &'a Roots,
    steps: Steps,
    /// Folders that the call starts from, with their paths, where this user cannot get to them from the root.
    anchors: [OnceLock<(Vec<u8>, OwnedFd)>; 2],
}

fn once(cell: &OnceLock<Result<OwnedFd, Errno>>, path: impl FnOnce() -> String) -> Result<BorrowedFd<'_>, Errno> {
    let opened = cell.get_or_init(|| rustix::fs::open(path(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
    opened.as_ref().map(AsFd::as_fd).map_err(|error| *error)
}

/// The folder to start from, and the path from there.
pub(crate) type Start<'a> = (BorrowedFd<'a>, &'a [u8]);

fn relative(rest: &[u8]) -> &[u8] {
    rest.strip_prefix(b"/").filter(|rest| !rest.is_empty()).unwrap_or(b".")
}

impl<'a> Tree<'a> {
    pub(super) fn new(view: &'a View, has_mounts: bool, keeper: i32, roots: &'a Roots) -> Self {
        Self { view, keeper, has_mounts, roots, steps: Steps::default(), anchors: Default::default() }
    }

    pub(super) fn anchor(&self, path: Vec<u8>, folder: OwnedFd) {
        self.anchors.iter().find(|anchor| anchor.get().is_none()).map(|anchor| anchor.set((path, folder)));
    }

    fn anchored<'p>(&'p self, path: &'p [u8]) -> Option<Start<'p>> {
        let starts = self.anchors.iter().filter_map(OnceLock::get);
        let starts = starts.filter_map(|(anchor, folder)| Some((folder.as_fd(), below(anchor, path)?)));
        starts.min_by_key(|(_, rest)| rest.len()).map(|(folder, rest)| (folder, relative(rest)))
    }

    /// A path as the host has it, unless it lies in one of the command's private folders.
    pub(crate) fn start<'p>(&'p self, path: &'p [u8]) -> Result<Start<'p>, Errno> {
        if self.view.covering(path).is_none() {
            self.steps.shorten(self.anchored(path).unwrap_or((CWD, path)))
        } else {
            self.inside(path)
        }
    }

    /// The command's root folder, if it has its own.
    pub(super) fn root(&self) -> Result<Option<BorrowedFd<'_>>, Errno> {
        self.has_mounts.then(|| once(&self.roots.command, || format!("/proc/{}/root", self.keeper))).transpose()
    }

    /// A path as the command's mounts have it.
    pub(super) fn inside<'p>(&'p self, path: &'p [u8]) -> Result<Start<'p>, Errno> {
        self.steps.shorten(match self.anchored(path) {
            Some(start) => start,
            None => self.root()?.map_or((CWD, path), |root| (root, relative(path))),
        })
    }

    pub(crate) fn open(&self, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
        open_direct(self.start(path)?, flags)
    }

    pub(crate) fn open_inside(&self, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
        open_direct(self.inside(path)?, flags)
    }

    /// The folder that holds a path, if this user may search it.
    pub(crate) fn enter_parent(&self, path: &[u8]) -> Result<OwnedFd, Errno> {
        let folder = parent_of(path);
        self.open_inside(&[folder.strip_suffix(b"/").unwrap_or(folder), b"/."].concat(), OFlags::PATH)
    }

    /// What one of the supervisor's descriptors names.
    pub(super) fn name_of(&self, file: &OwnedFd) -> Result<Vec<u8>, Errno> {
        read_link(once(&self.roots.own_descriptors, || "/proc/self/fd".into())?, DecInt::from_fd(file))
    }

    pub(crate) fn status(&self, path: &[u8]) -> Result<Status, Errno> {
        let (folder, path) = self.start(path)?;
        rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW).map(Status::from)
    }

    pub(super) fn read_link(&self, path: &[u8]) -> Result<Vec<u8>, Errno> {
        let (folder, path) = self.start(path)?;
        read_link(folder, path)
    }

    /// The open file that a link in `/proc` jumps to.
    pub(super) fn jump(&self, link: &[u8]) -> Result<OwnedFd, Errno> {
        let (folder, path) = self.start(link)?;
        rustix::fs::openat(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
    }

    pub(crate) fn names_in(&self, folder: &[u8]) -> Result<impl Iterator<Item = Vec<u8>> + use<>, Errno> {
        let entries = Dir::new(self.open(folder, OFlags::RDONLY | OFlags::DIRECTORY)?)?.map_while(Result::ok);
        Ok(entries.map(|entry| entry.file_name().to_bytes().to_vec()).filter(|name| !matches!(&name[..], b"." | b"..")))
    }
}

pub(super) fn open_direct((folder, path): Start, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// The folders on the way down long paths, which stay open for one call.
#[derive(Default)]
struct Steps(OnceLock<Box<Step>>);

struct Step {
    from: (RawFd, Vec<u8>),
    folder: OwnedFd,
    next: Steps,
}

impl Steps {
    /// The same file, by a path that the kernel takes.
    fn shorten<'a>(&'a self, (mut folder, mut path): Start<'a>) -> Result<Start<'a>, Errno> {
        while path.len() >= PATH_MAX {
            let slash = path[..PATH_MAX - 1].iter().rposition(|&byte| byte == b'/').filter(|&slash| slash > 0);
            let (part, rest) = path.split_at(slash.ok_or(Errno::NAMETOOLONG)?);
            let (from, mut steps) = ((folder.as_raw_fd(), part.to_vec()), self);
            folder = loop {
                match steps.0.get() {
                    Some(step) if step.from == from => break step.folder.as_fd(),
                    Some(step) => steps = &step.next,
                    None => {
                        let folder = open_direct((folder, part), OFlags::PATH | OFlags::DIRECTORY)?;
                        _ = steps.0.set(Box::new(Step { from: from.clone(), folder, next: Self::default() }));
                    }
                }
            };
            path = &rest[1..];
        }
        Ok((folder, path))
    }
}
