//! A mark that every process of a command carries, so that they can be found if the keeper is killed.
//!
//! It is the hard limit on file locks, which the kernel stores, hands to children and otherwise ignores. The filter
//! lets no command set it. Each command gets a random range, in which the interceptor numbers Landlock domains.

use std::io;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{procfs, sys};

/// How many values below a command's mark are its own too.
pub(crate) const RANGE: u64 = 4096;
/// Killed processes take a moment to go, and one that cannot be killed must not hold the caller for ever.
const PASSES: usize = 400;
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub(crate) value: u64,
    /// No process outside the command has it.
    is_unique: bool,
}

impl Mark {
    pub(crate) fn new(random: u64) -> io::Result<Self> {
        let (own, value) = (sys::lock_limit(0, None)?, (random >> 2 | 1 << 61) & !(2 * RANGE - 1));
        // A hard limit can only be lowered.
        Ok(if own == u64::MAX { Self { value, is_unique: true } } else { Self { value: own, is_unique: false } })
    }

    /// Kills every process that has the mark.
    pub(crate) fn sweep(self) {
        let is_marked = |&pid: &i32| {
            sys::lock_limit(pid, None).is_ok_and(|limit| self.value.wrapping_sub(limit) <= RANGE)
                && procfs::is_running(pid)
        };
        for _ in 0..if self.is_unique { PASSES } else { 0 } {
            let marked: Vec<i32> = procfs::numbered("/proc").filter(is_marked).collect();
            if marked.is_empty() {
                return;
            }
            for pid in marked {
                // Once it is pinned and still has the mark, the id cannot have passed to a stranger.
                let pinned = Pid::from_raw(pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
                pinned.filter(|_| is_marked(&pid)).map(|process| pidfd_send_signal(process, Signal::KILL));
            }
            std::thread::sleep(PAUSE);
        }
    }
}
