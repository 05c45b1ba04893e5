//! Paths that are longer than the kernel takes or tells. Programs get there a folder at a time, and so does this.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, Dir, OFlags, Stat};
use rustix::io::Errno;

use crate::core::mediator::caller::EarlyError;
use crate::core::mediator::tree::{PATH_MAX, Tree, open_direct};
use crate::core::sync::lock;

/// Each call in such a folder takes time in proportion to its depth.
const LONGEST: usize = 64 << 10;
const REMEMBERED: usize = 64;

pub(super) fn remember(tree: &Tree, path: &[u8]) {
    if path.len() >= PATH_MAX {
        let mut names = lock(&tree.roots.long_names);
        names.retain(|known| known != path);
        names.truncate(REMEMBERED - 1);
        names.push_front(path.to_vec());
    }
}

fn is_same(a: &Stat, b: Result<Stat, Errno>) -> bool {
    b.is_ok_and(|b| (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino))
}

/// What one of the supervisor's descriptors names, however long that is.
pub(super) fn name_of(tree: &Tree, file: &OwnedFd) -> Result<Vec<u8>, EarlyError> {
    match tree.name_of(file) {
        Err(Errno::NAMETOOLONG) => {}
        name => return Ok(name?),
    }
    let wanted = rustix::fs::fstat(file)?;
    let leads_there = |path: &&Vec<u8>| {
        is_same(&wanted, tree.open_inside(path, OFlags::PATH | OFlags::NOFOLLOW).and_then(rustix::fs::fstat))
    };
    let known = lock(&tree.roots.long_names).iter().find(leads_there).cloned();
    let name = known.or_else(|| climb(tree, file)).ok_or(EarlyError::Unreadable)?;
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
