//! The record of a trial: each step, and what it changed.

mod budget;
mod parts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use envelope_types::{Denial, ToolEnvelope};
use serde::Serialize;
use serde_json::{Value, json};

use self::budget::Budget;
use self::parts::{Key, Part, Parts, parts_of};
use super::graph::{CLIENT, Graph, Target, Vertex};
use super::http::Failure;
use super::http::exchange::Exchange;
use super::secrets::redact::Redactor;
use crate::lock;

/// How a step was left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Edge {
    #[default]
    Success,
    Outcome,
    Error,
    Unhandled,
    Terminal,
}

/// What the engine tells of one step.
#[derive(Default)]
pub(crate) struct Transition {
    pub(crate) edge: Edge,
    pub(crate) port: Option<&'static str>,
    pub(crate) next: Option<Target>,
    pub(crate) failure: Option<Failure>,
    pub(crate) envelope: Option<ToolEnvelope>,
    /// What the grant, rather than the node, refused.
    pub(crate) denial: Option<Denial>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Step {
    pub(crate) index: usize,
    pub(crate) node_id: String,
    pub(crate) node_type: &'static str,
    pub(crate) outcome: Outcome,
    pub(crate) edge: Edge,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) port: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) next_node_id: Option<String>,
    pub(crate) duration_us: u64,
    pub(crate) changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes_omitted: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelope: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<Denial>,
}

#[derive(Debug, Default, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Outcome {
    #[default]
    Success,
    Error {
        code: &'static str,
        message: String,
    },
}

#[derive(Debug, Serialize)]
pub(crate) struct Change {
    pub(crate) path: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Value>,
    /// In place of a value that is not shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    before_len: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_len: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) steps: Vec<Step>,
    /// What the sandbox refused on the way.
    /// Shared, so that a cancelled trial leaves them behind.
    denials: Arc<Mutex<Vec<Denial>>>,
    parts: Parts,
    redactor: Redactor,
    /// Whether the caller may see no more of a server's answer than a live client would.
    is_stored: bool,
    /// Whether the caller gave a response to start with.
    is_seeded: bool,
    /// Set once a server has answered a stored policy. Any node may copy from that answer, so every part that changes
    /// from then on is in here, with the step that changed it last.
    withheld: Option<BTreeMap<Key, usize>>,
    has_withheld: bool,
    values: Budget,
    entries: Budget,
    has_cut_snapshot: bool,
}

const WITHHELD: &str = "From the server's answer on, values that do not reach the client are shown as lengths only.";

impl Trace {
    /// Gives every denial up to when it is called.
    pub(crate) fn denials_later(&self) -> impl FnOnce() -> Vec<Denial> + Send + use<> {
        let denials = self.denials.clone();
        move || lock(&denials).clone()
    }

    pub(crate) fn new(graph: &Graph, exchange: &Exchange, is_stored: bool) -> Self {
        let redactor = Redactor::new(graph.secret_names.clone());
        let mut trace = Self { redactor, is_stored, is_seeded: exchange.is_answered, ..Self::default() };
        trace.advance(exchange);
        trace
    }

    /// The exchange before the first step. No node changes the three fields that are given here.
    pub(crate) fn initial(&mut self, method: &str, host: &str, scheme: &str) -> Value {
        let blank = json!({
            "request": { "method": method, "host": host, "scheme": scheme, "headers": {}, "query_params": {} },
            "response": { "headers": {} },
            "message": {},
        });
        self.snapshot(blank, "")
    }

    /// Gives the client's response. What is part of it is shown in the step that made it.
    pub(crate) fn finish(&mut self, exchange: &Exchange) -> Value {
        self.advance(exchange);
        for (key @ (section, name), &index) in self.withheld.iter().flatten() {
            let Some(part) = self.parts.get(key).filter(|_| section.starts_with("response")) else { continue };
            let (path, value) = (format!("{section}.{name}"), part.show(name, &self.redactor));
            if let Some(change) = self.steps[index].changes.iter_mut().find(|change| change.path == path)
                && self.values.admits(&value)
            {
                (change.after, change.after_len) = (Some(value), None);
            }
        }
        self.has_withheld |= self.withheld.iter().flat_map(BTreeMap::keys).any(|key| !key.0.starts_with("response"));
        self.snapshot(json!({ "response": { "headers": {} } }), "response")["response"].take()
    }

    /// What the trace leaves out, and why.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        let is_cut = self.values.has_refused || self.entries.has_refused || self.has_cut_snapshot;
        self.has_withheld.then_some(WITHHELD).into_iter().chain(is_cut.then_some(budget::NOTE)).map(Into::into)
    }

    fn snapshot(&mut self, mut snapshot: Value, within: &str) -> Value {
        let mut budget = Budget::default();
        for ((section, name), part) in self.parts.iter().filter(|(key, _)| key.0.starts_with(within)) {
            let value = part.show(name, &self.redactor);
            // The path, the status and the bodies are bounded by themselves.
            if matches!(*section, "request" | "response") || budget.admits(&(name, &value)) {
                section.split('.').fold(&mut snapshot, |value, key| &mut value[key])[name] = value;
            }
        }
        self.has_cut_snapshot |= budget.has_refused;
        snapshot
    }

    pub(crate) fn record(
        &mut self,
        graph: &Graph,
        vertex: &Vertex,
        transition: Transition,
        took: Duration,
        now: &Exchange,
    ) {
        let Transition { edge, port, next, failure, envelope, denial } = transition;
        let is_answer = self.is_stored && vertex.needs.sends_request && edge == Edge::Success;
        if is_answer {
            self.withheld.get_or_insert_default();
        }
        let before = self.advance(now);
        let refused = envelope.iter().flat_map(|envelope| &envelope.denials).chain(&denial).cloned();
        lock(&self.denials).extend(refused);
        let (changes, changes_omitted) = self.changes_since(&before, is_answer && self.is_seeded);
        let envelope = envelope.and_then(|envelope| self.show_envelope(envelope));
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
            changes,
            changes_omitted,
            envelope,
            denial,
        });
    }

    pub(crate) fn record_client(&mut self) {
        self.steps.push(Step {
            index: self.steps.len(),
            node_id: CLIENT.into(),
            node_type: CLIENT,
            edge: Edge::Terminal,
            ..Step::default()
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

    /// The changes that fit, and how many others there are. With `replaced`, every part of the response counts as
    /// changed: one that did not would confirm the caller's guess at what the server sent.
    fn changes_since(&mut self, earlier: &Parts, replaced: bool) -> (Vec<Change>, Option<usize>) {
        let (mut changes, mut omitted) = (Vec::new(), None);
        for key @ (section, name) in earlier.keys().chain(self.parts.keys()).collect::<BTreeSet<_>>() {
            let (before, after) = (earlier.get(key), self.parts.get(key));
            let kind = match (before, after) {
                _ if before == after && !(replaced && section.starts_with("response")) => continue,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "modified",
            };
            let hides_after = self.withheld.is_some();
            let hides_before =
                self.withheld.as_mut().and_then(|all| all.insert(key.clone(), self.steps.len())).is_some();
            self.has_withheld |= hides_before;

            let (before_len, after_len) = (before.map(Part::len), after.map(Part::len));
            let path = format!("{section}.{name}");
            let mut change = Change { path, kind, before: None, after: None, before_len, after_len };
            if !self.entries.admits(&change) {
                *omitted.get_or_insert(0) += 1;
                continue;
            }
            let mut show =
                |part: &Part| Some(part.show(name, &self.redactor)).filter(|value| self.values.admits(value));
            change.before = before.filter(|_| !hides_before).and_then(&mut show);
            change.after = after.filter(|_| !hides_after).and_then(&mut show);
            change.before_len = before_len.filter(|_| change.before.is_none());
            change.after_len = after_len.filter(|_| change.after.is_none());
            changes.push(change);
        }
        (changes, omitted)
    }

    /// Without its streams, an envelope still has their lengths.
    fn show_envelope(&mut self, mut envelope: ToolEnvelope) -> Option<Value> {
        let show = |envelope: ToolEnvelope| self.redactor.json(&envelope.into_json());
        if self.withheld.is_some() {
            self.has_withheld = true;
        } else if let Some(whole) = Some(show(envelope.clone())).filter(|whole| self.values.admits(whole)) {
            return Some(whole);
        }
        (envelope.stdout, envelope.stderr) = (None, None);
        Some(show(envelope)).filter(|facts| self.entries.admits(facts))
    }
}

pub(crate) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}
