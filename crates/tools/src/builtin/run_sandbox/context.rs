//! From a trial's context to the exchange that the proxy would have made of such a request.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use leash::net::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use leash::net::{Decision, NetRules, canonical_host, normalize_path};
use serde_json::Value;

use super::SandboxContextArgs;
use crate::policy::http::exchange::{Exchange, Payload, Request, Response};
use crate::policy::http::subject::text_of;
use crate::schema::fit::below;

const MAX_BODY: usize = 1 << 20;
/// The same as for a live request's line and headers.
const MAX_HEAD: usize = 64 << 10;

/// Gives the host as a snapshot shows it too. With any fault, the exchange is of no use.
pub(super) fn exchange(context: SandboxContextArgs, rules: &NetRules, faults: &mut Vec<String>) -> (Exchange, String) {
    let mut reader = FieldParser { faults };
    let (host, port) = reader.check("host", authority(context.host.as_deref().unwrap_or("sandbox.local")));
    let is_https = match context.scheme.map(|scheme| scheme.to_ascii_lowercase()).as_deref() {
        Some("https") => true,
        Some("http") => false,
        Some(_) => reader.check("scheme", Err("must be `http` or `https`".into())),
        None => port.map_or_else(|| matches!(rules.decide(&host, 443), Decision::Routed { .. }), |port| port == 443),
    };
    let shown_host = port.map_or_else(|| host.clone(), |port| format!("{host}:{port}"));
    let (path, query) = reader.target(context.path.as_deref().unwrap_or("/"), context.query_params);
    let body = match (context.body, context.body_base64) {
        (Some(_), Some(_)) => Err("give `body` or `body_base64`, not both".into()),
        (_, Some(encoded)) => Ok(reader.check("body_base64", decode(&encoded))),
        (text, None) => Ok(text.unwrap_or_default().into_bytes()),
    };
    let method = Method::try_from(context.method.as_deref().unwrap_or("GET").trim().to_ascii_uppercase().as_str());
    let mut exchange = Exchange::new(Request {
        method: reader.check("method", method.map_err(|_| "must be one word, such as GET".into())),
        port: port.unwrap_or(if is_https { 443 } else { 80 }),
        is_https,
        host,
        path,
        query,
        headers: reader.headers("headers", context.headers),
        body: reader.check("body", body.and_then(payload)),
        remote_addr: context.remote_addr.unwrap_or_else(|| "127.0.0.1:0".into()),
    });
    exchange.message = context.message.unwrap_or_default();
    if let Some(given) = context.response {
        let response = Response {
            status: given.status_code.and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or_default(),
            headers: reader.headers("response.headers", given.headers),
            body: reader.check("response.body", payload(given.body.unwrap_or_default().into_bytes())),
        };
        // A replayed snapshot has the blank response that every exchange starts with.
        if response.status != StatusCode::OK || !response.headers.is_empty() || !response.body.bytes().is_empty() {
            exchange.answer(response);
        }
    }
    (exchange, shown_host)
}

struct FieldParser<'a> {
    faults: &'a mut Vec<String>,
}

impl FieldParser<'_> {
    fn check<T: Default>(&mut self, place: &str, read: Result<T, String>) -> T {
        read.map_err(|problem| self.faults.push(format!("context.{place}: {problem}"))).unwrap_or_default()
    }

    /// The normalized path, and the query of both the path and the parameters.
    fn target(&mut self, typed: &str, parameters: Option<BTreeMap<String, Value>>) -> (String, Option<String>) {
        let typed = typed.split('#').next().unwrap_or_default();
        let (path, query) = typed.split_once('?').unwrap_or((typed, ""));
        let path = match path.starts_with('/') {
            false if path.contains("://") => Err("must be a path; give a URL's host as `host`".into()),
            _ => normalize_path(&format!("/{path}")).map_err(|error| error.to_string()),
        };
        let path = self.check("path", path);
        let mut pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        pairs.extend(self.pairs("query_params", parameters));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        if path.len() + query.len() > MAX_HEAD {
            return self.check("path", Err("with its query, it is over the limit of 64 KiB".into()));
        }
        (path, Some(query).filter(|query| !query.is_empty()))
    }

    fn pairs(&mut self, place: &str, fields: Option<BTreeMap<String, Value>>) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for (name, given) in fields.unwrap_or_default() {
            for value in given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice) {
                match value {
                    Value::Null => {}
                    Value::Array(_) | Value::Object(_) => {
                        self.check(&below(place, &name), Err("must be a string or a list of strings".into()))
                    }
                    _ => pairs.push((name.clone(), text_of(value))),
                }
            }
        }
        pairs
    }

    fn headers(&mut self, place: &str, fields: Option<BTreeMap<String, Value>>) -> HeaderMap {
        let (mut headers, pairs) = (HeaderMap::new(), self.pairs(place, fields));
        if pairs.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>() > MAX_HEAD {
            return self.check(place, Err("they are over the limit of 64 KiB".into()));
        }
        for (name, value) in pairs {
            let added = match (HeaderName::try_from(&name), HeaderValue::try_from(value)) {
                (Ok(name), Ok(value)) => headers.try_append(name, value).map_err(|_| "there are too many headers"),
                (Err(_), _) => Err("is not a header's name"),
                (_, Err(_)) => Err("holds a line break or a control character"),
            };
            self.check(&below(place, &name), added.map_err(Into::into));
        }
        headers
    }
}

fn authority(typed: &str) -> Result<(String, Option<u16>), String> {
    let unusable = || "must be a name or an address with an optional :PORT, such as api.example.com:443".to_owned();
    if let Ok(host) = canonical_host(typed) {
        return Ok((host, None));
    }
    let (host, port) = typed.rsplit_once(':').ok_or_else(unusable)?;
    let port = port.parse().ok().filter(|port| *port != 0).ok_or_else(unusable)?;
    Ok((canonical_host(host).map_err(|_| unusable())?, Some(port)))
}

fn decode(encoded: &str) -> Result<Vec<u8>, String> {
    let digits: String = encoded.split_ascii_whitespace().collect();
    let digits = digits.trim_end_matches('=');
    STANDARD_NO_PAD.decode(digits).or_else(|_| URL_SAFE_NO_PAD.decode(digits)).map_err(|_| "is not base64".into())
}

fn payload(body: Vec<u8>) -> Result<Payload, String> {
    match body.len() {
        0..=MAX_BODY => Ok(Payload::Held(body.into())),
        len => Err(format!("{len} bytes is over the limit of 1 MiB for a synthetic body")),
    }
}
