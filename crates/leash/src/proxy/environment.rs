//! The variables through which programs find the proxy and trust its authority.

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
