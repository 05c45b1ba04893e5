//! One call, and all that code outside the core can do with it.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, RwLock};

use envelope_types::Denial;
use rustix::io::Errno;

use super::caller::{Caller, EarlyError};
use super::credentials::CallerCredentials;
use super::decode::OpenHow;
use super::judge::{Allowed, Judge, Judged};
use super::objects::Objects;
use super::operation::Operation;
use super::queues::Queues;
use super::senders::Senders;
use super::tmp::{Claim, SharedTmp};
use super::tree::{Roots, Tree};
use super::waiters::Waiters;
use crate::core::features::Features;
use crate::core::mark::Mark;
use crate::core::plan::Plan;
use crate::core::procfs;
use crate::core::rules::{Need, Verdict};
use crate::core::sockets::Sockets;
use crate::core::sync::lock;
use crate::core::sys::{Listener, Reply};

/// The keepers of the commands that may see and signal each other's processes.
pub(crate) type Siblings = Arc<Mutex<Vec<i32>>>;

/// What is kept for one command.
pub(crate) struct Mediator {
    pub(super) plan: Plan,
    pub(super) keeper: i32,
    pub(super) siblings: Siblings,
    pub(super) listener: Arc<Listener>,
    pub(super) sockets: Arc<Sockets>,
    pub(super) credentials: CallerCredentials,
    pub(super) tmp: Option<SharedTmp>,
    /// The file that [`RepoLock`] locks.
    pub(super) lock: OwnedFd,
    pub(super) objects: Arc<Objects>,
    pub(super) queues: Queues,
    pub(super) senders: Arc<Senders>,
    pub(super) waiters: Arc<Waiters>,
    pub(super) roots: Roots,
    /// Calls that change nothing are answered side by side, and any other alone.
    pub(super) mutation_lock: RwLock<()>,
    /// On old kernels a signal can restart a call that has been performed. Its thread then gets the answer that it missed.
    pub(super) missed: Mutex<HashMap<i32, (String, Reply)>>,
}

impl Mediator {
    /// Call it on the thread that will answer calls, which it leaves with the command's privileges.
    pub(crate) fn new(
        plan: Plan,
        (keeper, mark, listener): (i32, Mark, OwnedFd),
        sockets: Arc<Sockets>,
        siblings: Siblings,
        tmp: Option<SharedTmp>,
        lock: OwnedFd,
    ) -> io::Result<Self> {
        let credentials = CallerCredentials::for_this_thread(&plan.features, mark)?;
        let listener = Arc::new(Listener::new(listener, !plan.features.listener_sees_exit));
        let (senders, (objects, queues, waiters, roots, mutation_lock, missed)) =
            (Arc::new(Senders::new(mark)), Default::default());
        Ok(Self {
            plan,
            keeper,
            siblings,
            listener,
            sockets,
            credentials,
            tmp,
            lock,
            objects,
            queues,
            senders,
            waiters,
            roots,
            mutation_lock,
            missed,
        })
    }

    /// What to call once the command has ended.
    pub(crate) fn cleanup(&self) -> impl Fn() + Send + Sync + use<> {
        let objects = self.objects.clone();
        move || objects.remove_all()
    }
}

/// The rest of leash, as the core sees it. It cannot make an [`Allowed`], and does three things with a call:
///
/// - **Refuse it further**, with an error.
/// - **Observe it**, before and after [`Request::perform`].
/// - **Substitute** a file of its own, or a success that changes nothing.
///
/// [`Request::judge_save`] is the one exception.
pub(crate) trait Hooks: Sync {
    fn handle(&self, request: &Request, operation: Operation) -> Result<Response, EarlyError>;
    /// Takes note of an error of any step, and gives the one that the program gets.
    fn failed(&self, request: &Request, error: EarlyError) -> Errno;
    /// Gives what records a refusal that is decided on another thread.
    fn refuse_later(&self, request: &Request, denial: Denial) -> Box<dyn FnOnce() + Send>;
}

pub(crate) struct Request<'a> {
    pub(crate) caller: &'a Caller<'a>,
    pub(crate) tree: &'a Tree<'a>,
    pub(crate) plan: &'a Plan,
    pub(crate) features: &'a Features,
    pub(super) mediator: &'a Mediator,
    pub(super) hooks: &'a dyn Hooks,
    pub(super) claim: Option<&'a Claim<'a>>,
}

/// What a call gets. Nothing if it is answered later.
#[derive(Debug)]
pub(crate) struct Response(pub(super) Option<Reply>);

impl Response {
    /// Success, with nothing done.
    pub(crate) fn done() -> Self {
        Self(Some(Reply::Return(0)))
    }

    /// For an open: a file of the supervisor's own.
    pub(crate) fn file(file: OwnedFd, how: OpenHow) -> Self {
        Self(Some(hand_over(file, how)))
    }

    /// The file that an open gets.
    pub(crate) fn opened(&mut self) -> Option<&mut OwnedFd> {
        if let Some(Reply::Open { file, .. }) = &mut self.0 { Some(file) } else { None }
    }
}

/// A call that waits for its answer.
#[derive(Clone)]
pub(crate) struct Pending {
    listener: Arc<Listener>,
    id: u64,
    /// What the judge has allowed, if that is to continue.
    continues: bool,
}

impl Pending {
    pub(crate) fn is_waiting(&self) -> bool {
        self.listener.is_waiting(self.id)
    }

    /// Without an error, the call continues if it was allowed to, and otherwise succeeds with nothing done.
    pub(crate) fn answer(self, result: Result<(), Errno>) {
        let success = if self.continues { Reply::Continue } else { Reply::Return(0) };
        self.listener.reply(self.id, result.map_or_else(Reply::Fail, |()| success));
    }
}

impl<'a> Request<'a> {
    fn judge_with(&self) -> Judge<'_> {
        Judge { plan: self.plan, tmp: self.claim.map_or(&[], |claim| &claim.paths) }
    }

    pub(crate) fn judge(&self, operation: Operation) -> Judged {
        self.judge_with().allow(operation)
    }

    /// The one way to change a protected file, and only one whose rule is `Role::Editable`. A rename onto it saves
    /// `text` there instead. Its owner's right to execute it may be switched too, and then `text` is not used.
    pub(crate) fn judge_save(&self, operation: Operation, text: Vec<u8>) -> Judged {
        self.judge_with().allow_save(operation, text)
    }

    /// What the rules say of a path of the command's.
    pub(crate) fn decide(&self, path: &[u8], need: Need) -> Verdict<'_> {
        self.judge_with().decide(path, need)
    }

    /// Whether the call would take a free name in the host's `/tmp`.
    pub(crate) fn takes_name_in_tmp(&self) -> Option<&[u8]> {
        self.claim?.new_name()
    }

    /// Puts the answer off. Only a program's start can be let through later.
    pub(crate) fn defer(&self, allowed: Option<&Allowed<Operation>>) -> (Pending, Response) {
        let continues = allowed.is_some_and(|allowed| matches!(**allowed, Operation::Execute(_)));
        (Pending { listener: self.mediator.listener.clone(), id: self.caller.call.id, continues }, Response(None))
    }

    /// Gives the caller a file of the supervisor's own at this number, which is then the call's result.
    pub(crate) fn install(&self, file: &OwnedFd, number: i32) -> io::Result<Response> {
        let number = self.mediator.listener.install(self.caller.call.id, file, Some(number), true)?;
        Ok(Response(Some(Reply::Return(number.into()))))
    }

    /// Whether a process is one of the command's, or of a sibling's.
    pub(super) fn is_inside(&self, pid: i32) -> bool {
        self.keepers().into_iter().any(|keeper| procfs::descends_from(pid, keeper))
    }

    pub(super) fn keepers(&self) -> Vec<i32> {
        let siblings = lock(&self.mediator.siblings);
        siblings.iter().copied().filter(|&keeper| keeper != self.tree.keeper).chain([self.tree.keeper]).collect()
    }
}

pub(super) fn hand_over(file: OwnedFd, how: OpenHow) -> Reply {
    Reply::Open { file, close_on_exec: how.has(libc::O_CLOEXEC) }
}
