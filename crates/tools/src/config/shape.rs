//! The keys of `leash.toml`. Their doc comments are also the descriptions in its JSON Schema.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::lenient::{self, list_schema, unit_schema};
use super::{CredentialConfig, PolicyConfig, RouteConfig};

/// Leash's configuration. Every key is optional.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct Config {
    /// Files and folders. Paths are relative to the workspace, and `~` is the home folder.
    pub fs: FsConfig,
    /// Which programs may run.
    pub exec: ExecConfig,
    /// The network.
    pub net: NetConfig,
    /// Environment variables, beyond the default allow-list.
    pub env: EnvConfig,
    /// What results list.
    pub report: ReportConfig,
    /// Limits for each command's whole process tree.
    pub limits: LimitsConfig,
    /// The checks that `verify` runs.
    pub verify: VerifyConfig,
    /// The MCP server.
    pub mcp: McpConfig,
    /// What history keeps.
    pub history: HistoryConfig,
    /// What is kept so that changes can be undone.
    pub undo: UndoConfig,
    /// Hosts whose HTTP requests go through a policy.
    pub routes: Vec<RouteConfig>,
    /// Secrets that policies send and commands never see, by name.
    pub credentials: BTreeMap<String, CredentialConfig>,
    /// Graphs of nodes that HTTP requests pass through, by name.
    pub policies: BTreeMap<String, PolicyConfig>,
}

/// The `[fs]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [fs]")]
pub struct FsConfig {
    /// Paths that may be read.
    #[serde(deserialize_with = "lenient::grants")]
    #[schemars(schema_with = "list_schema")]
    pub read: Vec<PathBuf>,
    /// Paths that may be read and written.
    #[serde(deserialize_with = "lenient::grants")]
    #[schemars(schema_with = "list_schema")]
    pub write: Vec<PathBuf>,
    /// Paths or globs that can be neither read nor changed.
    #[serde(deserialize_with = "lenient::guards")]
    #[schemars(schema_with = "list_schema")]
    pub hide: Vec<PathBuf>,
    /// Paths or globs that cannot be changed.
    #[serde(deserialize_with = "lenient::guards")]
    #[schemars(schema_with = "list_schema")]
    pub protect: Vec<PathBuf>,
    /// Whether the workspace's secrets, such as `.env`, are hidden by their names. True by default.
    #[serde(deserialize_with = "lenient::one")]
    pub secrets: Option<bool>,
}

/// The `[exec]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [exec]")]
pub struct ExecConfig {
    /// The only programs that may run, by name or path. Absent: any program that can be read.
    #[serde(deserialize_with = "lenient::some_list")]
    #[schemars(schema_with = "list_schema")]
    pub allow: Option<Vec<String>>,
    /// Programs that may not run, by name or path. Subcommands and options may follow, as in `git push --force`.
    #[serde(deserialize_with = "lenient::list")]
    #[schemars(schema_with = "list_schema")]
    pub deny: Vec<String>,
    /// Programs that wait while the owner is asked, written as for `deny`. With nobody to ask, they may not run.
    #[serde(deserialize_with = "lenient::list")]
    #[schemars(schema_with = "list_schema")]
    pub ask: Vec<String>,
}

/// The `[net]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [net]")]
pub struct NetConfig {
    /// What may be reached: `HOST[:PORT]`, `*.SUFFIX`, an address and port, or `unix:PATH`. No port: 80 and 443.
    #[serde(deserialize_with = "lenient::hosts")]
    #[schemars(schema_with = "list_schema")]
    pub allow: Vec<String>,
    /// What may not be reached, whatever allows it. Written as for `allow`, but no port means every port.
    #[serde(deserialize_with = "lenient::hosts")]
    #[schemars(schema_with = "list_schema")]
    pub deny: Vec<String>,
    /// Hosts whose connections wait while the owner is asked, written as for `allow`. `*` is every public host.
    #[serde(deserialize_with = "lenient::hosts")]
    #[schemars(schema_with = "list_schema")]
    pub ask: Vec<String>,
    /// Ports of servers inside that the host may reach, on its loopback.
    #[serde(deserialize_with = "lenient::list")]
    pub publish: Vec<NonZeroU16>,
    /// Names pinned to addresses.
    pub resolve: BTreeMap<String, IpAddr>,
    /// A PEM file of extra roots, for connections that leash itself makes.
    #[serde(deserialize_with = "lenient::one")]
    pub ca: Option<PathBuf>,
}

/// The `[env]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [env]")]
pub struct EnvConfig {
    /// Variables passed on from leash's own environment.
    #[serde(deserialize_with = "lenient::list")]
    #[schemars(schema_with = "list_schema")]
    pub pass: Vec<String>,
    /// Variables set to these values.
    #[serde(deserialize_with = "lenient::texts")]
    pub set: BTreeMap<String, String>,
    /// For each dotenv file, the variables to take out of it. The file itself stays hidden.
    #[serde(deserialize_with = "lenient::lists")]
    pub from_file: BTreeMap<String, Vec<String>>,
}

/// The `[report]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [report]")]
pub struct ReportConfig {
    /// Paths, globs and hosts whose denials are counted instead of listed. They are still refused.
    #[serde(deserialize_with = "lenient::list")]
    #[schemars(schema_with = "list_schema")]
    pub quiet: Vec<String>,
}

/// The `[limits]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [limits]")]
pub struct LimitsConfig {
    /// How long a command may run, such as `10m`. Also the most that a tool call may ask for.
    #[serde(deserialize_with = "lenient::duration")]
    #[schemars(schema_with = "unit_schema")]
    pub timeout: Option<Duration>,
    /// How much memory it may use, such as `4GiB`.
    #[serde(deserialize_with = "lenient::size")]
    #[schemars(schema_with = "unit_schema")]
    pub memory: Option<u64>,
    /// How many processes it may have at once.
    #[serde(deserialize_with = "lenient::one")]
    pub processes: Option<NonZeroU32>,
    /// How much of each output stream a result keeps: its head and its tail. `16KiB` by default.
    #[serde(deserialize_with = "lenient::size")]
    #[schemars(schema_with = "unit_schema")]
    pub output: Option<u64>,
}

/// The `[verify]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [verify]")]
pub struct VerifyConfig {
    /// Bash commands, run in order in the workspace until one fails.
    #[serde(deserialize_with = "lenient::list")]
    #[schemars(schema_with = "list_schema")]
    pub commands: Vec<String>,
    /// How long each may run. `5m` by default.
    #[serde(deserialize_with = "lenient::duration")]
    #[schemars(schema_with = "unit_schema")]
    pub timeout: Option<Duration>,
    /// How many bytes of the end of each one's output are shown. 4000 by default.
    #[serde(deserialize_with = "lenient::size")]
    #[schemars(schema_with = "unit_schema")]
    pub max_tail: Option<u64>,
    /// Whether they run under the grant. By default they do when an agent calls the tool, and not for `leash-cli verify`.
    #[serde(deserialize_with = "lenient::one")]
    pub sandbox: Option<bool>,
}

/// The `[mcp]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [mcp]")]
pub struct McpConfig {
    /// A command that still runs after this long comes back as a job. `50s` by default.
    #[serde(deserialize_with = "lenient::duration")]
    #[schemars(schema_with = "unit_schema")]
    pub job_after: Option<Duration>,
}

/// The `[history]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [history]")]
pub struct HistoryConfig {
    /// Whether calls are recorded. True by default.
    #[serde(deserialize_with = "lenient::one")]
    pub record: Option<bool>,
    /// Whether the paths and hosts of denials are kept, for `leash-cli suggest`. True by default.
    #[serde(deserialize_with = "lenient::one")]
    pub denials: Option<bool>,
    /// Whether each command's text is kept, with known secrets taken out. False by default.
    #[serde(deserialize_with = "lenient::one")]
    pub commands: Option<bool>,
}

/// The `[undo]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the table [undo]")]
pub struct UndoConfig {
    /// Whether the old content of changed files is kept. True by default, unless calls are not recorded.
    #[serde(deserialize_with = "lenient::one")]
    pub enabled: Option<bool>,
    /// How much is kept for one workspace. `1GiB` by default.
    #[serde(deserialize_with = "lenient::size")]
    #[schemars(schema_with = "unit_schema")]
    pub max_size: Option<u64>,
    /// How long a change is kept. `7d` by default.
    #[serde(deserialize_with = "lenient::duration")]
    #[schemars(schema_with = "unit_schema")]
    pub keep_for: Option<Duration>,
}

impl Config {
    /// Whether some credential is read from this variable.
    pub(crate) fn holds_credential(&self, variable: &std::ffi::OsStr) -> bool {
        self.credentials.values().any(|credential| credential.env.as_deref().is_some_and(|name| variable == name))
    }

    /// The JSON Schema of a config file, for editors.
    pub fn json_schema() -> serde_json::Value {
        // A flat schema has no `null`, and neither has TOML.
        let mut schema = crate::flat_schema::<Self>();
        schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
        schema["title"] = "leash.toml".into();
        schema
    }
}
