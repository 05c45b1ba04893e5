//! Which thread takes each of a command's calls, and on which processor the caller wakes.

mod pool;
mod wake;

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard};
use std::thread::Scope;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use self::pool::WorkerPool;
use self::wake::{Traffic, WakePolicy};
use super::interceptor::Interceptor;
use crate::core::mediator::{Caller, LastCallers, Mediator, Scheduling};
use crate::lock;
use crate::sys::Pinned;

/// A thread stays on its processor from one hand-over to the next, but not so long that it could not leave a busy one.
const PINNED_FOR: Duration = Duration::from_millis(1);

thread_local! {
    static OWN_PIN: RefCell<Option<(Option<Pinned>, Instant)>> = const { RefCell::new(None) };
}

/// What the threads that answer one command share.
struct Shared<'a> {
    mediator: &'a Mediator,
    interceptor: &'a Interceptor,
    /// Held while a call is awaited and received.
    receiver: Mutex<Receiver>,
    pool: WorkerPool,
}

#[derive(Default)]
struct Receiver {
    /// The kernel numbers calls in order, so a gap is a call that a signal has withdrawn.
    last_id: Option<u64>,
    wake_policy: WakePolicy,
}

/// Answers calls until the command's last process has ended. If this thread dies sooner, every observed call fails.
pub(super) fn serve(mediator: &Mediator, interceptor: &Interceptor) {
    let shared = Shared { mediator, interceptor, receiver: Mutex::default(), pool: WorkerPool::default() };
    std::thread::scope(|scope| {
        let (_stops_workers, last_callers) = (shared.pool.stop_on_drop(), LastCallers::default());
        while shared.take_call(scope, lock(&shared.receiver), &last_callers) {}
    });
}

impl Shared<'_> {
    /// Waits for a call and answers it. False means that no process is left to make one.
    fn take_call<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        mut receiver: MutexGuard<Receiver>,
        last: &LastCallers,
    ) -> bool {
        let Some(call) = self.mediator.receive() else { return false };
        let gap = receiver.last_id.replace(call.id).map_or(0, |last| call.id.wrapping_sub(last).wrapping_sub(1) as u32);
        let now = Instant::now();
        let traffic = receiver.wake_policy.traffic(call.thread, now);
        drop(receiver);
        OWN_PIN.with_borrow_mut(|pin| pin.take_if(|(_, until)| traffic == Traffic::Crowd || now > *until));
        let received = |caller: &Caller, may_share| {
            self.interceptor.received(caller, gap.into());
            if traffic == Traffic::Crowd && may_share && self.mediator.has_calls() && self.pool.wake() {
                self.start_worker(scope);
            }
        };
        self.mediator.serve(&call, last, self.interceptor, received, traffic);
        true
    }

    /// It inherits this thread's Landlock domain, privileges and signal mask, and shares its umask.
    fn start_worker<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let runtime = tokio::runtime::Handle::current();
        let work = move || {
            let (_entered, last_callers) = (runtime.enter(), LastCallers::default());
            let enter = || self.receiver.try_lock().ok().filter(|_| self.mediator.has_calls());
            while enter().is_some_and(|receiver| self.take_call(scope, receiver, &last_callers)) || self.pool.park() {}
        };
        // It only costs speed if there can be no more threads.
        _ = std::thread::Builder::new().name("leash-intercept".into()).spawn_scoped(scope, work);
    }
}

impl Scheduling for Traffic {
    fn wakes_anywhere(&self) -> bool {
        *self == Self::Crowd
    }

    /// `SECCOMP_IOCTL_NOTIF_ADDFD` wakes the caller and then this thread, each on whichever processor is idle, which
    /// takes longer than the whole call. So both are pinned to this one. The caller runs none of its own code meanwhile.
    fn during_hand_over(&self, caller: &Caller) -> Option<impl Sized> {
        let pin = |thread| Pinned::to(rustix::thread::sched_getcpu(), thread);
        // Another thread of the caller's could ask for its processors meanwhile, and size a pool by the answer.
        (*self == Self::Plain && caller.is_alone()).then(|| {
            OWN_PIN.with_borrow_mut(|own| _ = own.get_or_insert_with(|| (pin(None), Instant::now() + PINNED_FOR)));
            pin(Pid::from_raw(caller.call.thread))
        })
    }
}
