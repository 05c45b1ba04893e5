//! The keys for routes, credentials and policies, and the line on which each was written.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Config;
use super::lenient::{self, list_schema};

/// One `[[routes]]` entry.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table under [[routes]]")]
#[non_exhaustive]
pub struct RouteConfig {
    /// `HOST[:PORT]` or `*.SUFFIX`. No port: 80 and 443. The route allows it, through the policy only.
    pub host: String,
    /// The name of a policy.
    pub policy: String,
    #[serde(skip)]
    pub(crate) location: Location,
}

/// One `[credentials.NAME]` table. It has exactly one of `env`, `file` and `command`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [credentials.api]")]
#[non_exhaustive]
pub struct CredentialConfig {
    /// The variable that holds it, in leash's own environment. Commands never get this variable.
    #[serde(deserialize_with = "lenient::one")]
    pub env: Option<String>,
    /// The file that holds it. It is hidden from commands.
    #[serde(deserialize_with = "lenient::one")]
    pub file: Option<PathBuf>,
    /// A bash command that prints it. It runs in the home folder, with no sandbox.
    #[serde(deserialize_with = "lenient::one")]
    pub command: Option<String>,
    /// The only hosts that it is sent to, on any port unless one is given.
    #[serde(deserialize_with = "lenient::hosts")]
    #[schemars(schema_with = "list_schema")]
    pub hosts: Vec<String>,
    /// Whether it may cross the network in plain HTTP. False by default.
    #[serde(deserialize_with = "lenient::one")]
    pub allow_http: Option<bool>,
    #[serde(skip)]
    pub(crate) location: Location,
}

/// One `[policies.NAME]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [policies.read-only]")]
#[non_exhaustive]
pub struct PolicyConfig {
    /// Its nodes, at most 200.
    pub nodes: Vec<NodeConfig>,
    /// How they are wired. Absent: in a chain, in order.
    pub edges: Option<Vec<EdgeConfig>>,
    #[serde(skip)]
    pub(crate) location: Location,
}

/// One node of a policy.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a node, such as { type = \"upstream\" }")]
#[non_exhaustive]
pub struct NodeConfig {
    /// Its name in edges, traces and refusals. Default: its type, a dash and its index from 0.
    pub id: Option<String>,
    /// Its type. `leash-cli call describe_policies` lists them.
    #[serde(rename = "type")]
    pub node_type: String,
    /// Its settings, which depend on its type.
    #[serde(default)]
    pub config: Map<String, Value>,
    #[serde(skip)]
    pub(crate) location: Location,
}

/// One edge of a policy.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an edge, such as { from = \"listener.out\", to = \"gate.in\" }")]
#[non_exhaustive]
pub struct EdgeConfig {
    /// `NODE.PORT`, or `listener.out`.
    pub from: String,
    /// `NODE.in`, or `client.in`.
    pub to: String,
    #[serde(skip)]
    pub(crate) location: Location,
}

/// The file and line of an entry that can be checked only once every layer is in. It is no part of the entry's meaning.
#[derive(Debug, Clone, Default)]
pub(crate) struct Location(Option<(PathBuf, usize)>);

impl PartialEq for Location {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The start of a message, such as `leash.toml:3: `.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |(path, line)| write!(f, "{}:{line}: ", leash::printable(path)))
    }
}

impl Config {
    /// Whether some credential is read from this variable.
    pub(crate) fn holds_credential(&self, variable: &OsStr) -> bool {
        self.credentials.values().any(|credential| credential.env.as_deref().is_some_and(|name| variable == name))
    }

    /// Gives each entry its location in the text that it was read from.
    pub(super) fn mark_locations(&mut self, path: &Path, text: &str) {
        if self.routes.is_empty() && self.credentials.is_empty() && self.policies.is_empty() {
            return;
        }
        let Ok(root) = DeTable::parse(text) else { return };
        let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line = |entry: &Spanned<DeValue<'_>>| 1 + breaks.partition_point(|&at| at < entry.span().start);
        let location = |entry: Entry<'_, '_>| Location(entry.map(|entry| (path.to_owned(), line(entry))));
        let [routes, credentials, policies] = ["routes", "credentials", "policies"].map(|key| root.get_ref().get(key));

        for (index, route) in self.routes.iter_mut().enumerate() {
            route.location = location(item(routes, index));
        }
        for (name, credential) in &mut self.credentials {
            credential.location = location(field(credentials, name));
        }
        for (name, policy) in &mut self.policies {
            let entry = field(policies, name);
            policy.location = location(entry);
            for (index, node) in policy.nodes.iter_mut().enumerate() {
                node.location = location(item(field(entry, "nodes"), index));
            }
            for (index, edge) in policy.edges.iter_mut().flatten().enumerate() {
                edge.location = location(item(field(entry, "edges"), index));
            }
        }
    }
}

type Entry<'a, 'text> = Option<&'a Spanned<DeValue<'text>>>;

fn field<'a, 'text>(entry: Entry<'a, 'text>, name: &str) -> Entry<'a, 'text> {
    entry?.get_ref().get(name)
}

fn item<'a, 'text>(entry: Entry<'a, 'text>, index: usize) -> Entry<'a, 'text> {
    entry?.get_ref().get(index)
}
