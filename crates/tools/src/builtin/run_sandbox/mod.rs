//! The `run_sandbox` tool.

mod args;
mod context;
mod normalize;
mod report;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use args::{SandboxArgs, SandboxContextArgs, SandboxOnError};
use leash::net::{NetRules, Upstream, admit_routed};
use serde_json::{Map, Value, json};

use crate::config::NodeConfig;
use crate::policy::engine::{TRIAL_TIME, Walk};
use crate::policy::graph::{Graph, MAX_NODES, Site, Wiring};
use crate::policy::http::exchange::{Exchange, Request, Response};
use crate::policy::trace::{Trace, micros};
use crate::policy::{Policies, SharedState};
use crate::schema::fit::fit;
use crate::text::{did_you_mean, excerpt};
use crate::{Error, ExecutionContext, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema, offload};

const SHAPE: &str = concat!(
    r#"{"nodes": [{"id"?: string, "type": string, "config"?: object}] or "policy": string, "#,
    r#""on_error"?: "stop" | "client", "context"?: {"method"?, "path"?, "host"?, "scheme"?, "#,
    r#""headers"?: {NAME: string | [string]}, "query_params"?: {NAME: string | [string]}, "#,
    r#""body"? or "body_base64"?, "remote_addr"?, "message"?: {NAME: any}, "#,
    r#""response"?: {"status_code"?, "headers"?, "body"?}}}"#,
);
const MAX_LISTED: usize = 400;
/// How long after its deadline a trial may still be inside one node.
const OVERTIME: Duration = Duration::from_secs(3);

/// Sends a synthetic request through a stored policy or through given nodes, and traces each step.
///
/// A trial never exceeds the grant.
#[derive(Debug, Clone)]
pub(super) struct RunSandboxTool {
    pub(super) session: Arc<Session>,
}

/// A call whose arguments are in order.
struct Trial {
    source: Source,
    exchange: Exchange,
    /// As the snapshot shows it.
    host: String,
    notes: Vec<String>,
}

enum Source {
    Nodes(Graph),
    Policy(String),
}

impl RunSandboxTool {
    async fn run(&self, context: &ExecutionContext, arguments: Value) -> Result<ToolOutput, Error> {
        let _slot = self.session.reserve()?;
        let (settings, sandbox) = (self.session.settings()?, self.session.runner()?.sandbox().clone());
        let rules = sandbox.grant().net().clone();
        let Trial { source, mut exchange, host, mut notes } = Trial::read(arguments, &rules)?;
        let (graph, policy) = match source {
            Source::Nodes(graph) => (Arc::new(graph), None),
            Source::Policy(name) => (find(&Policies::new(&settings)?, &name, &settings.notes)?, Some(name)),
        };
        let sandbox = Arc::new(OnceLock::from(sandbox));
        let upstream = policy.iter().fold(Upstream::for_host(rules, &settings.host), |all, name| all.for_policy(name));
        let shared_state = SharedState::new(Arc::downgrade(&sandbox));

        let (method, scheme) = (exchange.request.method.clone(), exchange.request.scheme());
        let admitted = policy.as_deref().map_or(Ok(()), |name| admit(name, &mut exchange.request));
        let mut trace = Trace::new(&graph, &exchange, policy.is_some());
        context.track_denials(trace.denials_later());
        let (initial, began) = (trace.initial(method.as_str(), &host, scheme), Instant::now());
        let walk = Walk { graph: &graph, policy: policy.as_deref(), upstream: &upstream, shared_state: &shared_state };
        match admitted {
            Ok(()) => walk.run(&mut exchange, Some(&mut trace)).await,
            Err(refusal) => {
                exchange.answer(*refusal);
                trace.record_client();
            }
        }
        let response = trace.finish(&exchange);
        notes.extend(trace.notes());

        let mut data = json!({
            "mode": if policy.is_some() { "policy" } else { "nodes" },
            "response": response,
            "trace": {
                "method": method.as_str(),
                "path": initial["request"]["path"],
                "status": exchange.response.status.as_u16(),
                "duration_us": micros(began.elapsed()),
                "initial": initial,
                "steps": trace.steps,
            },
        });
        if let Some(name) = policy {
            data["policy"] = name.into();
            notes.extend((!exchange.is_answered).then(|| "No node answered, so a live request would get 502.".into()));
        }
        notes.extend(settings.notes);
        if !notes.is_empty() {
            data["disclosure"] = json!({ "notes": notes });
        }
        Ok(report::output(data, trace))
    }
}

/// What the proxy checks before a live request gets to a stored policy.
fn admit(policy: &str, request: &mut Request) -> Result<(), Box<Response>> {
    let to = (request.host.as_str(), request.port, request.is_https);
    admit_routed(policy, to, &request.method, &mut request.headers).map_err(|(status, denial)| {
        Response::message(status, &format!("refused {}. {}", denial.target, denial.reason)).into()
    })
}

fn find(stored: &Policies, name: &str, notes: &[String]) -> Result<Arc<Graph>, Error> {
    stored.graphs.get(name).cloned().ok_or_else(|| {
        let names: Vec<_> = stored.graphs.keys().map(String::as_str).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        let (advice, notes) =
            (did_you_mean(name, names), notes.iter().map(|note| format!(" {note}")).collect::<String>());
        Error::NotFound(format!(
            "there is no policy `{}`{advice}; the stored policies are: {known}.{notes}",
            excerpt(name)
        ))
    })
}

impl Trial {
    /// Goes on after each fault with whatever can still be read, so that one answer lists them all.
    fn read(arguments: Value, rules: &NetRules) -> Result<Self, Error> {
        let mut given = match arguments {
            Value::Null => json!({}),
            Value::Object(_) => arguments,
            _ => return Err(invalid(vec!["the arguments must be a JSON object".into()])),
        };
        if let Some(count) = given["nodes"].as_array().map(Vec::len).filter(|count| *count > MAX_NODES) {
            return Err(invalid(vec![format!("nodes: {count} is over the limit of {MAX_NODES} nodes")]));
        }
        let (mut faults, mut notes) = (Vec::new(), Vec::new());
        if let Some(Value::Object(context)) = given.get_mut("context") {
            normalize::context(context, &mut faults, &mut notes);
        }
        fit(&mut given, &flat_schema::<SandboxArgs>(), "", &mut faults);
        match (given.get("nodes"), given.get("policy"), given.get("on_error")) {
            (Some(_), Some(_), _) | (None, None, _) => faults.push("give exactly one of `nodes` and `policy`".into()),
            (None, _, Some(_)) => {
                faults.push("on_error: is for `nodes` only; a stored policy has its own edges".into())
            }
            _ => {}
        }
        let errors_to_client = serde_json::from_value(given["on_error"].clone()).ok() == Some(SandboxOnError::Client);
        let graph = given["nodes"].as_array().and_then(|nodes| chain(nodes, errors_to_client, &mut faults));
        let (exchange, host) = context::exchange(readable(&given["context"]), rules, &mut faults);
        let source = graph.map(Source::Nodes).or_else(|| Some(Source::Policy(given["policy"].as_str()?.to_owned())));
        match source {
            Some(source) if faults.is_empty() => Ok(Self { source, exchange, host, notes }),
            _ => Err(invalid(faults)),
        }
    }
}

/// The context without the fields that do not fit, which have been reported.
fn readable(context: &Value) -> SandboxContextArgs {
    let read = |fields: Map<String, Value>| serde_json::from_value::<SandboxContextArgs>(fields.into());
    let fields = context.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value.clone()));
    read(fields.filter(|field| read(Map::from_iter([field.clone()])).is_ok()).collect()).unwrap_or_default()
}

fn chain(nodes: &[Value], errors_to_client: bool, faults: &mut Vec<String>) -> Option<Graph> {
    let config = |node: &Value| NodeConfig {
        id: node["id"].as_str().map(str::to_owned),
        node_type: node["type"].as_str().unwrap_or_default().to_owned(),
        config: node["config"].as_object().cloned().unwrap_or_default(),
        location: Default::default(),
    };
    let compiled =
        Graph::compile(&nodes.iter().map(config).collect::<Vec<_>>(), &Wiring::Chain { errors_to_client }, None);
    // A node with no type has been reported as that.
    let is_news = |(site, _): &(Site, String)| !matches!(site, Site::Node(index) if !nodes[*index]["type"].is_string());
    compiled.map_err(|found| faults.extend(found.into_iter().filter(is_news).map(|(_, text)| text))).ok()
}

fn invalid(faults: Vec<String>) -> Error {
    let mut text: String = faults.iter().take(MAX_LISTED).map(|fault| format!("\n- {fault}")).collect();
    if faults.len() > MAX_LISTED {
        text += &format!("\n- and {} more", faults.len() - MAX_LISTED);
    }
    let help = "describe_policies lists the node types and their configs.";
    Error::invalid_input(format!("the arguments do not fit:{text}\nThe arguments are: {SHAPE}\n{help}"))
}

impl Tool for RunSandboxTool {
    fn definition(&self) -> ToolDefinition {
        let description = "Send a synthetic HTTP request through a stored policy, or through nodes that you give, and \
                           get the response with a trace of every step. Use it to learn why a routed host refused a \
                           request, or to try a policy. It does not run shell commands for you; use bash for that. \
                           `upstream` and `command` nodes act for real, within the grant.";
        ToolDefinition::new("run_sandbox", description, flat_schema::<SandboxArgs>())
            .with_title("Try an HTTP policy")
            .with_output_schema(flat_schema::<crate::results::Trial>())
            .with_reach(self.session.reach())
    }

    fn execute<'a>(&'a self, context: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        let (tool, context) = (self.clone(), context.clone());
        Box::pin(async move {
            let trial = offload::run(async move { tool.run(&context, arguments).await });
            match tokio::time::timeout(TRIAL_TIME + OVERTIME, trial).await {
                Ok(ran) => ran.map_err(|error| Error::failed(format!("the trial could not be run: {error}")))?,
                Err(_) => Err(Error::failed("the trial reached its limit of 30 s within one node; give it less to do")),
            }
        })
    }

    fn redact_for_history(&self, content: &str) -> String {
        content.split_once("\n{\"").map_or(content, |(summary, _)| summary).to_owned()
    }
}
