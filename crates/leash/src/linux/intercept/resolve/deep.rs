//! Paths that are longer than the kernel takes or tells. Programs get there a folder at a time, and so does this.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, OnceLock};

use rustix::fs::{AtFlags, Dir, OFlags, Stat};
use rustix::io::Errno;

use super::tree::{Start, Tree, open_direct};
use crate::linux::intercept::caller::Halt;
use crate::lock;

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// Each call in such a folder takes time in proportion to its depth.
const LONGEST: usize = 64 << 10;
const REMEMBERED: usize = 64;

/// The folders on the way down long paths, which stay open for one call.
#[derive(Default)]
pub(super) struct Steps(OnceLock<Box<Step>>);

struct Step {
    from: (RawFd, Vec<u8>),
    folder: OwnedFd,
    next: Steps,
}

impl Steps {
    /// The same file, by a path that the kernel takes.
    pub(super) fn shorten<'a>(&'a self, (mut folder, mut path): Start<'a>) -> Result<Start<'a>, Errno> {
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

/// The long paths that a command has used last. They are only guesses, and each is checked before it is believed.
#[derive(Default)]
pub(super) struct LongNames(Mutex<VecDeque<Vec<u8>>>);

pub(super) fn remember(tree: &Tree, path: &[u8]) {
    if path.len() >= PATH_MAX {
        let mut names = lock(&tree.roots.long_names.0);
        names.retain(|known| known != path);
        names.truncate(REMEMBERED - 1);
        names.push_front(path.to_vec());
    }
}

fn is_same(a: &Stat, b: Result<Stat, Errno>) -> bool {
    b.is_ok_and(|b| (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino))
}

/// What one of the supervisor's descriptors names, however long that is.
pub(super) fn name_of(tree: &Tree, file: &OwnedFd) -> Result<Vec<u8>, Halt> {
    match tree.name_of(file) {
        Err(Errno::NAMETOOLONG) => {}
        name => return Ok(name?),
    }
    let wanted = rustix::fs::fstat(file)?;
    let leads_there = |path: &&Vec<u8>| {
        is_same(&wanted, tree.open_inside(path, OFlags::PATH | OFlags::NOFOLLOW).and_then(rustix::fs::fstat))
    };
    let known = lock(&tree.roots.long_names.0).iter().find(leads_there).cloned();
    let name = known.or_else(|| climb(tree, file)).ok_or(Halt::Unreadable)?;
    remember(tree, &name);
    Ok(name)
}

/// Finds a folder's name in its parent, and so on up to one whose path the kernel tells.
fn climb(tree: &Tree, start: &OwnedFd) -> Option<Vec<u8>> {
    let (mut folder, mut below) = (start.try_clone().ok()?, Vec::new());
    while below.len() < LONGEST {
        let child = rustix::fs::fstat(&folder).ok()?;
        folder = open_direct((folder.as_fd(), b".."), OFlags::RDONLY | OFlags::DIRECTORY).ok()?;
        let mut entries = Dir::read_from(&folder).ok()?.map_while(Result::ok);
        let is_child = |name| is_same(&child, rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW));
        let entry = entries.find(|entry| is_child(entry.file_name().to_owned()))?;
        below = [b"/", entry.file_name().to_bytes(), &below].concat();
        if let Ok(above) = tree.name_of(&folder) {
            return Some([above, below].concat());
        }
    }
    None
}
