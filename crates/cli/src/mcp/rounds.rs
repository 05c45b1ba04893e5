//! A call that answers `input_required` goes on while the client asks. The retry joins it, so nothing runs twice.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use leash::{Answer, Question};
use rmcp::model::{InputRequest, InputRequiredResult, InputResponses};
use tokio::sync::{oneshot, watch};
use tools::{FinishedCall, lock};

use super::elicit::{CallToken, QueuedQuestion, answer};

/// The official SDKs give a call up after ten. Further questions wait for the next call.
const MAX_ROUNDS: usize = 8;

/// A call that has begun.
pub(super) struct PendingCall {
    pub(super) tool: String,
    pub(super) result: Pin<Box<dyn Future<Output = FinishedCall> + Send>>,
    /// Dropping it cancels the call, which then still ends in a result and a record.
    pub(super) wanted: Option<oneshot::Sender<()>>,
    pub(super) steps: watch::Receiver<String>,
    /// Nothing once it has had all its rounds.
    pub(super) token: Option<Arc<CallToken>>,
    pub(super) rounds: usize,
}

impl PendingCall {
    pub(super) async fn cancel(mut self) -> FinishedCall {
        self.wanted = None;
        self.result.await
    }
}

type Parked = (PendingCall, Vec<oneshot::Sender<Answer>>);

/// The calls whose retry is awaited, by `requestState`. Cheap to clone.
#[derive(Clone, Default)]
pub(super) struct ParkedCalls(Arc<Mutex<HashMap<String, Parked>>>);

impl ParkedCalls {
    pub(super) fn park(&self, mut pending: PendingCall, questions: Vec<QueuedQuestion>) -> InputRequiredResult {
        // It is random, so that a retry which was meant for an earlier server matches nothing here.
        let state = format!("{:016x}", RandomState::new().hash_one(()));
        let (requests, answers): (Vec<_>, _) = questions.into_iter().map(|it| (it.request, it.answer)).unzip();
        pending.rounds += 1;
        pending.token.take_if(|_| pending.rounds >= MAX_ROUNDS);
        lock(&self.0).insert(state.clone(), (pending, answers));

        let (this, key) = (self.clone(), state.clone());
        tokio::spawn(async move {
            tokio::time::sleep(Question::PATIENCE).await;
            let forgotten = lock(&this.0).remove(&key);
            if let Some((pending, _)) = forgotten {
                pending.cancel().await;
            }
        });
        let requests = requests.into_iter().enumerate().map(|(at, it)| (key_of(at), InputRequest::Elicitation(it)));
        InputRequiredResult::new(Some(requests.collect()), Some(state))
    }

    /// Hands out the answers, and gives the call that they belong to. A question with no answer counts as dismissed.
    pub(super) fn resume(&self, state: &str, tool: &str, mut responses: InputResponses) -> Option<PendingCall> {
        let mut parked = lock(&self.0);
        parked.get(state).filter(|(pending, _)| pending.tool == tool)?;
        let (pending, answers) = parked.remove(state)?;
        for (at, sender) in answers.into_iter().enumerate() {
            if let Some(result) = responses.remove(&key_of(at)).and_then(|it| serde_json::from_value(it).ok()) {
                _ = sender.send(answer(result));
            }
        }
        Some(pending)
    }

    pub(super) async fn cancel_all(&self) {
        let parked = std::mem::take(&mut *lock(&self.0));
        for (pending, _) in parked.into_values() {
            pending.cancel().await;
        }
    }
}

fn key_of(index: usize) -> String {
    format!("question-{}", index + 1)
}
