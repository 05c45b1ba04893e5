//! The `upstream` node: the one place where a credential enters a request, and where its echo is removed.

use std::time::Duration;

use http_body::Body as _;
use leash::net::http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH};
use leash::net::http::{self, HeaderValue, StatusCode};
use leash::net::{Body, SendError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Build, Context, DENIED, Exit, Failure, NodeType, Refusal};
use crate::policy::REDACTED;
use crate::policy::http::exchange::{Exchange, Payload, Response};
use crate::policy::secrets::scrub::Scrubber;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendUpstream {
    /// How long the server may take to begin its answer, in milliseconds. Default: as long as the program waits.
    #[schemars(range(min = 1))]
    timeout_ms: Option<u32>,
}

impl NodeType for SendUpstream {
    type Config = Self;
    const NAME: &str = "upstream";
    const ABOUT: &str = "Sends the request on to its host, if the grant allows that. Redirects are handed back.";
    const OUTCOMES: &[&str] = &[DENIED];

    fn build(config: Self, build: &mut Build<'_>) -> Option<Self> {
        build.needs.sends_request = true;
        Some(config)
    }

    async fn run(&self, exchange: &mut Exchange, context: &Context<'_>) -> Result<Exit, Failure> {
        let mut scrubber = Scrubber::default();
        exchange.attached.iter().flat_map(|attached| &attached.echoes).for_each(|echo| scrubber.add(echo));
        let has_secrets = !exchange.attached.is_empty();
        let mut request = outgoing(exchange)?;
        if has_secrets || context.reads_response {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let sending = context.upstream.send(request);
        let sent = match self.timeout_ms.map(|millis| Duration::from_millis(millis.into())) {
            None => sending.await,
            Some(limit) => tokio::time::timeout(limit, sending).await.map_err(|_| {
                let text = format!("{} did not answer within {} ms", exchange.request.target(), limit.as_millis());
                Failure::remote("timeout", text).with_status(StatusCode::GATEWAY_TIMEOUT)
            })?,
        };
        let (head, mut body) = match sent {
            Ok(response) => response.into_parts(),
            Err(SendError::Refused(denial)) => {
                let mut refusal = Refusal::new(StatusCode::FORBIDDEN, &denial.reason);
                refusal.by_grant = Some(*denial);
                return Ok(Exit::Refused(DENIED, refusal));
            }
            Err(error) => return Err(Failure::remote("upstream_failed", scrubber.text(&error.to_string()))),
        };
        // The server's reason phrase stays behind with the rest of the head, since it could hold an echo too.
        let mut response = Response { status: head.status, headers: head.headers, body: Payload::Gone };
        if has_secrets {
            if response.is_compressed() && !body.is_end_stream() {
                let text = "the server compressed its response unasked, so it cannot be checked for the credential";
                return Err(Failure::new("compressed", text).with_status(StatusCode::BAD_GATEWAY));
            }
            if !body.is_end_stream() {
                response.headers.remove(CONTENT_LENGTH);
            }
            scrubber.headers(&mut response.headers);
            body = scrubber.stream(body);
        }
        response.body = Payload::Streaming(body);
        exchange.answer(response);
        // Whatever stood in its way before, the request has gone through.
        exchange.denial = None;
        Ok(Exit::Success)
    }
}

fn outgoing(exchange: &mut Exchange) -> Result<http::Request<Body>, Failure> {
    let request = &mut exchange.request;
    let query = request.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
    let uri = format!("{}://{}{}{query}", request.scheme(), request.target(), request.path);
    let mut headers = request.headers.clone();
    // It names headers to drop on the way, which could be those that the policy added.
    headers.remove(CONNECTION);
    for attached in
        exchange.attached.iter().filter(|it| request.headers.get(&it.header).is_some_and(|it| it == REDACTED))
    {
        headers.insert(&attached.header, attached.value.clone());
    }
    let built = http::Request::builder().method(&request.method).uri(uri).body(request.body.take("request")?);
    let mut outgoing = built.map_err(|error| Failure::new("invalid_request", format!("cannot send it: {error}")))?;
    *outgoing.headers_mut() = headers;
    Ok(outgoing)
}
