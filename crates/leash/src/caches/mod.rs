//! Sends each package manager's writes to the private cache folder, and keeps what the host has downloaded usable.

mod cargo;
mod npm;
mod pnpm;
mod seed;
mod uv;

use std::ffi::OsString;
use std::path::Path;

use crate::grant::{Environment, Snapshot};

/// Programs that do not follow `$XDG_CACHE_HOME`: the variable that moves their cache, and its folder there.
const MOVED: &[(&str, &str)] = &[
    ("npm_config_cache", "npm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-global"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOMODCACHE", "go-modules"),
    ("GRADLE_USER_HOME", "gradle"),
    ("CCACHE_DIR", "ccache"),
    ("MPLCONFIGDIR", "matplotlib"),
];

/// Seeding is a convenience: if it fails, the command finds an emptier cache and says so itself.
pub(crate) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    let (host, cache) = (&snapshot.terms.host, &snapshot.terms.private.cache);
    environment.extend(MOVED.iter().map(|(name, folder)| (name, cache.join(folder))));
    cargo::prepare(snapshot, environment);
    npm::prepare(snapshot, environment);
    pnpm::prepare(snapshot, environment);
    uv::prepare(snapshot, environment);

    // Go and Gradle can read a second cache.
    if let Some(downloads) = host.locate("$GOMODCACHE/cache/download").filter(|folder| folder.is_dir()) {
        let next = environment.get("GOPROXY").unwrap_or("https://proxy.golang.org,direct".as_ref());
        environment
            .set("GOPROXY", OsString::from_iter(["file://".as_ref(), downloads.as_os_str(), ",".as_ref(), next]));
    }
    environment.extend(
        host.locate("$GRADLE_USER_HOME/caches")
            .filter(|folder| folder.is_dir())
            .map(|folder| ("GRADLE_RO_DEP_CACHE", folder)),
    );

    // Browsers are too large to download for each repository.
    environment.extend(
        host.locate("$PLAYWRIGHT_BROWSERS_PATH")
            .filter(|folder| folder.is_dir())
            .map(|folder| ("PLAYWRIGHT_BROWSERS_PATH", folder)),
    );

    // Java ignores `$TMPDIR`, and keeps its counters in /tmp whatever it is told.
    if let Some(scratch) = environment.get("TMPDIR").map(Path::new).filter(|scratch| *scratch != "/tmp") {
        environment.append("JAVA_TOOL_OPTIONS", format!("-XX:-UsePerfData \"-Djava.io.tmpdir={}\"", scratch.display()));
    }
}
