//! An exchange taken apart, so that two states of it can be compared.

use std::collections::BTreeMap;

use bytes::Bytes;
use leash::net::http::HeaderMap;
use serde_json::Value;

use crate::policy::http::exchange::{Exchange, header_texts};
use crate::policy::http::subject::text_of;
use crate::policy::secrets::redact::Redactor;

/// One part of an exchange, with its secrets still in it.
#[derive(PartialEq)]
pub(crate) enum Part {
    Plain(Value),
    /// A header's or a parameter's values.
    Field(Vec<String>),
    Body(Bytes),
}

/// A part's section and its name.
pub(crate) type Key = (&'static str, String);

/// Every part that a node can change.
pub(crate) type Parts = BTreeMap<Key, Part>;

impl Part {
    /// In bytes.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Plain(value) => text_of(value).len(),
            Self::Field(values) => values.iter().map(String::len).sum(),
            Self::Body(bytes) => bytes.len(),
        }
    }

    pub(crate) fn show(&self, name: &str, redactor: &Redactor) -> Value {
        match self {
            Self::Plain(value) => redactor.json(value),
            Self::Field(values) => redactor.field(name, values),
            Self::Body(bytes) => redactor.body(bytes),
        }
    }
}

pub(crate) fn parts_of(exchange: &Exchange) -> Parts {
    let Exchange { request, response, message, .. } = exchange;
    let mut parts = Parts::from([
        (("request", "path".into()), Part::Plain(request.path.as_str().into())),
        (("request", "body".into()), Part::Body(request.body.bytes())),
        (("response", "status_code".into()), Part::Plain(response.status.as_u16().into())),
        (("response", "body".into()), Part::Body(response.body.bytes())),
    ]);
    add_headers(&mut parts, "request.headers", &request.headers);
    add_headers(&mut parts, "response.headers", &response.headers);
    for (name, value) in request.parameters() {
        if let Part::Field(values) = parts.entry(("request.query_params", name)).or_insert(Part::Field(Vec::new())) {
            values.push(value);
        }
    }
    parts.extend(message.iter().map(|(name, value)| (("message", name.clone()), Part::Plain(value.clone()))));
    parts
}

fn add_headers(parts: &mut Parts, section: &'static str, headers: &HeaderMap) {
    parts.extend(headers.keys().map(|name| ((section, name.to_string()), Part::Field(header_texts(headers, name)))));
}
