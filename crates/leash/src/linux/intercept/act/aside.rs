//! Git's checkout of a protected file. If that failed, a merge or a rebase would stop with half of the tree changed.
//! So it seems to succeed, into a copy that waits for `leash-cli accept`. The file itself stays as it is.
//!
//! Any program can pose as git. It gains nothing by that but a change that the owner may be asked to look at.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use envelope_types::{Access, DenialKind};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::{Actor, hand_over};
use crate::changes::{Aside, Proposal};
use crate::grant::{Effect, Need, Origin, Verdict, below, refusal};
use crate::linux::calls::ASIDE_DESCRIPTOR;
use crate::linux::intercept::decode::New;
use crate::linux::intercept::judge::{Veto, denial};
use crate::linux::intercept::operation::{Location, Operation};
use crate::linux::sys::Reply;
use crate::lock;
use crate::{fs, git};

const ADVICE: &str = " Git has carried on as if the file had changed. The owner can see and apply that change with \
                      `leash-cli accept`, on the host.";

/// Files get their times from a clock that lags by a tick.
const PAST_A_SECOND: Duration = Duration::from_millis(1020);

/// The reply, if this refused call is part of a checkout.
pub(super) fn hold(actor: &Actor, operation: &Operation, veto: &Veto) -> Option<Reply> {
    let (snapshot, Veto::File(path, _)) = (actor.judge.snapshot, veto) else { return None };
    let verdict = actor.judge.decide(path, Need::Entry);
    let relative = below(fs::bytes(&snapshot.repository.as_ref()?.worktree), path)?.strip_prefix(b"/")?;
    let is_checked_out = matches!(verdict, Verdict::Guarded(rule) if rule.effect == Effect::Protect && rule.origin != Origin::Fixed)
        && below(fs::bytes(snapshot.terms.workspace.as_ref()?), path).is_some()
        && !relative.split(|&byte| byte == b'/').any(|name| name == b".git")
        && actor.caller.program() == "git";
    if !is_checked_out {
        return None;
    }
    let aside = Aside(&snapshot.terms.private.aside);
    let hold = |proposal| aside.hold(path, proposal, actor.journal.as_deref());
    let is_free = |file: &Location| file.status.err() == Some(Errno::NOENT) || aside.is_removed(path);
    let reply = match operation {
        Operation::Remove { file, is_folder: false } if file.kind().is_ok_and(|kind| !kind.is_dir()) => {
            // `git clean` of a file that git does not know is no checkout.
            let mut is_tracked = aside.holds(path);
            snapshot.repository.as_ref()?.for_each_tracked(|tracked, _| is_tracked |= tracked == relative).ok()?;
            is_tracked.then(|| hold(Proposal::Remove))?.ok().map(|_| Reply::Return(0))?
        }
        Operation::Open(file, how)
            if how.has(libc::O_CREAT | libc::O_EXCL) && is_free(file) && !path.ends_with(b".lock") =>
        {
            let copy = OwnedFd::from(hold(Proposal::File(how.mode)).ok()?);
            let is_unused = actor.caller.name_of(ASIDE_DESCRIPTOR).is_err();
            let install = || actor.listener.install(actor.caller.call.id, &copy, Some(ASIDE_DESCRIPTOR), true).ok();
            match is_unused.then(install).flatten() {
                Some(descriptor) => {
                    *lock(actor.aside) = Some((actor.caller.call.thread, path.clone()));
                    Reply::Return(descriptor.into())
                }
                None => hand_over(copy, *how),
            }
        }
        Operation::Create(file, New::Symlink(target)) if is_free(file) => {
            hold(Proposal::Link(target)).ok().map(|_| Reply::Return(0))?
        }
        // Accepting a file makes its folders.
        Operation::Create(file, New::Folder(_)) if is_free(file) => Reply::Return(0),
        _ => return None,
    };
    let mut refusal = refusal(snapshot, fs::from_bytes(path), Need::Entry, verdict);
    refusal.reason += ADVICE;
    actor.record(denial(DenialKind::Open, path, refusal).with_access(Access::Write));
    Some(reply)
}

/// Keeps git's view of held files consistent, in calls that are allowed.
pub(super) fn follow_up(actor: &Actor, operation: &Operation) -> Option<Reply> {
    match operation {
        Operation::Status => {
            _ = stand_in(actor);
            Some(Reply::Continue)
        }
        Operation::Open(file, how) if !how.writes() && file.path.ends_with(b"/info/exclude") => {
            excludes(actor, file).map(|excludes| hand_over(excludes, *how))
        }
        _ => None,
    }
}

/// Git puts what `fstat` says of a file that it has written into its index. If that is what `stat` says of the real
/// file, git takes the file for up to date: a rebase goes on, and `commit -a` does not bring the old content back.
fn stand_in(actor: &Actor) -> Option<()> {
    let (_, path) = lock(actor.aside).take_if(|(thread, _)| *thread == actor.caller.call.thread)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    let metadata = fs::from_bytes(&path).symlink_metadata().ok().filter(std::fs::Metadata::is_file)?;
    // Git compares the content of a file from the same second as its index, so the index has to be saved in a later one.
    let later = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.mtime().try_into().ok()?) + PAST_A_SECOND;
    later
        .duration_since(SystemTime::now())
        .into_iter()
        .filter(|wait| *wait <= PAST_A_SECOND)
        .for_each(std::thread::sleep);
    // Through the command's own mounts, where it is read-only.
    let real = actor.tree.open_inside(&path, flags).ok()?;
    actor.listener.install(actor.caller.call.id, &real, Some(ASIDE_DESCRIPTOR), true).ok().map(drop)
}

/// The repository's own excludes, with the files that git takes for removed. It would otherwise find them untracked,
/// add them again, or refuse to overwrite them.
fn excludes(actor: &Actor, file: &Location) -> Option<OwnedFd> {
    let snapshot = actor.judge.snapshot;
    let repository =
        snapshot.repository.as_ref().filter(|repository| file.as_path() == repository.common.join("info/exclude"))?;
    let removed = Aside(&snapshot.terms.private.aside).removed();
    let lines = removed
        .filter_map(|path| Some(git::exclude_line(below(fs::bytes(&repository.worktree), &path)?.strip_prefix(b"/")?)));
    let lines: Vec<u8> = lines.flatten().collect();
    if lines.is_empty() || !file.is(FileType::RegularFile) || actor.caller.program() != "git" {
        return None;
    }
    fs::sealed(&[fs::read_direct(file.as_path(), git::MAX_CONFIG).ok()?, lines, b"\n".into()].concat()).ok()
}
