//! What belongs to the command's own processes: their ids, their `/proc` entries and their terminals.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, geteuid, test_kill_process_group};

use crate::core::mediator::decode::OpenHow;
use crate::core::mediator::operation::{Location, SignalTarget};
use crate::core::mediator::request::Request;
use crate::core::procfs;
use crate::core::sys::group_of;

/// The major number of the first pseudo-terminals.
const TERMINALS: u32 = 136;

/// The id of the process whose folder in `/proc` a path lies in.
pub(super) fn about(path: &[u8]) -> Option<i32> {
    std::str::from_utf8(path.strip_prefix(b"/proc/")?.split(|&byte| byte == b'/').next()?).ok()?.parse().ok()
}

/// `pid` is as the command numbers it.
pub(super) fn is_own(request: &Request, pid: i32) -> bool {
    if request.features.pid_namespace {
        pid != 1
    } else {
        pid == request.caller.call.thread || procfs::descends_from(pid, request.tree.keeper)
    }
}

/// Finds out whether a file that is to be opened is a terminal of the command's, or one of its `/proc` entries.
pub(super) fn claim(request: &Request, mut file: Location, how: OpenHow) -> Result<Location, Errno> {
    match about(&file.path) {
        Some(_) if how.writes() => {
            file.parent = own_folder(request, &file.path).ok_or(Errno::ACCESS);
            file.is_own = file.parent.is_ok();
        }
        Some(pid) if is_own(request, pid) => file.is_own = true,
        Some(pid) if !request.features.pid_namespace && request.is_inside(pid) => file.is_siblings = true,
        // As in a PID namespace, where only the first process and the keeper are there besides.
        Some(pid) if request.features.is_grouped && pid != 1 && pid != request.tree.keeper => return Err(Errno::NOENT),
        None if file.path == b"/dev/tty" => return controlling_terminal(request, file),
        _ => {}
    }
    Ok(claim_terminal(request, file))
}

pub(super) fn claim_terminal(request: &Request, mut file: Location) -> Location {
    if file.path.starts_with(b"/dev/pts/") {
        let is_private = request.tree.view.covering(&file.path).is_some() || file.name() == b"ptmx";
        file.is_own = is_private || holds_terminal(request.tree.keeper, &file);
    }
    file
}

/// `/dev/tty` is another terminal for each session. This pins the caller's, in case the supervisor has to open it.
fn controlling_terminal(request: &Request, mut file: Location) -> Result<Location, Errno> {
    let terminal_of = |pid| {
        let stat = procfs::read(pid, "stat")?;
        stat.rsplit_once(") ")?.1.split(' ').nth(4)?.parse::<u64>().ok()
    };
    let device = terminal_of(request.caller.call.thread).filter(|&device| device != 0).ok_or(Errno::NXIO)?;
    let is_our_session = request.caller.status("NSsid").split('\t').next()
        == procfs::field(&procfs::read(std::process::id() as i32, "status").unwrap_or_default(), "NSsid")
            .and_then(|ids| ids.split('\t').next());
    if !is_our_session {
        let index =
            rustix::fs::major(device).checked_sub(TERMINALS).ok_or(Errno::NXIO)? * 256 + rustix::fs::minor(device);
        file.file = Ok(request.tree.open_inside(format!("/dev/pts/{index}").as_bytes(), OFlags::PATH)?);
    }
    Ok(file)
}

fn holds_terminal(keeper: i32, terminal: &Location) -> bool {
    let index = std::str::from_utf8(terminal.name()).ok();
    let is_master = |pid, fd| {
        procfs::read(pid, &format!("fdinfo/{fd}")).is_some_and(|info| procfs::field(&info, "tty-index") == index)
    };
    procfs::tree_holds(keeper, |pid, fd, name| {
        name == terminal.as_path() || (name.ends_with("ptmx") && is_master(pid, fd))
    })
}

/// The folder in the host's `/proc` of the thread that this entry is about, if that is one of the command's.
fn own_folder(request: &Request, path: &[u8]) -> Option<OwnedFd> {
    let parts: Vec<&str> = std::str::from_utf8(path).ok()?.split('/').skip(2).collect();
    let (&[pid, _] | &[_, "task", pid, _]) = &parts[..] else { return None };
    let keeper = request.tree.keeper;
    let thread =
        if request.features.pid_namespace { procfs::thread_known_as(keeper, pid)? } else { pid.parse().ok()? };
    // The folder stays with its process, so once it is open, the id cannot pass to another unnoticed.
    let folder = rustix::fs::open(format!("/proc/{thread}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    procfs::descends_from(thread, keeper).then_some(folder)
}

pub(super) fn one(request: &Request, pid: i32) -> Result<SignalTarget, Errno> {
    if request.is_inside(pid) {
        return Ok(SignalTarget::Inside);
    }
    let user = procfs::number(&procfs::read(pid, "status").ok_or(Errno::SRCH)?, "Uid");
    Ok(SignalTarget::Outside { is_permitted: request.features.is_root || user == Some(geteuid().as_raw()) })
}

/// `target` is as `kill` takes it: a process, a group, the caller's group or everything.
pub(super) fn aimed_at(request: &Request, target: i32) -> Result<SignalTarget, Errno> {
    let group = match target {
        1.. => return one(request, target),
        0 => group_of(request.caller.call.thread),
        -1 => None,
        _ => Some(target.saturating_neg()),
    };
    let mut members: Vec<i32> = request.keepers().into_iter().flat_map(procfs::descendants).collect();
    members.retain(|&member| if target == -1 { member != request.caller.process() } else { group_of(member) == group });
    Ok(match group {
        _ if members.is_empty() => {
            let tried = group.and_then(Pid::from_raw).map(test_kill_process_group).transpose()?;
            SignalTarget::Outside { is_permitted: tried.is_some() }
        }
        // Only the supervisor's group, which a command shares for the terminal's sake, has members on both sides.
        Some(_) if group != group_of(0) => SignalTarget::Inside,
        _ => SignalTarget::Mixed(members),
    })
}
