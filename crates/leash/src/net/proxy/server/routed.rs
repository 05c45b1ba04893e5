//! A routed host's side of the proxy: it ends the tunnel here, so that the policy sees every request.

use std::io;
use std::sync::Arc;

use envelope_types::Denial;
use hyper::body::Incoming;
use hyper::header::{HOST, UPGRADE};
use hyper::{HeaderMap, Method, Request, StatusCode};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::LazyConfigAcceptor;

use super::tls::PROTOCOLS;
use super::{Visit, headers, http1, route};
use crate::net::host::{Endpoint, Host};
use crate::net::rules::{endpoint, only_through, refusal};
use crate::net::{Body, RouteRequest, RouteResponse, normalize_path};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;
const DISTRUST: &str = "the program broke off the TLS handshake, as one does that does not trust the sandbox's \
    certificate authority. One with roots of its own, such as Java, must be given the last certificate in $SSL_CERT_FILE";
const NO_UPGRADE: &str = "a route carries no WebSocket or other switched protocol, so it went on without its Upgrade";

pub(super) async fn serve_tunnel(
    visit: Arc<Visit>,
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    to: Endpoint,
) -> io::Result<()> {
    let Some(route) = visit.rules.route_for(&to).and_then(route::handler) else { return Ok(()) };
    let mut client = BufReader::new(client);
    let tls = visit.in_time(client.fill_buf()).await?.first() == Some(&HANDSHAKE);
    let answer = |request| answer(&visit, request, &to, tls);
    let served = if tls {
        let hello = visit.in_time(LazyConfigAcceptor::new(rustls::server::Acceptor::default(), client)).await?;
        let other = |name: &&str| Host::parse(name).as_ref() != Some(&to.host);
        if let Some(name) = hello.client_hello().server_name().filter(other) {
            let policy = route.name();
            visit.record(refusal(&to, format!("The policy {policy} needs the TLS name to be this host, not {name}.")));
            return Ok(());
        }
        if hello.client_hello().alpn().is_some_and(|mut offered| offered.all(|name| !PROTOCOLS.contains(&name))) {
            let problem = "the program offers only HTTP/2 or another protocol, and a route speaks HTTP/1.1";
            visit.record(unfit(route.name(), &to, problem));
        }
        let handshake = visit.in_time(hello.into_stream(visit.proxy.tls.server_config(&to.host)?)).await;
        let client = handshake.inspect_err(|error| {
            if is_distrust(error) {
                visit.record(unfit(route.name(), &to, DISTRUST));
            }
        })?;
        http1::serve_with(&visit, client, answer).await
    } else {
        http1::serve_with(&visit, client, answer).await
    };
    if let Some(error) = served.as_ref().err().filter(|error| error.is_parse()) {
        let mut denial = only_through(&to, route.name());
        denial.reason += &format!(" What the program sent is not well-formed HTTP/1.1: {error}.");
        visit.record(denial);
    }
    served.map_err(io::Error::other)
}

/// Whether the client ended a handshake that the proxy went along with. Not every client sends an alert first.
fn is_distrust(error: &io::Error) -> bool {
    use rustls::Error::{NoApplicationProtocol, PeerIncompatible};
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    error.kind() != io::ErrorKind::TimedOut && !matches!(cause, Some(NoApplicationProtocol | PeerIncompatible(_)))
}

/// Whether the client needs another protocol. An offer of `h2c`, which Java makes by default, is one that it can do
/// without.
fn needs_upgrade(fields: &HeaderMap) -> bool {
    fields.get_all(UPGRADE).iter().any(|protocol| protocol != "h2c")
}

/// Holds a request to the promises that [`crate::net::Route`] makes, and hands it to the policy.
pub(super) async fn answer(visit: &Visit, mut request: Request<Incoming>, to: &Endpoint, tls: bool) -> RouteResponse {
    let Some(route) = visit.rules.route_for(to).and_then(route::handler) else {
        return RouteResponse::message(StatusCode::BAD_GATEWAY, "this host has no route");
    };
    if needs_upgrade(request.headers()) {
        if route.expects_upgrades() {
            return RouteResponse::message(StatusCode::UPGRADE_REQUIRED, "a route carries no WebSocket");
        }
        visit.record(refusal(to, format!("The policy {} cannot take this request whole: {NO_UPGRADE}.", route.name())));
    }
    if let Err((status, problem)) = prepare(&mut request, to, tls) {
        return RouteResponse::refusal(status, unfit(route.name(), to, &problem));
    }
    let asks_for_head = request.method() == Method::HEAD;
    let call = RouteRequest {
        request: request.map(Body::new),
        host: to.host.to_string(),
        port: to.port,
        remote_addr: visit.peer,
    };
    let RouteResponse { response, denial } = route.handle(call, visit.upstream.for_policy(route.name())).await;

    let (mut head, body) = response.into_parts();
    headers::strip_hop_by_hop(&mut head.headers);
    // These two describe a body that they do not carry.
    if !asks_for_head && head.status != StatusCode::NOT_MODIFIED {
        headers::mend_length(&mut head.headers, &body);
    }
    RouteResponse { response: hyper::Response::from_parts(head, body), denial }
}

/// Holds a request's head to what the proxy asks before `policy` sees it, and drops its hop-by-hop headers.
///
/// It is for those who try a [`Route`](crate::net::Route) without the proxy. The error is what a program would get.
pub fn admit_routed(
    policy: &str,
    (host, port, tls): (&str, u16, bool),
    method: &Method,
    headers: &mut HeaderMap,
) -> Result<(), (StatusCode, Box<Denial>)> {
    let to = endpoint(host, port).map_err(|denial| (StatusCode::FORBIDDEN, denial))?;
    admit(method, headers, None, &to, tls).map_err(|(status, problem)| (status, unfit(policy, &to, &problem).into()))
}

fn unfit(policy: &str, to: &Endpoint, problem: &str) -> Denial {
    refusal(to, format!("The policy {policy} cannot take this request: {problem}."))
}

/// A status, and a clause that says why.
type Problem = (StatusCode, String);

fn bad(problem: &str) -> Problem {
    (StatusCode::BAD_REQUEST, problem.to_owned())
}

fn admit(
    method: &Method,
    fields: &mut HeaderMap,
    in_uri: Option<&str>,
    to: &Endpoint,
    tls: bool,
) -> Result<(), Problem> {
    if method == Method::CONNECT {
        return Err(bad("it asks for a tunnel inside the tunnel"));
    }
    if !tls && to.port == 443 {
        return Err(bad("it is plain HTTP to port 443, which would send the policy's credentials unencrypted"));
    }
    let in_headers = fields.get_all(HOST).iter().map(|host| host.to_str().unwrap_or_default());
    if !in_headers.chain(in_uri).all(|authority| headers::names(authority, to)) {
        return Err((StatusCode::MISDIRECTED_REQUEST, "its Host header or its URL names another host".to_owned()));
    }
    if headers::has_coded_body(fields) {
        return Err((StatusCode::NOT_IMPLEMENTED, headers::CODED_REQUEST.to_owned()));
    }
    headers::strip_hop_by_hop(fields);
    Ok(())
}

fn prepare(request: &mut Request<Incoming>, to: &Endpoint, tls: bool) -> Result<(), Problem> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let in_uri = uri.host().map(|host| format!("{host}:{}", uri.port_u16().unwrap_or(headers::default_port(tls))));
    admit(&method, request.headers_mut(), in_uri.as_deref(), to, tls)?;
    let path = normalize_path(uri.path()).map_err(|error| bad(&error.to_string()))?;
    *request.uri_mut() =
        headers::absolute_uri(tls, to, &path, uri.query()).ok_or_else(|| bad("its URL is too long"))?;
    Ok(())
}
