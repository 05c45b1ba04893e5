//! Further threads that answer a command's calls, for as long as those queue up.
//!
//! The kernel wakes every thread that waits on a listener, so only the first ever waits there. The others sleep here.

use std::sync::{Condvar, Mutex, PoisonError};

use rustix::thread::sched_getaffinity;

use crate::lock;

/// Calls are received one at a time, so more threads than this would only wait for that.
const MAX_HELPERS: usize = 7;

#[derive(Default)]
pub(super) struct Crew {
    state: Mutex<State>,
    call: Condvar,
}

#[derive(Default)]
struct State {
    /// How many more may be started, once that has been asked.
    room: Option<usize>,
    resting: usize,
    is_wanted: bool,
    is_dismissed: bool,
}

impl Crew {
    /// Wakes a helper, or else says whether the caller is to start one.
    pub(super) fn summon(&self) -> bool {
        let mut state = lock(&self.state);
        if state.resting > 0 {
            if !std::mem::replace(&mut state.is_wanted, true) {
                self.call.notify_one();
            }
            return false;
        }
        let others = || sched_getaffinity(None).map_or(0, |set| (set.count() as usize).saturating_sub(1));
        let room = state.room.get_or_insert_with(|| others().min(MAX_HELPERS));
        std::mem::replace(room, room.saturating_sub(1)) > 0
    }

    /// Sleeps until there is work, and says whether there is.
    pub(super) fn rest(&self) -> bool {
        let mut state = lock(&self.state);
        state.resting += 1;
        let woken = self.call.wait_while(state, |state| !state.is_wanted && !state.is_dismissed);
        let mut state = woken.unwrap_or_else(PoisonError::into_inner);
        (state.resting, state.is_wanted) = (state.resting - 1, false);
        !state.is_dismissed
    }

    /// The helpers end when this is dropped, also by a panic.
    pub(super) fn hire(&self) -> impl Drop {
        struct Hired<'a>(&'a Crew);
        impl Drop for Hired<'_> {
            fn drop(&mut self) {
                lock(&self.0.state).is_dismissed = true;
                self.0.call.notify_all();
            }
        }
        Hired(self)
    }
}
