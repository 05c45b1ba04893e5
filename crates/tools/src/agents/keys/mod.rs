//! Keeps a client's logins and keys in the supervisor. The client reads placeholders, and a route swaps them.

mod leaves;
mod renewal;
mod route;
mod servers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use leash::printable;
use serde_json::Value;

use self::leaves::Leaf;
pub(super) use self::leaves::with_placeholders;
pub(super) use self::route::KeyRoute;
use super::apis::{Apis, parse_url};
use super::client::ServerSyntax;
use super::edit::read_settings;
use super::profile::{PLACEHOLDER, Profile, placeholder};
use super::steps::Server;
use crate::Settings;
use crate::text::from_home;

/// What each placeholder stands for.
#[derive(Default)]
pub(super) struct Keys(BTreeMap<String, Key>);

struct Key {
    source: Source,
    /// Each `HOST:PORT` that it may be sent to.
    endpoints: BTreeSet<String>,
}

enum Source {
    Text(String),
    /// A place in a login's file. That is read for each request, since a client outside may have renewed it.
    Login(PathBuf, String),
}

impl Keys {
    /// The key behind a word that ends in a placeholder, if it may go to this endpoint.
    fn behind(&self, word: &str, endpoint: &str) -> Option<String> {
        let key = self.0.get(&word[word.find(PLACEHOLDER)?..]).filter(|key| key.endpoints.contains(endpoint))?;
        match &key.source {
            Source::Text(text) => Some(text.clone()),
            Source::Login(file, place) => read_settings(file).pointer(place)?.as_str().map(String::from),
        }
    }

    /// Whether some key has an API to go to.
    pub(super) fn has_any(&self) -> bool {
        self.0.values().any(|key| !key.endpoints.is_empty())
    }
}

/// Goes through the owner's variables and files, and takes the keys out.
pub(super) struct Collector<'a> {
    pub(super) profile: &'a Profile,
    pub(super) syntax: &'a ServerSyntax,
    pub(super) owners: &'a Settings,
    /// The project's folders. What settings say of any other project opens nothing.
    pub(super) roots: &'a [PathBuf],
    pub(super) apis: Apis,
    pub(super) found: Collected,
}

#[derive(Default)]
pub(super) struct Collected {
    pub(super) keys: Keys,
    /// By the id that the client's settings now have for each.
    pub(super) servers: BTreeMap<String, Server>,
    /// The secret variables that the client's files set.
    pub(super) variables: BTreeMap<String, String>,
    pub(super) notes: Vec<String>,
}

impl Collector<'_> {
    /// Gives each variable that holds an API's key, with the endpoints that take it.
    pub(super) fn take_variables(&mut self) -> Vec<(String, BTreeSet<String>)> {
        let names: BTreeSet<_> = self.apis.0.values().flat_map(|endpoint| endpoint.variables.clone()).collect();
        let mut taken = Vec::new();
        // A value that the owner sets for commands is meant for them to see.
        for name in names.into_iter().filter(|name| !self.owners.config.env.set.contains_key(name)) {
            if let Some(value) = self.owners.host.var(&name).and_then(|it| it.to_str()).filter(|it| !it.is_empty()) {
                let endpoints = self.apis.select(|endpoint| endpoint.variables.contains(&name));
                let key = Key { source: Source::Text(value.trim().into()), endpoints: endpoints.clone() };
                self.found.keys.0.insert(placeholder(&name), key);
                taken.push((name, endpoints));
            }
        }
        taken
    }

    /// Takes note of a saved login. [`with_placeholders`] gives what the client reads of it.
    pub(super) fn take_login(&mut self, file: &Path) {
        leaves::visit(&mut read_settings(file), true, &mut |leaf, _| {
            let endpoints = self.endpoints_of(leaf, true);
            if let ([provider, _], true) = (leaf.path, endpoints.is_empty()) {
                self.found.notes.push(format!(
                    "Leash knows no API for the saved sign-in `{}`. To use it, give that provider's URL in the settings.",
                    printable(provider)
                ));
                self.found.notes.dedup();
            }
            let key = Key { source: Source::Login(file.into(), leaf.pointer()), endpoints };
            self.found.keys.0.insert(leaf.placeholder(file), key);
        });
    }

    /// Puts placeholders in a file's settings. `variables` is the place of a table of variables in them.
    pub(super) fn take_settings(&mut self, file: &Path, settings: &mut Value, variables: Option<&str>) {
        let table = variables.and_then(|place| settings.pointer_mut(place)?.as_object_mut());
        let mut kept = table.map(std::mem::take);
        for (name, value) in kept.iter_mut().flatten() {
            if let Value::String(text) = value {
                self.take_variable(file, name, text);
            }
        }
        servers::take(self, file, settings, &mut Vec::new());
        leaves::visit(settings, false, &mut |leaf, text| {
            let endpoints = self.endpoints_of(leaf, false);
            self.swap(leaf.placeholder(file), text, endpoints);
        });
        if let Some((slot, kept)) = variables.and_then(|place| settings.pointer_mut(place)).zip(kept) {
            *slot = kept.into();
        }
    }

    fn take_variable(&mut self, file: &Path, name: &String, text: &mut String) {
        let by_place = |part: &str| Leaf { path: &[name.clone(), part.into()], url: None }.placeholder(file);
        if name.ends_with("_HEADERS") {
            let mut lines: Vec<_> = text.lines().map(String::from).collect();
            for line in &mut lines {
                if let Some((header, value)) = line.split_once(':').filter(|(it, _)| leash::is_secret_name(it)) {
                    let mut value = value.trim().to_owned();
                    self.swap(by_place(header), &mut value, self.apis.select(|endpoint| endpoint.takes_login));
                    *line = format!("{header}: {value}");
                }
            }
            return *text = lines.join("\n");
        }
        let endpoints = self.apis.select(|endpoint| endpoint.variables.contains(name));
        if text.is_empty() || endpoints.is_empty() && !leaves::is_secret_variable(name, text) {
            return;
        }
        self.found.variables.insert(name.clone(), text.clone());
        if endpoints.is_empty() {
            if self.owners.config.env.pass.contains(name) {
                return;
            }
            let (name, file) = (printable(name), from_home(&self.owners.host, file));
            self.found
                .notes
                .push(format!("{name} in {file} may hold a secret, so it is withheld. To pass it: --env {name}"));
        }
        let by_name = Some(placeholder(name)).filter(|it| !self.found.keys.0.contains_key(it));
        self.swap(by_name.unwrap_or_else(|| by_place("")), text, endpoints);
    }

    fn swap(&mut self, placeholder: String, text: &mut String, endpoints: BTreeSet<String>) {
        let source = Source::Text(std::mem::replace(text, placeholder.clone()));
        self.found.keys.0.insert(placeholder, Key { source, endpoints });
    }

    fn is_another_projects(&self, path: &[String]) -> bool {
        let is_ours = |folder: &Path| self.roots.iter().any(|root| root.starts_with(folder));
        path.iter().map(Path::new).any(|key| key.is_absolute() && !is_ours(key))
    }

    /// A server's key belongs to the URL beside it, a provider's to that provider, and any other to the client's maker.
    fn endpoints_of(&mut self, leaf: &Leaf, is_login: bool) -> BTreeSet<String> {
        let is_servers = leaf.path.iter().any(|key| key == self.syntax.table);
        if is_servers || is_login && leaf.url.is_some() {
            let url = leaf.url.filter(|url| !self.is_another_projects(leaf.path) && self.apis.add("", url).is_ok());
            return url.and_then(parse_url).map(|(name, _)| name).into_iter().collect();
        }
        let table = self.profile.providers.as_ref().and_then(|providers| providers.table.strip_prefix('/'));
        match leaf.path {
            [first, provider, ..] if Some(first.as_str()) == table && !is_login => {
                self.apis.select(|endpoint| endpoint.providers.contains(provider))
            }
            path => self.apis.select(|endpoint| {
                endpoint.takes_login || is_login && path.first().is_some_and(|it| endpoint.providers.contains(it))
            }),
        }
    }
}
