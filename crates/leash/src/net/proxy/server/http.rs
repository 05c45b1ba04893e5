//! The HTTP side of the proxy: forwarded requests, switched protocols and CONNECT.

use std::io;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;

use super::http1::serve_with;
use super::upstream::SendError;
use super::{Visit, headers, inside, relay, routed};
use crate::net::rules::refusal;
use crate::net::{Body, RouteResponse};

pub(super) async fn serve(visit: Arc<Visit>, client: TcpStream) -> io::Result<()> {
    serve_with(&visit, client, |request| answer(visit.clone(), request)).await.map_err(io::Error::other)
}

async fn answer(visit: Arc<Visit>, request: Request<Incoming>) -> RouteResponse {
    let answered = match *request.method() {
        Method::CONNECT => connect(visit, request).await,
        _ => forward(visit, request).await,
    };
    answered.unwrap_or_else(RouteResponse::from)
}

async fn connect(visit: Arc<Visit>, mut request: Request<Incoming>) -> Result<RouteResponse, SendError> {
    let authority = request.uri().authority().and_then(|authority| headers::split_authority(authority.as_str(), 443));
    let (host, port) = authority.ok_or(SendError::Invalid("CONNECT needs a host and a port"))?;
    let to = visit.meant(host, port).map_err(SendError::Refused)?;
    let server = match visit.rules.route_for(&to) {
        Some(_) => None,
        None => Some(visit.open(&to).await.map_err(|error| SendError::dialing(&to, error))?),
    };
    let switched = upgrade::on(&mut request);
    visit.tasks.clone().spawn(async move {
        let Ok(client) = switched.await else { return };
        // From here on a failure can only be told by closing.
        let _ = match server {
            Some(server) => tunnel(client, server).await,
            None => routed::serve_tunnel(visit, TokioIo::new(client), to).await,
        };
    });
    Ok(RouteResponse::new(Response::default()))
}

async fn tunnel(client: upgrade::Upgraded, mut server: TcpStream) -> io::Result<()> {
    let client = client.downcast::<TokioIo<TcpStream>>().map_err(|_| io::ErrorKind::Unsupported)?;
    server.write_all(&client.read_buf).await?;
    relay(client.io.into_inner(), server).await;
    Ok(())
}

async fn forward(visit: Arc<Visit>, mut request: Request<Incoming>) -> Result<RouteResponse, SendError> {
    let (tls, host, port) = headers::destination(request.uri())
        .ok_or(SendError::Invalid("this is a proxy: ask for an absolute http:// or https:// URL, or use CONNECT"))?;
    let to = visit.meant(host, port).map_err(SendError::Refused)?;
    if visit.rules.route_for(&to).is_some() {
        return Ok(routed::answer(&visit, request, &to, tls).await);
    }
    if headers::has_coded_body(request.headers()) {
        let reason = format!("The proxy cannot pass this request on: {}.", headers::CODED_REQUEST);
        return Ok(RouteResponse::refusal(StatusCode::NOT_IMPLEMENTED, refusal(&to, reason)));
    }
    let protocol = headers::strip_hop_by_hop(request.headers_mut());
    let client = protocol.is_some().then(|| upgrade::on(&mut request));
    let own_server = if tls { None } else { inside::connect(&visit, &to).await };
    let mut response = match own_server {
        Some(server) => {
            let exchange = async { inside::exchange(&visit, server?, request, protocol).await };
            exchange.await.map_err(|cause| SendError::failed(&to, cause))?
        }
        None => {
            let uri = headers::absolute_uri(tls, &to, request.uri().path(), request.uri().query());
            *request.uri_mut() = uri.ok_or(SendError::Invalid("the request's URL is too long"))?;
            let upstream = visit.way_to(&to).await.map_err(SendError::Refused)?;
            upstream.exchange(request.map(Body::new), protocol).await?
        }
    };
    if let Some(client) = client
        && response.status() == StatusCode::SWITCHING_PROTOCOLS
    {
        visit.tasks.spawn(join(client, upgrade::on(&mut response)));
    }
    Ok(RouteResponse::new(response))
}

async fn join(client: OnUpgrade, server: OnUpgrade) {
    if let Ok((client, server)) = tokio::try_join!(client, server) {
        // Either peer learns of a failure from the close.
        let _ = copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server)).await;
    }
}
