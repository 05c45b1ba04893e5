//! Opening, creating, changing, renaming and linking files.

use envelope_types::{Denial, DenialKind};
use rustix::fs::{FileType, RenameFlags};
use rustix::io::Errno;

use super::{Judge, Permit, Veto, denial, direction};
use crate::grant::{Effect, Need, Refusal, Role, Verdict};
use crate::linux::intercept::decode::{Change, New, OpenHow};
use crate::linux::intercept::operation::{Location, Moved, Rename};
use crate::net::Decision;
use crate::text::printable;
use crate::{fs, git};

/// Debuggers write to `mem`, and runtimes tune themselves with the rest. None reaches beyond its one process.
const OWN_ENTRIES: &[&[u8]] =
    &[b"mem", b"comm", b"oom_score_adj", b"oom_adj", b"coredump_filter", b"clear_refs", b"timerslack_ns"];

/// What `ps` and its like read of any process. The kernel checks the reader of these when they are read, or not at all.
#[rustfmt::skip]
const PUBLIC_ENTRIES: &[&str] = &[
    "cgroup", "comm", "io", "limits", "loginuid", "mountinfo", "mounts", "net", "oom_score", "sched",
    "schedstat", "sessionid", "stat", "statm", "status", "task", "wchan",
];

fn veto(path: &[u8], need: Need, reason: impl Into<String>) -> Veto {
    denial(DenialKind::Open, path, Refusal { reason: reason.into(), remedy: None }).with_access(direction(need)).into()
}

pub(super) fn open(judge: Judge, file: &Location, how: OpenHow) -> Result<Permit, Veto> {
    if !how.is_for_path {
        return open_for_content(judge, file, how);
    }
    // Where a descriptor that reads will not do, the program is sent to `openat`, as on an older kernel.
    match file.kind().map_err(Veto::Fails)? {
        FileType::RegularFile | FileType::Directory | FileType::CharacterDevice => {
            open_for_content(judge, file, how).ok()
        }
        _ => None,
    }
    .ok_or(Veto::Fails(Errno::NOSYS))
}

fn open_for_content(judge: Judge, file: &Location, how: OpenHow) -> Result<Permit, Veto> {
    // Should it continue, the call could turn into a read of a hidden file. Landlock refuses any that asks to write.
    let is_risky = how.flags & libc::O_ACCMODE == libc::O_RDONLY || how.is_in_memory;
    let continues_if = |is_open: bool| Ok(if is_open && !is_risky { Permit::Continue } else { Permit::Perform });
    let need = match file.kind() {
        _ if file.is_foreign && is_risky && how.writes() => return Err(Veto::Fails(Errno::ACCESS)),
        _ if file.path.is_empty() || file.is_foreign => return continues_if(true),
        Err(Errno::NOENT) if how.has(libc::O_CREAT) => Need::Entry,
        Ok(FileType::Directory) if !how.has(libc::O_TMPFILE) => Need::List,
        _ if how.writes() => Need::Write,
        _ => Need::Read,
    };
    let Verdict::Allowed(rule) = judge.decide(&file.path, need) else {
        // No kernel rule can tell the command's own entries from the rest of `/proc`.
        let is_tuning = file.is_own && file.parent.is_ok() && OWN_ENTRIES.contains(&file.name());
        return if is_tuning { Ok(Permit::Perform) } else { Err(Veto::File(file.path.clone(), need)) };
    };
    terminal(judge, file, need)?;
    // Whether the command's own Landlock rules allow it.
    let is_open = match rule {
        _ if matches!(&file.path[..], b"/dev/tty" | b"/dev/ptmx" | b"/dev/pts/ptmx") => true,
        Some(rule) if fs::bytes(&rule.path) == b"/dev/pts" => {
            judge.view.covering(&file.path).is_some() && !how.is_by_ioctl
        }
        Some(rule) if rule.role == Role::Stream => !how.is_by_ioctl,
        _ => false,
    };
    match continues_if(is_open) {
        // Arguments often hold tokens. Where there are none, `ps` shows the program's name.
        Ok(Permit::Perform) if is_private_to_another(file) && file.name() == b"cmdline" => Ok(Permit::Blank),
        Ok(Permit::Perform) if is_private_to_another(file) => Err(Veto::Fails(Errno::ACCESS)),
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
fn terminal(judge: Judge, file: &Location, need: Need) -> Result<(), Veto> {
    let is_granted =
        || matches!(judge.decide(&file.path, Need::Read), Verdict::Allowed(Some(rule)) if rule.path != *"/dev/pts");
    if !file.path.starts_with(b"/dev/pts/") || file.is_own || is_granted() {
        return Ok(());
    }
    Err(veto(&file.path, need, "It is a terminal that the command did not make or inherit."))
}

pub(super) fn create(judge: Judge, file: &Location, new: &New) -> Result<Permit, Veto> {
    if let New::Node(mode) = *new
        && matches!(FileType::from_raw_mode(mode), FileType::CharacterDevice | FileType::BlockDevice)
    {
        let denial = Denial::new(DenialKind::Syscall, "mknod", "A device file would open the disk behind every rule.");
        return Err(if judge.can.is_root { denial.into() } else { Veto::Fails(Errno::PERM) });
    }
    judge.require(&file.path, Need::Entry)?;
    if matches!(new, New::Symlink(_)) {
        no_detour(judge, &file.path)?;
    }
    Ok(Permit::Perform)
}

pub(super) fn change(judge: Judge, file: &Location, change: &Change) -> Result<Permit, Veto> {
    let toggles = |mode: u32| file.status.is_ok_and(|status| (status.mode ^ mode) & 0o7777 & !libc::S_IXUSR == 0);
    match *change {
        _ if file.path.is_empty() => Ok(()),
        _ if file.is_foreign => {
            Err(veto(&file.path, Need::Metadata, "It is a file of the host's that the command has inherited."))
        }
        _ if file.path.starts_with(b"/dev/pts/") => terminal(judge, file, Need::Metadata),
        // `git init` flips this file's executable bit and back, to learn whether the file system keeps modes. If that
        // failed, it would switch `core.filemode` off.
        Change::Mode(mode) if toggles(mode) && is_git_config(judge, file) => return Ok(Permit::ToggleGitConfig),
        Change::Length(_) => judge.require(&file.path, Need::Write),
        _ => judge.require(&file.path, Need::Metadata),
    }
    .map(|()| Permit::Perform)
}

fn is_git_config(judge: Judge, file: &Location) -> bool {
    let verdict = judge.decide(&file.path, Need::Write);
    matches!(verdict, Verdict::Guarded(rule) if rule.role == Role::GitConfig && rule.path == file.as_path())
}

pub(super) fn rename(judge: Judge, rename: &Rename) -> Result<Permit, Veto> {
    let Rename { from, to, flags, contents, git_config, has_tokens } = rename;
    let swaps = flags.contains(RenameFlags::EXCHANGE);
    if judge.view.leads_to_mount(&from.path) || (swaps && judge.view.leads_to_mount(&to.path)) {
        return Err(Veto::Fails(Errno::BUSY));
    }
    judge.require(&from.path, Need::Entry)?;
    if let Some([old, new]) = git_config.as_ref().filter(|_| is_git_config(judge, to)) {
        let is_open = |host: &str, port| !matches!(judge.snapshot.terms.net.decide(host, port), Decision::Refused(_));
        // A worktree's own file does not show which remotes are the owner's.
        let reaches = |host: &str, port| to.name() == b"config" && (is_open(host, port) || is_open(host, 443));
        if let Some(text) = git::harmless_change(old, new, &reaches) {
            return Ok(Permit::SaveGitConfig(text));
        }
    }
    judge.require(&to.path, Need::Entry)?;
    movable(judge, from, to, &contents[0])?;
    movable(judge, to, from, &contents[1])?;
    Ok(git_config
        .as_ref()
        .filter(|_| *has_tokens)
        .map_or(Permit::Perform, |[_, new]| Permit::SaveGitConfig(new.clone())))
}

/// A move must bring nothing hidden into view, and put nothing in a guarded file's place.
fn movable(judge: Judge, from: &Location, to: &Location, contents: &[Moved]) -> Result<(), Veto> {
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
        return Err(veto(&end.path, Need::Write, reason));
    }
    Ok(())
}

pub(super) fn link(judge: Judge, from: &Location, to: &Location) -> Result<Permit, Veto> {
    if from.path.is_empty() || from.is_foreign {
        return Err(Veto::Fails(Errno::XDEV));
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
fn no_detour(judge: Judge, link: &[u8]) -> Result<(), Veto> {
    if judge.snapshot.rules.guards_below(&judge.view.on_host(link), true) {
        let reason = "A link here would stand in for a folder that holds hidden or protected files.";
        return Err(veto(link, Need::Write, reason));
    }
    if judge.snapshot.user_folders.refuses_link(&judge.view.on_host(link)) {
        return Err(veto(
            link,
            Need::Write,
            "An agent that runs on the host would write its state through a link here.",
        ));
    }
    Ok(())
}
