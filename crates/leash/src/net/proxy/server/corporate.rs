//! The owner's own upstream proxy. Neither its address nor its credentials appear in anything a command can see.

use std::ffi::OsString;
use std::io;

use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::no_proxy::NoProxy;
use crate::net::host::{Endpoint, Host};

const MAX_REPLY: usize = 16 * 1024;

/// The proxy settings of leash's own environment.
pub(super) struct Corporate {
    proxies: Matcher,
    exempt: NoProxy,
}

/// The proxy that applies to one connection.
pub(super) struct Hop(Intercept);

impl Corporate {
    pub(super) fn new(host_env: &[(OsString, OsString)]) -> Self {
        let exactly = |name: &str| host_env.iter().find(|(key, value)| key == name && !value.is_empty())?.1.to_str();
        let get = |name: &str| exactly(name).or_else(|| exactly(&name.to_ascii_uppercase())).unwrap_or_default();
        let settings = Matcher::builder().http(get("http_proxy")).https(get("https_proxy")).all(get("all_proxy"));
        Self { proxies: settings.build(), exempt: NoProxy::parse(get("no_proxy")) }
    }

    /// The proxy for a plain HTTP request, or else for a tunnel. This machine's loopback is never behind it.
    pub(super) fn hop(&self, to: &Endpoint, plain: bool) -> Option<Hop> {
        let is_loopback = to.host.is_localhost() || matches!(to.host, Host::Address(address) if address.is_loopback());
        if is_loopback || self.exempt.covers(to) {
            return None;
        }
        let scheme = if plain { "http" } else { "https" };
        self.proxies.intercept(&format!("{scheme}://{to}/").parse().ok()?).map(Hop)
    }
}

impl Hop {
    pub(super) fn authorization(&self) -> Option<&HeaderValue> {
        self.0.basic_auth()
    }

    pub(super) async fn connect(&self) -> io::Result<TcpStream> {
        let uri = self.0.uri();
        let (Some("http"), Some(host)) = (uri.scheme_str(), uri.host()) else {
            return Err(io::Error::other("leash's upstream proxy must be an http:// URL; change it, or set NO_PROXY"));
        };
        TcpStream::connect((host.trim_matches(['[', ']']), uri.port_u16().unwrap_or(80)))
            .await
            .map_err(|error| io::Error::new(error.kind(), format!("the upstream proxy is unreachable: {error}")))
    }

    pub(super) async fn tunnel(&self, to: &Endpoint) -> io::Result<TcpStream> {
        let mut stream = self.connect().await?;
        let mut request = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n").into_bytes();
        if let Some(credentials) = self.authorization() {
            request.extend([b"Proxy-Authorization: ", credentials.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        stream.write_all(&request).await?;
        match read_status(&mut stream).await? {
            200..300 => Ok(stream),
            status => Err(rejected(status)),
        }
    }
}

pub(super) fn rejected(status: u16) -> io::Error {
    let advice = if status == 407 { "; check the credentials in leash's own proxy variables" } else { "" };
    io::Error::other(format!("the upstream proxy answered {status}{advice}"))
}

/// Takes the reply's head and not a byte more, since the server behind the tunnel may speak first.
async fn read_status(stream: &mut TcpStream) -> io::Result<u16> {
    let mut head = Vec::new();
    let mut chunk = [0; 1024];
    while head.len() < MAX_REPLY {
        let seen = stream.peek(&mut chunk).await?;
        let before = head.len();
        head.extend(&chunk[..seen]);
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut reply = httparse::Response::new(&mut headers);
        match (reply.parse(&head), reply.code) {
            (Ok(httparse::Status::Complete(end)), Some(status)) => {
                stream.read_exact(&mut chunk[..end - before]).await?;
                return Ok(status);
            }
            (Ok(httparse::Status::Partial), _) if seen > 0 => stream.read_exact(&mut chunk[..seen]).await?,
            _ => break,
        };
    }
    Err(io::Error::other("the upstream proxy did not answer in HTTP"))
}
