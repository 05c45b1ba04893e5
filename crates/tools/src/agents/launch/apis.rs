//! Opens a client's APIs. A key stays in the supervisor: the client gets a placeholder, and a route swaps it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use leash::net::HostRule;
use leash::{Host, printable};
use serde_json::{Value, json};
use url::Url;

use crate::agents::edit::read_settings;
use crate::agents::profile::{Profile, placeholder};
use crate::{Config, Settings};

/// The headers in which APIs take a key, and the text before it.
const HEADERS: [(&str, &str); 4] =
    [("authorization", "Bearer "), ("x-api-key", ""), ("x-goog-api-key", ""), ("api-key", "")];

#[derive(Default)]
pub(super) struct Apis {
    /// By `HOST:PORT`.
    endpoints: BTreeMap<String, Endpoint>,
    hosts: BTreeSet<String>,
}

struct Endpoint {
    url: Url,
    /// The variables with its keys that are set.
    keys: BTreeSet<String>,
}

impl Apis {
    pub(super) fn find(profile: &Profile, owners: &Settings) -> Result<Self> {
        let (host, given) = (&owners.host, &owners.config.env.set);
        let read = |files: &[&str]| -> Vec<Value> {
            files.iter().rev().filter_map(|file| host.locate(file)).map(|path| read_settings(&path)).collect()
        };
        let (settings, logins) = (read(profile.files.settings), read(profile.files.logins));
        let setting = |place: &str| settings.iter().find_map(|file| file.pointer(place)?.as_str());
        let variable = |name: &str| given.get(name).map(String::as_str).or_else(|| host.var(name)?.to_str());
        // A value that the owner sets for commands is meant for them to see.
        let is_key = |name: &&str| !given.contains_key(*name) && variable(name).is_some_and(|value| !value.is_empty());
        let lookup = |source: &str| match source.starts_with('/') {
            true => setting(source).and_then(|value| referenced(value).map_or(Some(value), variable)),
            false => profile.own_variables.and_then(|table| setting(&format!("{table}/{source}"))).or(variable(source)),
        };
        let mut apis = Self { hosts: profile.hosts.iter().map(|&host| host.into()).collect(), ..Self::default() };
        for api in profile.apis {
            let keys: Vec<_> = api.keys.iter().copied().filter(is_key).collect();
            let moved =
                api.moved_by.iter().find_map(|source| Some((*source, lookup(source).filter(|it| !it.is_empty())?)));
            let has_login = api.provider.is_none_or(|name| logins.iter().any(|file| file.get(name).is_some()));
            if has_login || moved.is_some() || !keys.is_empty() {
                let (source, url) = moved.unwrap_or(("", api.url));
                apis.add(source, url, keys)?;
                apis.hosts.extend(api.login_hosts.iter().filter(|_| has_login).map(|&host| host.into()));
            }
        }
        let Some(providers) = &profile.providers else { return Ok(apis) };
        for (name, entry) in settings.iter().filter_map(|file| file.pointer(providers.table)?.as_object()).flatten() {
            let text = |place: &str| entry.pointer(place)?.as_str();
            let keys = providers.keys.iter().filter_map(|place| text(place)).map(|key| referenced(key).unwrap_or(key));
            let url = text(providers.url).and_then(|url| referenced(url).map_or(Some(url), variable));
            let known = profile.apis.iter().find(|api| api.provider == Some(name) && url.is_none());
            if let Some(url) = url.or(known.map(|api| api.url)) {
                apis.add(&format!("the provider {name}"), url, keys.filter(is_key).collect())?;
            }
        }
        Ok(apis)
    }

    fn add(&mut self, source: &str, url: &str, keys: Vec<&str>) -> Result<()> {
        let url = Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let found = url.and_then(|url| Some((format!("{}:{}", url.host_str()?, url.port_or_known_default()?), url)));
        // The value is left out, since it may hold a password.
        let (name, url) = found.filter(|(name, _)| !name.contains('*')).with_context(|| {
            format!("{} does not name an http:// or https:// URL", printable(source.trim_start_matches('/')))
        })?;
        let endpoint = self.endpoints.entry(name).or_insert(Endpoint { url, keys: BTreeSet::new() });
        endpoint.keys.extend(keys.into_iter().map(String::from));
        Ok(())
    }

    /// The variables whose values stay outside.
    pub(super) fn keys(&self) -> BTreeSet<&str> {
        self.endpoints.values().flat_map(|endpoint| &endpoint.keys).map(String::as_str).collect()
    }

    pub(super) fn hosts(&self) -> BTreeSet<&str> {
        self.endpoints.keys().chain(&self.hosts).map(String::as_str).collect()
    }

    /// Adds the hosts and routes. Where the owner has a route of their own, that stays in charge, and the note says so.
    pub(super) fn open(&self, owners: &Settings, layer: &mut Config) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        layer.net.allow.extend(self.hosts().into_iter().map(String::from));
        for (name, Endpoint { url, keys }) in self.endpoints.iter().filter(|(_, it)| !it.keys.is_empty()) {
            let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
            layer.env.set.extend(keys.iter().map(|key| (key.clone(), placeholder(key))));
            // Routes are reached through the proxy alone, which programs otherwise pass by for these names.
            let direct = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];
            if direct.contains(&host) {
                layer.env.set.extend(["no_proxy", "NO_PROXY"].map(|variable| (variable.into(), String::new())));
            }
            let covers = |rule: &str| rule.parse::<HostRule>().is_ok_and(|rule| rule.matches(host, port));
            if owners.config.routes.iter().any(|route| covers(&route.host)) {
                notes.push(format!("Your own route for {name} stays in charge, so its policy has to add the key."));
            } else {
                layer.add(serde_json::from_value(route(name, keys, &owners.host, url.scheme() == "http"))?);
            }
        }
        Ok(notes)
    }
}

/// The variable in `{env:NAME}`.
fn referenced(value: &str) -> Option<&str> {
    value.strip_prefix("{env:")?.strip_suffix('}')
}

/// Local servers take a word such as `ollama` for a key. Hiding its echoes would garble every answer that has the word.
fn is_word(key: &str) -> bool {
    key.len() <= 12 && key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
}

/// A request gets a key only in the header where it has that key's placeholder, so a saved sign-in passes as it is.
fn route(host: &str, keys: &BTreeSet<String>, environment: &Host, is_plain: bool) -> Value {
    let (mut nodes, mut edges, mut credentials) = (Vec::new(), Vec::new(), serde_json::Map::new());
    let mut unwired = vec!["listener.out".to_owned()];
    for key in keys {
        let name = format!("{key} for {host}");
        let redact = !environment.var(key).and_then(|value| value.to_str()).is_some_and(is_word);
        credentials.insert(name.clone(), json!({ "env": key, "hosts": [host], "allow_http": is_plain }));
        for (header, prefix) in HEADERS {
            let (has, swap) = (format!("has-{}", nodes.len()), format!("swap-{}", nodes.len()));
            let test = json!([format!("request.headers.{header}"), "==", format!("{prefix}{}", placeholder(key))]);
            nodes.push(json!({ "id": has, "type": "condition", "config": { "conditions": [test] } }));
            let config = json!({ "name": name, "header": header, "prefix": prefix, "redact": redact });
            nodes.push(json!({ "id": swap, "type": "credential", "config": config }));
            edges.extend(unwired.iter().map(|from| json!({ "from": from, "to": format!("{has}.in") })));
            edges.push(json!({ "from": format!("{has}.true"), "to": format!("{swap}.in") }));
            unwired = vec![format!("{has}.false"), format!("{swap}.out")];
        }
    }
    // A model may think for a long time before its answer begins.
    nodes.push(json!({ "id": "send", "type": "upstream", "config": { "timeout_ms": 3_600_000 } }));
    edges.extend(unwired.iter().map(|from| json!({ "from": from, "to": "send.in" })));
    edges.extend(["send.out", "send.denied"].map(|from| json!({ "from": from, "to": "client.in" })));
    let policy = format!("key for {host}");
    json!({ "routes": [{ "host": host, "policy": policy }], "credentials": credentials,
        "policies": { policy: { "nodes": nodes, "edges": edges } } })
}
