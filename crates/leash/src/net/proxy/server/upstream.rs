//! Sends HTTP requests out under the rules, over kept-alive connections.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use envelope_types::Denial;
use hyper::body::Body as _;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION, TRANSFER_ENCODING};
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioTimer;

use self::connector::Connector;
use super::tasks::Tasks;
use super::{DialError, Proxy, corporate, expect, headers};
use crate::net::host::Endpoint;
use crate::net::rules::{endpoint, only_through, refusal};
use crate::net::{Body, NetRules, RouteResponse};

mod connector;

const POOL_IDLE: Duration = Duration::from_secs(30);
const POOL_PER_HOST: usize = 32;

/// Sends requests to the hosts that a [`NetRules`] allows. Clones share one pool of connections.
///
/// The server's certificate is always verified, and a redirect is handed back, never followed. There is no limit on
/// how long a server may take to answer: drop the future to give up. It needs a tokio runtime.
#[derive(Clone)]
pub struct Upstream {
    shared: Arc<Shared>,
    policy: Option<Arc<str>>,
}

struct Shared {
    proxy: Arc<Proxy>,
    rules: Arc<NetRules>,
    client: Client<Connector, Body>,
}

/// Why a request got no response.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The rules do not allow the host, and nothing was sent.
    #[error("refused {}. {}", .0.target, .0.reason)]
    Refused(Box<Denial>),
    /// The request cannot be sent as it is.
    #[error("{0}")]
    Invalid(&'static str),
    /// The look-up, the connection, TLS or the exchange failed.
    #[error("cannot reach {target}: {cause}")]
    Failed {
        /// The host and port.
        target: String,
        /// What went wrong.
        cause: io::Error,
    },
}

impl Upstream {
    /// A sender that reaches allowed hosts and no routed one. It uses this process's own proxy and CA variables.
    pub fn new(rules: impl Into<Arc<NetRules>>) -> Self {
        Self::for_host(rules, &crate::Host::current())
    }

    /// As [`new`](Self::new), with the proxy and CA variables of `host`.
    pub fn for_host(rules: impl Into<Arc<NetRules>>, host: &crate::Host) -> Self {
        Self::with(Arc::new(Proxy::new(host.vars())), rules.into(), Tasks::default())
    }

    pub(super) fn with(proxy: Arc<Proxy>, rules: Arc<NetRules>, tasks: Tasks) -> Self {
        let client = Client::builder(tasks)
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE)
            .pool_max_idle_per_host(POOL_PER_HOST)
            .http1_preserve_header_case(true)
            .http1_title_case_headers(true)
            .http1_max_headers(headers::MAX_HEADERS)
            // RFC 9112, sections 5.1 and 5.2: a proxy mends these in a response, and refuses them in a request.
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .build(Connector::new(proxy.clone(), rules.clone()));
        Self { shared: Arc::new(Shared { proxy, rules, client }), policy: None }
    }

    /// A sender that also reaches the hosts routed to the policy of this name, for a request that has just passed
    /// through that policy.
    #[must_use]
    pub fn for_policy(&self, name: &str) -> Self {
        Self { shared: self.shared.clone(), policy: Some(name.into()) }
    }

    /// The rules that it sends under.
    pub fn rules(&self) -> &NetRules {
        &self.shared.rules
    }

    /// Whether a plain HTTP request to this host is sure not to leave the machine: the host is a loopback address,
    /// `localhost` or pinned to one, and no upstream proxy is in the way.
    pub fn stays_on_loopback(&self, host: &str, port: u16) -> bool {
        endpoint(host, port).is_ok_and(|to| {
            let known = self.shared.rules.known_addresses(&to.host);
            known.is_some_and(|addresses| addresses.iter().all(|address| address.is_loopback()))
                && self.shared.proxy.corporate.hop(&to, true).is_none()
        })
    }

    /// Sends one request to the host in its absolute `http` or `https` URI, with its path exactly as given.
    ///
    /// `Host` and the body's framing are set here, and hop-by-hop headers are dropped in both directions.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, SendError> {
        headers::strip_hop_by_hop(request.headers_mut());
        self.exchange(request, None).await
    }

    /// Sends a request that has no hop-by-hop headers, and asks to switch to `protocol` if there is one.
    pub(super) async fn exchange(
        &self,
        request: Request<Body>,
        protocol: Option<HeaderValue>,
    ) -> Result<Response<Body>, SendError> {
        let (mut head, body) = request.into_parts();
        let (tls, host, port) = match headers::destination(&head.uri) {
            Some(destination) if head.method != Method::CONNECT => destination,
            _ => {
                return Err(SendError::Invalid(
                    "a request needs an absolute http:// or https:// URL, and cannot be CONNECT",
                ));
            }
        };
        let to = endpoint(host, port).map_err(SendError::Refused)?;
        self.check(&to, tls).map_err(SendError::Refused)?;

        let unusable = || SendError::Invalid("the request's URL is too long");
        head.uri = headers::absolute_uri(tls, &to, head.uri.path(), head.uri.query()).ok_or_else(unusable)?;
        head.version = Version::HTTP_11;
        let host = if port == headers::default_port(tls) { to.host.to_string() } else { to.to_string() };
        head.headers.insert(HOST, HeaderValue::try_from(host).map_err(|_| unusable())?);
        headers::mend_length(&mut head.headers, &body);
        if body.size_hint().exact().is_none() {
            head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let asked_to_switch = protocol.is_some();
        if let Some(protocol) = protocol {
            headers::ask_upgrade(&mut head.headers, protocol);
        }
        let hop = if tls { None } else { self.shared.proxy.corporate.hop(&to, true) };
        if let Some(credentials) = hop.as_ref().and_then(corporate::Hop::authorization) {
            if head.method.as_str().eq_ignore_ascii_case("TRACE") {
                let reason = "TRACE would echo the credentials of the upstream proxy.";
                return Err(SendError::Refused(refusal(&to, reason).into()));
            }
            head.headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }

        let sent = self.shared.client.request(expect::pass_on(Request::from_parts(head, body))).await;
        let mut response = sent.map_err(|error| SendError::sending(&to, &error))?;
        let switched =
            headers::strip_response(response.headers_mut()).map_err(|cause| SendError::failed(&to, cause))?;
        match (response.status(), switched) {
            (StatusCode::SWITCHING_PROTOCOLS, Some(protocol)) if asked_to_switch => {
                headers::ask_upgrade(response.headers_mut(), protocol);
            }
            (StatusCode::SWITCHING_PROTOCOLS, _) => {
                return Err(SendError::failed(&to, io::Error::other("the server switched protocols unasked")));
            }
            (status @ StatusCode::PROXY_AUTHENTICATION_REQUIRED, _) if hop.is_some() => {
                return Err(SendError::failed(&to, corporate::rejected(status.as_u16())));
            }
            _ => {}
        }
        Ok(response.map(Body::new))
    }

    /// Runs for each request, since a pooled connection may have been opened for a policy.
    fn check(&self, to: &Endpoint, tls: bool) -> Result<(), Box<Denial>> {
        match self.shared.rules.route_for(to) {
            Some(route) if self.policy.as_deref() != Some(route.policy.as_str()) => {
                Err(only_through(to, &route.policy).into())
            }
            Some(_) if !tls && to.port == 443 => Err(refusal(to, "A routed host takes only HTTPS on port 443.").into()),
            _ => self.shared.rules.rule_for(to).map(drop),
        }
    }
}

impl std::fmt::Debug for Upstream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Upstream").field("rules", self.rules()).field("policy", &self.policy).finish()
    }
}

impl SendError {
    pub(super) fn failed(to: &Endpoint, cause: io::Error) -> Self {
        Self::Failed { target: to.to_string(), cause }
    }

    pub(super) fn dialing(to: &Endpoint, error: DialError) -> Self {
        match error {
            DialError::Refused(denial) => Self::Refused(denial.into()),
            DialError::Io(cause) => Self::failed(to, cause),
        }
    }

    /// Digs the real cause out of the client's wrappers.
    fn sending(to: &Endpoint, mut error: &(dyn Error + 'static)) -> Self {
        loop {
            match (error.downcast_ref(), error.source()) {
                (Some(DialError::Refused(denial)), _) => return Self::Refused(denial.clone().into()),
                (Some(DialError::Io(cause)), _) => {
                    return Self::failed(to, io::Error::new(cause.kind(), cause.to_string()));
                }
                (None, Some(source)) => error = source,
                (None, None) => return Self::failed(to, io::Error::other(error.to_string())),
            }
        }
    }
}

impl From<SendError> for RouteResponse {
    /// 403 with the denial, 400, 502 or 504.
    fn from(error: SendError) -> Self {
        let status = match error {
            SendError::Refused(denial) => return Self::refusal(StatusCode::FORBIDDEN, *denial),
            SendError::Invalid(_) => StatusCode::BAD_REQUEST,
            SendError::Failed { ref cause, .. } if cause.kind() == io::ErrorKind::TimedOut => {
                StatusCode::GATEWAY_TIMEOUT
            }
            SendError::Failed { .. } => StatusCode::BAD_GATEWAY,
        };
        Self::message(status, &error.to_string())
    }
}
