//! The `allow` node.

use globset::{GlobBuilder, GlobSet};
use leash::net::HostRule;
use leash::net::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Build, Context, DENIED, Exit, Failure, NodeType, Refusal};
use crate::policy::http::exchange::{Exchange, Request};
use crate::policy::http::path_glob::normalize_glob;
use crate::policy::secrets::credential::names_host;
use crate::text::excerpt;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// The methods that pass. Absent: any.
    methods: Option<Vec<String>>,
    /// Globs for the normalized path: `*` stays within a segment and `**` does not. Absent: any.
    paths: Option<Vec<String>>,
    /// Hosts or `*.suffix`, on any port unless one is given. Absent: any.
    hosts: Option<Vec<String>>,
}

pub(super) struct Allow {
    methods: Option<Vec<Method>>,
    paths: Option<GlobSet>,
    hosts: Option<Vec<HostRule>>,
    config: Config,
}

impl NodeType for Allow {
    type Config = Config;
    const NAME: &str = "allow";
    const ABOUT: &str = "Lets a request on if its method, path and host are listed; else 403.";
    const OUTCOMES: &[&str] = &[DENIED];

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        let mut method = |name: &String| build.check("methods", Method::try_from(name.to_ascii_uppercase().as_str()));
        let methods = config.methods.as_ref().map(|names| names.iter().filter_map(&mut method).collect());
        let mut host = |host: &String| build.check("hosts", host.parse::<HostRule>());
        let hosts = config.hosts.as_ref().map(|hosts| hosts.iter().filter_map(&mut host).collect());
        let paths = match &config.paths {
            Some(globs) => Some(glob_set(globs, build)?),
            None => None,
        };
        Some(Self { methods, paths, hosts, config })
    }

    async fn run(&self, exchange: &mut Exchange, _: &Context<'_>) -> Result<Exit, Failure> {
        let Request { method, path, host, port, .. } = &exchange.request;
        let (what, value, listed) = if self.methods.as_ref().is_some_and(|methods| !methods.contains(method)) {
            ("method", method.as_str(), &self.config.methods)
        } else if self.paths.as_ref().is_some_and(|paths| !paths.is_match(path)) {
            ("path", path.as_str(), &self.config.paths)
        } else if self.hosts.as_ref().is_some_and(|hosts| !names_host(hosts, host, *port)) {
            ("host", host.as_str(), &self.config.hosts)
        } else {
            return Ok(Exit::Success);
        };
        let listed = excerpt(&listed.as_deref().unwrap_or_default().join(", "));
        let reason = format!("the {what} {} is not among those that it allows ({listed})", excerpt(value));
        Ok(Exit::Refused(DENIED, Refusal::new(StatusCode::FORBIDDEN, reason)))
    }
}

fn glob_set(globs: &[String], build: &mut Build<'_>) -> Option<GlobSet> {
    let mut set = GlobSet::builder();
    for glob in globs {
        let normal = normalize_glob(glob).map_err(|why| format!("`{}` can match no path; {why}", excerpt(glob)));
        let Some(normal) = build.check("paths", normal) else { continue };
        if let Some(glob) = build.check("paths", GlobBuilder::new(&normal).literal_separator(true).build()) {
            set.add(glob);
        }
    }
    build.check("paths", set.build())
}
