//! Folders that a build or an install fills.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::made::Made;
use crate::core::fold;
use crate::fs::below;
use crate::guard::Snapshot;
use crate::{fs, lock};

/// `build`, `dist` and `out` are missing, because people keep their own files in folders with those names.
const NAMES: &[&str] = &["node_modules", "site-packages", "target", "vendor"];
/// A folder with one of these files in it is a cache or a virtualenv.
pub(crate) const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// Each takes a descriptor, and only those above the file that is being removed matter.
const MAX_REMOVED: usize = 16;

/// Whether a path is such a folder, or lies in one, going by its names.
pub(crate) fn by_name(relative: &[u8]) -> bool {
    relative
        .split(|&byte| byte == b'/')
        .map(fold::name)
        .any(|name| NAMES.iter().any(|known| *name == *known.as_bytes()))
}

fn is_marker(path: &[u8]) -> bool {
    let name = fold::name(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
    MARKERS.iter().any(|marker| name.eq_ignore_ascii_case(marker.as_bytes()))
}

/// What follows the workspace in a path that lies in it.
pub(crate) fn in_workspace<'a>(snapshot: &Snapshot, path: &'a [u8]) -> Option<&'a [u8]> {
    below(fs::bytes(snapshot.spec.workspace.as_ref()?), path)
}

/// The markers in the folders between the workspace and a path, but for those that a command put there.
pub(crate) fn markers_above<'a>(snapshot: &'a Snapshot, path: &'a Path) -> impl Iterator<Item = Metadata> + 'a {
    let is_inside = |folder: &&Path| in_workspace(snapshot, fs::bytes(folder)).is_some_and(|rest| !rest.is_empty());
    let folders = path.ancestors().skip(1).take_while(is_inside);
    let removed = |folder: &Path| {
        let is_it = |pinned: &File| folder.metadata().is_ok_and(|folder| fs::is_same(pinned.metadata(), &folder));
        lock(&snapshot.secrets.removed_markers)
            .iter()
            .find(|(pinned, _)| is_it(pinned))
            .map(|(_, marker)| marker.clone())
    };
    folders.filter_map(move |folder| marker_in(snapshot, folder).or_else(|| removed(folder)))
}

fn marker_in(snapshot: &Snapshot, folder: &Path) -> Option<Metadata> {
    let mut found = MARKERS.iter().filter_map(|name| folder.join(name).symlink_metadata().ok());
    found.find(|marker| marker.is_file() && !Made(&snapshot.spec.private.made).has_marker(marker))
}

/// Call it before a file is removed. `rm -r` may come to a folder's marker first, and must be able to finish.
pub(crate) fn keep_marker(snapshot: &Snapshot, path: &[u8]) {
    let folder = fs::from_bytes(fs::parent_of(path));
    if is_marker(path)
        && let Some(marker) = marker_in(snapshot, folder)
        && let Ok(pinned) = fs::open_direct(folder, OFlags::PATH)
    {
        let mut removed = lock(&snapshot.secrets.removed_markers);
        removed.truncate(MAX_REMOVED);
        removed.insert(0, (pinned.into(), marker));
    }
}

/// Whether a file came into a folder after that had been marked. No program can set a change time.
pub(crate) fn is_in_marked_folder(snapshot: &Snapshot, path: &Path, file: &Metadata) -> bool {
    let changed = |metadata: &Metadata| (metadata.ctime(), metadata.ctime_nsec());
    markers_above(snapshot, path).any(|marker| changed(&marker) <= changed(file))
}

/// Whether a file of the workspace lies in a rebuildable folder.
pub(crate) fn is_rebuildable(snapshot: &Snapshot, path: &[u8]) -> bool {
    in_workspace(snapshot, fs::parent_of(path)).is_some_and(by_name)
        || markers_above(snapshot, fs::from_bytes(path)).next().is_some()
}

/// Takes note of a name that a command has filled, in case it is a marker's.
pub(crate) fn note_marker(snapshot: &Snapshot, path: &[u8]) {
    if is_marker(path)
        && in_workspace(snapshot, path).is_some()
        && let Ok(marker) = fs::from_bytes(path).symlink_metadata()
    {
        // Even unlisted, it is younger than the files that were there.
        _ = Made(&snapshot.spec.private.made).add_marker(&marker);
    }
}
