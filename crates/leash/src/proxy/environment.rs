//! The variables through which programs find the proxy and trust its authority.

use std::ffi::OsStr;
use std::path::Path;

/// Variables that name a PEM file of roots.
pub(crate) const TRUST_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",       // OpenSSL, and so Python's ssl and Ruby; Go; rustls-native-certs
    "CURL_CA_BUNDLE",      // curl
    "GIT_SSL_CAINFO",      // git
    "REQUESTS_CA_BUNDLE",  // Python's requests, which ships its own roots
    "PIP_CERT",            // pip
    "NODE_EXTRA_CA_CERTS", // Node and npm
    "CARGO_HTTP_CAINFO",   // cargo
    "AWS_CA_BUNDLE",       // the AWS tools
    "DENO_CERT",           // Deno
];

/// The sandbox's own servers, which programs must reach directly.
const LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Variables that choose a program's proxy, in any letter case.
const PROXY_VARIABLES: &[&str] = &[
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "ftp_proxy",
    "yarn_http_proxy",
    "yarn_https_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "pip_proxy",
    "cargo_http_proxy",
];

/// Whether a variable chooses a proxy. The host's value is never passed on: it may hold a password, and it would lead
/// commands away from the only proxy that they can reach.
pub fn is_proxy_variable(name: impl AsRef<OsStr>) -> bool {
    PROXY_VARIABLES.iter().any(|known| name.as_ref().eq_ignore_ascii_case(known))
}

/// The text of a file for `WGETRC`. Built on GnuTLS, wget heeds none of [`TRUST_VARIABLES`].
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
    // Node's own clients heed the variables above only when asked to, and newer Yarn never does.
    for (name, value) in [("NODE_USE_ENV_PROXY", "1"), ("YARN_HTTP_PROXY", &url), ("YARN_HTTPS_PROXY", &url)] {
        variables.push((name.to_owned(), value.to_owned()));
    }
    variables
}

/// The same for Java, which reads properties instead, as words for `JAVA_TOOL_OPTIONS`.
pub(crate) fn java_options(port: u16) -> String {
    // Java's default for `http.nonProxyHosts` already leaves loopback out.
    format!("-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}")
}
