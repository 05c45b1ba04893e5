//! Walks one exchange through a graph.

use std::time::{Duration, Instant};

use envelope_types::{Denial, DenialKind};
use leash::net::Upstream;
use leash::net::http::StatusCode;

use super::graph::{Graph, Target, Vertex};
use super::http::Failure;
use super::http::exchange::{Exchange, Response};
use super::nodes::{Context, ERROR, Exit, Refusal, SUCCESS, SharedState};
use super::trace::{Edge, Trace, Transition};

/// How long a trial may take.
pub(crate) const TRIAL_TIME: Duration = Duration::from_secs(30);

/// One walk through a graph.
pub(crate) struct Walk<'a> {
    pub(crate) graph: &'a Graph,
    /// The stored policy's name.
    pub(crate) policy: Option<&'a str>,
    pub(crate) upstream: &'a Upstream,
    pub(crate) shared_state: &'a SharedState,
}

impl Walk<'_> {
    /// Leaves the answer in the exchange. With a trace it is a trial, which reads each response whole and has a
    /// deadline.
    pub(crate) async fn run(&self, exchange: &mut Exchange, mut trace: Option<&mut Trace>) {
        let deadline = trace.is_some().then(|| tokio::time::Instant::now() + TRIAL_TIME);
        let mut at = self.graph.entry;
        while let Target::Node(index) = at {
            let (vertex, began) = (&self.graph.vertices[index], Instant::now());
            let step = self.step(vertex, exchange, deadline.is_some());
            let outcome = match deadline {
                Some(deadline) => within(deadline, step).await,
                None => Some(step.await),
            };
            let mut transition = match outcome {
                Some(Ok(exit)) => self.leave(vertex, exit, exchange),
                Some(Err(failure)) => self.fail(vertex, failure, vertex.wires.get(ERROR).copied(), exchange),
                None => {
                    let failure = Failure::remote("timeout", "the trial reached its limit of 30 s");
                    let transition = self.fail(vertex, failure, None, exchange);
                    exchange.response.status = StatusCode::GATEWAY_TIMEOUT;
                    transition
                }
            };
            transition.envelope = exchange.envelope.take();
            let next = transition.next;
            if let Some(trace) = &mut trace {
                trace.record(self.graph, vertex, transition, began.elapsed(), exchange);
            }
            let Some(next) = next else { return };
            at = next;
        }
        if let Some(trace) = trace {
            trace.record_client();
        }
    }

    async fn step(&self, vertex: &Vertex, exchange: &mut Exchange, is_trial: bool) -> Result<Exit, Failure> {
        if vertex.needs.request_body {
            exchange.request.body.hold("request").await?;
        }
        if vertex.needs.response_body {
            exchange.response.body.hold("response").await?;
            if exchange.response.is_compressed() && !exchange.response.body.bytes().is_empty() {
                return Err(Failure::new("compressed", "the response is compressed, so the node cannot read it"));
            }
        }
        let context = Context {
            policy: self.policy.unwrap_or_default(),
            node: &vertex.id,
            upstream: self.upstream,
            shared_state: self.shared_state,
            reads_response: self.graph.reads_response,
        };
        let exit = vertex.node.run(exchange, &context).await?;
        if is_trial {
            exchange.response.body.hold("response").await?;
        }
        Ok(exit)
    }

    fn leave(&self, vertex: &Vertex, exit: Exit, exchange: &mut Exchange) -> Transition {
        let (port, refusal) = match exit {
            Exit::Success => (SUCCESS, None),
            Exit::Port(port) => (port, None),
            Exit::Refused(port, refusal) => (port, Some(refusal)),
            Exit::Unmet(port, refusal) => {
                let ends_unanswered = vertex.wires.get(port) == Some(&Target::Client) && !exchange.is_answered;
                (port, ends_unanswered.then_some(refusal))
            }
        };
        let (edge, outcome) = if port == SUCCESS { (Edge::Success, None) } else { (Edge::Outcome, Some(port)) };
        let mut transition =
            Transition { edge, port: outcome, next: vertex.wires.get(port).copied(), ..Transition::default() };
        if let Some(Refusal { status, reason, headers, by_grant }) = refusal.map(|refusal| *refusal) {
            let mut denial = self.denial(vertex, "refused it", &reason, exchange);
            denial.remedy = by_grant.as_ref().and_then(|denial| denial.remedy.clone());
            let mut response = Response::message(status, &format!("refused {}. {}", denial.target, denial.reason));
            response.headers.extend(headers);
            exchange.answer(response);
            (exchange.denial, transition.denial) = (Some(denial), by_grant);
        }
        transition
    }

    /// Whatever response there was is dropped, so that a rewrite that failed lets nothing through.
    fn fail(&self, vertex: &Vertex, failure: Failure, next: Option<Target>, exchange: &mut Exchange) -> Transition {
        let denial = self.denial(vertex, "failed", &failure.message, exchange);
        let status = if next.is_some() { failure.status } else { StatusCode::INTERNAL_SERVER_ERROR };
        exchange.answer(Response::message(status, &denial.reason));
        exchange.denial = (!failure.is_remote).then_some(denial).or(exchange.denial.take());
        exchange.error = Some((vertex.id.clone(), failure.clone()));
        let edge = if next.is_some() { Edge::Error } else { Edge::Unhandled };
        Transition { edge, next, failure: Some(failure), ..Transition::default() }
    }

    fn denial(&self, vertex: &Vertex, verb: &str, why: &str, exchange: &Exchange) -> Denial {
        let policy = self.policy.map(|name| format!(" of the policy {name}")).unwrap_or_default();
        let reason = format!("The node {}{policy} {verb}: {}.", vertex.id, why.trim_end_matches('.'));
        Denial::new(DenialKind::Net, exchange.request.target(), leash::printable(reason))
    }
}

/// Unlike a timeout alone, this also stops a run of steps that never wait.
async fn within<T>(deadline: tokio::time::Instant, step: impl Future<Output = T>) -> Option<T> {
    if tokio::time::Instant::now() >= deadline {
        return None;
    }
    tokio::time::timeout_at(deadline, step).await.ok()
}
