//! Opening, creating, changing, renaming and linking files.

use envelope_types::{Access, Denial, DenialKind};
use rustix::fs::{FileType, RenameFlags};
use rustix::io::Errno;

use super::{Deny, Judge, Permit};
use crate::core::fs::{self, parent_of};
use crate::core::mediator::decode::{Change, New, OpenHow};
use crate::core::mediator::operation::{Location, Moved, Operation, Rename};
use crate::core::plan::Rights;
use crate::core::printable::printable;
use crate::core::rules::{Effect, Need, Role, Verdict};

/// Debuggers write to `mem`, and runtimes tune themselves with the rest. None reaches beyond its one process.
const OWN_ENTRIES: &[&[u8]] =
    &[b"mem", b"comm", b"oom_score_adj", b"oom_adj", b"coredump_filter", b"clear_refs", b"timerslack_ns"];

/// What a list of processes reads of any process. The kernel checks the reader of these when they are read, or not at all.
#[rustfmt::skip]
const PUBLIC_ENTRIES: &[&str] = &[
    "cgroup", "comm", "io", "limits", "loginuid", "mountinfo", "mounts", "net", "oom_score", "sched",
    "schedstat", "sessionid", "stat", "statm", "status", "task", "wchan",
];

fn deny(path: &[u8], need: Need, reason: impl Into<String>) -> Deny {
    let access = if need == Need::Read { Access::Read } else { Access::Write };
    Denial::new(DenialKind::Open, printable(fs::from_bytes(path)), reason).with_access(access).into()
}

pub(super) fn open(judge: Judge, file: &Location, how: OpenHow) -> Result<Permit, Deny> {
    if !how.is_for_path {
        return open_for_content(judge, file, how);
    }
    // Where a descriptor that reads will not do, the program is sent to `openat`, as on an older kernel.
    match file.kind().map_err(Deny::Fails)? {
        FileType::RegularFile | FileType::Directory | FileType::CharacterDevice => {
            open_for_content(judge, file, how).ok()
        }
        _ => None,
    }
    .ok_or(Deny::Fails(Errno::NOSYS))
}

fn open_for_content(judge: Judge, file: &Location, how: OpenHow) -> Result<Permit, Deny> {
    // Should it continue, the call could turn into a read of a hidden file. Landlock refuses any that asks to write.
    let is_risky = how.flags & libc::O_ACCMODE == libc::O_RDONLY || how.is_in_memory;
    let continues_if = |is_open: bool| Ok(if is_open && !is_risky { Permit::Continue } else { Permit::Perform });
    let need = match file.kind() {
        _ if file.is_foreign && is_risky && how.writes() => return Err(Deny::Fails(Errno::ACCESS)),
        _ if file.path.is_empty() || file.is_foreign => return continues_if(true),
        Err(Errno::NOENT) if how.has(libc::O_CREAT) => Need::Entry,
        Ok(FileType::Directory) if !how.has(libc::O_TMPFILE) => Need::List,
        _ if how.writes() => Need::Write,
        _ => Need::Read,
    };
    let Verdict::Allowed(rule) = judge.decide(&file.path, need) else {
        // No kernel rule can tell the command's own entries from the rest of `/proc`.
        let is_tuning = file.is_own && file.parent.is_ok() && OWN_ENTRIES.contains(&file.name());
        return if is_tuning { Ok(Permit::Perform) } else { Err(Deny::File(file.path.clone(), need)) };
    };
    terminal(judge, file, need)?;
    let is_stream = rule.is_some_and(|rule| judge.plan.command_rights(rule) == Rights::Stream) && !how.is_by_ioctl;
    let is_open = is_stream || matches!(&file.path[..], b"/dev/tty" | b"/dev/ptmx" | b"/dev/pts/ptmx");
    match continues_if(is_open) {
        // Arguments often hold tokens. A list of processes shows the program's name where there are none.
        Ok(Permit::Perform) if is_private_to_another(file) && file.name() == b"cmdline" => {
            Ok(if file.is_siblings { Permit::Perform } else { Permit::Blank })
        }
        Ok(Permit::Perform) if is_private_to_another(file) => Err(Deny::Fails(Errno::ACCESS)),
        permit => permit,
    }
}

/// Whether it is an entry of a process outside the command that the kernel would not let the command open. The
/// supervisor could, its own memory included.
fn is_private_to_another(file: &Location) -> bool {
    let names: Vec<&[u8]> = file.path.split(|&byte| byte == b'/').skip(1).collect();
    let is_number = |name: &[u8]| name.first().is_some_and(u8::is_ascii_digit);
    match names[..] {
        [b"proc", pid, b"task", _] if is_number(pid) => false,
        [b"proc", pid, b"task", _, entry, ..] | [b"proc", pid, entry, ..] if is_number(pid) => {
            !file.is_own && !PUBLIC_ENTRIES.iter().any(|public| public.as_bytes() == entry)
        }
        _ => false,
    }
}

/// Where `/dev/pts` is the host's, its other terminals are not the command's to read or write.
fn terminal(judge: Judge, file: &Location, need: Need) -> Result<(), Deny> {
    let is_granted =
        || matches!(judge.decide(&file.path, Need::Read), Verdict::Allowed(Some(rule)) if rule.path != *"/dev/pts");
    if !file.path.starts_with(b"/dev/pts/") || file.is_own || is_granted() {
        return Ok(());
    }
    Err(deny(&file.path, need, "It is a terminal that the command did not make or inherit."))
}

pub(super) fn create(judge: Judge, file: &Location, new: &New) -> Result<Permit, Deny> {
    if let New::Node(mode) = *new
        && matches!(FileType::from_raw_mode(mode), FileType::CharacterDevice | FileType::BlockDevice)
    {
        let denial = Denial::new(DenialKind::Syscall, "mknod", "A device file would open the disk behind every rule.");
        return Err(if judge.plan.features.is_root { denial.into() } else { Deny::Fails(Errno::PERM) });
    }
    judge.require(&file.path, Need::Entry)?;
    if matches!(new, New::Symlink(_)) {
        no_detour(judge, &file.path)?;
    }
    Ok(Permit::Perform)
}

pub(super) fn change(judge: Judge, file: &Location, change: &Change) -> Result<Permit, Deny> {
    match *change {
        _ if file.path.is_empty() => Ok(()),
        _ if file.is_foreign => {
            Err(deny(&file.path, Need::Metadata, "It is a file of the host's that the command has inherited."))
        }
        _ if file.path.starts_with(b"/dev/pts/") => terminal(judge, file, Need::Metadata),
        Change::Length(_) => judge.require(&file.path, Need::Write),
        _ => judge.require(&file.path, Need::Metadata),
    }
    .map(|()| Permit::Perform)
}

pub(super) fn save(judge: Judge, operation: &Operation) -> Result<(), Deny> {
    let toggles =
        |file: &Location, mode: u32| file.status.is_ok_and(|it| (it.mode ^ mode) & 0o7777 & !libc::S_IXUSR == 0);
    let file = match operation {
        Operation::Rename(Rename { from, to, .. }) if parent_of(&from.path) == parent_of(&to.path) => {
            judge.require(&from.path, Need::Entry).map(|()| to)?
        }
        Operation::Change(file, Change::Mode(mode)) if toggles(file, *mode) && !file.is_foreign => file,
        _ => return Err(Deny::Fails(Errno::INVAL)),
    };
    match judge.decide(&file.path, Need::Entry) {
        // A save goes through the host's mounts, where a path in a private folder names some other file.
        _ if judge.plan.view.covering(&file.path).is_some() => Err(Deny::Fails(Errno::INVAL)),
        Verdict::Guarded(rule) if rule.role == Role::Editable && rule.path == file.as_path() => Ok(()),
        _ => judge.require(&file.path, Need::Entry),
    }
}

pub(super) fn rename(judge: Judge, rename: &Rename) -> Result<Permit, Deny> {
    let Rename { from, to, flags, contents } = rename;
    let swaps = flags.contains(RenameFlags::EXCHANGE);
    if judge.plan.view.leads_to_mount(&from.path) || (swaps && judge.plan.view.leads_to_mount(&to.path)) {
        return Err(Deny::Fails(Errno::BUSY));
    }
    judge.require(&from.path, Need::Entry)?;
    judge.require(&to.path, Need::Entry)?;
    movable(judge, from, to, &contents[0])?;
    movable(judge, to, from, &contents[1])?;
    Ok(Permit::Perform)
}

/// A move must bring nothing hidden into view, and put nothing in a guarded file's place.
fn movable(judge: Judge, from: &Location, to: &Location, contents: &[Moved]) -> Result<(), Deny> {
    for Moved { old, new, kind } in contents {
        let guard = |path| match judge.decide(path, Need::Write) {
            Verdict::Guarded(rule) => Some(rule.effect),
            _ => None,
        };
        let (end, verb, path) = match (guard(old), guard(new)) {
            (None, None) if kind.is_symlink() => {
                no_detour(judge, new)?;
                continue;
            }
            // A pattern may hide it under either name.
            (None, None) | (Some(Effect::Hide), Some(Effect::Hide)) => continue,
            (Some(_), _) => (from, "holds", old),
            (None, _) => (to, "would replace", new),
        };
        let reason = format!("It {verb} {}, which is hidden or protected.", printable(fs::from_bytes(path)));
        return Err(deny(&end.path, Need::Write, reason));
    }
    Ok(())
}

pub(super) fn link(judge: Judge, from: &Location, to: &Location) -> Result<Permit, Deny> {
    if from.path.is_empty() || from.is_foreign {
        return Err(Deny::Fails(Errno::XDEV));
    }
    // A second name would be a second way to change the file.
    judge.require(&from.path, Need::Metadata)?;
    judge.require(&to.path, Need::Entry)?;
    if from.is(FileType::Symlink) {
        no_detour(judge, &to.path)?;
    }
    Ok(Permit::Perform)
}

/// A link where a folder on the way to a guarded path belongs would lead the host to some other file.
fn no_detour(judge: Judge, link: &[u8]) -> Result<(), Deny> {
    if judge.plan.rules.guards_below(&judge.plan.view.on_host(link), true) {
        let reason = "A link here would stand in for a folder that holds hidden or protected files.";
        return Err(deny(link, Need::Write, reason));
    }
    Ok(())
}
