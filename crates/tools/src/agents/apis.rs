//! The APIs that a client uses, by the owner's own variables and settings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use leash::printable;
use serde_json::Value;
use url::Url;

use super::edit::read_settings;
use super::profile::Profile;
use crate::Settings;

/// By `HOST:PORT`.
#[derive(Default)]
pub(super) struct Apis(pub(super) BTreeMap<String, Endpoint>);

/// One host and port, and what says that a key belongs there.
#[derive(Default)]
pub(super) struct Endpoint {
    /// The owner has named it with `http://`.
    pub(super) is_plain: bool,
    /// The variables that may hold its keys.
    pub(super) variables: BTreeSet<String>,
    /// Its names among the sign-ins and the providers.
    pub(super) providers: BTreeSet<String>,
    /// It is for the login that names no provider.
    pub(super) takes_login: bool,
}

/// An HTTP URL, with its `HOST:PORT`.
pub(super) fn parse_url(url: &str) -> Option<(String, Url)> {
    let url = Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let name = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    (!name.contains('*')).then_some((name, url))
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
        let lookup = |source: &str| match source.starts_with('/') {
            true => setting(source).and_then(|value| referenced(value).map_or(Some(value), variable)),
            false => profile.own_variables.and_then(|table| setting(&format!("{table}/{source}"))).or(variable(source)),
        };
        let mut apis = Self::default();
        for api in profile.apis {
            let has_key = api.keys.iter().any(|name| variable(name).is_some_and(|value| !value.is_empty()));
            let moved =
                api.moved_by.iter().find_map(|source| Some((*source, lookup(source).filter(|it| !it.is_empty())?)));
            let has_login = api.provider.is_none_or(|name| logins.iter().any(|file| file.get(name).is_some()));
            let is_passed = api.keys.iter().any(|name| owners.config.env.pass.iter().any(|it| it == name));
            if !(has_login || moved.is_some() || has_key) || profile.may_hold_keys && is_passed {
                continue;
            }
            let (source, url) = moved.unwrap_or(("", api.url));
            apis.add(source, url)?.variables.extend(api.keys.iter().map(|&name| name.into()));
            for url in api.login_urls.iter().copied().filter(|_| has_login).chain([url]) {
                let endpoint = apis.add(source, url)?;
                endpoint.providers.extend(api.provider.map(String::from));
                endpoint.takes_login |= api.provider.is_none();
            }
        }
        let Some(providers) = &profile.providers else { return Ok(apis) };
        for (name, entry) in settings.iter().filter_map(|file| file.pointer(providers.table)?.as_object()).flatten() {
            let text = |place: &str| entry.pointer(place)?.as_str();
            let keys = providers.keys.iter().filter_map(|place| text(place)).map(|key| referenced(key).unwrap_or(key));
            let url = text(providers.url).and_then(|url| referenced(url).map_or(Some(url), variable));
            let known = profile.apis.iter().find(|api| api.provider == Some(name) && url.is_none());
            if let Some(url) = url.or(known.map(|api| api.url)) {
                let endpoint = apis.add(&format!("the provider {name}"), url)?;
                endpoint.variables.extend(keys.map(String::from));
                endpoint.providers.insert(name.clone());
                endpoint.takes_login |= providers.takes_login.and_then(|it| entry.pointer(it)) == Some(&true.into());
            }
        }
        Ok(apis)
    }

    pub(super) fn add(&mut self, source: &str, url: &str) -> Result<&mut Endpoint> {
        // The value is left out, since it may hold a password.
        let (name, url) = parse_url(url).with_context(|| {
            format!("{} does not name an http:// or https:// URL", printable(source.trim_start_matches('/')))
        })?;
        Ok(self.0.entry(name).or_insert_with(|| Endpoint { is_plain: url.scheme() == "http", ..Endpoint::default() }))
    }

    /// The `HOST:PORT` of each endpoint that passes this test.
    pub(super) fn select(&self, test: impl Fn(&Endpoint) -> bool) -> BTreeSet<String> {
        self.0.iter().filter(|(_, endpoint)| test(endpoint)).map(|(name, _)| name.clone()).collect()
    }
}

/// The variable in `{env:NAME}`.
fn referenced(value: &str) -> Option<&str> {
    value.strip_prefix("{env:")?.strip_suffix('}')
}
