//! One call, from the listener to its answer.

use super::caller::{Caller, EarlyError, LastCallers};
use super::decode::{Call, decode};
use super::repo_lock::RepoLock;
use super::request::{Hooks, Mediator, Request};
use super::resolve::resolve;
use super::tree::Tree;
use crate::core::sync::lock;
use crate::core::sys::{Notification, Reply};

/// How a caller is woken, which only matters for speed.
pub(crate) trait Scheduling {
    /// Whether the scheduler chooses its processor. Otherwise it gets this one.
    fn wakes_anywhere(&self) -> bool;
    /// What to hold while it is given a descriptor.
    fn during_hand_over(&self, caller: &Caller) -> Option<impl Sized>;
}

impl Mediator {
    /// Blocks for the next call. Nothing means that no process is left to make one.
    pub(crate) fn receive(&self) -> Option<Notification> {
        self.listener.receive()
    }

    pub(crate) fn has_calls(&self) -> bool {
        self.listener.has_calls()
    }

    /// Answers a call. `received` comes first, and is told whether other threads could answer calls meanwhile.
    pub(crate) fn serve(
        &self,
        notification: &Notification,
        last: &LastCallers,
        hooks: &dyn Hooks,
        received: impl FnOnce(&Caller, bool),
        scheduling: impl Scheduling,
    ) {
        let (listener, Notification { id, thread, .. }) = (&self.listener, *notification);
        self.sockets.loose.note_call(thread);
        let caller = &Caller::new(notification, listener, last);
        let (call, can_restart) = (decode(caller), !self.plan.features.waits_through_signals);
        let only_looks = call.as_ref().is_ok_and(Call::only_looks);
        received(caller, !can_restart && only_looks);
        let send = |reply| {
            if scheduling.wakes_anywhere() { listener.reply_apart(id, reply) } else { listener.reply(id, reply) }
        };
        if can_restart {
            let (text, mut missed) = (format!("{call:?}"), lock(&self.missed));
            let reply = match missed.get(&thread) {
                Some((before, _)) if *before == text => missed.remove(&thread).map(|(_, reply)| reply),
                _ => self.answer(caller, call, hooks),
            };
            if let Some(unheard @ (Reply::Return(_) | Reply::Open { .. })) = reply.and_then(send) {
                missed.insert(thread, (text, unheard));
            }
            return;
        }
        let Some(reply) = self.answer(caller, call, hooks) else { return };
        match (matches!(reply, Reply::Open { .. }).then(|| scheduling.during_hand_over(caller)).flatten(), reply) {
            // If the caller went on before our copy is closed, its own close would be no close yet: inotify would tell
            // that late, and `execve` would give `ETXTBSY`.
            (held, Reply::Open { file, close_on_exec }) if held.is_some() || !only_looks => {
                listener.open_holding(id, file, close_on_exec, held)
            }
            (_, reply) => _ = send(reply),
        }
    }

    /// Nothing if the answer comes later, from another thread.
    fn answer(&self, caller: &Caller, call: Result<Call, EarlyError>, hooks: &dyn Hooks) -> Option<Reply> {
        let (Self { plan, mutation_lock, .. }, features) = (self, &self.plan.features);
        let only_looks = call.as_ref().is_ok_and(Call::only_looks);
        let _held = (only_looks.then(|| mutation_lock.read()), (!only_looks).then(|| mutation_lock.write()));
        let tree = &Tree::new(&plan.view, features.namespaces, self.keeper, &self.roots);
        let request = &Request { caller, tree, plan, features, mediator: self, hooks, claim: None };
        let steps = |call| {
            self.credentials.take_privileges_of(caller)?;
            let _locked = RepoLock::for_call(&self.lock, &call)?;
            let mut operation = resolve(request, call)?;
            let claim = self.tmp.as_ref().map(|tmp| tmp.claim(&mut operation, tree, &plan.rules)).transpose()?;
            hooks.handle(&Request { claim: claim.as_ref(), ..*request }, operation)
        };
        call.and_then(steps).map_or_else(|error| Some(Reply::Fail(hooks.failed(request, error))), |response| response.0)
    }
}
