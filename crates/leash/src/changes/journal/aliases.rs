//! The names of the files that have several. A change through one of them is a change to all.

use std::collections::{HashMap, HashSet};

use crate::access::walk;
use crate::changes::class::is_for_builds;
use crate::changes::state::{Inode, Name, State};

#[derive(Default)]
pub(super) struct Aliases {
    /// Some of these may be out of date.
    names: HashMap<Inode, Vec<Name>>,
    /// The files whose further names the command has made itself.
    complete: HashSet<Inode>,
    is_scanned: bool,
}

impl Aliases {
    /// With `is_only`, the file has no other name.
    pub(super) fn add(&mut self, inode: Inode, path: &[u8], is_only: bool) {
        self.names.entry(inode).or_default().push(path.into());
        self.complete.extend(is_only.then_some(inode));
    }

    pub(super) fn move_folder(&mut self, from: &[u8], to: &[u8]) {
        self.names.values_mut().flatten().for_each(|name| *name = name.moved(from, to).unwrap_or_else(|| name.clone()));
    }

    /// Only a search finds the names that a file had before the command. One is enough for all files.
    pub(super) fn scan_for(&mut self, inode: Inode, roots: &[Name], follows: impl Fn(&[u8]) -> bool) {
        if self.complete.contains(&inode) || std::mem::replace(&mut self.is_scanned, true) {
            return;
        }
        for root in roots.iter().collect::<HashSet<_>>() {
            _ = walk(root, |path, kind| {
                let state = kind.is_file().then(|| State::at_resolved(path).ok()?).flatten();
                state
                    .filter(|state| state.links > 1)
                    .into_iter()
                    .for_each(|state| self.add(state.inode(), path, false));
                follows(path) && !is_for_builds(path)
            });
        }
    }

    pub(super) fn of(&mut self, inode: Inode) -> Vec<Name> {
        let Some(names) = self.names.get_mut(&inode) else { return vec![] };
        names.sort_unstable();
        names.dedup();
        names.retain(|name| State::at(name).is_ok_and(|now| now.is_some_and(|now| now.inode() == inode)));
        names.clone()
    }
}
