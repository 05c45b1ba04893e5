//! The record of a trial: each step, and what it changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use envelope_types::{Denial, ToolEnvelope};
use leash::net::http::HeaderMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::exchange::{Exchange, header_texts};
use super::graph::{CLIENT, Graph, Target, Vertex};
use super::nodes::Failure;
use super::redact::Redactor;

/// How a step was left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Edge {
    Success,
    Outcome,
    Error,
    Unhandled,
    Terminal,
}

/// What the engine tells of one step.
pub(super) struct Passage {
    pub(super) edge: Edge,
    pub(super) port: Option<&'static str>,
    pub(super) next: Option<Target>,
    pub(super) failure: Option<Failure>,
    pub(super) envelope: Option<ToolEnvelope>,
    /// What the grant, rather than the node, refused.
    pub(super) denial: Option<Denial>,
}

impl Passage {
    pub(super) fn new(edge: Edge) -> Self {
        Self { edge, port: None, next: None, failure: None, envelope: None, denial: None }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Step {
    pub(super) index: usize,
    pub(super) node_id: String,
    pub(super) node_type: &'static str,
    pub(super) outcome: Outcome,
    pub(super) edge: Edge,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) port: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) next_node_id: Option<String>,
    pub(super) duration_us: u64,
    pub(super) changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelope: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<Denial>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(super) enum Outcome {
    Success,
    Error { code: &'static str, message: String },
}

#[derive(Debug, Serialize)]
pub(super) struct Change {
    pub(super) path: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Value>,
}

/// One part of an exchange, with its secrets still in it.
#[derive(PartialEq)]
enum Part {
    Plain(Value),
    /// A header's or a parameter's values.
    Field(Vec<String>),
    Body(Bytes),
}

/// Every part that a node can change, by its section and its name.
type Parts = BTreeMap<(&'static str, String), Part>;

pub(super) struct Trace {
    pub(super) steps: Vec<Step>,
    /// What the sandbox refused on the way.
    pub(super) denials: Vec<Denial>,
    parts: Parts,
    redactor: Redactor,
}

impl Trace {
    pub(super) fn new(graph: &Graph, exchange: &Exchange) -> Self {
        let redactor = Redactor::new(graph.secret_names.clone());
        let mut trace = Self { steps: Vec::new(), denials: Vec::new(), parts: Parts::new(), redactor };
        trace.advance(exchange);
        trace
    }

    /// The exchange as it was after the last step. No node changes the three fields that are given here.
    pub(super) fn snapshot(&self, method: &str, host: &str, scheme: &str) -> Value {
        let mut snapshot = json!({
            "request": { "method": method, "host": host, "scheme": scheme, "headers": {}, "query_params": {} },
            "response": { "headers": {} },
            "message": {},
        });
        for ((section, name), part) in &self.parts {
            section.split('.').fold(&mut snapshot, |value, key| &mut value[key])[name] = self.show(name, part);
        }
        snapshot
    }

    pub(super) fn record(&mut self, graph: &Graph, vertex: &Vertex, passage: Passage, took: Duration, now: &Exchange) {
        let Passage { edge, port, next, failure, envelope, denial } = passage;
        let before = self.advance(now);
        self.denials.extend(envelope.iter().flat_map(|envelope| &envelope.denials).chain(&denial).cloned());
        self.steps.push(Step {
            index: self.steps.len(),
            node_id: vertex.id.to_string(),
            node_type: vertex.kind.name,
            outcome: failure.map_or(Outcome::Success, |failure| Outcome::Error {
                code: failure.code,
                message: self.redactor.text(&failure.message),
            }),
            edge,
            port,
            next_node_id: next.map(|next| graph.id_of(next).to_owned()),
            duration_us: micros(took),
            changes: self.changes_since(&before),
            envelope: envelope.map(|envelope| self.redactor.json(&envelope.into_json())),
            denial,
        });
    }

    pub(super) fn record_client(&mut self) {
        self.steps.push(Step {
            index: self.steps.len(),
            node_id: CLIENT.into(),
            node_type: CLIENT,
            outcome: Outcome::Success,
            edge: Edge::Terminal,
            port: None,
            next_node_id: None,
            duration_us: 0,
            changes: Vec::new(),
            envelope: None,
            denial: None,
        });
    }

    /// Takes in the exchange as it is now, and gives it as it was.
    fn advance(&mut self, exchange: &Exchange) -> Parts {
        let parts = parts_of(exchange);
        for (key, part) in &parts {
            if let Part::Field(values) = part
                && self.parts.get(key) != Some(part)
            {
                self.redactor.learn(&key.1, values);
            }
        }
        std::mem::replace(&mut self.parts, parts)
    }

    fn changes_since(&self, earlier: &Parts) -> Vec<Change> {
        let change = |key @ (section, name): &(&'static str, String)| {
            let (before, after) = (earlier.get(key), self.parts.get(key));
            let kind = match (before, after) {
                _ if before == after => return None,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "modified",
            };
            let show = |part| self.show(name, part);
            Some(Change { path: format!("{section}.{name}"), kind, before: before.map(show), after: after.map(show) })
        };
        earlier.keys().chain(self.parts.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
    }

    fn show(&self, name: &str, part: &Part) -> Value {
        match part {
            Part::Plain(value) => self.redactor.json(value),
            Part::Field(values) => self.redactor.field(name, values),
            Part::Body(bytes) => self.redactor.body(bytes),
        }
    }
}

fn parts_of(exchange: &Exchange) -> Parts {
    let Exchange { request, response, message, .. } = exchange;
    let mut parts = Parts::from([
        (("request", "path".into()), Part::Plain(request.path.as_str().into())),
        (("request", "body".into()), Part::Body(request.body.bytes())),
        (("response", "status_code".into()), Part::Plain(response.status.as_u16().into())),
        (("response", "body".into()), Part::Body(response.body.bytes())),
    ]);
    add_headers(&mut parts, "request.headers", &request.headers);
    add_headers(&mut parts, "response.headers", &response.headers);
    for (name, value) in request.parameters() {
        if let Part::Field(values) = parts.entry(("request.query_params", name)).or_insert(Part::Field(Vec::new())) {
            values.push(value);
        }
    }
    parts.extend(message.iter().map(|(name, value)| (("message", name.clone()), Part::Plain(value.clone()))));
    parts
}

fn add_headers(parts: &mut Parts, section: &'static str, headers: &HeaderMap) {
    parts.extend(headers.keys().map(|name| ((section, name.to_string()), Part::Field(header_texts(headers, name)))));
}

pub(super) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}
