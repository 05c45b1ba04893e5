//! The parts of an exchange that a config can name, such as `request.headers.accept`.

use leash::net::http::HeaderName;
use serde_json::Value;

use super::exchange::{Exchange, Payload, header_texts};
use crate::text::excerpt;

const KNOWN: &str = "request.method, .path, .host, .scheme, .remote_addr, .headers.NAME, .query_params.NAME, \
    .body[.FIELD]; response.status_code, .headers.NAME, .body[.FIELD]; message.NAME; error.message, .code, .node_id";

#[derive(Debug, Clone)]
pub(crate) enum Subject {
    Method,
    Path,
    Host,
    Scheme,
    RemoteAddr,
    RequestHeader(HeaderName),
    Parameter(String),
    /// The whole body, or a dotted field of its JSON.
    RequestBody(Option<String>),
    Status,
    ResponseHeader(HeaderName),
    ResponseBody(Option<String>),
    Message(String),
    ErrorMessage,
    ErrorCode,
    ErrorNode,
}

impl Subject {
    /// Whether the text starts as a subject does.
    pub(crate) fn is_meant(text: &str) -> bool {
        text.split_once('.').is_some_and(|(root, _)| matches!(root, "request" | "response" | "message" | "error"))
    }

    /// `request.` may be left out.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let unknown = || format!("`{}` names nothing that a policy can read; it can read {KNOWN}", excerpt(text));
        let header = |name: &str| HeaderName::try_from(name).map_err(|_| unknown());
        let (root, rest) = text.split_once('.').filter(|_| Self::is_meant(text)).unwrap_or(("request", text));
        let (part, name) = rest.split_once('.').map_or((rest, None), |(part, name)| (part, Some(name)));
        Ok(match (root, part, name) {
            ("request", "method", None) => Self::Method,
            ("request", "path" | "uri", None) => Self::Path,
            ("request", "host", None) => Self::Host,
            ("request", "scheme", None) => Self::Scheme,
            ("request", "remote_addr", None) => Self::RemoteAddr,
            ("request", "headers", Some(name)) => Self::RequestHeader(header(name)?),
            ("request", "query_params" | "query", Some(name)) => Self::Parameter(name.into()),
            ("request", "body", field) => Self::RequestBody(field.map(Into::into)),
            ("response", "status_code" | "status", None) => Self::Status,
            ("response", "headers", Some(name)) => Self::ResponseHeader(header(name)?),
            ("response", "body", field) => Self::ResponseBody(field.map(Into::into)),
            ("message", ..) if !rest.is_empty() => Self::Message(rest.into()),
            ("error", "message", None) => Self::ErrorMessage,
            ("error", "code", None) => Self::ErrorCode,
            ("error", "node_id", None) => Self::ErrorNode,
            _ => return Err(unknown()),
        })
    }

    /// None if it is absent, and several for a header or parameter that is repeated.
    pub(crate) fn values(&self, exchange: &Exchange) -> Vec<Value> {
        let Exchange { request, response, message, error, .. } = exchange;
        let texts = |texts: Vec<String>| texts.into_iter().map(Value::from).collect();
        let value = match self {
            Self::RequestHeader(name) => return texts(header_texts(&request.headers, name)),
            Self::ResponseHeader(name) => return texts(header_texts(&response.headers, name)),
            Self::Parameter(name) => return texts(request.parameter(name)),
            Self::Method => Some(request.method.as_str().into()),
            Self::Path => Some(request.path.as_str().into()),
            Self::Host => Some(request.authority().into()),
            Self::Scheme => Some(request.scheme().into()),
            Self::RemoteAddr => Some(request.remote_addr.as_str().into()),
            Self::RequestBody(field) => of_body(&request.body, field.as_deref()),
            Self::ResponseBody(field) => of_body(&response.body, field.as_deref()),
            Self::Status => Some(response.status.as_u16().into()),
            Self::Message(name) => message.get(name).cloned().or_else(|| {
                let (first, rest) = name.split_once('.')?;
                descend(message.get(first)?, rest)
            }),
            Self::ErrorMessage => error.as_ref().map(|(_, failure)| failure.message.as_str().into()),
            Self::ErrorCode => error.as_ref().map(|(_, failure)| failure.code.into()),
            Self::ErrorNode => error.as_ref().map(|(node, _)| Value::from(&**node)),
        };
        value.into_iter().collect()
    }
}

fn of_body(body: &Payload, field: Option<&str>) -> Option<Value> {
    match field {
        None => Some(String::from_utf8_lossy(&body.bytes()).into()),
        Some(field) => descend(&super::json::parse(&body.bytes()).ok()?, field),
    }
}

fn descend(value: &Value, dotted: &str) -> Option<Value> {
    let step = |value, key: &str| Value::get(value, key).or_else(|| value.get(key.parse::<usize>().ok()?));
    dotted.split('.').try_fold(value, step).cloned()
}

/// A string as it is, and anything else as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
