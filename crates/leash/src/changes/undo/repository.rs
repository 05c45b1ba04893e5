//! What an undo has to know about git's own folder.

use std::path::Path;

use crate::fs;

/// What a fetch or housekeeping changes, which an editor starts unasked.
const BACKGROUND: &[&str] =
    &["FETCH_HEAD", "gc.log", "gc.pid", "objects", "remotes", "prefetch", "COMMIT_EDITMSG", "ORIG_HEAD", "AUTO_MERGE"];
/// What can refer to an object.
pub(super) const ROOTS: &[&str] = &["HEAD", "index", "packed-refs", "refs", "reftable", "worktrees"];

pub(super) fn is_background(path: &[u8]) -> bool {
    let inside = fs::from_bytes(path).iter().rev().take_while(|name| *name != ".git");
    let names: Vec<_> = inside.collect();
    !names.iter().any(|name| *name == "heads") && names.iter().any(|name| BACKGROUND.iter().any(|known| name == known))
}

/// The git folder, if this is one of its objects.
pub(super) fn holder(path: &[u8]) -> Option<&Path> {
    fs::from_bytes(path).ancestors().find(|folder| folder.ends_with("objects"))?.parent()
}
