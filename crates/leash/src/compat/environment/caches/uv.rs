//! uv's cache. It replaces files by renaming, so links to the host's serve until it has something newer.

use std::path::{Path, PathBuf};

use super::seed::{Folder, locked_packages, subfolders, when_changed};
use crate::guard::Snapshot;

/// A project is built with these, and its lock file does not name them.
const BUILDERS: &[&str] = &[
    "hatchling",
    "editables",
    "packaging",
    "pathspec",
    "pluggy",
    "trove-classifiers",
    "setuptools",
    "wheel",
    "flit-core",
];

pub(super) fn prepare(snapshot: &Snapshot) {
    let spec = &snapshot.spec;
    let lock = spec.workspace.as_ref().map(|workspace| workspace.join("uv.lock")).filter(|lock| lock.exists());
    if let Some((lock, cache)) = lock.zip(spec.host.locate("$UV_CACHE_DIR")) {
        let inputs: Vec<_> = parts(&cache, "archive-").chain([lock.clone()]).collect();
        when_changed(snapshot, "uv-seed", &inputs, || seed(snapshot, &lock, &cache).is_some());
    }
}

/// Each part's name ends in the version of its format.
fn parts(cache: &Path, start: &str) -> impl Iterator<Item = PathBuf> {
    subfolders(cache)
        .into_iter()
        .filter(move |part| part.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start)))
}

fn indexes(cache: &Path, start: &str) -> Vec<PathBuf> {
    parts(cache, start)
        .flat_map(|part| subfolders(&part.join("index")).into_iter().chain([part.join("pypi")]))
        .collect()
}

fn seed(snapshot: &Snapshot, lock: &Path, cache: &Path) -> Option<()> {
    let private = Folder::cache(snapshot)?.enter("uv")?;
    let twin = |folder: &Path| private.enter(folder.strip_prefix(cache).ok()?);
    let (listings, wheels) = (indexes(cache, "simple-"), indexes(cache, "wheels-"));
    let builders = BUILDERS.iter().map(|name| (name.to_string(), String::new()));
    for (name, version) in locked_packages(lock).into_iter().chain(builders) {
        for (index, listing) in listings
            .iter()
            .map(|index| (index, index.join(format!("{name}.rkyv"))))
            .filter(|(_, listing)| listing.exists())
        {
            twin(index)?.link(&listing);
        }
        for package in wheels.iter().map(|index| index.join(&name)) {
            // A lock is opened for writing, so each cache needs its own.
            let is_wanted = |file: &PathBuf| {
                file.file_name()
                    .map(|name| name.to_string_lossy())
                    .is_some_and(|name| name.starts_with(&version) && !name.ends_with(".lock"))
            };
            for file in subfolders(&package).into_iter().filter(is_wanted) {
                twin(&package)?.link(&file);
                // It leads to the unpacked wheel, which uv copies file by file and enters through no link.
                let unpacked = std::fs::read_link(&file)
                    .ok()
                    .and_then(|target| Some(cache.join(target.parent()?.file_name()?).join(target.file_name()?)));
                unpacked.and_then(|unpacked| twin(&unpacked).map(|folder| folder.mirror(&unpacked, u8::MAX)));
            }
        }
    }
    Some(())
}
