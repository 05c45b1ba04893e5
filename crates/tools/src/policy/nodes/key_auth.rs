//! The `key-auth` node.

use leash::net::http::{HeaderName, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Build, Context, DENIED, Exit, Failure, NodeType, Refusal};
use crate::policy::http::exchange::{Exchange, header_texts};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// The keys that pass.
    keys: Vec<String>,
    /// The header that carries the key. Default: x-api-key.
    header_name: Option<String>,
    /// A query parameter that carries it when the header is absent.
    query_param: Option<String>,
}

pub(super) struct KeyAuth {
    /// Hashes, which compare in constant time.
    keys: Vec<blake3::Hash>,
    header: HeaderName,
    parameter: Option<String>,
}

impl NodeType for KeyAuth {
    type Config = Config;
    const NAME: &str = "key-auth";
    const ABOUT: &str = "Lets a request on if it carries one of the keys; else 401.";
    const OUTCOMES: &[&str] = &[DENIED];

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        if config.keys.is_empty() || config.keys.iter().any(String::is_empty) {
            build.fault("keys", "needs at least one key, and none that is empty");
        }
        let header = build.header_name("header_name", config.header_name.as_deref().unwrap_or("x-api-key"))?;
        build.secret_names.extend([header.to_string()].into_iter().chain(config.query_param.clone()));
        let keys = config.keys.iter().map(|key| blake3::hash(key.as_bytes())).collect();
        Some(Self { keys, header, parameter: config.query_param })
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let mut given = header_texts(&exchange.request.headers, &self.header);
        if let Some(name) = self.parameter.as_ref().filter(|_| given.is_empty()) {
            given = exchange.request.parameter(name);
        }
        let reason = if given.is_empty() {
            let or = self.parameter.as_ref().map(|name| format!(" or the parameter {name}")).unwrap_or_default();
            format!("it needs a key in the header {}{or}", self.header)
        } else if given.iter().all(|key| self.keys.contains(&blake3::hash(key.as_bytes()))) {
            return Ok(Exit::Success);
        } else {
            "the key is not one that it knows".to_owned()
        };
        Ok(Exit::Refused(DENIED, Refusal::new(StatusCode::UNAUTHORIZED, reason)))
    }
}
