//! The variables through which programs find the proxy and trust its authority.

use std::ffi::OsStr;
use std::path::Path;

use crate::host::toolchains::column;

/// Variables that name a PEM file of roots.
pub(crate) fn trust_variables() -> impl Iterator<Item = &'static str> {
    column(|row| row.ca_bundle).copied()
}

/// The sandbox's own servers, which programs must reach directly.
const LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Whether a variable chooses a proxy. The host's value is never passed on: it may hold a password, and it would lead
/// commands away from the only proxy that they can reach.
pub fn is_proxy_variable(name: impl AsRef<OsStr>) -> bool {
    column(|row| row.proxy).any(|known| name.as_ref().eq_ignore_ascii_case(known))
}

/// The text of a file for `WGETRC`. Built on GnuTLS, wget heeds none of [`trust_variables`].
pub(crate) fn wget_settings(roots: &Path) -> Vec<u8> {
    [b"ca_certificate = ", roots.as_os_str().as_encoded_bytes(), b"\n"].concat()
}

/// What a command needs to find the proxy on this loopback port.
pub(crate) fn environment(port: u16) -> Vec<(String, String)> {
    // `all_proxy` is an HTTP URL too: given a SOCKS one, Python's httpx refuses to start without an optional package.
    let url = format!("http://127.0.0.1:{port}");
    let mut variables = Vec::new();
    for (name, value) in [("http_proxy", &*url), ("https_proxy", &url), ("all_proxy", &url), ("no_proxy", LOOPBACK)] {
        variables.push((name.to_owned(), value.to_owned()));
        variables.push((name.to_ascii_uppercase(), value.to_owned()));
    }
    // Newer Yarn never heeds the variables above.
    variables.extend(["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"].map(|name| (name.to_owned(), url.clone())));
    variables
}

/// The same for Java, which reads properties instead, as words for `JAVA_TOOL_OPTIONS`.
pub(crate) fn java_options(port: u16) -> String {
    // Java's default for `http.nonProxyHosts` already leaves loopback out.
    format!("-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}")
}
