//! What belongs to the command's own processes: their `/proc` entries, their terminals, and signals between them.

use std::os::fd::OwnedFd;

use envelope_types::{Access, Denial, DenialKind};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};

use super::caller::Caller;
use super::refuse::denial;
use super::resolve::Place;
use super::{Answer, Halt, Interceptor};
use crate::grant::{Need, Refusal, Verdict};
use crate::sys::{Reply, group_of};
use crate::{paths, procfs};

/// Debuggers write to `mem`, and runtimes tune themselves with the rest. None reaches beyond its one process.
const OWN_ENTRIES: &[&[u8]] =
    &[b"mem", b"comm", b"oom_score_adj", b"oom_adj", b"coredump_filter", b"clear_refs", b"timerslack_ns"];

const OUTSIDE: &str = "It is aimed at a process outside this command.";

impl Interceptor {
    /// Opens one of the tree's own `/proc` entries for writing. No kernel rule can tell those from the rest of `/proc`.
    pub(super) fn own_entry(&self, place: &Place, flags: i32) -> Option<Answer> {
        let parts: Vec<&[u8]> = place.path.strip_prefix(b"/proc/")?.split(|&byte| byte == b'/').collect();
        let (&[pid, name] | &[_, b"task", pid, name]) = &parts[..] else { return None };
        let pid = std::str::from_utf8(pid).ok().filter(|_| OWN_ENTRIES.contains(&name))?;
        let keeper = self.context.keeper;
        let thread =
            if self.context.view.is_isolated() { procfs::thread_known_as(keeper, pid)? } else { pid.parse().ok()? };
        // The folder stays with its process, so once it is open, the id cannot pass to another unnoticed.
        let folder: OwnedFd =
            rustix::fs::open(format!("/proc/{thread}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        procfs::descends_from(thread, keeper).then_some(())?;
        let access = OFlags::from_bits_retain((flags & libc::O_ACCMODE) as u32) | OFlags::CLOEXEC;
        let file = rustix::fs::openat(folder, name, access, Mode::empty());
        Some(file.map(|file| Reply::Open { file, close_on_exec: flags & libc::O_CLOEXEC != 0 }).map_err(Halt::from))
    }

    /// Where `/dev/pts` is the host's, its other terminals are not the command's to read or write.
    pub(super) fn require_own_terminal(&self, caller: &Caller, place: &Place, need: Need) -> Result<(), Halt> {
        let path = paths::from_bytes(&place.path);
        let is_granted =
            matches!(self.decide(place, Need::Read), Verdict::Allowed(Some(rule)) if rule.path != *"/dev/pts");
        if is_granted || self.context.view.covering(&place.path).is_some() || path.ends_with("ptmx") {
            return Ok(());
        }
        let index = path.file_name().and_then(|name| name.to_str());
        let is_master = |pid, fd| {
            procfs::read(pid, &format!("fdinfo/{fd}")).is_some_and(|info| procfs::field(&info, "tty-index") == index)
        };
        if procfs::tree_holds(self.context.keeper, |pid, fd, name| {
            name == path || (name.ends_with("ptmx") && is_master(pid, fd))
        }) {
            return Ok(());
        }
        self.permits(
            place,
            if need == Need::Read { rustix::fs::Access::READ_OK } else { rustix::fs::Access::WRITE_OK },
        )?;
        let refusal =
            Refusal { reason: "It is a terminal that the command did not make or inherit.".into(), remedy: None };
        self.record(
            caller,
            denial(DenialKind::Open, &place.path, refusal).with_access(if need == Need::Read {
                Access::Read
            } else {
                Access::Write
            }),
        );
        Err(Halt::Fail(libc::EACCES))
    }

    /// Lets a call continue only if it is aimed inside the command's tree.
    pub(super) fn aim_at(&self, caller: &Caller, pid: i32, name: &str) -> Answer {
        if procfs::descends_from(pid, self.context.keeper) {
            return Ok(Reply::Continue);
        }
        let status = procfs::read(pid, "status").ok_or(Halt::Fail(libc::ESRCH))?;
        if self.context.kernel.privileged || procfs::number(&status, "Uid") == Some(rustix::process::geteuid().as_raw())
        {
            self.record(caller, Denial::new(DenialKind::Syscall, name, OUTSIDE));
        }
        Err(Halt::Fail(libc::EPERM))
    }

    /// Before Landlock's sixth ABI, the kernel lets a command signal any process of its user.
    pub(super) fn signal(&self, caller: &Caller, pid: i32, signal: i32) -> Answer {
        if signal == 0 {
            return Ok(Reply::Continue);
        } else if pid > 0 {
            return self.aim_at(caller, pid, "kill");
        }
        let group = if pid == 0 { group_of(caller.thread) } else { (pid != -1).then(|| pid.saturating_neg()) };
        let is_member = |member: &i32| if pid == -1 { *member != caller.process() } else { group_of(*member) == group };
        let members: Vec<_> =
            procfs::descendants(self.context.keeper).into_iter().filter(is_member).filter_map(Pid::from_raw).collect();
        // Only the supervisor's group, which a command shares for the terminal's sake, has members on both sides.
        if !members.is_empty() && group.is_some_and(|group| Some(group) != group_of(0)) {
            return Ok(Reply::Continue);
        }
        if let Some(group) = group.filter(|_| members.is_empty()).and_then(Pid::from_raw) {
            rustix::process::test_kill_process_group(group)?;
            self.record(caller, Denial::new(DenialKind::Syscall, "kill", OUTSIDE));
        }
        let signal = Signal::from_named_raw(signal).ok_or(Halt::Fail(libc::EPERM))?;
        let reply = if members.is_empty() { Reply::Fail(libc::EPERM) } else { Reply::Return(0) };
        self.listener.reply(caller.id, reply);
        members.into_iter().for_each(|member| _ = kill_process(member, signal));
        Err(Halt::Later)
    }

    pub(super) fn signal_descriptor(&self, caller: &Caller) -> Answer {
        let info = procfs::read(caller.thread, &format!("fdinfo/{}", caller.arguments[0] as i32))
            .ok_or(Halt::Fail(libc::EBADF))?;
        // A flag would widen it to the process's group.
        let pid = procfs::number::<i32>(&info, "Pid")
            .filter(|_| caller.arguments[3] as u32 == 0)
            .ok_or(Halt::Fail(libc::EINVAL))?;
        self.aim_at(caller, pid, "kill")
    }
}
