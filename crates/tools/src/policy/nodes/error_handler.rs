//! The `error-handler` node.

use leash::net::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Build, Context, Exit, Failure, NodeType};
use crate::policy::http::exchange::{Exchange, Response};
use crate::policy::http::template::Template;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// The status. Default: the one that suits the error, such as 502 for a server that cannot be reached, else 500.
    #[schemars(range(min = 200, max = 599))]
    status_code: Option<u16>,
    /// The body, which may use `{{error.message}}`, `{{error.code}}` and `{{error.node_id}}`. Default: the first two,
    /// as JSON.
    body_template: Option<Value>,
}

pub(super) struct ErrorHandler {
    status: Option<StatusCode>,
    body: Template,
}

impl NodeType for ErrorHandler {
    type Config = Config;
    const NAME: &str = "error-handler";
    const ABOUT: &str = "Makes a response out of the last error. Wire error ports to it.";

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        let usual = || json!({ "error": "{{error.code}}", "message": "{{error.message}}" });
        let body = build.body("body_template", &config.body_template.unwrap_or_else(usual));
        Some(Self { status: build.status("status_code", config.status_code), body })
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let status = self.status.or(exchange.error.as_ref().map(|(_, failure)| failure.status));
        exchange.answer(Response::new(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), self.body.fill(exchange)?));
        Ok(Exit::Success)
    }
}
