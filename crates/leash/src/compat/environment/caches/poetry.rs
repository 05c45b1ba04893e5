//! Poetry's virtualenvs, which lie in its cache. The project's own is repeated in the private one, with links to the
//! host's packages, so that Poetry finds what is installed and can add to it.

use std::fs::DirEntry;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use base64::Engine;

use super::seed::{Folder, subfolders, when_changed};
use crate::core::rules::Need;
use crate::fs;
use crate::guard::Snapshot;

const PRIVATE: &str = "pypoetry/virtualenvs";
const LARGEST_SCRIPT: u64 = 1 << 20;

pub(super) fn prepare(snapshot: &Snapshot) {
    let spec = &snapshot.spec;
    let Some(workspace) = spec.workspace.as_ref().filter(|_| snapshot.manifests.contains("pyproject.toml")) else {
        return;
    };
    let all = spec.host.locate("$POETRY_CACHE_DIR/virtualenvs").and_then(|folder| spec.trusted(&folder));
    // Poetry names each after the project, a digest of the project's folder, and Python's version.
    let digest = base64::engine::general_purpose::URL_SAFE.encode(hmac_sha256::Hash::hash(fs::bytes(workspace)));
    let mark = format!("-{}-py", &digest[..8]);
    for source in all.as_deref().map(subfolders).unwrap_or_default() {
        let Some(name) = source.file_name().filter(|name| name.to_string_lossy().contains(&mark)) else { continue };
        let inputs: Vec<_> = subfolders(&source.join("lib")).iter().map(|lib| lib.join("site-packages")).collect();
        when_changed(snapshot, &format!("poetry-{}", fs::short_hash(&[fs::bytes(&source)])), &inputs, || {
            let target = spec.private.cache.join(PRIVATE).join(name);
            let Some(private) = Folder::cache(snapshot).and_then(|cache| cache.enter(PRIVATE)) else { return false };
            private.remove(name);
            let moves = |folder: &Folder, entry: &DirEntry| {
                snapshot.rules.decide(fs::bytes(&entry.path()), Need::Read).is_allowed()
                    && relocate(folder, entry, &source, &target).is_some()
            };
            private.enter(name).map(|twin| twin.mirror_with(&source, u8::MAX, &moves)).is_some()
        });
    }
}

/// Repeats the entries that name their virtualenv, or that an install writes in place.
fn relocate(folder: &Folder, entry: &DirEntry, source: &Path, target: &Path) -> Option<()> {
    let path = entry.path();
    if entry.file_type().ok()?.is_symlink() {
        folder.link_as(&std::fs::read_link(&path).ok()?, &entry.file_name());
        return Some(());
    }
    let is_script = path.parent() == Some(&source.join("bin"));
    if !is_script && !path.extension().is_some_and(|ending| ending == "pth" || ending == "cfg") {
        return None;
    }
    let text = String::from_utf8(fs::read_direct(&path, LARGEST_SCRIPT).ok()?).ok()?;
    let text = text.replace(source.to_str()?, target.to_str()?);
    folder.write(&entry.file_name(), text.as_bytes(), entry.metadata().ok()?.mode())
}
