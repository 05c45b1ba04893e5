//! A home for GnuPG where the owner has allowed its agent's socket: the public keys, and a pointer to that socket.

use std::path::Path;

use super::seed::Folder;
use crate::compat::environment::Environment;
use crate::core::rules::{Need, Origin, Verdict};
use crate::fs;
use crate::guard::Snapshot;

const SOCKET: &str = "S.gpg-agent";
/// None of these holds a secret key.
const PUBLIC: &[&str] = &["pubring.kbx", "pubring.gpg", "public-keys.d/pubring.db", "trustdb.gpg", "common.conf"];

pub(super) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    let is_agent = |path: &&Path| path.file_name().is_some_and(|name| name == SOCKET || name == "S.gpg-agent.extra");
    if snapshot.spec.net.unix_paths().find(is_agent).and_then(|socket| seed(snapshot, socket)).is_some() {
        environment.set("GNUPGHOME", snapshot.spec.private.cache.join("gnupg"));
    }
}

fn seed(snapshot: &Snapshot, socket: &Path) -> Option<()> {
    let home = snapshot.spec.trusted(&snapshot.spec.host.locate("$GNUPGHOME")?)?;
    let private = Folder::cache(snapshot)?.enter("gnupg")?;
    for name in PUBLIC.iter().map(Path::new).filter(|name| home.join(name).is_file()) {
        let verdict = snapshot.rules.decide(fs::bytes(&home.join(name)), Need::Read);
        if !matches!(verdict, Verdict::Guarded(rule) if rule.origin == Origin::Explicit) {
            private.enter(name.parent()?)?.copy(&home.join(name));
        }
    }
    // GnuPG follows such a file to the real socket. Concurrent commands must not find it missing.
    let pointer = [b"%Assuan%\nsocket=", fs::bytes(socket), b"\n"].concat();
    let path = snapshot.spec.private.cache.join("gnupg").join(SOCKET);
    if fs::read_direct(&path, 4096).is_ok_and(|old| old == pointer) {
        Some(())
    } else {
        private.write(SOCKET.as_ref(), &pointer, 0)
    }
}
