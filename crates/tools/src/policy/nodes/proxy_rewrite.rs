//! The `proxy-rewrite` node.

use std::collections::BTreeMap;

use leash::net::http::HeaderName;
use leash::net::normalize_path;
use schemars::JsonSchema;
use serde::Deserialize;

use super::build::Headers;
use super::{Build, Context, Exit, Failure, NodeType};
use crate::policy::http::exchange::Exchange;
use crate::policy::http::template::Template;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(default)]
pub(super) struct Config {
    /// Whole segments to take off the path's start, if they are there.
    strip_path_prefix: String,
    /// Segments to put before the path, after that.
    add_path_prefix: String,
    /// Headers to set, in place of any that the program sent under these names.
    add_headers: BTreeMap<String, String>,
    /// Headers to take out first.
    remove_headers: Vec<String>,
}

pub(super) struct ProxyRewrite {
    strip: Template,
    prefix: Template,
    add: Headers,
    remove: Vec<HeaderName>,
}

impl NodeType for ProxyRewrite {
    type Config = Config;
    const NAME: &str = "proxy-rewrite";
    const ABOUT: &str = "Changes the request's path and headers.";

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        Some(Self {
            strip: build.template("strip_path_prefix", &config.strip_path_prefix),
            prefix: build.template("add_path_prefix", &config.add_path_prefix),
            add: build.headers("add_headers", &config.add_headers),
            remove: build.header_names("remove_headers", &config.remove_headers),
        })
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let (strip, prefix) = (segments(&self.strip, exchange)?, segments(&self.prefix, exchange)?);
        let added = self.add.fill(exchange)?;
        let request = &mut exchange.request;
        let rest = request.path.strip_prefix(&strip).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let path = prefix + rest.unwrap_or(&request.path);
        request.path = if path.is_empty() { "/".into() } else { path };
        self.remove.iter().for_each(|name| _ = request.headers.remove(name));
        request.headers.extend(added);
        Ok(Exit::Success)
    }
}

/// A normalized prefix with no slash at its end. The request may have filled it in, and must not climb out by that.
fn segments(template: &Template, exchange: &Exchange) -> Result<String, Failure> {
    let invalid = |why: String| Failure::new("invalid_path", why);
    let text = template.fill(exchange)?;
    if text.to_ascii_lowercase().replace("%2e", ".").split('/').any(|segment| matches!(segment, "." | "..")) {
        return Err(invalid("a path prefix would hold a dot segment".into()));
    }
    let path = normalize_path(&format!("/{text}")).map_err(|error| invalid(error.to_string()))?;
    Ok(path.trim_end_matches('/').to_owned())
}
