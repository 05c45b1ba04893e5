//! The way back to the sandbox's own servers, for the loopback names and addresses that `no_proxy` cannot list.
//!
//! It shares no connection with [`Upstream`](super::Upstream), so nothing that a policy sends can end up here.

use std::io;

use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue};
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::dial::CONNECT_TIMEOUT;
use super::{Visit, expect, headers};
use crate::net::Body;
use crate::net::host::Endpoint;

/// `None` if the endpoint is for the rules to decide.
pub(super) async fn connect(visit: &Visit, to: &Endpoint) -> Option<io::Result<TcpStream>> {
    let found = visit.caller.own_server(to)?;
    let connecting = async {
        let (socket, address) = found?;
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, socket.connect(address)).await??;
        stream.set_nodelay(true).map(|()| stream)
    };
    Some(connecting.await)
}

/// Sends a request that has no hop-by-hop headers, and asks to switch to `protocol` if there is one.
pub(super) async fn exchange(
    visit: &Visit,
    server: TcpStream,
    mut request: Request<Incoming>,
    protocol: Option<HeaderValue>,
) -> io::Result<Response<Body>> {
    let uri = std::mem::take(request.uri_mut());
    if let Some(host) = uri.authority().and_then(|authority| HeaderValue::try_from(authority.as_str()).ok()) {
        request.headers_mut().entry(HOST).or_insert(host);
    }
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = format!("{}{query}", uri.path()).parse().map_err(io::Error::other)?;
    *request.version_mut() = Version::HTTP_11;
    if let Some(protocol) = protocol {
        headers::ask_upgrade(request.headers_mut(), protocol);
    }
    let handshake = http1::Builder::new()
        .preserve_header_case(true)
        .max_headers(headers::MAX_HEADERS)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(TokioIo::new(server));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    // Its failure shows in the response or its body.
    visit.tasks.spawn(async move { drop(connection.with_upgrades().await) });
    let mut response = sender.send_request(expect::pass_on(request.map(Body::new))).await.map_err(io::Error::other)?;
    let switched = headers::strip_response(response.headers_mut())?;
    if let Some(protocol) = switched
        && response.status() == StatusCode::SWITCHING_PROTOCOLS
    {
        headers::ask_upgrade(response.headers_mut(), protocol);
    }
    Ok(response.map(Body::new))
}
