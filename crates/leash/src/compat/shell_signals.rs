//! Until the supervisor has received it, a signal can interrupt an observed call. A handler without `SA_RESTART` then
//! makes it fail with `EINTR`, which a call on a disk never does. This mends that for shells, and reports it for others.

use std::collections::HashSet;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use crate::core::mediator::{Caller, EarlyError};
use crate::lock;
use crate::records::Records;

/// Programs that wait for their children with calls that `SA_RESTART` does not restart, so that adding it to their
/// `SIGCHLD` handler is safe. It is not for others: Python runs a handler only once the call has returned.
const SHELLS: &[&str] =
    &["ash", "bash", "busybox", "dash", "ksh", "ksh93", "mksh", "oksh", "posh", "sh", "yash", "zsh"];
/// Programs that give `SA_RESTART` to each handler of their scripts. Much of npm catches every fatal signal, timers included.
const RESTARTING: &[&str] = &["node"];
const MAX_PROGRAMS: usize = 256;

#[derive(Default)]
pub(crate) struct Interruptions {
    /// The programs whose `SIGCHLD` handler restarts nothing.
    exposed: Mutex<HashSet<String>>,
}

/// A process's name is its script's, so this goes by the file that runs.
fn runs_one_of(caller: &Caller, programs: &[&str]) -> bool {
    let program = std::fs::read_link(format!("/proc/{}/exe", caller.call.thread)).unwrap_or_default();
    let name = program.file_name().and_then(|name| name.to_str()?.split(['-', '.']).next());
    name.is_some_and(|name| programs.contains(&name))
}

impl Interruptions {
    /// The caller is about to install a handler for `SIGCHLD`.
    pub(crate) fn before_handler(&self, caller: &Caller) -> Result<(), EarlyError> {
        let address = caller.call.arguments[1];
        let [handler, flags] = caller.words(address, 2)?[..] else { return Ok(()) };
        if handler <= libc::SIG_IGN as u64 || flags & libc::SA_RESTART as u64 != 0 {
            return Ok(());
        } else if runs_one_of(caller, SHELLS) {
            caller.memory()?.write_all_at(&(flags | libc::SA_RESTART as u64).to_ne_bytes(), address + 8)?;
        } else if lock(&self.exposed).len() < MAX_PROGRAMS {
            lock(&self.exposed).insert(caller.program().to_owned());
        }
        Ok(())
    }

    /// Most withdrawn calls are made again and do no harm. They are noted if the next caller, which is most likely the
    /// same, has a handler that may not restart them.
    pub(crate) fn note(&self, withdrawn: u64, caller: &Caller, records: &Records) {
        if withdrawn == 0 {
            return;
        }
        let caught = u64::from_str_radix(caller.status("SigCgt"), 16).unwrap_or(0);
        let catches = |signal: i32| caught & 1 << (signal - 1) != 0;
        // Go catches every signal, its own `SIGURG` included, and restarts calls after each.
        let has_timer =
            [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF].into_iter().any(catches) && !catches(libc::SIGURG);
        if lock(&self.exposed).contains(caller.program())
            || (has_timer && !runs_one_of(caller, &[SHELLS, RESTARTING].concat()))
        {
            records.add_interrupted(caller.program(), withdrawn);
        }
    }
}
