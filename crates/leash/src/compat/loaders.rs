//! What a program reads in a hidden file's place. Those that load such files crash on an error.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::core::filter::calls::PENDING_DESCRIPTOR;
use crate::core::mediator::{EarlyError, Location, OpenHow, Response};
use crate::core::rules::{Need, Origin, Role, Verdict};
use crate::explain::denials::Reporter;
use crate::guard::context::CallContext;
use crate::host::row::is_one_of;
use crate::host::settings;
use crate::sys;
use crate::text::printable;
use crate::{fs, lock};

/// They stop unless `fstat` of what they have opened names the file that they saw.
const COPIERS: &[&str] = &["cp", "install"];

/// The thread that is copying a secret, and what its `fstat` is to say.
#[derive(Default)]
pub(crate) struct Copying(Mutex<Option<(i32, Vec<u8>)>>);

/// Records the refused read, and gives its answer. Nothing if it is of no such file.
pub(crate) fn read(
    reporter: Reporter,
    copying: &Copying,
    file: &Location,
    how: OpenHow,
) -> Result<Option<Response>, EarlyError> {
    let context = reporter.context;
    let (secret, program) = (context.secret(&file.path), context.caller.program());
    let report = || reporter.file(program, &file.path, Need::Read);
    match context.decide(&file.path, Need::Read) {
        Verdict::Guarded(rule) if matches!(rule.role, Role::Secret | Role::Tokens) => {}
        // The owner's own rules hide all of a file.
        Verdict::Guarded(rule) if rule.origin == Origin::Explicit => return Ok(None),
        _ => {
            let Some(part) = settings::harmless_part(&context.snapshot.spec.host, file.as_path()) else {
                return Ok(None);
            };
            // Only an expected read gets this error.
            return match report() {
                Errno::NOENT => Ok(Some(Response::file(fs::sealed(part.as_bytes())?, how))),
                error => Err(error.into()),
            };
        }
    }
    match secret {
        Some(secret) if secret.is_empty => {}
        Some(secret) if is_one_of(program, secret.owners) => context.records.add_quiet(printable(file.as_path())),
        // Git would commit the stand-in.
        Some(secret) if secret.is_tracked && program == "git" => return Err(report().into()),
        _ => _ = report(),
    }
    let shown = fs::sealed(secret.map_or(&[], |secret| &secret.shown))?;
    rustix::fs::fchmod(&shown, Mode::from_raw_mode(file.status?.mode & 0o777))?;
    if COPIERS.contains(&program)
        && context.caller.name_of(PENDING_DESCRIPTOR).is_err()
        && let Ok(answer) = context.request.install(&shown, PENDING_DESCRIPTOR)
    {
        *lock(&copying.0) = Some((context.caller.call.thread, disguise(context, &shown, file)?));
        return Ok(Some(answer));
    }
    Ok(Some(Response::file(shown, how)))
}

/// The stand-in's `stat`, with the real file's device and inode, which come first.
fn disguise(context: &CallContext, shown: &OwnedFd, file: &Location) -> std::io::Result<Vec<u8>> {
    let real = sys::stat_bytes(context.tree.open_inside(&file.path, OFlags::PATH)?.as_fd())?;
    Ok([&real[..16], &sys::stat_bytes(shown.as_fd())?[16..]].concat())
}

/// Answers the `fstat` that follows such an open.
pub(crate) fn status(context: &CallContext, copying: &Copying) -> Option<Response> {
    let call = context.caller.call;
    let at = [(libc::SYS_fstat, 1), (libc::SYS_newfstatat, 2)]
        .into_iter()
        .find(|(number, _)| *number == i64::from(call.number))?
        .1;
    let (_, stat) = lock(&copying.0).take_if(|(thread, _)| *thread == call.thread)?;
    context.caller.memory().ok()?.write_all_at(&stat, call.arguments[at]).ok().map(|()| Response::done())
}
