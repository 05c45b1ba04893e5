//! The `mocking` node.

use std::collections::BTreeMap;

use leash::net::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::build::Headers;
use super::{Build, Context, Exit, Failure, NodeType};
use crate::policy::http::exchange::{Exchange, Response};
use crate::policy::http::template::Template;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(default)]
pub(super) struct Config {
    /// The status. Default: 200.
    #[schemars(range(min = 200, max = 599))]
    response_status: Option<u16>,
    /// The body: text, or JSON. Default: none.
    response_example: Option<Value>,
    /// Default: application/json if the body is JSON, else plain text.
    content_type: Option<String>,
    /// More headers.
    response_headers: BTreeMap<String, String>,
}

pub(super) struct Mocking {
    status: StatusCode,
    body: Template,
    headers: Headers,
}

impl NodeType for Mocking {
    type Config = Config;
    const NAME: &str = "mocking";
    const ABOUT: &str = "Makes the response, with no server.";

    fn build(mut config: Config, build: &mut Build<'_>) -> Option<Self> {
        if let Some(kind) = config.content_type {
            config.response_headers.retain(|name, _| !name.eq_ignore_ascii_case("content-type"));
            config.response_headers.insert("content-type".into(), kind);
        }
        Some(Self {
            status: build.status("response_status", config.response_status).unwrap_or(StatusCode::OK),
            body: config.response_example.map(|body| build.body("response_example", &body)).unwrap_or_default(),
            headers: build.headers("response_headers", &config.response_headers),
        })
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let mut response = Response::new(self.status, self.body.fill(exchange)?);
        response.headers.extend(self.headers.fill(exchange)?);
        exchange.answer(response);
        Ok(Exit::Success)
    }
}
