//! What one command asks its owner. A program or a connection waits for the answer, and the rest of the command goes on.

use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use envelope_types::{Denial, DenialKind};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::freeze::{Frozen, ProcessTrees};
use crate::core::procfs;
use crate::lock;
use crate::net::Implied;
use crate::records::Records;

/// A command must not bury its owner in questions.
const MAX_OPEN: usize = 16;
const MAX_ASKED: usize = 256;
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Whoever decides what an `ask` rule leaves open.
pub trait Owner: Send + Sync {
    /// Puts one question. Dropping the future takes it back. It runs on the runtime, so it must not block.
    fn ask(&self, question: Question) -> Pin<Box<dyn Future<Output = Answer> + Send + '_>>;

    /// Whether a host that no rule names is worth a question now. It must not block, or open a file.
    #[doc(hidden)]
    fn hears_of_hosts(&self) -> bool {
        false
    }

    /// Whether an open `leash-cli watch` takes the questions instead.
    #[doc(hidden)]
    fn yields_to_view(&self) -> bool {
        false
    }
}

impl std::fmt::Debug for dyn Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Owner")
    }
}

/// Something that only the owner can allow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// What kind of operation it is about.
    pub kind: DenialKind,
    /// The path, the program or the host, as a denial names it.
    pub target: String,
    /// The question in leash's own words, as one printable line.
    pub text: String,
    /// The flag that a yes amounts to. A program has none: a yes lets it run once.
    pub remedy: Option<String>,
    /// What the agent says about it, as one printable line. Show it as the agent's, since it may be untrue.
    pub reason: Option<String>,
    /// For a host that no `ask` rule names.
    #[doc(hidden)]
    pub implied: Option<Implied>,
    tree: Option<Arc<ProcessTrees>>,
}

/// What came of a [`Question`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// Yes.
    Allow,
    /// Yes, and the remedy should be kept for later sessions.
    Keep,
    /// No.
    Refuse,
    /// The question was put, and closed with neither.
    Dismissed,
    /// There is nobody to put it to.
    Nobody,
}

impl Answer {
    /// Whether it is a yes.
    pub fn allows(self) -> bool {
        matches!(self, Self::Allow | Self::Keep)
    }
}

impl Question {
    /// How long a question stays open.
    pub const PATIENCE: Duration = Duration::from_secs(10 * 60);

    /// A question on whether to lift this denial.
    pub fn new(denial: &Denial, text: impl Into<String>) -> Self {
        let (target, remedy) = (denial.target.clone(), denial.remedy.clone());
        Self {
            kind: denial.kind,
            target,
            text: crate::printable(text.into()),
            remedy,
            reason: None,
            implied: None,
            tree: None,
        }
    }

    /// Stops every process of the sandbox that asks, for an owner who answers on a terminal that its commands share.
    /// Nothing if no command asks.
    pub fn freeze(&self) -> Option<Frozen> {
        self.tree.clone().map(Frozen::new)
    }
}

/// What a question is about. One answer serves all that have the same.
#[derive(Debug)]
pub(crate) enum Subject {
    /// The rule that would open it.
    Host(String, Option<Implied>),
    /// A program with its arguments, and the process that runs it. A shim hands the same words on to the real program,
    /// in that process or in a child, and that is no second run.
    Program(Vec<Vec<u8>>, i32),
}

impl Subject {
    fn covers(&self, later: &Self) -> bool {
        match (self, later) {
            (Self::Host(first, _), Self::Host(later, _)) => first == later,
            (Self::Program(words, first), Self::Program(same, later)) => {
                words == same && (first == later || procfs::descends_from(*later, *first))
            }
            _ => false,
        }
    }
}

#[derive(Debug)]
struct Asked {
    subject: Subject,
    denial: Denial,
    answer: watch::Receiver<Option<Answer>>,
}

#[derive(Debug, Default)]
struct Progress {
    asked: Vec<Asked>,
    /// A question has run out of time, so the owner is away. More would only keep the timeout from running.
    has_timed_out: bool,
    /// Nothing once the command has ended.
    tasks: Option<JoinSet<()>>,
    keeper: Option<i32>,
}

#[derive(Debug)]
pub(crate) struct Questions {
    owner: Option<Arc<dyn Owner>>,
    records: Arc<Records>,
    runtime: Handle,
    tree: Arc<ProcessTrees>,
    state: Mutex<Progress>,
    /// How many questions are open.
    open: watch::Sender<usize>,
    withdrawn: Notify,
}

impl Questions {
    pub(crate) fn new(owner: Option<Arc<dyn Owner>>, records: Arc<Records>, tree: Arc<ProcessTrees>) -> Arc<Self> {
        let state = Mutex::new(Progress { tasks: Some(JoinSet::new()), ..Progress::default() });
        let (open, withdrawn) = Default::default();
        Arc::new(Self { owner, records, runtime: Handle::current(), tree, state, open, withdrawn })
    }

    pub(crate) fn serve(&self, keeper: i32) {
        lock(&self.state).keeper = Some(keeper);
        lock(&self.tree.keepers).push(keeper);
    }

    /// Asks, unless that has been done, and gives the denial back without a yes. The question outlives this future,
    /// since a client that times out and connects again still waits for the same answer. It stays open for as long
    /// as `is_wanted`.
    pub(crate) fn ask(
        self: &Arc<Self>,
        subject: Subject,
        denial: Denial,
        text: String,
        is_wanted: Box<dyn Fn() -> bool + Send>,
    ) -> impl Future<Output = Result<(), Box<Denial>>> + use<> {
        let answer = self.put(subject, &denial, text, is_wanted);
        async move {
            let outcome = match answer {
                Ok(mut answer) => match answer.wait_for(Option::is_some).await.ok().and_then(|answer| *answer) {
                    Some(Answer::Allow | Answer::Keep) => return Ok(()),
                    Some(Answer::Refuse) => "the owner said no",
                    Some(Answer::Nobody) => NOBODY,
                    Some(Answer::Dismissed) | None => NO_ANSWER,
                },
                Err(why) => why,
            };
            Err(concluded(denial, outcome).into())
        }
    }

    fn put(
        self: &Arc<Self>,
        subject: Subject,
        denial: &Denial,
        text: String,
        is_wanted: Box<dyn Fn() -> bool + Send>,
    ) -> Result<watch::Receiver<Option<Answer>>, &'static str> {
        let state = &mut *lock(&self.state);
        if let Some(earlier) = state.asked.iter().find(|earlier| earlier.subject.covers(&subject)) {
            return Ok(earlier.answer.clone());
        }
        let (owner, tasks) = self.owner.clone().zip(state.tasks.as_mut()).ok_or(NOBODY)?;
        if state.has_timed_out {
            return Err(NO_ANSWER);
        } else if state.asked.len() >= MAX_ASKED || *self.open.borrow() >= MAX_OPEN {
            return Err("this command has asked too much already");
        }
        let implied = if let Subject::Host(_, implied) = subject { implied } else { None };
        let question = Question { tree: Some(self.tree.clone()), implied, ..Question::new(denial, text) };
        let ((sender, answer), this) = (watch::channel(None), self.clone());
        self.open.send_modify(|open| *open += 1);
        let task = async move {
            let unwanted = async move {
                while is_wanted() {
                    tokio::time::sleep(CHECK_EVERY).await;
                }
            };
            let answer = tokio::select! {
                answer = owner.ask(question) => answer,
                () = tokio::time::sleep(Question::PATIENCE) => {
                    lock(&this.state).has_timed_out = true;
                    Answer::Dismissed
                }
                () = unwanted => Answer::Dismissed,
                () = this.withdrawn.notified() => Answer::Dismissed,
            };
            sender.send_replace(Some(answer));
            this.open.send_modify(|open| *open -= 1);
        };
        tasks.spawn_on(task, &self.runtime);
        state.asked.push(Asked { subject, denial: denial.clone(), answer: answer.clone() });
        Ok(answer)
    }

    pub(crate) fn hears_of_hosts(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.hears_of_hosts())
    }

    /// Runs a task that waits for an answer, until the command ends.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(tasks) = &mut lock(&self.state).tasks {
            while tasks.try_join_next().is_some() {}
            tasks.spawn_on(task, &self.runtime);
        }
    }

    pub(crate) fn open_questions(&self) -> watch::Receiver<usize> {
        self.open.subscribe()
    }

    /// What is waiting for an answer now.
    pub(crate) fn waiting(&self) -> Vec<Denial> {
        let state = lock(&self.state);
        state.asked.iter().filter(|asked| asked.answer.borrow().is_none()).map(|asked| asked.denial.clone()).collect()
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.tree.freezes.load(SeqCst) > 0
    }

    /// Takes back every open question, which also thaws the command.
    pub(crate) fn withdraw(&self) {
        self.withdrawn.notify_waiters();
    }

    /// For the command's end. What still waited was not allowed, so it is recorded.
    pub(crate) fn close(&self) {
        self.waiting().into_iter().for_each(|denial| self.records.add(concluded(denial, NO_ANSWER)));
        let ended = std::mem::take(&mut *lock(&self.state));
        lock(&self.tree.keepers).retain(|&keeper| Some(keeper) != ended.keeper);
    }
}

const NOBODY: &str = "there is nobody to ask";
const NO_ANSWER: &str = "the owner gave no answer";

fn concluded(mut denial: Denial, outcome: &str) -> Denial {
    denial.reason = format!("{}, and {outcome}.", denial.reason.trim_end_matches('.'));
    denial
}
