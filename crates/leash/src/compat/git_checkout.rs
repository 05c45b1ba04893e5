//! Git's checkout of a protected file. If that failed, a merge or a rebase would stop with half of the tree changed.
//! So it seems to succeed, into a copy that waits for `leash-cli accept`. The file itself stays as it is.
//!
//! Any program can pose as git. It gains nothing by that but a change that the owner may be asked to look at.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use crate::changes::{Journal, PendingWrites, Proposal};
use crate::core::filter::calls::PENDING_DESCRIPTOR;
use crate::core::mediator::{Deny, Location, New, Operation, Response};
use crate::core::rules::{Effect, Need, Origin, Verdict};
use crate::explain::remedy;
use crate::fs::below;
use crate::guard::context::CallContext;
use crate::text::printable;
use crate::{fs, git, lock};

const ADVICE: &str = " Git has carried on as if the file had changed. The owner can see and apply that change with \
                      `leash-cli accept`, on the host.";

/// Files get their times from a clock that lags by a tick.
const PAST_A_SECOND: Duration = Duration::from_millis(1020);

/// The thread of git that is writing such a copy, and the protected file.
#[derive(Default)]
pub(crate) struct Checkout(Mutex<Option<(i32, Vec<u8>)>>);

/// The answer, if this refused call is part of a checkout.
pub(crate) fn hold(
    context: &CallContext,
    checkout: &Checkout,
    journal: Option<&Journal>,
    operation: &Operation,
    deny: &Deny,
) -> Option<Response> {
    let (snapshot, Deny::File(path, _)) = (context.snapshot, deny) else { return None };
    let verdict = context.decide(path, Need::Entry);
    let relative = below(fs::bytes(&snapshot.repository.as_ref()?.worktree), path)?.strip_prefix(b"/")?;
    let is_checked_out = matches!(verdict, Verdict::Guarded(rule) if rule.effect == Effect::Protect && rule.origin != Origin::Fixed)
        && below(fs::bytes(snapshot.spec.workspace.as_ref()?), path).is_some()
        && !relative.split(|&byte| byte == b'/').any(|name| name == b".git")
        && context.caller.program() == "git";
    if !is_checked_out {
        return None;
    }
    let pending = PendingWrites(&snapshot.spec.private.pending_writes);
    let hold = |proposal| pending.hold(path, proposal, journal);
    let is_free = |file: &Location| file.status.err() == Some(Errno::NOENT) || pending.is_removed(path);
    let answer = match operation {
        Operation::Remove { file, is_folder: false } if file.kind().is_ok_and(|kind| !kind.is_dir()) => {
            // `git clean` of a file that git does not know is no checkout.
            let mut is_tracked = pending.holds(path);
            snapshot.repository.as_ref()?.for_each_tracked(|tracked, _| is_tracked |= tracked == relative).ok()?;
            is_tracked.then(|| hold(Proposal::Remove))?.ok().map(|_| Response::done())?
        }
        Operation::Open(file, how)
            if how.has(libc::O_CREAT | libc::O_EXCL) && is_free(file) && !path.ends_with(b".lock") =>
        {
            let copy = OwnedFd::from(hold(Proposal::File(how.mode)).ok()?);
            let is_unused = context.caller.name_of(PENDING_DESCRIPTOR).is_err();
            let install = || context.request.install(&copy, PENDING_DESCRIPTOR).ok();
            match is_unused.then(install).flatten() {
                Some(answer) => {
                    *lock(&checkout.0) = Some((context.caller.call.thread, path.clone()));
                    answer
                }
                None => Response::file(copy, *how),
            }
        }
        Operation::Create(file, New::Symlink(target)) if is_free(file) => {
            hold(Proposal::Link(target)).ok().map(|_| Response::done())?
        }
        // Accepting a file makes its folders.
        Operation::Create(file, New::Folder(_)) if is_free(file) => Response::done(),
        _ => return None,
    };
    let mut refusal = remedy::refusal(snapshot, fs::from_bytes(path), Need::Entry, verdict);
    refusal.reason += ADVICE;
    context.record(refusal.of_write(path));
    Some(answer)
}

/// Git puts what `fstat` says of a file that it has written into its index. If that is what `stat` says of the real
/// file, git takes the file for up to date: a rebase goes on, and `commit -a` does not bring the old content back.
pub(crate) fn before_status(context: &CallContext, checkout: &Checkout) -> Option<()> {
    let (_, path) = lock(&checkout.0).take_if(|(thread, _)| *thread == context.caller.call.thread)?;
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
    let real = context.tree.open_inside(&path, flags).ok()?;
    context.request.install(&real, PENDING_DESCRIPTOR).ok().map(drop)
}

/// The repository's own excludes, with the files that git takes for removed. It would otherwise find them untracked,
/// add them again, or refuse to overwrite them.
pub(crate) fn excludes(context: &CallContext, file: &Location) -> Option<OwnedFd> {
    file.path.ends_with(b"/info/exclude").then_some(())?;
    let snapshot = context.snapshot;
    let repository =
        snapshot.repository.as_ref().filter(|repository| file.as_path() == repository.common.join("info/exclude"))?;
    let removed = PendingWrites(&snapshot.spec.private.pending_writes).removed();
    let lines = removed
        .filter_map(|path| Some(git::exclude_line(below(fs::bytes(&repository.worktree), &path)?.strip_prefix(b"/")?)));
    let lines: Vec<u8> = lines.flatten().collect();
    if lines.is_empty() || !file.is(FileType::RegularFile) || context.caller.program() != "git" {
        return None;
    }
    fs::sealed(&[fs::read_direct(file.as_path(), git::MAX_CONFIG).ok()?, lines, b"\n".into()].concat()).ok()
}

/// A local clone tries to link each object, and copies it when that fails with `EXDEV`.
pub(crate) fn is_clone(context: &CallContext, operation: &Operation, deny: &Deny) -> bool {
    let (Operation::Link { from, .. }, Deny::File(path, Need::Metadata)) = (operation, deny) else { return false };
    let is_it = context.allows(path, Need::Read)
        && from.as_path().iter().any(|name| name == "objects")
        && context.caller.program() == "git";
    is_it.then(|| context.records.add_quiet(printable(from.as_path()))).is_some()
}
