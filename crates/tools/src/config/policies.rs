//! The keys for routes, credentials and policies.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::lenient::{self, list_schema};

/// One `[[routes]]` entry.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table under [[routes]]")]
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
pub(crate) struct Location(pub(super) Option<(PathBuf, usize)>);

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
