//! What must change in a message's head on its way through a proxy.

use hyper::body::Body as _;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Uri};

use crate::net::Body;
use crate::net::host::Endpoint;
use crate::net::rules::endpoint;

/// The most that a request's line and headers may hold, in bytes.
pub(super) const MAX_HEAD: usize = 64 * 1024;
/// The most headers of a request or a response.
pub(super) const MAX_HEADERS: usize = 2048;

const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn is_oversized<B>(request: &Request<B>) -> bool {
    let line = request.uri().path_and_query().map_or(0, |path| path.as_str().len());
    line + request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() > MAX_HEAD
}

/// Whether the body has a transfer coding, such as gzip, that would still be on it when its header was removed.
pub(super) fn has_coded_body(headers: &HeaderMap) -> bool {
    let values = headers.get_all(header::TRANSFER_ENCODING).iter();
    let codings = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    let mut codings = codings.filter(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"));
    codings.next().is_some_and(|first| !first.eq_ignore_ascii_case(b"chunked")) || codings.next().is_some()
}

/// Why a request that [has a coded body](has_coded_body) is refused, as a clause.
pub(super) const CODED_REQUEST: &str = "it has a Transfer-Encoding other than chunked; use Content-Encoding instead";

/// Removes a response's hop-by-hop headers, as [`strip_hop_by_hop`] does. The proxy sends no `TE`, so a server may use
/// no coding but chunked.
pub(super) fn strip_response(headers: &mut HeaderMap) -> std::io::Result<Option<HeaderValue>> {
    if has_coded_body(headers) {
        return Err(std::io::Error::other("the server used a Transfer-Encoding other than chunked, unasked"));
    }
    Ok(strip_hop_by_hop(headers))
}

/// Removes the headers that concern one connection only, and returns the protocol that they asked to switch to.
pub(super) fn strip_hop_by_hop(headers: &mut HeaderMap) -> Option<HeaderValue> {
    let listed: Vec<String> = (headers.get_all(header::CONNECTION).iter())
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    let upgrade =
        if listed.iter().any(|name| name == "upgrade") { headers.get(header::UPGRADE).cloned() } else { None };
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    upgrade
}

pub(super) fn ask_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
}

/// Makes `Content-Length` true of a body that a policy may have replaced. A false one would let the rest of the body
/// pass for a second message.
pub(super) fn mend_length(headers: &mut HeaderMap, body: &Body) {
    match body.size_hint().exact() {
        Some(0) if !headers.contains_key(header::CONTENT_LENGTH) => None,
        Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
        None => headers.remove(header::CONTENT_LENGTH),
    };
}

pub(super) fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

/// Whether an absolute URI asks for TLS, and its host and port as written.
pub(super) fn destination(uri: &Uri) -> Option<(bool, &str, u16)> {
    let tls = match uri.scheme_str()? {
        "http" | "ws" => false,
        "https" | "wss" => true,
        _ => return None,
    };
    let (host, port) = split_authority(uri.authority()?.as_str(), default_port(tls))?;
    Some((tls, host, port))
}

/// A port that is there but is no number is an error, where `Uri` would take it for absent.
pub(super) fn split_authority(authority: &str, default_port: u16) -> Option<(&str, u16)> {
    let authority = authority.rsplit_once('@').map_or(authority, |(_, rest)| rest);
    match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => Some((host, port.parse().ok()?)),
        None => Some((authority, default_port)),
    }
}

/// Whether a `Host` header or a URI's authority means this endpoint.
pub(super) fn names(authority: &str, to: &Endpoint) -> bool {
    let named = split_authority(authority, to.port).and_then(|(host, port)| endpoint(host, port).ok());
    !authority.contains('@') && named.as_ref() == Some(to)
}

pub(super) fn absolute_uri(tls: bool, to: &Endpoint, path: &str, query: Option<&str>) -> Option<Uri> {
    let scheme = if tls { "https" } else { "http" };
    let mark = if query.is_some() { "?" } else { "" };
    format!("{scheme}://{to}{path}{mark}{}", query.unwrap_or_default()).parse().ok()
}
