//! Deno's npm packages. It knows one by its real path, so links would not do: the lock file's packages are copied.

use std::fs::DirEntry;
use std::path::{Component, Path};

use super::seed::{Folder, subfolders, when_changed};
use crate::core::rules::Need;
use crate::fs;
use crate::guard::Snapshot;

pub(super) fn prepare(snapshot: &Snapshot) {
    let spec = &snapshot.spec;
    let lock = spec.workspace.as_ref().map(|workspace| workspace.join("deno.lock")).filter(|lock| lock.exists());
    let Some(lock) = lock else { return };
    if let Some(cache) = spec.host.locate("$DENO_DIR/npm").and_then(|cache| spec.trusted(&cache)) {
        let inputs = [subfolders(&cache), vec![lock.clone()]].concat();
        when_changed(snapshot, "deno-seed", &inputs, || seed(snapshot, &lock, &cache).is_some());
    }
}

fn seed(snapshot: &Snapshot, lock: &Path, cache: &Path) -> Option<()> {
    let lock: serde_json::Value = serde_json::from_slice(&fs::read_direct(lock, 64 << 20).ok()?).ok()?;
    let private = Folder::cache(snapshot)?.enter("deno/npm")?;
    let is_readable = |file: &Path| snapshot.rules.decide(fs::bytes(file), Need::Read).is_allowed();
    let copies = |folder: &Folder, entry: &DirEntry| is_readable(&entry.path()) && folder.copy(&entry.path()).is_some();
    for key in lock.get("npm")?.as_object()?.keys() {
        // `@scope/name@version_peers`. The file is the workspace's, and these words become parts of paths.
        let (name, rest) = key.split_at(key.get(1..)?.find('@')? + 1);
        let package = Path::new(name).join(rest[1..].split('_').next()?);
        if !package.components().all(|part| matches!(part, Component::Normal(_))) {
            return None;
        }
        for registry in subfolders(cache).iter().filter(|registry| registry.join(&package).is_dir()) {
            let (twin, listing) = (private.enter(registry.file_name()?)?, registry.join(name).join("registry.json"));
            twin.enter(&package)?.mirror_with(&registry.join(&package), u8::MAX, &copies);
            is_readable(&listing).then(|| twin.enter(name)?.copy(&listing));
        }
    }
    Some(())
}
