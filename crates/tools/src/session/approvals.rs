//! The owner's answers in this conversation, and the remedies that `request_access` may ask for.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};

use envelope_types::{Denial, ToolEnvelope, abridge};
use leash::{Answer, Grant, Owner, Question};

use crate::runner::{AskOptions, Conversation};
use crate::{Allowance, KeptFlags, Settings, lock};

/// The oldest remedy is forgotten beyond this many.
const MAX_OFFERED: usize = 4096;
const MAX_REASON: usize = 500;

#[derive(Debug, Default)]
pub(crate) struct Approvals {
    pub(super) owner: OnceLock<Arc<dyn Owner>>,
    state: Mutex<State>,
}

/// Locked while its question is open, so that a second asker gets the first one's answer.
type Decided = Arc<tokio::sync::Mutex<Option<Answer>>>;

#[derive(Debug, Default)]
struct State {
    offered: VecDeque<Denial>,
    decided: HashMap<String, Decided>,
    granted: Vec<Allowance>,
    /// For the next result.
    notes: Vec<String>,
}

impl Approvals {
    /// The denial of this conversation whose remedy is these flags.
    pub(crate) fn denial_for(&self, flags: &[Allowance]) -> Option<Denial> {
        let has_them = |denial: &&Denial| denial.remedy.as_deref().and_then(Allowance::parse).as_deref() == Some(flags);
        lock(&self.state).offered.iter().find(has_them).cloned()
    }

    pub(crate) fn latest_remedies(&self, most: usize) -> Vec<String> {
        lock(&self.state).offered.iter().rev().take(most).filter_map(|denial| denial.remedy.clone()).collect()
    }

    pub(crate) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.state).notes)
    }

    /// Adds what the owner has granted. A path that has gone, or has become a link, is no longer what they saw.
    pub(super) fn widen(&self, settings: &mut Settings) {
        let granted = lock(&self.state).granted.clone();
        for flag in granted {
            if !flag.is_gone(settings.workspace.as_deref()) && flag.clone().resolved(&settings.host) == flag {
                settings.config.allow(flag);
            }
        }
    }

    /// Asks the owner, unless they have refused the same or granted it.
    pub(crate) async fn ask_owner(&self, mut question: Question, asker: &AskOptions, grant: &Grant) -> Answer {
        let Some(owner) = asker.owner.as_ref().or(self.owner.get()) else { return Answer::Nobody };
        let decided = {
            let all = &mut lock(&self.state).decided;
            all.retain(|_, it| Arc::strong_count(it) > 1 || it.try_lock().is_ok_and(|answer| answer.is_some()));
            all.entry(question.remedy.as_ref().unwrap_or(&question.text).clone()).or_default().clone()
        };
        let mut decided = decided.lock().await;
        if let Some(answer) = *decided {
            return answer;
        }
        let flags = question.remedy.as_deref().and_then(Allowance::parse);
        let reason = asker.reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty());
        question.reason = reason.map(|reason| leash::printable(&*abridge(reason, MAX_REASON)));
        let mut answer = owner.ask(question).await;
        match flags {
            Some(flags) if answer.allows() => {
                if answer == Answer::Keep && !self.keep(&flags, grant) {
                    answer = Answer::Allow;
                }
                lock(&self.state).granted.extend(flags);
                *decided = Some(answer);
            }
            _ if answer == Answer::Refuse => *decided = Some(answer),
            _ => {}
        }
        answer
    }

    fn keep(&self, flags: &[Allowance], grant: &Grant) -> bool {
        let kept = match grant.workspace() {
            Some(workspace) => KeptFlags::of(grant.host(), workspace).add(flags).map_err(|error| error.to_string()),
            None => Err("there is no workspace to keep it for".into()),
        };
        let note = kept.err().map(|cause| format!("The owner's yes holds for now, but could not be kept: {cause}."));
        lock(&self.state).notes.extend(note.clone());
        note.is_none()
    }
}

impl Conversation for Approvals {
    fn owner(self: Arc<Self>, grant: Grant, asker: AskOptions) -> Option<Arc<dyn Owner>> {
        asker.owner.as_ref().or(self.owner.get())?;
        Some(Arc::new(CommandOwner { approvals: self, grant, asker }))
    }

    fn observe(&self, envelope: &mut ToolEnvelope) {
        envelope.disclosure.notes.extend(self.take_notes());
        let offered = &mut lock(&self.state).offered;
        for denial in envelope.denials.iter().filter(|denial| denial.remedy.is_some()) {
            if !offered.iter().any(|known| known.remedy == denial.remedy) {
                offered.push_back(denial.clone());
            }
        }
        offered.drain(..offered.len().saturating_sub(MAX_OFFERED));
    }
}

struct CommandOwner {
    approvals: Arc<Approvals>,
    grant: Grant,
    asker: AskOptions,
}

impl Owner for CommandOwner {
    fn ask(&self, question: Question) -> Pin<Box<dyn Future<Output = Answer> + Send + '_>> {
        Box::pin(self.approvals.ask_owner(question, &self.asker, &self.grant))
    }
}
