//! The supervisor's handle on a keeper.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::time::Duration;

use rustix::net::{self, RecvFlags, SendFlags};

use super::child::plan::{Launch, STEPS, Step, Tag};
use super::child::{keeper, raw};
use super::stack::{SignalsBlocked, Stack};
use super::{KeeperPlan, Namespaces, Order, Strings, channel, os_error};
use crate::core::error::{During, SetupError};

/// What the keeper says once the command runs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Report {
    /// A signal stopped the command's first process.
    Stopped,
    /// The first process has ended, and its tree lives on.
    Outlived(ExitStatus),
    /// The whole tree is gone.
    Ended(Exit),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exit {
    pub(crate) status: std::process::ExitStatus,
    pub(crate) timed_out: bool,
    /// Processes that outlived the command, and were ended.
    pub(crate) leftovers: u32,
}

impl Strings {
    pub(crate) fn new(strings: Vec<CString>) -> Self {
        Self { addresses: strings.iter().map(|string| string.as_ptr() as usize).chain([0]).collect(), _owned: strings }
    }
}

pub(crate) fn c_string(text: impl AsRef<OsStr>) -> Result<CString, SetupError> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| SetupError::Nul)
}

/// What a keeper runs on.
type Memory = (Box<Launch>, [Stack; 2]);

/// Keepers that were told to end and may still be running on their memory. A task reaps each, or else a later end does.
static UNREAPED: Mutex<Vec<(i32, Memory)>> = Mutex::new(Vec::new());
const REAP_EVERY: Duration = Duration::from_millis(50);

/// The process that starts one command, outlives it, and ends its whole tree. Dropping this ends the tree too.
#[derive(Debug)]
pub(crate) struct Keeper {
    pid: i32,
    channel: OwnedFd,
    launch: Option<Memory>,
}

impl Keeper {
    /// Starts the keeper, which goes on to set the command up. [`Self::ready`] waits for that.
    pub(crate) fn start(plan: KeeperPlan, namespaces: Option<&Namespaces>) -> Result<Self, SetupError> {
        const STEP: &str = "start the keeper";
        let (channel, theirs) = channel::pair().during(STEP)?;
        let cgroups = plan.cgroups.iter().flat_map(|(file, parent, _)| [file, parent]);
        let mut inherited: Vec<RawFd> = cgroups.chain(&plan.ruleset).chain(&plan.descriptors).copied().collect();
        inherited.push(theirs.as_raw_fd());
        inherited.sort_unstable();
        let stacks = [Stack::new().during(STEP)?, Stack::new().during(STEP)?];
        let launch = Box::new(Launch { plan, channel: theirs.as_raw_fd(), inherited, stack: stacks[0].top() });

        // With no exit signal, the keeper is invisible to the embedding program's own `SIGCHLD` handling.
        let start = |flags| {
            // SAFETY: signals are blocked below, `keeper::run` keeps to the rules for a shared address space, and the
            // box is freed only after the keeper is reaped.
            unsafe { raw::clone(flags, stacks[1].top(), keeper::run, &*launch) }
        };
        let pid = match namespaces {
            Some(namespaces) => {
                let processes = if launch.plan.pid_namespace { libc::CLONE_NEWPID } else { 0 };
                let flags = libc::CLONE_PARENT | libc::CLONE_NEWNS | libc::CLONE_NEWIPC | processes;
                // SAFETY: the closure makes one raw call.
                unsafe { namespaces.inside_and_restock(&|| start(flags)) }
            }
            None => {
                let _blocked = SignalsBlocked::new();
                start(0).map_err(os_error)
            }
        };
        Ok(Self { pid: pid.during(STEP)?, channel, launch: Some((launch, stacks)) })
    }

    /// Waits until the command is confined and about to run, and returns its listener.
    pub(crate) fn ready(&self) -> Result<Option<OwnedFd>, SetupError> {
        const STEP: &str = "hear from the keeper";
        let ([tag, step, error], listener) = channel::receive(&self.channel, RecvFlags::empty()).during(STEP)?;
        let Some(plan) = self.launch.as_ref().map(|(launch, _)| &launch.plan) else { return Ok(None) };
        if tag == Tag::Ready as i32 {
            // A descriptor is dropped silently when the receiver has no room for it.
            return if listener.is_some() == plan.pass.is_some() {
                Ok(listener)
            } else {
                Err(os_error(libc::EMFILE)).during(STEP)
            };
        }
        let source = os_error(error);
        let path = |path: &std::ffi::CStr| crate::core::fs::from_bytes(path.to_bytes()).to_owned();
        match plan.mounts.get((step as usize).wrapping_sub(Step::Mount as usize)) {
            _ if tag != Tag::Failed as i32 => {
                Err(io::Error::other("it was killed first, as under too low a memory limit"))
                    .during("start the command")
            }
            _ if step == Step::Folder as i32 => Err(SetupError::WorkingFolder(path(&plan.folder), source)),
            Some(mount) => Err(SetupError::Mount(path(&mount.target), source)),
            None => Err(source).during(STEPS.get(step as usize).copied().unwrap_or(STEP)),
        }
    }

    /// The next report, or `WouldBlock`.
    pub(crate) fn report(&self) -> io::Result<Report> {
        let ([tag, status, leftovers], _) = channel::receive(&self.channel, RecvFlags::DONTWAIT)?;
        let (status, timed_out) = (ExitStatus::from_raw(status), tag == Tag::TimedOut as i32);
        Ok(if tag == Tag::Stopped as i32 {
            Report::Stopped
        } else if tag == Tag::Outlived as i32 {
            Report::Outlived(status)
        } else {
            Report::Ended(Exit { status, timed_out, leftovers: leftovers as u32 })
        })
    }

    /// A keeper that is gone needs no order, so this cannot fail.
    pub(crate) fn order(&self, Order(byte): Order) {
        _ = net::send(&self.channel, &[byte], SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }

    /// Ends the tree as the supervisor's death would.
    pub(crate) fn abandon(&self) {
        _ = net::shutdown(&self.channel, net::Shutdown::Both);
    }

    /// The keeper's process id, which is not reused while this value lives.
    pub(crate) fn pid(&self) -> i32 {
        self.pid
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Keeper {
    /// Does not wait: taking a mount namespace down takes the kernel longer than most commands run.
    fn drop(&mut self) {
        self.abandon();
        crate::core::sync::lock(&UNREAPED).extend(self.launch.take().map(|launch| (self.pid, launch)));
        let pid = self.pid;
        if let (true, Ok(runtime)) = (reap(pid), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                while reap(pid) {
                    tokio::time::sleep(REAP_EVERY).await;
                }
            });
        }
    }
}

/// Collects every keeper that has ended, and says whether this one is still to come.
fn reap(awaited: i32) -> bool {
    let mut unreaped = crate::core::sync::lock(&UNREAPED);
    for (pid, launch) in std::mem::take(&mut *unreaped) {
        match raw::wait(pid, libc::WNOHANG) {
            Ok((0, _)) => unreaped.push((pid, launch)),
            // Only a keeper that ended by itself is known to have outlived the command's use of the plan.
            Ok((_, status)) if libc::WIFEXITED(status) => {}
            _ => std::mem::forget(launch),
        }
    }
    unreaped.iter().any(|(pid, _)| *pid == awaited)
}
