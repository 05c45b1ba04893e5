//! The keeper: the parent of one command, and the heir of its orphans. Under `namespaces` it is PID 1.
//!
//! It holds the timeout itself, and ends the tree when the supervisor's end of the channel closes, so neither depends
//! on the supervisor being alive or even running.

use core::time::Duration;

use super::channel::send;
use super::plan::{Failure, Launch, Order, Step, Tag, at};
use super::raw::{self, Fd, Raw, Setting, syscall};
use super::{confine, mounts, sweep};

/// How long a command has to clean up after `SIGTERM`.
const TO_END: Duration = Duration::from_millis(500);
/// How long the last stage of a pipeline, or a process substitution, has to finish after the command.
const TO_FINISH: Duration = Duration::from_millis(100);

pub(crate) extern "C" fn run(launch: &Launch) -> ! {
    match start(launch) {
        Ok(mut watch) => watch.until_the_end(),
        Err((step, error)) => send(launch.channel, Tag::Failed, step, error),
    }
    raw::exit(0)
}

fn start(launch: &Launch) -> Result<Watch<'_>, Failure> {
    close_all_but(&launch.inherited).map_err(at(Step::Keeper))?;
    // SAFETY: the name ends in NUL.
    _ = unsafe { syscall!(SYS_prctl, libc::PR_SET_NAME, c"leash-keeper".as_ptr()) };
    raw::set(Setting::Subreaper, 1).map_err(at(Step::Keeper))?;
    confine::reset_signal(libc::SIGCHLD);
    let mask = 1_u64 << (libc::SIGCHLD - 1);
    // SAFETY: the pointer is to the 8 bytes of a signal set.
    let children =
        unsafe { syscall!(SYS_signalfd4, -1_i32, &raw const mask, 8, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) };
    let children = Fd(children.map_err(at(Step::Keeper))? as i32);
    mounts::apply(&launch.plan)?;
    launch.plan.nulls.iter().try_for_each(|&fd| reopen_null(fd)).map_err(at(Step::Descriptors))?;

    // SAFETY: signals are still blocked, as they were at our own start, and `launch` outlives us. We sleep until the
    // child has left this address space.
    let command = unsafe { raw::clone(libc::CLONE_VFORK | libc::SIGCHLD, launch.stack, confine::run, launch) };
    let command = command.map_err(at(Step::Start))?;
    // Out of the supervisor's group, a kill of that group leaves us to end the tree.
    // SAFETY: no memory is involved.
    _ = unsafe { syscall!(SYS_setpgid, 0, 0) };
    launch.plan.descriptors.iter().for_each(|&fd| drop(Fd(fd)));
    Ok(Watch { launch, children, command, status: None, abandoned: false })
}

fn reopen_null(fd: i32) -> Raw<()> {
    let null = raw::open(libc::AT_FDCWD, c"/dev/null", libc::O_RDWR)?;
    // SAFETY: this process has its own copy of the table, and `fd` is only ever handed to the command.
    unsafe { syscall!(SYS_dup3, null.0, fd, libc::O_CLOEXEC) }.map(drop)
}

/// `open` is in order.
pub(crate) fn close_all_but(open: &[i32]) -> Raw<()> {
    let mut first = 0;
    for next in open.iter().map(|&fd| fd as u32).chain([u32::MAX]) {
        if first < next {
            // SAFETY: this process has its own copy of the table, and uses none of these.
            unsafe { syscall!(SYS_close_range, first, next.wrapping_sub(1), 0) }?;
        }
        first = next.saturating_add(1);
    }
    Ok(())
}

struct Watch<'a> {
    launch: &'a Launch,
    children: Fd,
    command: i32,
    /// The command's wait status, once it has ended.
    status: Option<i32>,
    /// The supervisor is gone.
    abandoned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Woken {
    Done,
    Deadline,
    End,
    Kill,
}

impl Watch<'_> {
    fn until_the_end(&mut self) {
        let plan = &self.launch.plan;
        let cause = self.wait(plan.timeout, false);
        match cause {
            Woken::Done => _ = self.wait(Some(TO_FINISH), true),
            Woken::Kill => {}
            Woken::Deadline | Woken::End => {
                self.signal(libc::SIGTERM);
                self.signal(libc::SIGCONT);
                self.wait(Some(TO_END), true);
            }
        }
        let ended = sweep::end_all(self.command, &mut self.status);
        let tag = if cause == Woken::Deadline { Tag::TimedOut } else { Tag::Exited };
        send(
            self.launch.channel,
            tag,
            self.status.unwrap_or(libc::SIGKILL),
            if cause == Woken::Done { ended } else { 0 },
        );
        for (_, parent, name) in plan.cgroups.iter().filter(|_| self.abandoned) {
            // SAFETY: the name ends in NUL.
            _ = unsafe { syscall!(SYS_unlinkat, *parent, name.as_ptr(), libc::AT_REMOVEDIR) };
        }
    }

    /// Signals the command, or its group where it has its own. The id is safe to use until it has been reaped.
    fn signal(&self, signal: i32) {
        if self.status.is_none() {
            raw::kill(if self.launch.plan.shares_group { self.command } else { -self.command }, signal);
        }
    }

    /// Waits for the command to end, or with `for_all` for every process.
    fn wait(&mut self, limit: Option<Duration>, for_all: bool) -> Woken {
        // The kernel counts this down across calls.
        let mut left = limit.map(|limit| libc::timespec {
            tv_sec: limit.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: limit.subsec_nanos().into(),
        });
        let left = left.as_mut().map_or(core::ptr::null_mut(), core::ptr::from_mut);
        let mut clock = left;
        loop {
            let was_running = self.status.is_none();
            match (self.reap(), self.status.filter(|_| !for_all)) {
                (false, _) => return Woken::Done,
                (true, Some(_)) if !self.launch.plan.lingers => return Woken::Done,
                (true, Some(status)) if was_running => send(self.launch.channel, Tag::Outlived, status, 0),
                (true, _) => {}
            }
            let mut polled =
                [self.launch.channel, self.children.0].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            // SAFETY: the array has the two entries that are named, and `clock` is null or points to a local.
            match unsafe { syscall!(SYS_ppoll, polled.as_mut_ptr(), 2, clock) } {
                Ok(0) => return Woken::Deadline,
                Ok(_) | Err(libc::EINTR) => {}
                // A keeper that cannot watch must not let the command run on.
                Err(_) => return Woken::Kill,
            }
            _ = raw::read(self.children.0, &mut [0; 128]);
            if polled[0].revents != 0 {
                match raw::read(self.launch.channel, &mut [0]).ok().and_then(<[u8]>::first).copied().map(Order) {
                    Some(Order::END | Order::HOLD_CLOCK) if for_all => {}
                    Some(Order::HOLD_CLOCK) => clock = core::ptr::null_mut(),
                    Some(Order::RUN_CLOCK) => clock = left,
                    // Once the first process is reaped, no id is left that `SIGTERM` could safely go to.
                    Some(Order::END) if self.status.is_none() => return Woken::End,
                    Some(Order::END | Order::KILL) => return Woken::Kill,
                    Some(Order(signal)) => self.signal(i32::from(signal)),
                    None => {
                        self.abandoned = true;
                        return Woken::Kill;
                    }
                }
            }
        }
    }

    /// Collects every child that has ended, and says whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match raw::wait(-1, libc::WNOHANG | libc::WUNTRACED) {
                Err(_) => return false,
                Ok((0, _)) => return true,
                Ok((pid, _)) if pid != self.command || self.status.is_some() => {}
                Ok((_, status)) if !libc::WIFSTOPPED(status) => self.status = Some(status),
                Ok((_, status)) if self.launch.plan.shares_group => send(self.launch.channel, Tag::Stopped, status, 0),
                Ok(_) => {}
            }
        }
    }
}
