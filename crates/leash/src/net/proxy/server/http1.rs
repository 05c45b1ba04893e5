//! Serving HTTP/1 on one connection.

use std::convert::Infallible;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Visit, headers};
use crate::net::RouteResponse;

/// Serves HTTP/1 on a connection, within the limits, and records each refusal before it is sent.
pub(super) async fn serve_with<F: Future<Output = RouteResponse> + Send>(
    visit: &Visit,
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    answer: impl Fn(Request<Incoming>) -> F + Send + Sync,
) -> hyper::Result<()> {
    let service = service_fn(|request: Request<Incoming>| {
        let pending = (!headers::is_oversized(&request)).then(|| answer(request));
        async move {
            let RouteResponse { mut response, denial } = match pending {
                Some(pending) => pending.await,
                None => {
                    let text = format!("the request's head is over the limit of {} bytes", headers::MAX_HEAD);
                    RouteResponse::message(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, &text)
                }
            };
            if let Some(denial) = denial {
                visit.record(denial);
            }
            // The server's version is about its own connection, not this one.
            *response.version_mut() = Version::HTTP_11;
            Ok::<_, Infallible>(response)
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(visit.proxy.patience);
    server.half_close(true).preserve_header_case(true).auto_date_header(false).max_headers(headers::MAX_HEADERS);
    server.serve_connection(TokioIo::new(client), service).with_upgrades().await
}
