//! The arguments of `run_sandbox`. Their doc comments are what an agent reads.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The arguments of `run_sandbox`, in their plain form. The tool forgives some variants of it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used, so that every fault in a call can be named")]
pub(super) struct SandboxArgs {
    /// Nodes to run in order, at most 200. Give exactly one of `nodes` and `policy`.
    pub(super) nodes: Option<Vec<SandboxNodeArgs>>,
    /// The name of a stored policy to run.
    pub(super) policy: Option<String>,
    /// With `nodes` only. `stop` (default): a failing node ends the run with 500. `client`: its error is the response.
    pub(super) on_error: Option<SandboxOnError>,
    /// The request, flat. Every field is optional, so `{}` is GET /. A trace's `initial` can be given as it is.
    pub(super) context: Option<SandboxContextArgs>,
}

/// One node of a trial.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used, so that every fault in a call can be named")]
pub(super) struct SandboxNodeArgs {
    /// Its name in the trace. Default: its type, a dash and its index from 0.
    pub(super) id: Option<String>,
    /// One of: allow, condition, key-auth, request-validation, rate-limit, set-vars, proxy-rewrite, response-rewrite,
    /// mocking, upstream, command, error-handler.
    #[serde(rename = "type")]
    pub(super) node_type: String,
    /// Its settings. `describe_policies` gives each type's schema.
    pub(super) config: Option<Map<String, Value>>,
}

/// Where a failing node leads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum SandboxOnError {
    /// Error ports are unwired, so the step is `unhandled` and the status is 500.
    #[default]
    Stop,
    /// Error ports lead to the client.
    Client,
}

/// The synthetic request of a trial.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SandboxContextArgs {
    /// The HTTP method. Default: GET.
    pub(super) method: Option<String>,
    /// The path, which may have a query string. Default: /.
    pub(super) path: Option<String>,
    /// The host, with an optional :PORT. Default: sandbox.local.
    pub(super) host: Option<String>,
    /// `http` or `https`. Default: https for port 443 or a host that is routed there, else http.
    pub(super) scheme: Option<String>,
    /// Each header's name, to a string or a list of strings.
    pub(super) headers: Option<BTreeMap<String, Value>>,
    /// Each query parameter's name, to a string or a list of strings.
    pub(super) query_params: Option<BTreeMap<String, Value>>,
    /// The body as text, at most 1 MiB.
    pub(super) body: Option<String>,
    /// A binary body in base64, in place of `body`.
    pub(super) body_base64: Option<String>,
    /// The client's address. Default: 127.0.0.1:0.
    pub(super) remote_addr: Option<String>,
    /// Variables that nodes read as `message.NAME`: each name to any JSON.
    pub(super) message: Option<Map<String, Value>>,
    /// A response to start with, for trying nodes that act on one.
    pub(super) response: Option<SandboxResponseArgs>,
}

/// The response that a trial starts with.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SandboxResponseArgs {
    /// The status. Default: 200.
    #[schemars(range(min = 100, max = 599))]
    pub(super) status_code: Option<u16>,
    /// Each header's name, to a string or a list of strings.
    pub(super) headers: Option<BTreeMap<String, Value>>,
    /// The body as text, at most 1 MiB.
    pub(super) body: Option<String>,
}
