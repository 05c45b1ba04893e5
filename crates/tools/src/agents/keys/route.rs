//! The route in front of each of a client's APIs. Only the client's own grant has it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use http_body::Body as _;
use leash::net::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH};
use leash::net::http::{HeaderValue, Method, Response, StatusCode};
use leash::net::{Body, Route, RouteFuture, RouteRequest, RouteResponse, Upstream};
use leash::{Host, is_secret_name};

use super::Keys;
use super::renewal::{POLICY, Renewals};
use crate::agents::apis::Apis;
use crate::agents::profile::{PLACEHOLDER, Profile};
use crate::agents::steps::Ledger;
use crate::policy::{Scrubber, encodings};

pub(in crate::agents) struct KeyRoute {
    keys: Keys,
    /// The endpoints that take a key without TLS.
    plain: BTreeSet<String>,
    renewals: Arc<Renewals>,
    ledger: Arc<Ledger>,
}

impl KeyRoute {
    /// With no `profile`, the client holds its login and renews that itself. It adds the sign-in servers to `apis`.
    pub(in crate::agents) fn new(
        keys: Keys,
        profile: Option<&Profile>,
        host: &Host,
        apis: &mut Apis,
        ledger: Arc<Ledger>,
    ) -> Result<Self> {
        let renewals = Renewals::new(profile.map_or(&[], |profile| profile.renewals), host, apis)?.into();
        Ok(Self { keys, plain: apis.select(|endpoint| endpoint.is_plain), renewals, ledger })
    }

    /// Waits until every renewal that has begun is saved.
    pub(in crate::agents) async fn settle(&self) {
        self.renewals.settle().await;
    }

    async fn answer(&self, mut call: RouteRequest, upstream: Upstream) -> RouteResponse {
        let endpoint = format!("{}:{}", call.host, call.port);
        if call.request.uri().scheme_str() != Some("https") && !self.plain.contains(&endpoint) {
            return RouteResponse::refusal(StatusCode::FORBIDDEN, call.denial("This API takes only HTTPS."));
        } else if self.renewals.serves(&endpoint, call.request.uri().path()) {
            return self.renewals.answer(call, &endpoint, &upstream).await;
        } else if call.request.method() == Method::POST {
            // A client turns to its model once its tools have run.
            self.ledger.close_edits().await;
        }
        let (mut echoes, mut has_secret) = (Scrubber::default(), false);
        // A server may log or show any other header.
        for (_, value) in call.request.headers_mut().iter_mut().filter(|(name, _)| is_secret_name(name.as_str())) {
            let Some(text) = value.to_str().ok().filter(|text| text.contains(PLACEHOLDER)) else { continue };
            let (scheme, word) = text.split_at(text.rfind(' ').map_or(0, |at| at + 1));
            let Some(key) = self.keys.behind(word, &endpoint) else { continue };
            let Ok(swapped) = HeaderValue::try_from(format!("{scheme}{key}")) else { continue };
            *value = swapped;
            value.set_sensitive(true);
            let secret = key.rsplit(' ').next().filter(|key| !is_word(key));
            secret.into_iter().flat_map(encodings).for_each(|spelling| echoes.add(&spelling));
            has_secret |= secret.is_some();
        }
        if has_secret {
            call.request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        match upstream.send(call.request).await {
            Ok(response) if has_secret => scrubbed(response, echoes),
            Ok(response) => RouteResponse::new(response),
            Err(error) => error.into(),
        }
    }
}

impl Route for KeyRoute {
    fn name(&self) -> &str {
        POLICY
    }

    fn expects_upgrades(&self) -> bool {
        true
    }

    fn handle(&self, call: RouteRequest, upstream: Upstream) -> RouteFuture<'_> {
        Box::pin(self.answer(call, upstream))
    }
}

/// Local servers take a word such as `ollama` for a key. Hiding its echoes would garble every answer that has the word.
fn is_word(key: &str) -> bool {
    key.len() <= 12 && key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
}

fn scrubbed(response: Response<Body>, echoes: Scrubber) -> RouteResponse {
    let (mut head, body) = response.into_parts();
    if head.headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") && !body.is_end_stream() {
        let text = "the server compressed its response unasked, so it cannot be checked for the key";
        return RouteResponse::message(StatusCode::BAD_GATEWAY, text);
    }
    echoes.headers(&mut head.headers);
    head.headers.remove(CONTENT_LENGTH);
    // The reason phrase is among these.
    head.extensions.clear();
    RouteResponse::new(Response::from_parts(head, echoes.stream(body)))
}
