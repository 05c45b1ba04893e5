//! Cargo's home. It has no fallback cache, and it rebuilds every dependency whose source has moved.
//!
//! So where nothing can be downloaded and the host has unpacked what the lock file needs, cargo keeps the host's home,
//! read-only, and builds stay fresh between host and sandbox. Otherwise it gets a private home with links to the host's.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use super::seed::{Folder, locked_packages, subfolders, when_changed};
use crate::compat::environment::Environment;
use crate::core::rules::Need;
use crate::fs;
use crate::guard::Snapshot;

/// Each part of the home that holds downloads, and how deep cargo adds names of its own.
const DOWNLOADS: &[(&str, u8)] =
    &[("registry/index", 4), ("registry/cache", 1), ("registry/src", 1), ("git/checkouts", 1)];

pub(super) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    let spec = &snapshot.spec;
    let home = spec.host.locate("$CARGO_HOME").map(|home| fs::resolve(&home));
    if home.as_ref().is_some_and(|home| snapshot.rules.covers(home, crate::core::rules::Effect::Write)) {
        return;
    }
    let private = spec.private.cache.join("cargo");
    if let Some(home) = home.filter(|home| home.is_dir()) {
        let is_rust = snapshot.manifests.contains("Cargo.toml");
        let lock = spec.workspace.as_ref().map(|workspace| workspace.join("Cargo.lock"));
        let mut inputs = vec![home.join("config.toml"), home.join("config")];
        if is_rust {
            inputs.extend(
                ["registry/cache", "registry/src", "git/checkouts"]
                    .iter()
                    .flat_map(|part| subfolders(&home.join(part))),
            );
            inputs.extend(lock.clone());
        }
        if is_rust
            && spec.net.is_closed()
            && lock.is_some_and(|lock| when_changed(snapshot, "cargo-host", &inputs, || is_unpacked(&home, &lock)))
        {
            return;
        }
        when_changed(snapshot, "cargo-seed", &inputs, || seed(snapshot, &home, is_rust).is_some());
    }
    environment.set("CARGO_HOME", private);
    // It would remove the links.
    environment.set("CARGO_CACHE_AUTO_CLEAN_FREQUENCY", "never");
}

fn seed(snapshot: &Snapshot, home: &Path, with_downloads: bool) -> Option<()> {
    let private = Folder::cache(snapshot)?.enter("cargo")?;
    ["config.toml", "config"]
        .iter()
        .map(|name| home.join(name))
        .filter(|file| file.exists())
        .for_each(|file| private.link(&file));
    for (part, depth) in if with_downloads { DOWNLOADS } else { &[] } {
        private.enter(part)?.mirror(&home.join(part), *depth);
    }
    if with_downloads {
        // A fetch moves references, so those are copied. The host's objects serve as git's "alternates".
        let handles = |folder: &Folder, entry: &DirEntry| {
            let path = entry.path();
            if entry.file_name() == "objects" && path.with_file_name("HEAD").is_file() {
                folder.enter("objects/pack");
                let info = folder.enter("objects/info");
                return info.and_then(|info| info.write("alternates".as_ref(), fs::bytes(&path), 0)).is_some();
            }
            snapshot.rules.decide(fs::bytes(&path), Need::Read).is_allowed()
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && folder.copy(&path).is_some()
        };
        private.enter("git/db")?.mirror_with(&home.join("git/db"), u8::MAX, &handles);
    }
    Some(())
}

/// Whether the lock file names downloaded packages, and each one that the host has is unpacked. Those for other
/// platforms are never downloaded at all.
fn is_unpacked(home: &Path, lock: &Path) -> bool {
    let registries = subfolders(&home.join("registry/cache"));
    let packages = locked_packages(lock).into_iter().map(|(name, version)| format!("{name}-{version}"));
    let unpacked = |package: String| {
        let has = |registry: &&PathBuf| registry.join(format!("{package}.crate")).exists();
        Some(
            home.join("registry/src")
                .join(registries.iter().find(has)?.file_name()?)
                .join(&package)
                .join(".cargo-ok")
                .exists(),
        )
    };
    let found: Vec<bool> = packages.filter_map(unpacked).collect();
    !found.is_empty() && !found.contains(&false)
}
