//! The owner's questions as MCP elicitation.
//!
//! Up to protocol 2025-11-25 the server sends the client a request. From 2026-07-28 on it may not: a call in flight
//! answers `input_required` instead, and the client makes it again with the answers. See [`super::rounds`].

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use leash::{Answer, Owner, Question};
use rmcp::model::{
    CancelledNotificationParam, ClientResult, ElicitRequest, ElicitResult, ElicitationAction, ProtocolVersion,
    RequestId, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tools::control::Asked;
use tools::lock;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How the Python and TypeScript libraries name themselves.
const LIBRARY: &str = "leash-cli for ";

/// A question that waits to go out in some call's `input_required` answer.
pub(super) struct QueuedQuestion {
    pub(super) request: ElicitRequest,
    pub(super) answer: oneshot::Sender<Answer>,
    call: Weak<CallToken>,
}

/// Identifies a call. Once it is dropped, the call's questions may go out with any other call.
pub(super) struct CallToken;

#[derive(Clone, Default)]
enum Delivery {
    /// The client has not said that it can ask.
    #[default]
    None,
    Request(Peer<RoleServer>),
    Retry,
}

/// The owner behind the client, and the call that asks them. Cheap to clone.
#[derive(Clone, Default)]
pub(super) struct ClientOwner(Arc<Shared>, Weak<CallToken>);

#[derive(Default)]
struct Shared {
    state: Mutex<(Delivery, VecDeque<QueuedQuestion>)>,
    queued: Notify,
    is_library: AtomicBool,
}

impl ClientOwner {
    /// Notes what a call says of its client, and whether that call can carry questions.
    pub(super) fn note_capabilities(&self, call: &RequestContext<RoleServer>) -> bool {
        let can_ask = call.client_capabilities().and_then(|can| can.elicitation).is_some_and(|it| it.supports_form());
        let retries = call.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28);
        lock(&self.0.state).0 = match (can_ask, retries) {
            (false, _) => Delivery::None,
            (true, false) => Delivery::Request(call.peer.clone()),
            (true, true) => Delivery::Retry,
        };
        self.0.is_library.store(call.client_info().is_some_and(|client| client.name.starts_with(LIBRARY)), Relaxed);
        can_ask && retries
    }

    pub(super) fn for_call(&self, call: &Arc<CallToken>) -> Self {
        Self(self.0.clone(), Arc::downgrade(call))
    }

    /// This call's own questions, once there is one, and from `jobs_from` on also those of jobs. It is safe to cancel.
    pub(super) async fn questions(&self, call: &Arc<CallToken>, jobs_from: Instant) -> Vec<QueuedQuestion> {
        let is_ours = |waiting: &QueuedQuestion| match waiting.call.upgrade() {
            Some(asker) => Arc::ptr_eq(&asker, call),
            None => Instant::now() >= jobs_from,
        };
        loop {
            let queued = self.0.queued.notified();
            let (ours, has_others) = {
                let queue = &mut lock(&self.0.state).1;
                let (ours, others): (Vec<_>, _) =
                    queue.drain(..).filter(|it| !it.answer.is_closed()).partition(is_ours);
                queue.extend(others);
                (ours, !queue.is_empty())
            };
            if !ours.is_empty() {
                return ours;
            }
            _ = tokio::time::timeout(if has_others { POLL_INTERVAL } else { Question::PATIENCE }, queued).await;
        }
    }

    async fn elicit(&self, question: Question) -> Option<Answer> {
        let (request, delivery) = (form(&question)?, lock(&self.0.state).0.clone());
        match delivery {
            Delivery::None => None,
            Delivery::Request(peer) => {
                let request = ServerRequest::ElicitRequest(request);
                let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok()?;
                let mut open = CancelOnDrop(Some((peer, sent.id.clone())));
                let response = sent.await_response().await;
                open.0 = None;
                match response.ok()? {
                    ClientResult::ElicitResult(result) => Some(answer(result)),
                    _ => None,
                }
            }
            Delivery::Retry => {
                let (sender, answer) = oneshot::channel();
                {
                    let queue = &mut lock(&self.0.state).1;
                    queue.retain(|waiting| !waiting.answer.is_closed());
                    queue.push_back(QueuedQuestion { request, answer: sender, call: self.1.clone() });
                }
                self.0.queued.notify_waiters();
                Some(answer.await.unwrap_or(Answer::Dismissed))
            }
        }
    }
}

impl Owner for ClientOwner {
    fn ask(&self, question: Question) -> Pin<Box<dyn Future<Output = Answer> + Send + '_>> {
        Box::pin(async { self.elicit(question).await.unwrap_or(Answer::Nobody) })
    }

    fn yields_to_view(&self) -> bool {
        !self.0.is_library.load(Relaxed)
    }
}

/// Has the client close a question whose answer no longer matters.
struct CancelOnDrop(Option<(Peer<RoleServer>, RequestId)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some((peer, id)), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            let notice =
                CancelledNotificationParam::new(Some(id), Some("nothing waits for the answer any more".into()));
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

fn form(question: &Question) -> Option<ElicitRequest> {
    let mut message = question.text.clone();
    // A client that is set to approve everything accepts a form with nothing to fill in, and shows it to nobody.
    let mut fields = json!({ "allow": { "type": "boolean", "title": "Allow it" } });
    if question.remedy.is_some() {
        message += "\nA yes lasts until this server ends.";
        fields["keep"] = json!({ "type": "boolean", "title": "Keep it for this repository", "default": false });
    }
    // The agent's words come last and on one line, so that nothing in them can pass for leash's.
    if let Some(reason) = &question.reason {
        message += &format!("\n\nThe agent's reason, in its own words: {}", Value::from(reason.as_str()));
    }
    let about = Asked::from(question);
    let params = json!({
        "mode": "form",
        "message": message,
        "requestedSchema": { "type": "object", "properties": fields, "required": ["allow"] },
        "_meta": { "leash/question": about },
    });
    serde_json::from_value(json!({ "method": "elicitation/create", "params": params })).ok()
}

pub(super) fn answer(result: ElicitResult) -> Answer {
    let fields = result.content.unwrap_or_default();
    match (result.action, fields["allow"].as_bool()) {
        (ElicitationAction::Accept, Some(true)) if fields["keep"] == true => Answer::Keep,
        (ElicitationAction::Accept, Some(true)) => Answer::Allow,
        (ElicitationAction::Accept, Some(false)) | (ElicitationAction::Decline, _) => Answer::Refuse,
        _ => Answer::Dismissed,
    }
}
