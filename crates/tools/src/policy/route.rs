//! A stored policy as the route of a confined command's requests.

use std::sync::Arc;

use leash::net::http::{self, StatusCode};
use leash::net::{Route, RouteFuture, RouteRequest, RouteResponse, Upstream};

use super::engine::Walk;
use super::graph::Graph;
use super::http::exchange::{Exchange, Payload, Request, Response};
use super::nodes::SharedState;
use crate::offload;

#[derive(Clone)]
pub(crate) struct PolicyRoute {
    pub(crate) name: String,
    pub(crate) graph: Arc<Graph>,
    pub(crate) shared_state: SharedState,
}

impl Route for PolicyRoute {
    fn name(&self) -> &str {
        &self.name
    }

    fn handle(&self, call: RouteRequest, upstream: Upstream) -> RouteFuture<'_> {
        let route = self.clone();
        let answer = async move { route.answer(call, upstream).await };
        if !self.graph.needs_own_thread() {
            return Box::pin(answer);
        }
        Box::pin(async move {
            offload::run(answer).await.unwrap_or_else(|error| {
                let text = format!("the policy {} could not be run: {error}", self.name);
                RouteResponse::message(StatusCode::INTERNAL_SERVER_ERROR, &text)
            })
        })
    }
}

impl PolicyRoute {
    async fn answer(&self, call: RouteRequest, upstream: Upstream) -> RouteResponse {
        let mut exchange = Exchange::new(request_of(call));
        let walk = Walk {
            graph: &self.graph,
            policy: Some(&self.name),
            upstream: &upstream,
            shared_state: &self.shared_state,
        };
        walk.run(&mut exchange, None).await;
        let denial = exchange.denial.take();
        denial.into_iter().fold(self.response_of(exchange), RouteResponse::with_denial)
    }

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
