//! npm's cache, which is addressed by content: the lock file's checksums name the files that an install needs.

use std::path::Path;

use base64::Engine;

use super::seed::{Folder, when_changed};
use crate::compat::environment::Environment;
use crate::fs;
use crate::guard::Snapshot;
use crate::host::settings::holds_login;

pub(super) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    let spec = &snapshot.spec;
    // Where no call is observed, npm gets nothing of this file. The owner's choice of registry should hold even there.
    let settings = spec.host.locate("~/.npmrc").and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    let registry = settings.lines().filter_map(|line| line.split_once('=')).rfind(|(key, _)| key.trim() == "registry");
    let is_chosen = environment.get("npm_config_registry").or(environment.get("NPM_CONFIG_REGISTRY")).is_some()
        || spec.workspace.as_ref().is_some_and(|workspace| workspace.join(".npmrc").exists());
    environment.extend(
        registry.filter(|(_, url)| !is_chosen && !holds_login(url)).map(|(_, url)| ("npm_config_registry", url.trim())),
    );

    if !snapshot.manifests.contains("package.json") {
        return;
    }
    if let Some((workspace, cache)) = spec.workspace.as_ref().zip(spec.host.locate("$npm_config_cache/_cacache")) {
        // Each download passes through `tmp`.
        let inputs = [workspace.join("package-lock.json"), cache.join("tmp")];
        when_changed(snapshot, "npm-seed", &inputs, || seed(snapshot, &inputs[0], &cache).is_some());
    }
}

fn seed(snapshot: &Snapshot, lock: &Path, cache: &Path) -> Option<()> {
    let text = String::from_utf8(fs::read_direct(lock, 256 << 20).ok()?).ok()?;
    let private = Folder::cache(snapshot)?.enter("npm/_cacache")?;
    for checksum in text.split("\"sha512-").skip(1).filter_map(|rest| rest.split('"').next()) {
        let digest =
            base64::engine::general_purpose::STANDARD.decode(checksum).ok().filter(|digest| digest.len() == 64);
        let Some(hex) = digest.map(|digest| digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>()) else {
            continue;
        };
        let folder = format!("content-v2/sha512/{}/{}", &hex[..2], &hex[2..4]);
        let content = cache.join(&folder).join(&hex[4..]);
        if content.exists() {
            private.enter(folder)?.link(&content);
        }
    }
    Some(())
}
