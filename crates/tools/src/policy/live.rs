//! A stored policy as the route of a confined command's requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use leash::Sandbox;
use leash::net::http::{self, StatusCode};
use leash::net::{Route, RouteFuture, RouteRequest, RouteResponse, Upstream};
use tokio::sync::Semaphore;

use super::engine::Walk;
use super::exchange::{Exchange, Payload, Request, Response};
use super::graph::Graph;
use super::nodes::Bucket;

/// A node's command may itself call the routed host, so their number must be bounded.
const MAX_COMMANDS: usize = 32;

/// What nodes keep between requests. It outlasts the grant, so that a reload refills no counter.
#[derive(Debug, Clone)]
pub(crate) struct Live {
    /// By policy and node.
    pub(super) buckets: Arc<Mutex<HashMap<(String, String), Bucket>>>,
    /// Weak, since the sandbox's grant holds the routes.
    sandbox: Weak<OnceLock<Sandbox>>,
    pub(super) command_slots: Arc<Semaphore>,
}

impl Live {
    /// `command` nodes run in `sandbox` once it is set, and while its owner keeps it.
    pub(crate) fn new(sandbox: Weak<OnceLock<Sandbox>>) -> Self {
        Self { buckets: Arc::default(), sandbox, command_slots: Arc::new(Semaphore::new(MAX_COMMANDS)) }
    }

    pub(super) fn sandbox(&self) -> Option<Sandbox> {
        self.sandbox.upgrade()?.get().cloned()
    }
}

pub(super) struct PolicyRoute {
    pub(super) name: String,
    pub(super) graph: Arc<Graph>,
    pub(super) live: Live,
}

impl Route for PolicyRoute {
    fn name(&self) -> &str {
        &self.name
    }

    fn handle(&self, call: RouteRequest, upstream: Upstream) -> RouteFuture<'_> {
        Box::pin(async move {
            let mut exchange = Exchange::new(request_of(call));
            let walk = Walk { graph: &self.graph, policy: Some(&self.name), upstream: &upstream, live: &self.live };
            walk.run(&mut exchange, None).await;
            let denial = exchange.denial.take();
            denial.into_iter().fold(self.response_of(exchange), RouteResponse::with_denial)
        })
    }
}

impl PolicyRoute {
    fn response_of(&self, exchange: Exchange) -> RouteResponse {
        if !exchange.is_answered {
            let text = format!("no node of the policy {} answered; it needs one such as `upstream`", self.name);
            return RouteResponse::message(StatusCode::BAD_GATEWAY, &text);
        }
        let Response { status, headers, mut body } = exchange.response;
        let mut response = match body.take("response") {
            Ok(body) => http::Response::new(body),
            Err(failure) => return RouteResponse::message(StatusCode::BAD_GATEWAY, &failure.message),
        };
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        RouteResponse::new(response)
    }
}

fn request_of(call: RouteRequest) -> Request {
    let (head, body) = call.request.into_parts();
    Request {
        method: head.method,
        is_https: head.uri.scheme_str() == Some("https"),
        host: call.host,
        port: call.port,
        path: head.uri.path().to_owned(),
        query: head.uri.query().map(str::to_owned),
        headers: head.headers,
        body: Payload::Streaming(body),
        remote_addr: call.remote_addr.to_string(),
    }
}
