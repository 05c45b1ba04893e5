//! The loop that takes each call through the four steps.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, RwLock};
use std::thread::Scope;
use std::time::Instant;

use super::act::{Actor, HardLinks, Queues, Senders, Waiters};
use super::arming;
use super::caller::{Caller, Halt, LastCallers};
use super::crew::Crew;
use super::decode::{Call, decode};
use super::drafts::Drafts;
use super::interruptions::{Interruptions, Numbering};
use super::judge::Judge;
use super::mimic::Mimic;
use super::objects::Objects;
use super::operation::Operation;
use super::pace::{Pace, Traffic};
use super::resolve::{Resolver, Roots, Tree};
use super::secrets::Findings;
use super::tmp::{Claim, SharedTmp};
use super::turn::Turn;
use crate::changes::Journal;
use crate::grant::Snapshot;
use crate::linux::kernel::Capabilities;
use crate::linux::options::{Reporting, StandIn};
use crate::linux::sockets::Connections;
use crate::linux::sys::{self, Listener, Notification, Reply};
use crate::linux::view::View;
use crate::lock;
use crate::records::Records;

/// What the interceptor knows about its command.
pub(crate) struct Context {
    pub(crate) can: Capabilities,
    pub(crate) reporting: Reporting,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) view: View,
    pub(crate) records: Arc<Records>,
    pub(crate) journal: Option<Arc<Journal>>,
    pub(crate) aside: Mutex<Option<(i32, Vec<u8>)>>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) keeper: i32,
    pub(crate) mimic: Mimic,
    pub(crate) tmp: Option<SharedTmp>,
    pub(crate) drafts: Arc<Drafts>,
    pub(crate) hard_links: HardLinks,
    pub(crate) objects: Arc<Objects>,
    pub(crate) senders: Arc<Senders>,
    pub(crate) waiters: Arc<Waiters>,
    pub(crate) queues: Queues,
    pub(crate) stand_ins: Vec<StandIn>,
    /// The repository's lock file. See [`Turn`].
    pub(crate) lock: OwnedFd,
    /// The next program to run is the shell that leash itself chose.
    pub(crate) awaits_shell: AtomicBool,
    /// So is every later one.
    pub(crate) is_own_script: bool,
}

/// What the threads that answer one command share.
struct Desk<'a> {
    context: &'a Context,
    listener: Arc<Listener>,
    /// Held while a call is awaited and received.
    door: Mutex<Door>,
    /// Calls that change nothing are answered side by side, and any other alone.
    floor: RwLock<()>,
    roots: Roots,
    interruptions: Interruptions,
    crew: Crew,
    /// On old kernels a signal can restart a call that has been performed. Its thread then gets the answer that it missed.
    missed: Mutex<HashMap<i32, (String, Reply)>>,
}

#[derive(Default)]
struct Door {
    numbering: Numbering,
    pace: Pace,
}

/// Answers calls until the command's last process has ended. If this thread dies sooner, every observed call fails.
pub(crate) fn serve(context: &Context, listener: OwnedFd) {
    let listener = Arc::new(Listener::new(listener, !context.can.listener_sees_exit));
    let (door, floor, roots, interruptions, crew, missed) = Default::default();
    let desk = Desk { context, listener, door, floor, roots, interruptions, crew, missed };
    // The sooner a call is received, the fewer a signal can interrupt.
    sys::prefer_short_turns();
    std::thread::scope(|scope| {
        let (_hired, last_callers) = (desk.crew.hire(), LastCallers::default());
        while desk.take_call(scope, lock(&desk.door), &last_callers) {}
    });
    // The command's end is more urgent than freeing all this.
    std::thread::yield_now();
}

impl Desk<'_> {
    /// Waits for a call and answers it. False means that no process is left to make one.
    fn take_call<'s>(&'s self, scope: &'s Scope<'s, '_>, mut door: MutexGuard<Door>, last: &LastCallers) -> bool {
        let Self { context, listener, .. } = self;
        let Some(notification) = listener.receive() else { return false };
        let Notification { id, thread, .. } = notification;
        let withdrawn = door.numbering.withdrawn_before(id);
        let traffic = door.pace.traffic(thread, Instant::now());
        drop(door);
        let is_crowded = traffic == Traffic::Crowd;

        context.connections.loose().note_call(thread);
        let caller = Caller::new(&notification, listener, last);
        self.interruptions.note(withdrawn, &caller, &context.records);
        let call = decode(&caller);
        // A helper would only wait for a change to end. Where calls restart, each must find the answer that it missed.
        let may_share = context.can.waits_through_signals && call.as_ref().is_ok_and(Call::only_looks);
        if is_crowded && may_share && listener.has_calls() && self.crew.summon() {
            self.start_helper(scope);
        }
        let send = |reply| if is_crowded { listener.reply_apart(id, reply) } else { listener.reply(id, reply) };
        if context.can.waits_through_signals {
            match self.answer(&caller, call) {
                // Another thread of the caller's could ask for its processors meanwhile, and size a pool by the answer.
                Some(Reply::Open { file, close_on_exec }) if traffic == Traffic::Burst && caller.is_alone() => {
                    listener.open_here(&notification, file, close_on_exec);
                }
                reply => _ = reply.map(send),
            }
            return true;
        }
        let (text, mut missed) = (format!("{call:?}"), lock(&self.missed));
        let reply = match missed.get(&thread) {
            Some((before, _)) if *before == text => missed.remove(&thread).map(|(_, reply)| reply),
            _ => self.answer(&caller, call),
        };
        if let Some(unheard @ (Reply::Return(_) | Reply::Open { .. })) = reply.and_then(send) {
            missed.insert(thread, (text, unheard));
        }
        true
    }

    /// It inherits this thread's Landlock domain, privileges and signal mask, and shares its umask.
    fn start_helper<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let runtime = tokio::runtime::Handle::current();
        let help = move || {
            let (_entered, last_callers) = (runtime.enter(), LastCallers::default());
            // Whoever holds the door takes the next call.
            let enter = || self.door.try_lock().ok().filter(|_| self.listener.has_calls());
            while enter().is_some_and(|door| self.take_call(scope, door, &last_callers)) || self.crew.rest() {}
        };
        // It only costs speed if there can be no more threads.
        _ = std::thread::Builder::new().name("leash-intercept".into()).spawn_scoped(scope, help);
    }

    /// Nothing if the answer comes later, from another thread.
    fn answer(&self, caller: &Caller, call: Result<Call, Halt>) -> Option<Reply> {
        let only_looks = call.as_ref().is_ok_and(Call::only_looks);
        let _floor = (only_looks.then(|| self.floor.read()), (!only_looks).then(|| self.floor.write()));
        answer(self.context, &self.roots, &self.interruptions, &self.listener, caller, call)
    }
}

fn answer(
    context: &Context,
    roots: &Roots,
    interruptions: &Interruptions,
    listener: &Arc<Listener>,
    caller: &Caller,
    call: Result<Call, Halt>,
) -> Option<Reply> {
    let Context { can, snapshot, view, connections, records, journal, aside, mimic, queues, .. } = context;
    let Context { reporting, keeper, .. } = *context;
    let tree = &Tree::new(view, can.mounts, keeper, roots);
    let is_our_shell = context.awaits_shell.load(Ordering::SeqCst) || context.is_own_script;
    let resolver = Resolver { can, snapshot, tree, connections, objects: &context.objects, caller, is_our_shell };
    let judge = Judge { can, snapshot, view, secrets: &[], tmp: &[] };
    let actor = Actor {
        stand_ins: &context.stand_ins,
        judge,
        tree,
        connections,
        records,
        journal,
        aside,
        reporting,
        interruptions,
        drafts: &context.drafts,
        hard_links: &context.hard_links,
        objects: &context.objects,
        senders: &context.senders,
        waiters: &context.waiters,
        mimic,
        queues,
        listener,
        caller,
    };
    let steps = |call| -> Result<_, Halt> {
        mimic.take_privileges_of(caller)?;
        context.drafts.settle();
        let _turn = Turn::for_call(&context.lock, &call)?;
        let mut operation = resolver.resolve(call)?;
        let claim = match &context.tmp {
            Some(tmp) => tmp.claim(&mut operation, tree, &snapshot.rules)?,
            None => Claim::default(),
        };
        let (secrets, findings) = Findings::of(&mut operation, snapshot, tree, &context.drafts)?;
        let actor = Actor { judge: Judge { tmp: &claim.paths, secrets: &secrets, ..judge }, ..actor };
        let verdict = match actor.judge.judge(&operation) {
            Ok(permit) => arming::review(&operation, permit, view, &context.drafts)?,
            refused => refused,
        };
        if matches!(operation, Operation::Execute(_)) && verdict.is_ok() {
            context.awaits_shell.store(false, Ordering::SeqCst);
        }
        match verdict {
            Ok(permit) => {
                let reply = actor.allow(operation, permit)?;
                claim.settle(reply.as_ref());
                findings.settle(reply.as_ref()).map(|()| reply)
            }
            Err(veto) => match actor.allowed_since(&operation, &veto) {
                Some(permit) => actor.allow(operation, permit),
                None => actor.refuse(&operation, veto).map(Some),
            },
        }
    };
    call.and_then(steps).unwrap_or_else(|halt| Some(actor.halt(halt)))
}
