//! The owner's answers in this conversation, and the remedies that `request_access` may ask for.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};

use envelope_types::{Denial, ToolEnvelope, abridge};
use leash::net::Implied;
use leash::{Answer, Grant, Owner, Question, Sandbox};

use crate::config::registries;
use crate::control::{Control, Identity};
use crate::runner::{AskOptions, Conversation};
use crate::{Allowance, KeptFlags, Settings, lock};

/// The oldest remedy is forgotten beyond this many.
const MAX_OFFERED: usize = 4096;
const MAX_REASON: usize = 500;
/// More hosts than this would not be read.
const MAX_COVERED: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Approvals {
    pub(super) owner: OnceLock<Arc<dyn Owner>>,
    pub(super) control: OnceLock<Arc<Control>>,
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
        let mut answer = self.put(question, asker).await;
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

    /// Only a library's own callback goes before a watcher. One that opens later can answer too.
    async fn put(&self, question: Question, asker: &AskOptions) -> Answer {
        let owner = self.owner_for(asker).filter(|owner| question.implied.is_none() || owner.hears_of_hosts());
        let ask = async |question| if let Some(owner) = owner { owner.ask(question).await } else { Answer::Nobody };
        let Some(control) = self.control.get() else { return ask(question).await };
        let mut open = control.open_question(&question);
        let elsewhere = async {
            if owner.is_some_and(|owner| owner.yields_to_view()) {
                control.unwatched().await;
            }
            let answer = ask(question).await;
            if answer == Answer::Nobody {
                control.unwatched().await;
            }
            answer
        };
        tokio::select! {
            answer = open.answer() => answer,
            answer = elsewhere => answer,
        }
    }

    fn owner_for<'a>(&'a self, asker: &'a AskOptions) -> Option<&'a Arc<dyn Owner>> {
        asker.owner.as_ref().or(self.owner.get())
    }

    pub(super) fn serve(self: &Arc<Self>, sandbox: &Sandbox, identity: Identity) {
        let (this, grant) = (Arc::downgrade(self), sandbox.grant());
        let allow = move |remedy: &str| {
            let flags =
                Allowance::vetted(remedy, grant.host(), grant.workspace()).map_err(|error| error.to_string())?;
            this.upgrade().inspect(|this| lock(&this.state).granted.extend(flags));
            Ok(())
        };
        _ = Control::serve(sandbox, identity, Box::new(allow)).map(|control| self.control.set(control));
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
        let is_attended = self.owner_for(&asker).is_some() || self.control.get().is_some();
        is_attended.then(|| Arc::new(CommandOwner { approvals: self, grant, asker }) as _)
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
        Box::pin(async move {
            match self.widened(question) {
                Some(question) => self.approvals.ask_owner(question, &self.asker, &self.grant).await,
                None => Answer::Nobody,
            }
        })
    }

    fn hears_of_hosts(&self) -> bool {
        self.approvals.control.get().is_some_and(|control| control.has_view())
            || self.approvals.owner_for(&self.asker).is_some_and(|owner| owner.hears_of_hosts())
    }
}

impl CommandOwner {
    /// One yes covers the hosts of a registry. A command can write the files that name them, so the question lists each.
    /// Nothing for a service of this machine or its network that is no registry.
    fn widened(&self, mut question: Question) -> Option<Question> {
        let (Some(implied), Some(workspace)) = (question.implied, self.grant.workspace()) else {
            return (question.implied != Some(Implied::Local)).then_some(question);
        };
        let Some(Allowance::Host(asked)) = question.remedy.as_deref().and_then(Allowance::parse)?.pop() else {
            return None;
        };
        // A name for this machine may be spelled in any way.
        let is_asked = |host: &String| {
            *host == asked
                || implied == Implied::Local
                    && loopback_port(host).is_some_and(|port| loopback_port(&asked) == Some(port))
        };
        let Some(mut hosts) =
            registries(self.grant.host(), workspace).into_iter().find(|hosts| hosts.iter().any(is_asked))
        else {
            return (implied == Implied::Public).then_some(question);
        };
        hosts.retain(|host| !is_asked(host) && (implied == Implied::Local || !is_address(host)));
        if (1..=MAX_COVERED).contains(&hosts.len()) {
            question.text +=
                &format!(" A yes also covers {}, which this project's files name with it.", hosts.join(", "));
            hosts.push(asked);
            hosts.sort();
            question.remedy =
                Some(Vec::from_iter(hosts.into_iter().map(|host| Allowance::Host(host).to_string())).join(" "));
        }
        Some(question)
    }
}

/// The port, if the host is this machine.
fn loopback_port(host: &str) -> Option<&str> {
    host.rsplit_once(':').filter(|(name, _)| ["localhost", "127.0.0.1", "[::1]"].contains(name)).map(|(_, port)| port)
}

fn is_address(host: &str) -> bool {
    let name = host.split(':').next().unwrap_or(host);
    name.ends_with("localhost")
        || !name.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_alphabetic()))
}
