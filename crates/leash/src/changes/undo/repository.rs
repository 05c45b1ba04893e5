//! What an undo has to know about git's own folder.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::plan::Plan;
use crate::changes::class::Class;
use crate::changes::state::{Stamp, State};
use crate::changes::store::Record;
use crate::fs;

/// What a fetch or housekeeping changes, which an editor starts unasked.
const BACKGROUND: &[&str] =
    &["FETCH_HEAD", "gc.log", "gc.pid", "objects", "remotes", "prefetch", "COMMIT_EDITMSG", "ORIG_HEAD", "AUTO_MERGE"];
/// What can refer to an object.
const ROOTS: &[&str] = &["HEAD", "index", "packed-refs", "refs", "reftable", "worktrees"];

pub(super) fn is_background(path: &[u8]) -> bool {
    let inside = fs::from_bytes(path).iter().rev().take_while(|name| *name != ".git");
    let names: Vec<_> = inside.collect();
    !names.iter().any(|name| *name == "heads") && names.iter().any(|name| BACKGROUND.iter().any(|known| name == known))
}

/// The git folder, if this is one of its objects.
fn holder(path: &[u8]) -> Option<&Path> {
    fs::from_bytes(path).ancestors().find(|folder| folder.ends_with("objects"))?.parent()
}

/// A later commit may use an object that the change added, and would be broken without it. So if anything that refers
/// to objects has been written since it began, and will not be put back, the objects stay. A repository that has been worked in
/// is not removed at all.
pub(super) fn spare_objects(plan: &mut Plan, known: &BTreeSet<Vec<u8>>, records: &[Record], first: usize) {
    let removals = plan.targets.iter().filter(|(_, target)| target.class == Class::Git && !target.state.exists());
    let folders: BTreeSet<_> = removals.filter_map(|(path, _)| holder(path).map(Path::to_owned)).collect();
    if folders.is_empty() {
        return;
    }
    // What an undo has put back is no newer work, and neither is what a command has written anew as it was.
    let entries = records.iter().flat_map(|record| record.entries().unwrap_or_default());
    let restored = entries.filter(|entry| entry.is_same || entry.origin.is_some());
    let restored: HashSet<Stamp> = restored.filter_map(|entry| Some(entry.after?.stamp)).collect();
    let mut moved = BTreeMap::new();
    for folder in folders {
        let mut pending: Vec<_> = ROOTS.iter().map(|name| folder.join(name)).collect();
        while let Some(path) = pending.pop() {
            let Ok(now) = State::of(fs::bytes(&path)) else { continue };
            let is_put_back = known.contains(fs::bytes(&path)) && !plan.left.contains(fs::bytes(&path));
            let (seconds, nanos) = now.stamp.mtime;
            let is_newer = i128::from(seconds) * 1_000_000 + i128::from(nanos / 1000) > records[first].began().into();
            if now.is_folder() {
                pending.extend(fs::entries(&path).unwrap_or_default().iter().map(std::fs::DirEntry::path));
            } else if now.is_file() && is_newer && !is_put_back && !restored.contains(&now.stamp) {
                moved.insert(folder.clone(), path);
            }
        }
    }
    for (folder, reference) in moved {
        let is_removed = plan.targets.get(fs::bytes(&folder.join("HEAD"))).is_some_and(|head| !head.state.exists());
        if is_removed {
            plan.conflicts.push(fs::bytes(&reference).to_vec());
        } else {
            plan.targets.retain(|path, target| target.state.exists() || holder(path) != Some(&folder));
        }
    }
}
