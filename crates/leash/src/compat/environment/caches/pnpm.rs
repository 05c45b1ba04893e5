//! pnpm's store. `node_modules` names the store that it came from, and under any other pnpm refuses to add a package.
//!
//! So where nothing can be downloaded, pnpm keeps the host's store, read-only. Otherwise it gets a private one, and is
//! told that `node_modules` came from there.

use std::path::{Path, PathBuf};

use crate::compat::environment::Environment;
use crate::core::rules::Effect;
use crate::fs;
use crate::guard::Snapshot;

const RECORD: &str = "node_modules/.modules.yaml";

pub(super) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    // npm warns of each setting that it does not know, so the older spelling is set only where pnpm is in use.
    let Some(workspace) = workspace(snapshot) else { return };
    let store = store(snapshot, record(workspace).as_deref().and_then(store_in));
    for prefix in ["npm_config", "pnpm_config"] {
        environment.set(format!("{prefix}_store_dir"), &store);
        // A hard link would be a way to change the host's store.
        let settings =
            [("package_import_method", "copy"), ("side_effects_cache", "false"), ("confirm_modules_purge", "false")];
        environment.extend(settings.map(|(name, value)| (format!("{prefix}_{name}"), value)));
    }
}

/// What pnpm reads in the place of this file, if that is its record of `node_modules` and names another store.
pub(crate) fn record_for_pnpm(snapshot: &Snapshot, path: &Path) -> Option<String> {
    let workspace = snapshot.spec.workspace.as_deref().filter(|_| fs::bytes(path).ends_with(RECORD.as_bytes()))?;
    let record = record(workspace).filter(|_| path == workspace.join(RECORD))?;
    let named = store_in(&record)?;
    let used = store(snapshot, Some(named));
    (used != named).then(|| record.replace(&*named.to_string_lossy(), &used.to_string_lossy()))
}

fn workspace(snapshot: &Snapshot) -> Option<&Path> {
    let uses_pnpm =
        |workspace: &&Path| ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|name| workspace.join(name).exists());
    snapshot.spec.workspace.as_deref().filter(uses_pnpm)
}

fn record(workspace: &Path) -> Option<String> {
    String::from_utf8(fs::read_direct(&workspace.join(RECORD), 16 << 20).ok()?).ok()
}

/// The file is YAML or JSON, and the path ends in the store's version.
fn store_in(record: &str) -> Option<&Path> {
    let value = record.lines().find_map(|line| line.trim_start_matches([' ', '"']).strip_prefix("storeDir"))?;
    Path::new(value.trim_matches([' ', '"', ':', ','])).parent().filter(|store| store.is_absolute())
}

fn store(snapshot: &Snapshot, named: Option<&Path>) -> PathBuf {
    let spec = &snapshot.spec;
    let is_usable = |store: &PathBuf| {
        let covers = |effect| snapshot.rules.covers(&fs::resolve(store), effect);
        store.is_dir() && (covers(Effect::Write) || (spec.net.is_closed() && covers(Effect::Read)))
    };
    let known = named.map(Path::to_owned).or_else(|| spec.host.locate("$PNPM_HOME/store"));
    // The table's `PNPM_HOME` leads pnpm to the same place before there is a lock file.
    known.filter(is_usable).unwrap_or_else(|| spec.private.cache.join("pnpm-home/store"))
}
