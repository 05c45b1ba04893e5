//! uv's cache. It replaces files by renaming, so links to the host's serve until it has something newer.

use super::seed::{Folder, subfolders, when_changed};
use crate::grant::{Environment, Snapshot};

/// The start of each versioned part's name, and how deep uv adds names of its own.
const PARTS: &[(&str, u8)] = &[("archive-", 0), ("simple-", 2), ("wheels-", 3)];

pub(super) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    // A hard link would be a way to change the host's cache.
    environment.set("UV_LINK_MODE", "copy");
    let terms = &snapshot.terms;
    let uses_uv = terms.workspace.as_ref().is_some_and(|workspace| workspace.join("uv.lock").exists());
    let Some(cache) = terms.host.locate("$UV_CACHE_DIR").filter(|_| uses_uv) else { return };
    let parts = subfolders(&cache);
    let seed = || {
        let private = Folder::cache(snapshot)?.enter("uv")?;
        for (part, name) in parts.iter().filter_map(|part| Some((part, part.file_name()?.to_str()?))) {
            if let Some((_, depth)) = PARTS.iter().find(|(start, _)| name.starts_with(start)) {
                private.enter(name)?.mirror(part, *depth);
            }
        }
        Some(())
    };
    let archives: Vec<_> = parts.iter().filter(|part| part.to_string_lossy().contains("/archive-")).cloned().collect();
    when_changed(snapshot, "uv-seed", &archives, || seed().is_some());
}
