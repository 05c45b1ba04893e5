//! Further threads that answer a command's calls, for as long as those queue up.
//!
//! The kernel wakes every thread that waits on a listener, so only the first ever waits there. The others sleep here.

use std::sync::{Condvar, Mutex, PoisonError};

use rustix::thread::sched_getaffinity;

use crate::lock;

/// Calls are received one at a time, so more threads than this would only wait for that.
const MAX_WORKERS: usize = 7;

#[derive(Default)]
pub(super) struct WorkerPool {
    state: Mutex<PoolState>,
    work: Condvar,
}

#[derive(Default)]
struct PoolState {
    /// How many more may be started, once that has been asked.
    room: Option<usize>,
    parked: usize,
    is_wanted: bool,
    is_stopped: bool,
}

impl WorkerPool {
    /// Wakes a worker, or else says whether the caller is to start one.
    pub(super) fn wake(&self) -> bool {
        let mut state = lock(&self.state);
        if state.parked > 0 {
            if !std::mem::replace(&mut state.is_wanted, true) {
                self.work.notify_one();
            }
            return false;
        }
        let others = || sched_getaffinity(None).map_or(0, |set| (set.count() as usize).saturating_sub(1));
        let room = state.room.get_or_insert_with(|| others().min(MAX_WORKERS));
        std::mem::replace(room, room.saturating_sub(1)) > 0
    }

    /// Sleeps until there is work, and says whether there is.
    pub(super) fn park(&self) -> bool {
        let mut state = lock(&self.state);
        state.parked += 1;
        let woken = self.work.wait_while(state, |state| !state.is_wanted && !state.is_stopped);
        let mut state = woken.unwrap_or_else(PoisonError::into_inner);
        (state.parked, state.is_wanted) = (state.parked - 1, false);
        !state.is_stopped
    }

    /// The workers end when this is dropped, also by a panic.
    pub(super) fn stop_on_drop(&self) -> impl Drop {
        struct Stop<'a>(&'a WorkerPool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                lock(&self.0.state).is_stopped = true;
                self.0.work.notify_all();
            }
        }
        Stop(self)
    }
}
