//! pnpm's store. `node_modules` names the store that it came from, and pnpm installs it all again under any other.
//!
//! So where nothing can be downloaded, pnpm keeps the host's store, read-only. Otherwise it gets a private one.

use std::path::Path;

use crate::grant::{Effect, Environment, Snapshot};
use crate::paths;

pub(super) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    let terms = &snapshot.terms;
    let private = terms.private.cache.join("pnpm-store");
    // npm warns of each setting that it does not know, so the older spelling is set only where pnpm is in use.
    let uses_pnpm =
        |workspace: &&Path| ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|name| workspace.join(name).exists());
    let Some(workspace) = terms.workspace.as_deref().filter(uses_pnpm) else {
        return environment.set("pnpm_config_store_dir", private);
    };

    let modules = paths::read_direct(&workspace.join("node_modules/.modules.yaml"), 16 << 20).unwrap_or_default();
    let modules = String::from_utf8_lossy(&modules);
    // The file is YAML or JSON, and the path ends in the store's version.
    let named = modules.lines().find_map(|line| line.trim_start_matches([' ', '"']).strip_prefix("storeDir"));
    let named = named.and_then(|value| Some(Path::new(value.trim_matches([' ', '"', ':', ','])).parent()?.to_owned()));
    let is_usable = |store: &std::path::PathBuf| {
        let covers = |effect| snapshot.rules.covers(&paths::resolve(store), effect);
        store.is_dir() && (covers(Effect::Write) || (terms.net.is_closed() && covers(Effect::Read)))
    };
    let store = named.or_else(|| terms.host.locate("$PNPM_HOME/store")).filter(is_usable).unwrap_or(private);
    for prefix in ["npm_config", "pnpm_config"] {
        environment.set(format!("{prefix}_store_dir"), &store);
        // A hard link would be a way to change the host's store.
        let settings =
            [("package_import_method", "copy"), ("side_effects_cache", "false"), ("confirm_modules_purge", "false")];
        environment.extend(settings.map(|(name, value)| (format!("{prefix}_{name}"), value)));
    }
}
