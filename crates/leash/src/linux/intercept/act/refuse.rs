//! Turning a refusal into a record, and into the error that the program gets.

use std::os::fd::OwnedFd;
use std::path::Path;

use envelope_types::{Access, Denial, DenialKind};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::{Actor, hand_over, rewrites};
use crate::fs::{self, parent_of};
use crate::grant::{Need, Origin, Quiet, Role, Verdict, refusal};
use crate::host::row::is_one_of;
use crate::host::settings;
use crate::host::toolchains::column;
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::judge::{Veto, denial, direction};
use crate::linux::intercept::operation::{Location, Operation};
use crate::linux::options::Reporting;
use crate::linux::sys::Reply;
use crate::text::printable;

pub(super) fn refuse(actor: &Actor, operation: &Operation, veto: Veto) -> Result<Reply, Halt> {
    let (path, need) = match veto {
        Veto::File(path, need) => (path, need),
        Veto::Fails(error) => return Err(error.into()),
        Veto::Denied(denial, error) => {
            record_unless_quiet(actor, with_advice(actor, *denial));
            return Err(error.into());
        }
    };
    let verdict = actor.judge.decide(&path, need);
    if let Some(reply) = rewrites::answer(actor, operation, need, verdict)? {
        return Ok(reply);
    }
    if let (Operation::Open(file, how), Verdict::Guarded(rule), Need::Read) = (operation, verdict, need)
        && matches!(rule.role, Role::Secret | Role::Tokens)
    {
        return Ok(hand_over(in_place_of_secret(actor, file)?, *how));
    }
    let error = match operation {
        Operation::Execute(_) => {
            if is_reported(actor, need, verdict) {
                let refusal = refusal(actor.judge.snapshot, fs::from_bytes(&path), need, verdict);
                record_unless_quiet(actor, denial(DenialKind::Exec, &path, refusal));
            }
            Errno::ACCESS
        }
        // A local clone tries to link each object, and copies it when that fails.
        Operation::Link { from, .. }
            if need == Need::Metadata
                && actor.judge.allows(&path, Need::Read)
                && from.as_path().iter().any(|name| name == "objects")
                && actor.caller.program() == "git" =>
        {
            actor.records.add_quiet(printable(from.as_path()));
            Errno::XDEV
        }
        _ => file(actor, &path, need),
    };
    match (operation, verdict) {
        // Only an expected read gets this error. The owner's own rules hide all of a file.
        (Operation::Open(file, how), _)
            if error == Errno::NOENT
                && !matches!(verdict, Verdict::Guarded(rule) if rule.origin == Origin::Explicit)
                && let Some(part) = settings::harmless_part(&actor.judge.snapshot.terms.host, file.as_path()) =>
        {
            Ok(hand_over(fs::sealed(part.as_bytes())?, *how))
        }
        _ => Err(error.into()),
    }
}

/// Records a read of a secret, and gives what the program gets instead. Those that load such files crash on an error.
fn in_place_of_secret(actor: &Actor, hidden: &Location) -> Result<OwnedFd, Halt> {
    let (secret, program) = (actor.judge.secret(&hidden.path), actor.caller.program());
    match secret {
        Some(secret) if secret.is_empty => {}
        Some(secret) if is_one_of(program, secret.owners) => actor.records.add_quiet(printable(hidden.as_path())),
        // Git would commit the stand-in.
        Some(secret) if secret.is_tracked && program == "git" => {
            return Err(file(actor, &hidden.path, Need::Read).into());
        }
        _ => _ = file(actor, &hidden.path, Need::Read),
    }
    if let Some(cover) = secret.is_none().then(|| cover_of(actor, hidden)).flatten() {
        return Ok(cover);
    }
    let shown = fs::sealed(secret.map_or(&[], |secret| &secret.shown))?;
    // A copy gets this mode.
    rustix::fs::fchmod(&shown, Mode::from_raw_mode(hidden.status?.mode & 0o777))?;
    Ok(shown)
}

/// Names the setting that stops a program from starting a sandbox of its own.
fn with_advice(actor: &Actor, mut denial: Denial) -> Denial {
    if denial.kind == DenialKind::Syscall && ["clone", "unshare", "setns", "chroot"].contains(&&*denial.target) {
        let known = column(|row| row.own_sandbox).find(|(programs, _)| is_one_of(actor.caller.program(), programs));
        denial.reason.extend(known.map(|(_, advice)| format!(" {advice}")));
    }
    denial
}

fn record_unless_quiet(actor: &Actor, denial: Denial) {
    if denial.kind == DenialKind::Exec && actor.judge.snapshot.terms.quiet.has_path(Path::new(&denial.target)) {
        actor.records.add_quiet(denial.target);
    } else {
        actor.record(denial);
    }
}

fn is_reported(actor: &Actor, need: Need, verdict: Verdict) -> bool {
    match actor.reporting {
        _ if matches!(verdict, Verdict::Guarded(_)) => true,
        Reporting::All => true,
        Reporting::Writes => direction(need) == Access::Write,
        Reporting::Off => false,
    }
}

/// Records that the rules on files refuse this, and gives the error for it.
pub(super) fn file(actor: &Actor, bytes: &[u8], need: Need) -> Errno {
    file_of(actor, actor.caller.program(), bytes, need)
}

pub(super) fn file_of(actor: &Actor, program: &str, bytes: &[u8], need: Need) -> Errno {
    let (snapshot, path, verdict) = (actor.judge.snapshot, fs::from_bytes(bytes), actor.judge.decide(bytes, need));
    let access = direction(need);
    let is_expected = Quiet::expects(&snapshot.terms.host, path, access, program);
    if is_expected || snapshot.terms.quiet.has_path(path) {
        actor.records.add_quiet(printable(path));
    } else if is_reported(actor, need, verdict) {
        let refusal = refusal(snapshot, fs::from_bytes(&actor.tree.view.on_host(bytes)), need, verdict);
        actor.record(denial(DenialKind::Open, bytes, refusal).with_access(access).with_program(program));
    }
    // Every program copes with an optional file that is missing. Fewer cope with one that they may not read.
    if is_expected && access == Access::Read { Errno::NOENT } else { Errno::ACCESS }
}

/// The empty file that is mounted over a hidden one. `cp` checks that it has opened the file that it saw.
fn cover_of(actor: &Actor, hidden: &Location) -> Option<OwnedFd> {
    let file = actor.tree.open_inside(&hidden.path, OFlags::RDONLY | OFlags::NONBLOCK).ok()?;
    let cover = rustix::fs::stat(actor.judge.snapshot.terms.private.provided.join("file")).ok()?;
    let found = rustix::fs::fstat(&file).ok()?;
    ((found.st_dev, found.st_ino) == (cover.st_dev, cover.st_ino)).then_some(file)
}

/// The private `/tmp` lacks the host's files. Where an allowed call would have found one, that is a refusal.
pub(super) fn note_host_tmp(actor: &Actor, operation: &Operation) {
    let (file, kind, need) = match operation {
        Operation::Open(file, how) if how.has(libc::O_CREAT) => (file, DenialKind::Open, Need::Entry),
        Operation::Open(file, how) => (file, DenialKind::Open, if how.writes() { Need::Write } else { Need::Read }),
        Operation::Execute(execution) => (&execution.program.file, DenialKind::Exec, Need::Read),
        _ => return,
    };
    if file.status.err() != Some(Errno::NOENT) || actor.tree.view.covering(&file.path) != Some("/tmp") {
        return;
    }
    let (path, folder) = (file.as_path(), parent_of(&file.path));
    let (missing, need) = match need {
        Need::Entry if actor.tree.status(folder).is_ok() || !fs::from_bytes(folder).is_dir() => return,
        Need::Entry => (fs::from_bytes(folder), if path.exists() { Need::Write } else { need }),
        _ if path.is_file() => (path, need),
        _ => return,
    };
    host_tmp(actor, actor.caller.program(), kind, path, missing, need);
}

/// Records that a path could not be used, because the private `/tmp` lacks the host's file or folder `missing`.
pub(super) fn host_tmp(actor: &Actor, program: &str, kind: DenialKind, path: &Path, missing: &Path, need: Need) {
    let access = if need == Need::Read { rustix::fs::Access::READ_OK } else { rustix::fs::Access::WRITE_OK };
    let verdict = actor.judge.snapshot.rules.decide(fs::bytes(path), need);
    if rustix::fs::access(missing, access).is_ok() && !verdict.is_allowed() && is_reported(actor, need, verdict) {
        let mut denial = denial(kind, fs::bytes(path), refusal(actor.judge.snapshot, path, need, verdict));
        denial.reason += " The sandbox has a /tmp of its own, without the host's files.";
        denial.access = (kind == DenialKind::Open).then_some(direction(need));
        actor.record(denial.with_program(program));
    }
}
