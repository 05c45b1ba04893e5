//! The `response-rewrite` node.

use std::collections::BTreeMap;

use bytes::Bytes;
use leash::net::http::{HeaderName, StatusCode};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::build::Headers;
use super::{Build, Context, Exit, Failure, NodeType};
use crate::policy::http::exchange::{Exchange, MAX_HELD};
use crate::policy::http::template::Template;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(default)]
pub(super) struct Config {
    /// The new status.
    #[schemars(range(min = 200, max = 599))]
    status_code: Option<u16>,
    /// The new body: text, or JSON.
    body: Option<Value>,
    /// Changes to the headers.
    headers: HeaderEdits,
    /// Replacements in the body, in order.
    filters: Vec<Filter>,
}

#[derive(Deserialize, JsonSchema, Default)]
#[serde(default)]
struct HeaderEdits {
    /// Values to add beside any that are there.
    add: BTreeMap<String, String>,
    /// Values that replace any that are there.
    set: BTreeMap<String, String>,
    /// Headers to take out first.
    remove: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// What to find. Every match is replaced.
    regex: String,
    /// What to put there. `${1}` is the first group.
    replace: String,
}

pub(super) struct ResponseRewrite {
    status: Option<StatusCode>,
    body: Option<Template>,
    add: Headers,
    set: Headers,
    remove: Vec<HeaderName>,
    filters: Vec<(Regex, Template)>,
}

impl NodeType for ResponseRewrite {
    type Config = Config;
    const NAME: &str = "response-rewrite";
    const ABOUT: &str = "Changes the response's status, headers and body.";

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        build.needs.response_body = config.body.is_none() && !config.filters.is_empty();
        let filter = |(index, filter): (usize, &Filter)| {
            let replacement = build.template(&format!("filters[{index}].replace"), &filter.replace);
            Some((build.regex(&format!("filters[{index}].regex"), &filter.regex)?, replacement))
        };
        Some(Self {
            filters: config.filters.iter().enumerate().filter_map(filter).collect(),
            status: build.status("status_code", config.status_code),
            body: config.body.map(|body| build.body("body", &body)),
            add: build.headers("headers.add", &config.headers.add),
            set: build.headers("headers.set", &config.headers.set),
            remove: build.header_names("headers.remove", &config.headers.remove),
        })
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let (added, set) = (self.add.fill(exchange)?, self.set.fill(exchange)?);
        if let Some(body) = &self.body {
            let body = body.fill(exchange)?;
            exchange.response.replace_body(body.into());
        }
        for (pattern, replacement) in &self.filters {
            // Lets a deadline or a cancellation in.
            tokio::task::yield_now().await;
            // What the request fills in must not name a group, which would bring back what the filter hides.
            let replacement = replacement.fill_with(exchange, |value| value.replace('$', "$$"))?;
            if let Some(body) = replace(pattern, &replacement, &exchange.response.body.bytes())? {
                exchange.response.edit_body(body);
            }
        }
        exchange.is_answered |= self.status.is_some() || self.body.is_some();
        let response = &mut exchange.response;
        response.status = self.status.unwrap_or(response.status);
        self.remove.iter().for_each(|name| _ = response.headers.remove(name));
        response.headers.extend(set);
        added.iter().for_each(|(name, value)| _ = response.headers.append(name, value.clone()));
        Ok(Exit::Success)
    }
}

/// None if nothing matches.
fn replace(pattern: &Regex, replacement: &str, body: &[u8]) -> Result<Option<Bytes>, Failure> {
    let (mut new, mut done, group_uses) = (Vec::new(), None, replacement.matches('$').count());
    for groups in pattern.captures_iter(body) {
        let whole = groups.get_match();
        if new.len() + whole.len().max(1).saturating_mul(group_uses) > 2 * MAX_HELD {
            return Err(Failure::new("body_too_large", "the filtered body would be over the limit of 32 MiB"));
        }
        new.extend_from_slice(&body[done.unwrap_or(0)..whole.start()]);
        groups.expand(replacement.as_bytes(), &mut new);
        done = Some(whole.end());
    }
    Ok(done.map(|done| [&new, &body[done..]].concat().into()))
}
