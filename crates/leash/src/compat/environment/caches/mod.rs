//! Sends each package manager's writes to the private cache folder, and keeps what the host has downloaded usable.

mod cargo;
mod deno;
mod gnupg;
mod npm;
mod pnpm;
mod poetry;
mod seed;
mod uv;

use std::ffi::OsString;
use std::path::Path;

pub(crate) use self::pnpm::record_for_pnpm;
use super::Environment;
use crate::guard::Snapshot;
use crate::host::toolchains::column;

/// Seeding is a convenience: if it fails, the command finds an emptier cache and says so itself.
pub(crate) fn prepare(snapshot: &Snapshot, environment: &mut Environment) {
    let (host, cache) = (&snapshot.spec.host, &snapshot.spec.private.cache);
    // An empty last entry stands for Ruby's own folders.
    let gems = ["GEM_HOME", "GEM_PATH"].map(|name| environment.get(name).map(OsString::from));
    if gems[0].is_some() {
        environment.set("GEM_PATH", gems.map(Option::unwrap_or_default).join(":".as_ref()));
    }
    environment.extend(column(|row| row.cache).map(|(name, folder)| (name, cache.join(folder))));
    column(|row| row.seeds).for_each(|seed| seed::apply(snapshot, seed));
    cargo::prepare(snapshot, environment);
    deno::prepare(snapshot);
    gnupg::prepare(snapshot, environment);
    npm::prepare(snapshot, environment);
    pnpm::prepare(snapshot, environment);
    poetry::prepare(snapshot);
    uv::prepare(snapshot);

    for (name, folder) in column(|row| row.host_cache) {
        environment.extend(host.locate(folder).filter(|folder| folder.is_dir()).map(|folder| (name, folder)));
    }

    // Maven's launcher splits its own variable at each space. From 3.9 on, Maven must be told to heed Java's proxy.
    let repository = format!("-Dmaven.repo.local={}", cache.join("m2/repository").display());
    match repository.contains(char::is_whitespace) {
        true => environment.append("JAVA_TOOL_OPTIONS", format!("\"{repository}\"")),
        false => environment.append("MAVEN_OPTS", repository),
    }
    environment.append("MAVEN_OPTS", "-Daether.connector.http.useSystemProperties=true".into());

    // Java ignores `$TMPDIR`, and keeps its counters in /tmp whatever it is told.
    if let Some(scratch) = environment.get("TMPDIR").map(Path::new).filter(|scratch| *scratch != "/tmp") {
        environment.append("JAVA_TOOL_OPTIONS", format!("-XX:-UsePerfData \"-Djava.io.tmpdir={}\"", scratch.display()));
    }
}
