//! Tells Node to use the proxy, without a warning from every process.

use std::path::Path;

use super::Environment;
use crate::fs;
use crate::grant::GrantSpec;

/// The first release that can heed the proxy's variables, and the first that does so without calling it an experiment.
const HEEDS: u32 = 22;
const SILENT: u32 = 24;

pub(super) fn use_proxy(spec: &GrantSpec, environment: &mut Environment) {
    let node = spec.host.search_path().map(|folder| folder.join("node")).find(|node| node.exists());
    match node.and_then(|node| major_version(&fs::resolve(&node))) {
        // Releases before 20.11 refuse to start with this option, so it is set only where the release is known.
        Some(HEEDS..SILENT) => environment.append("NODE_OPTIONS", "--disable-warning=UNDICI-EHPA".into()),
        Some(SILENT..) => {}
        // A version manager may choose any release. Only wildcards and routes need the proxy.
        _ if !spec.net.needs_proxy() => return,
        _ => {}
    }
    environment.set("NODE_USE_ENV_PROXY", "1");
}

/// From the headers beside it, since running it would take far longer than starting a sandbox does.
fn major_version(node: &Path) -> Option<u32> {
    let header = fs::resolve(&node.parent()?.with_file_name("include/node/node_version.h"));
    let header = String::from_utf8(fs::read_direct(&header, 64 << 10).ok()?).ok()?;
    header.lines().find_map(|line| line.strip_prefix("#define NODE_MAJOR_VERSION ")?.trim().parse().ok())
}
