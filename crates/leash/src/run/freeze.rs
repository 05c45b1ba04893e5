//! Holds a sandbox's commands still, so that none has a hand in what is read from a terminal that they share.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use crate::core::procfs;
use crate::{lock, sys};

/// A process may fork while the others are being stopped. One that outruns this many passes shows in `has_held`.
const MAX_PASSES: usize = 16;

#[derive(Debug, Default)]
pub(super) struct ProcessTrees {
    /// Of the commands that run.
    pub(super) keepers: Mutex<Vec<i32>>,
    pub(super) freezes: AtomicUsize,
}

/// A sandbox whose processes are stopped. Dropping this lets them go on.
#[derive(Debug)]
pub struct Frozen {
    tree: Arc<ProcessTrees>,
    /// Parents come first. One that was stopped already is not here, and stays so.
    stopped: Vec<(i32, OwnedFd)>,
    mark: Option<Activity>,
    /// The terminal, and the command's group that had it.
    taken: Option<(OwnedFd, Pid)>,
}

/// How often each thread has left a processor.
type Activity = BTreeMap<i32, u64>;

impl Frozen {
    pub(super) fn new(tree: Arc<ProcessTrees>) -> Self {
        tree.freezes.fetch_add(1, SeqCst);
        let mut frozen = Self { tree, stopped: vec![], mark: None, taken: None };
        frozen.stop();
        frozen
    }

    fn members(&self) -> Vec<i32> {
        lock(&self.tree.keepers).iter().copied().flat_map(procfs::descendants).collect()
    }

    /// Stops whatever runs, such as a process that has been woken since.
    pub fn stop(&mut self) {
        self.stopped.iter().for_each(|(_, process)| _ = pidfd_send_signal(process, Signal::STOP));
        for _ in 0..MAX_PASSES {
            let before = self.stopped.len();
            for pid in self.members() {
                if !self.stopped.iter().any(|(known, _)| *known == pid) {
                    self.stopped.extend(self.stop_one(pid).map(|process| (pid, process)));
                }
            }
            if self.stopped.len() == before {
                return;
            }
        }
    }

    fn stop_one(&self, pid: i32) -> Option<OwnedFd> {
        // The descriptor stays with its process, so the id cannot pass to a stranger after the check.
        let process = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
        let is_ours = lock(&self.tree.keepers).iter().any(|&keeper| procfs::descends_from(pid, keeper));
        (is_ours && !is_stopped(pid) && pidfd_send_signal(&process, Signal::STOP).is_ok()).then_some(process)
    }

    /// Nothing if some thread is running, or cannot be looked at.
    fn activity(&self) -> Option<Activity> {
        let threads = self.members().into_iter().flat_map(|pid| procfs::numbered(format!("/proc/{pid}/task")));
        let switches = |thread| {
            let status = procfs::read(thread, "status")?;
            let count = |name| procfs::number::<u64>(&status, name);
            let is_running = procfs::field(&status, "State")?.starts_with('R');
            let switches = count("voluntary_ctxt_switches")? + count("nonvoluntary_ctxt_switches")?;
            (!is_running).then_some((thread, switches))
        };
        threads.map(switches).collect()
    }

    /// Starts the stretch that [`has_held`](Self::has_held) is about, and says whether all is still now.
    pub fn mark(&mut self) -> bool {
        self.mark = self.activity();
        self.mark.is_some()
    }

    /// Whether no thread of the command has run since the mark. A timer that sends `SIGCONT` can wake a stopped process.
    pub fn has_held(&self) -> bool {
        self.mark.is_some() && self.mark == self.activity()
    }

    /// Makes this process the terminal's foreground until the thaw, if the command is. False if another job has it.
    pub fn take_terminal(&mut self, terminal: BorrowedFd) -> bool {
        let is_ours = || tcgetpgrp(terminal).is_ok_and(|group| Some(group.as_raw_pid()) == sys::group_of(0));
        if !is_ours()
            && let (Ok(group), Ok(copy)) = (tcgetpgrp(terminal), terminal.try_clone_to_owned())
            && self.members().into_iter().any(|pid| sys::group_of(pid) == Some(group.as_raw_pid()))
        {
            sys::take_terminal(terminal);
            self.taken = Some((copy, group));
        }
        is_ours()
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        if let Some((terminal, group)) = self.taken.take() {
            _ = tcsetpgrp(terminal, group);
        }
        // Children go first, or a shell would wake to find its job stopped.
        self.stopped.iter().rev().for_each(|(_, process)| _ = pidfd_send_signal(process, Signal::CONT));
        self.tree.freezes.fetch_sub(1, SeqCst);
    }
}

pub(super) fn is_stopped(pid: i32) -> bool {
    procfs::read(pid, "status")
        .is_some_and(|status| procfs::field(&status, "State").is_some_and(|state| state.starts_with('T')))
}
