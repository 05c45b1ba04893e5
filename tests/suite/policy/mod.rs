//! Policies, on trial and live.

mod arguments;
mod credentials;
mod live;
mod nodes;
mod stored;
mod tls;
mod traces;

use serde_json::{Value, json};

use crate::fixture::http::Server;
use crate::fixture::{Fixture, SECRET};

const AUTH: &str = "{ id = 'auth', type = 'credential', config = { name = 'api', prefix = 'Bearer ' } }";
const SEND: &str = "{ id = 'send', type = 'upstream' }";

impl Fixture {
    /// The data of a trial that could be made.
    #[track_caller]
    fn trial(&self, arguments: Value, flags: &[&str]) -> Value {
        let result = self.call("run_sandbox", arguments, flags);
        assert_eq!(result.code, 0, "{result:?}");
        result.data.unwrap()
    }

    #[track_caller]
    fn try_node(&self, kind: &str, config: Value, context: Value) -> Value {
        self.trial(json!({ "nodes": [{ "type": kind, "config": config }], "context": context }), &[])
    }

    /// The flag that routes `api.test` on the server's port through these nodes, as the policy `guard`. The credential
    /// `api` is [`SECRET`].
    fn route(&mut self, server: &Server, nodes: &[&str]) -> String {
        self.set_env("API_TOKEN", SECRET);
        self.config(&routed(server, nodes, "env = 'API_TOKEN'\nhosts = 'api.test'"))
    }
}

fn routed(server: &Server, nodes: &[&str], credential: &str) -> String {
    format!(
        "net.resolve.'api.test' = '127.0.0.1'\n[[routes]]\nhost = 'api.test:{}'\npolicy = 'guard'\n\
         [policies.guard]\nnodes = [{}]\n[credentials.api]\n{credential}\n",
        server.port,
        nodes.join(", ")
    )
}

/// Each step as its node and its port or edge.
fn way(data: &Value) -> String {
    let step = |step: &Value| format!("{}:{}", step["node_id"], step.get("port").unwrap_or(&step["edge"]));
    data["trace"]["steps"].as_array().unwrap().iter().map(step).collect::<Vec<_>>().join(" ").replace('"', "")
}

fn status(data: &Value) -> u64 {
    assert_eq!(data["trace"]["status"], data["response"]["status_code"]);
    data["trace"]["status"].as_u64().unwrap()
}

fn body(data: &Value) -> &str {
    data["response"]["body"]["text"].as_str().unwrap()
}

/// The TOML block of the manual that defines this policy.
fn documented(policy: &str) -> &'static str {
    let mut blocks =
        include_str!("../../../docs/policies.md").split("```").filter_map(|block| block.strip_prefix("toml"));
    blocks.find(|block| block.contains(&format!("[policies.{policy}]"))).unwrap()
}
