//! A request and its response, on their way through a graph.

use std::sync::Arc;

use bytes::Bytes;
use envelope_types::{Denial, ToolEnvelope};
use leash::net::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use leash::net::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use leash::net::{Body, BodyError};
use serde_json::{Map, Value};

use super::Failure;
use crate::policy::secrets::credential::Attached;

/// The most of a body that is held in memory for a node that reads it.
pub(crate) const MAX_HELD: usize = 16 << 20;

pub(crate) struct Exchange {
    pub(crate) request: Request,
    pub(crate) response: Response,
    pub(crate) message: Map<String, Value>,
    /// Whether anything has made the response.
    pub(crate) is_answered: bool,
    /// The last failure, and its node.
    pub(crate) error: Option<(Arc<str>, Failure)>,
    /// Why the request was stopped, if it was.
    pub(crate) denial: Option<Denial>,
    /// The credentials to put in when the request leaves.
    pub(crate) attached: Vec<Attached>,
    /// What the command of the present step did.
    pub(crate) envelope: Option<ToolEnvelope>,
}

#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) is_https: bool,
    /// Canonical, with no port.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// Normalized.
    pub(crate) path: String,
    /// As it is sent.
    pub(crate) query: Option<String>,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Payload,
    pub(crate) remote_addr: String,
}

#[derive(Debug, Default)]
pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Payload,
}

/// A body, which streams until a node needs it.
#[derive(Debug)]
pub(crate) enum Payload {
    Held(Bytes),
    Streaming(Body),
    /// It was sent on, or broke off while it was read.
    Gone,
}

impl Exchange {
    pub(crate) fn new(request: Request) -> Self {
        let (response, message, attached) = Default::default();
        Self { request, response, message, attached, is_answered: false, error: None, denial: None, envelope: None }
    }

    pub(crate) fn answer(&mut self, response: Response) {
        (self.response, self.is_answered) = (response, true);
    }
}

impl Request {
    pub(crate) fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }

    /// The host, with its port unless that is the scheme's own.
    pub(crate) fn authority(&self) -> String {
        if self.port == if self.is_https { 443 } else { 80 } { self.host.clone() } else { self.target() }
    }

    pub(crate) fn target(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub(crate) fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        form_urlencoded::parse(self.query.as_deref().unwrap_or_default().as_bytes()).into_owned()
    }

    pub(crate) fn parameter(&self, name: &str) -> Vec<String> {
        self.parameters().filter(|(key, _)| key == name).map(|(_, value)| value).collect()
    }
}

impl Response {
    pub(crate) fn new(status: StatusCode, body: impl Into<Bytes>) -> Self {
        let mut response = Self { status, ..Self::default() };
        response.replace_body(body.into());
        response
    }

    /// Words from leash itself.
    pub(crate) fn message(status: StatusCode, text: &str) -> Self {
        Self::new(status, format!("leash: {text}\n"))
    }

    /// Replaces the body, and the headers that described the old one.
    pub(crate) fn replace_body(&mut self, body: Bytes) {
        let kind = if serde_json::from_slice::<serde::de::IgnoredAny>(&body).is_ok() {
            "application/json"
        } else if str::from_utf8(&body).is_ok() {
            "text/plain; charset=utf-8"
        } else {
            "application/octet-stream"
        };
        self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        self.headers.remove(CONTENT_ENCODING);
        self.edit_body(body);
    }

    /// Replaces the body with another of the same kind.
    pub(crate) fn edit_body(&mut self, body: Bytes) {
        for stale in ["content-length", "content-md5", "content-digest", "etag"] {
            self.headers.remove(stale);
        }
        self.body = Payload::Held(body);
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.headers.get_all(CONTENT_ENCODING).iter().any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity"))
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self::Held(Bytes::new())
    }
}

impl Payload {
    /// The bytes, once they are held.
    pub(crate) fn bytes(&self) -> Bytes {
        match self {
            Self::Held(bytes) => bytes.clone(),
            _ => Bytes::new(),
        }
    }

    /// Reads the body into memory. `whose` is `request` or `response`.
    pub(crate) async fn hold(&mut self, whose: &str) -> Result<(), Failure> {
        let read = match self {
            Self::Held(_) => return Ok(()),
            _ => self.take(whose)?.read(MAX_HELD).await,
        };
        *self = Self::Held(read.map_err(|error| match error {
            BodyError::TooLong(_) => {
                let text = format!("the {whose}'s body is over the limit of 16 MiB for a body that is read whole");
                let status = if whose == "request" { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_GATEWAY };
                Failure::new("body_too_large", text).with_status(status)
            }
            error => Failure::remote("body_broken", format!("cannot read the {whose}: {error}")),
        })?);
        Ok(())
    }

    /// The body to send. One that is held stays for later nodes.
    pub(crate) fn take(&mut self, whose: &str) -> Result<Body, Failure> {
        if let Self::Held(bytes) = self {
            return Ok(Body::full(bytes.clone()));
        }
        match std::mem::replace(self, Self::Gone) {
            Self::Streaming(body) => Ok(body),
            _ => Err(Failure::new("body_gone", format!("the {whose}'s body was lost at an earlier node"))),
        }
    }
}

/// Each value of a header, as text.
pub(crate) fn header_texts(headers: &HeaderMap, name: &HeaderName) -> Vec<String> {
    headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect()
}
