//! Makes the thread that performs a call no stronger than the caller: in its privileges, its umask, and the Landlock
//! rules that it has put on itself.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::caller::{Caller, EarlyError};
use crate::core::features::Features;
use crate::core::mark::{self, Mark};
use crate::core::procfs;
use crate::core::sync::lock;
use crate::core::sys::{self, Umask};

pub(crate) struct CallerCredentials {
    pub(super) umask: Umask,
    permitted: CapabilitySet,
    /// Some process has changed its privileges, so each caller's have to be read.
    privileges_vary: AtomicBool,
    /// Each stack of rulesets that some process has put on itself.
    ///
    /// The kernel does not say which domain a process is in. So each is given a [`Mark`] that its children inherit: its
    /// number here, counted down from `unmarked`.
    domains: Mutex<Vec<Vec<Arc<OwnedFd>>>>,
    unmarked: u64,
}

impl CallerCredentials {
    /// Leaves this thread with a command's privileges, and with the one to read its memory.
    pub(crate) fn for_this_thread(features: &Features, mark: Mark) -> io::Result<Self> {
        let own = rustix::thread::capabilities(None)?;
        let permitted =
            CapabilitySet::from_bits_retain(features.privileges.into()) | (own.effective & CapabilitySet::SYS_PTRACE);
        if !own.permitted.is_empty() {
            set_capabilities(
                None,
                CapabilitySets { effective: permitted, permitted, inheritable: CapabilitySet::empty() },
            )?;
        }
        let own_umask = || {
            u32::from_str_radix(procfs::field(&procfs::read(std::process::id() as i32, "status")?, "Umask")?, 8).ok()
        };
        let (umask, unmarked) = (Umask::for_this_thread(own_umask), mark.value);
        Ok(Self { umask, permitted, privileges_vary: false.into(), domains: Mutex::default(), unmarked })
    }

    pub(super) fn note_privileges_vary(&self) {
        self.privileges_vary.store(true, Ordering::SeqCst);
    }

    pub(super) fn take_privileges_of(&self, caller: &Caller) -> Result<(), Errno> {
        if !self.privileges_vary.load(Ordering::SeqCst) {
            return Ok(());
        }
        let theirs = CapabilitySet::from_bits_retain(u64::from_str_radix(caller.status("CapEff"), 16).unwrap_or(0));
        let effective = self.permitted & (theirs | CapabilitySet::SYS_PTRACE);
        set_capabilities(
            None,
            CapabilitySets { effective, permitted: self.permitted, inheritable: CapabilitySet::empty() },
        )
    }

    fn rulesets_of(&self, caller: &Caller) -> io::Result<Vec<Arc<OwnedFd>>> {
        let domains = lock(&self.domains);
        if domains.is_empty() {
            return Ok(vec![]);
        }
        match self.unmarked.saturating_sub(sys::lock_limit(caller.call.thread, None)?) as usize {
            0 => Ok(vec![]),
            mark => domains.get(mark - 1).cloned().ok_or(Errno::ACCESS.into()),
        }
    }

    /// Takes note that the caller is about to put this ruleset on itself.
    pub(super) fn restrict(&self, caller: &Caller, ruleset: OwnedFd) -> Result<(), EarlyError> {
        let mut rulesets = self.rulesets_of(caller)?;
        rulesets.push(ruleset.into());
        // The kernel's error for a ruleset that it would not take is the caller's.
        under(&rulesets, || Ok(()))?;
        let mut domains = lock(&self.domains);
        let mark = self.unmarked.checked_sub(domains.len() as u64 + 1).filter(|_| domains.len() < mark::RANGE as usize);
        caller.confirm()?;
        sys::lock_limit(caller.call.thread, Some(mark.ok_or(Errno::TOOBIG)?))?;
        domains.push(rulesets);
        Ok(())
    }

    /// Runs `work` under the caller's own Landlock rules, if the caller is still the thread that all was read from.
    pub(super) fn as_caller<T: Send>(
        &self,
        caller: &Caller,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let rulesets = self.rulesets_of(caller)?;
        caller.confirm()?;
        if rulesets.is_empty() { work() } else { under(&rulesets, work) }
    }
}

fn under<T: Send>(rulesets: &[Arc<OwnedFd>], work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let restricted =
        || rulesets.iter().try_for_each(|ruleset| sys::restrict_this_thread(ruleset.as_fd())).and_then(|()| work());
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, restricted)?.join().unwrap_or(Err(Errno::IO.into()))
    })
}
