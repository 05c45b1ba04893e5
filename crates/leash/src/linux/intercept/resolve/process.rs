//! What belongs to the command's own processes: their ids, their `/proc` entries and their terminals.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, geteuid, test_kill_process_group};

use super::Resolver;
use crate::linux::intercept::decode::OpenHow;
use crate::linux::intercept::operation::{Location, Processes};
use crate::linux::procfs;
use crate::linux::sys::group_of;

/// The major number of the first pseudo-terminals.
const TERMINALS: u32 = 136;

/// The id of the process whose folder in `/proc` a path lies in.
pub(super) fn about(path: &[u8]) -> Option<i32> {
    std::str::from_utf8(path.strip_prefix(b"/proc/")?.split(|&byte| byte == b'/').next()?).ok()?.parse().ok()
}

/// `pid` is as the command numbers it.
pub(super) fn is_own(resolver: &Resolver, pid: i32) -> bool {
    if resolver.can.private_processes {
        pid != 1
    } else {
        pid == resolver.caller.call.thread || procfs::descends_from(pid, resolver.tree.keeper)
    }
}

/// Finds out whether a file that is to be opened is a terminal of the command's, or one of its `/proc` entries.
pub(super) fn claim(resolver: &Resolver, mut file: Location, how: OpenHow) -> Result<Location, Errno> {
    match about(&file.path) {
        Some(_) if how.writes() => {
            file.parent = own_folder(resolver, &file.path).ok_or(Errno::ACCESS);
            file.is_own = file.parent.is_ok();
        }
        Some(pid) => file.is_own = is_own(resolver, pid),
        None if file.path == b"/dev/tty" => return controlling_terminal(resolver, file),
        _ => {}
    }
    Ok(claim_terminal(resolver, file))
}

pub(super) fn claim_terminal(resolver: &Resolver, mut file: Location) -> Location {
    if file.path.starts_with(b"/dev/pts/") {
        let is_private = resolver.tree.view.covering(&file.path).is_some() || file.name() == b"ptmx";
        file.is_own = is_private || holds_terminal(resolver.tree.keeper, &file);
    }
    file
}

/// `/dev/tty` is another terminal for each session. This pins the caller's, in case the supervisor has to open it.
fn controlling_terminal(resolver: &Resolver, mut file: Location) -> Result<Location, Errno> {
    let terminal_of = |pid| {
        let stat = procfs::read(pid, "stat")?;
        stat.rsplit_once(") ")?.1.split(' ').nth(4)?.parse::<u64>().ok()
    };
    let device = terminal_of(resolver.caller.call.thread).filter(|&device| device != 0).ok_or(Errno::NXIO)?;
    let is_our_session = resolver.caller.status("NSsid").split('\t').next()
        == procfs::field(&procfs::read(std::process::id() as i32, "status").unwrap_or_default(), "NSsid")
            .and_then(|ids| ids.split('\t').next());
    if !is_our_session {
        let index =
            rustix::fs::major(device).checked_sub(TERMINALS).ok_or(Errno::NXIO)? * 256 + rustix::fs::minor(device);
        file.file = Ok(resolver.tree.open_inside(format!("/dev/pts/{index}").as_bytes(), OFlags::PATH)?);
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
fn own_folder(resolver: &Resolver, path: &[u8]) -> Option<OwnedFd> {
    let parts: Vec<&str> = std::str::from_utf8(path).ok()?.split('/').skip(2).collect();
    let (&[pid, _] | &[_, "task", pid, _]) = &parts[..] else { return None };
    let keeper = resolver.tree.keeper;
    let thread =
        if resolver.can.private_processes { procfs::thread_known_as(keeper, pid)? } else { pid.parse().ok()? };
    // The folder stays with its process, so once it is open, the id cannot pass to another unnoticed.
    let folder = rustix::fs::open(format!("/proc/{thread}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    procfs::descends_from(thread, keeper).then_some(folder)
}

pub(super) fn one(resolver: &Resolver, pid: i32) -> Result<Processes, Errno> {
    if procfs::descends_from(pid, resolver.tree.keeper) {
        return Ok(Processes::Inside);
    }
    let user = procfs::number(&procfs::read(pid, "status").ok_or(Errno::SRCH)?, "Uid");
    Ok(Processes::Outside { is_permitted: resolver.can.is_root || user == Some(geteuid().as_raw()) })
}

/// `target` is as `kill` takes it: a process, a group, the caller's group or everything.
pub(super) fn aimed_at(resolver: &Resolver, target: i32) -> Result<Processes, Errno> {
    let group = match target {
        1.. => return one(resolver, target),
        0 => group_of(resolver.caller.call.thread),
        -1 => None,
        _ => Some(target.saturating_neg()),
    };
    let mut members = procfs::descendants(resolver.tree.keeper);
    members
        .retain(|&member| if target == -1 { member != resolver.caller.process() } else { group_of(member) == group });
    Ok(match group {
        _ if members.is_empty() => {
            let tried = group.and_then(Pid::from_raw).map(test_kill_process_group).transpose()?;
            Processes::Outside { is_permitted: tried.is_some() }
        }
        // Only the supervisor's group, which a command shares for the terminal's sake, has members on both sides.
        Some(_) if group != group_of(0) => Processes::Inside,
        _ => Processes::Mixed(members),
    })
}
