//! The `describe_policies` tool: lists the node types and the stored policies, with nothing secret in them.

use leash::is_secret_name;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::PolicyConfig;
use crate::policy::graph::Graph;
use crate::policy::nodes::{ERROR, KINDS, Kind, SUCCESS};
use crate::policy::{Policies, REDACTED};
use crate::results::PolicyCatalog;
use crate::{Error, ExecutionContext, Reach, Session, ToolDefinition, ToolOutput, flat_schema};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {}

pub(super) async fn run(session: &Session, _: &ExecutionContext, _: Arguments) -> Result<ToolOutput, Error> {
    let settings = session.settings()?;
    let (config, stored) = (&settings.config, Policies::new(&settings)?);
    let policies = config.policies.iter().zip(stored.graphs.values()).map(|((name, policy), graph)| {
        let routed = stored.routes.iter().filter(|(_, policy)| policy == name);
        let routes: Vec<_> = routed.map(|(rule, _)| rule.to_string()).collect();
        json!({ "name": name, "routes": routes, "nodes": nodes(policy, graph), "edges": edges(graph) })
    });
    let credentials = config.credentials.iter().map(|(name, it)| json!({ "name": name, "hosts": it.hosts }));
    let mut data = json!({
        "node_types": KINDS.iter().map(node_type).collect::<Value>(),
        "policies": policies.collect::<Value>(),
        "credentials": credentials.collect::<Value>(),
    });
    if !settings.notes.is_empty() {
        data["disclosure"] = json!({ "notes": settings.notes });
    }
    Ok(ToolOutput::success(data.to_string()).with_data(data))
}

fn node_type(kind: &Kind) -> Value {
    let ports: Vec<_> = ["in", SUCCESS, ERROR].iter().chain(kind.outcomes).collect();
    json!({ "type": kind.name, "description": kind.about, "ports": ports, "config_schema": (kind.schema)() })
}

fn nodes(policy: &PolicyConfig, graph: &Graph) -> Value {
    let is_secret = |name: &str| {
        let last = name.trim_end_matches(['}', ' ']).rsplit('.').next().unwrap_or(name);
        is_secret_name(name) || graph.secret_names.iter().any(|known| known.eq_ignore_ascii_case(last))
    };
    let described = policy.nodes.iter().zip(&graph.vertices).map(|(node, vertex)| {
        let mut config = Value::from(node.config.clone());
        redact(&mut config, &is_secret);
        json!({ "id": &*vertex.id, "type": vertex.kind.name, "config": config })
    });
    described.collect()
}

/// Hides whatever a config gives for, or compares with, a name that holds secrets.
fn redact(value: &mut Value, is_secret: &impl Fn(&str) -> bool) {
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        match field {
            _ if is_secret(name) => *field = REDACTED.into(),
            // A script can hold anything.
            Value::String(_) if name == "command" => *field = REDACTED.into(),
            Value::Array(conditions) if name == "conditions" => {
                for condition in conditions.iter_mut().filter_map(Value::as_array_mut) {
                    if let [Value::String(subject), _, expected] = condition.as_mut_slice()
                        && is_secret(subject)
                    {
                        *expected = REDACTED.into();
                    }
                }
            }
            // A filter's pattern is the very thing that the agent must not see.
            Value::String(_) if name == "regex" => *field = REDACTED.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| redact(item, is_secret)),
            _ => redact(field, is_secret),
        }
    }
}

fn edges(graph: &Graph) -> Value {
    let edge = |from: String, to| json!({ "from": from, "to": format!("{}.in", graph.id_of(to)) });
    let mut edges = vec![edge("listener.out".into(), graph.entry)];
    for vertex in &graph.vertices {
        edges.extend(vertex.wires.iter().map(|(port, to)| edge(format!("{}.{port}", vertex.id), *to)));
    }
    edges.into()
}

pub(super) fn definition(_: &Session) -> ToolDefinition {
    let description = "List the node types that run_sandbox takes, each with its config schema and ports, and the \
                       stored policies with the hosts that are routed through them.";
    ToolDefinition::new("describe_policies", description, flat_schema::<Arguments>())
        .with_title("Describe the HTTP policies")
        .with_output_schema(flat_schema::<PolicyCatalog>())
        .with_reach(Reach::ReadOnly)
}
