//! The seam between the proxy and whatever decides a routed host's requests.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

use envelope_types::{Denial, DenialKind};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};

use super::api::{Body, Upstream};
use crate::net::rules::{HostRule, NetRules, Routed};

/// What [`Route::handle`] returns.
pub type RouteFuture<'a> = Pin<Box<dyn Future<Output = RouteResponse> + Send + 'a>>;

/// A policy for the HTTP requests to a host. Attach one with [`NetRules::route`].
///
/// The proxy ends TLS itself for a routed host, and lets nothing but HTTP through. Before a request gets here,
///
/// - its `Host` header, its TLS name and its tunnel's target have been found to agree;
/// - its URI is absolute, with the canonical host, an explicit port and a [normalized](crate::net::normalize_path) path, and
///   its scheme is `https` exactly when the program asked for TLS. Plain HTTP to port 443 has been refused;
/// - hop-by-hop headers are gone, `Upgrade` among them: a switched connection would escape the policy.
///
/// The route answers by itself or through [`Upstream::send`]. Bodies stream both ways unless it reads them; if it
/// replaces one, the proxy mends `Content-Length`. The future is dropped when the command ends. It runs on the
/// supervisor's runtime, so it must not block.
///
/// ```
/// use leash::net::{Route, RouteFuture, RouteRequest, RouteResponse, Upstream, http::StatusCode};
///
/// struct GetOnly;
///
/// impl Route for GetOnly {
///     fn name(&self) -> &str {
///         "get-only"
///     }
///
///     fn handle(&self, call: RouteRequest, upstream: Upstream) -> RouteFuture<'_> {
///         Box::pin(async move {
///             if call.request.method() != "GET" {
///                 return RouteResponse::refusal(StatusCode::FORBIDDEN, call.denial("The policy get-only allows only GET."));
///             }
///             upstream.send(call.request).await.map_or_else(RouteResponse::from, RouteResponse::new)
///         })
///     }
/// }
/// ```
pub trait Route: Send + Sync {
    /// The policy's name. It appears in refusals, and an [`Upstream`] reaches a routed host only under this name.
    fn name(&self) -> &str;

    /// Whether its programs try a WebSocket first, and go on without. Such a request then gets 426, which is no denial.
    fn expects_upgrades(&self) -> bool {
        false
    }

    /// Answers one request.
    fn handle(&self, call: RouteRequest, upstream: Upstream) -> RouteFuture<'_>;
}

impl NetRules {
    /// Allows what the rule covers, through `route` only. A route outranks every plain rule; among routes the narrowest
    /// wins, and then the last.
    pub fn route(&mut self, rule: HostRule, route: Arc<dyn Route>) {
        self.add_route(Routed { rule, policy: route.name().to_owned(), handler: Arc::new(route) });
    }
}

/// The route that [`NetRules::route`] stored.
pub(super) fn handler(routed: &Routed) -> Option<&Arc<dyn Route>> {
    routed.handler.downcast_ref()
}

/// A request for a routed host.
#[derive(Debug)]
#[non_exhaustive]
pub struct RouteRequest {
    /// The request, ready for [`Upstream::send`] as it is.
    pub request: Request<Body>,
    /// The canonical host; an IPv6 address is in brackets.
    pub host: String,
    /// The port.
    pub port: u16,
    /// The program's end of its connection to the proxy.
    pub remote_addr: SocketAddr,
}

impl RouteRequest {
    /// A denial of this request's host and port. The proxy adds the program's name.
    pub fn denial(&self, reason: impl Into<String>) -> Denial {
        Denial::new(DenialKind::Net, format!("{}:{}", self.host, self.port), reason)
    }
}

/// A route's answer.
#[derive(Debug)]
#[non_exhaustive]
pub struct RouteResponse {
    /// What the program receives.
    pub response: Response<Body>,
    /// What the command's envelope lists, if the request was refused.
    pub denial: Option<Denial>,
}

impl RouteResponse {
    /// An answer that is no refusal.
    pub fn new(response: Response<Body>) -> Self {
        Self { response, denial: None }
    }

    /// Records a refusal along with the answer.
    #[must_use]
    pub fn with_denial(self, denial: Denial) -> Self {
        Self { denial: Some(denial), ..self }
    }

    /// A refusal whose body explains it in plain text.
    pub fn refusal(status: StatusCode, denial: Denial) -> Self {
        let remedy = denial.remedy.as_ref().map(|flag| format!(" The owner can allow it with {flag}"));
        let text = format!("refused {}. {}{}", denial.target, denial.reason, remedy.unwrap_or_default());
        Self::message(status, &text).with_denial(denial)
    }

    /// An answer from leash itself, in plain text, that is no refusal.
    pub fn message(status: StatusCode, text: &str) -> Self {
        let mut response = Response::new(Body::full(format!("leash: {text}\n")));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        Self::new(response)
    }
}
