//! The calls that change git's own files: saving its settings, and whatever would make the host's git run a program.

use std::io;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::context::{CallContext, changed_by};
use super::secrets;
use crate::core::mediator::{Change, Deny, Location, New, Operation, Rename};
use crate::core::rules::{Need, Role, Verdict};
use crate::{fs, git};

/// The text for [`Request::judge_save`], if this call is git's change to its configuration and does no harm.
///
/// Git saves by renaming `config.lock` over the file. `git init` also flips the file's executable bit and back, and
/// would switch `core.filemode` off if that failed.
pub(crate) fn text_to_save(context: &CallContext, operation: &Operation) -> Option<Vec<u8>> {
    let is_editable = |file: &Location| matches!(context.decide(&file.path, Need::Write), Verdict::Guarded(rule) if rule.role == Role::Editable && rule.path == file.as_path());
    let (from, to) = match operation {
        Operation::Change(file, Change::Mode(mode)) if file.name() == b"config" => {
            let toggles = (file.status.ok()?.mode ^ mode) & 0o7777 & !libc::S_IXUSR == 0;
            return (toggles && is_editable(file)).then(Vec::new);
        }
        Operation::Rename(Rename { from, to, flags, .. }) if flags.is_empty() => (from, to),
        _ => return None,
    };
    let has_tokens = context.secret(&to.path).is_some_and(|secret| secret.is_git_config);
    if from.path.strip_suffix(b".lock") != Some(&to.path) || !(has_tokens || is_editable(to)) {
        return None;
    }
    let read = |file: &Location| fs::read_direct(file.as_path(), git::MAX_CONFIG).ok();
    let old = if to.status.err() == Some(Errno::NOENT) { vec![] } else { read(to)? };
    let new = if has_tokens { secrets::restore_git_tokens(&old, &read(from)?)? } else { read(from)? };
    let is_open =
        |host: &str, port| !matches!(context.snapshot.spec.net.decide(host, port), crate::net::Decision::Refused(_));
    // A worktree's own file does not show which remotes are the owner's.
    let reaches = |host: &str, port| to.name() == b"config" && (is_open(host, port) || is_open(host, 443));
    if is_editable(to) { git::harmless_change(&old, &new, &reaches) } else { Some(new) }
}

/// Whether the call opens a file for writing whose new text has to be checked first. If so, it no longer truncates, and
/// this gives whether it would have.
pub(crate) fn needs_check(context: &CallContext, operation: &mut Operation) -> io::Result<Option<bool>> {
    let Operation::Open(file, how) = operation else { return Ok(None) };
    let is_write = how.flags & libc::O_ACCMODE != libc::O_RDONLY && !how.has(libc::O_TMPFILE);
    if !is_write || !context.drafts.with_arming(|arming| arming.is_checked(&context.on_host(&file.path)))? {
        return Ok(None);
    }
    let truncates = how.has(libc::O_TRUNC);
    how.flags &= !libc::O_TRUNC;
    Ok(Some(truncates))
}

pub(crate) fn refusal(context: &CallContext, operation: &Operation) -> io::Result<Option<Deny>> {
    let host = |file: &Location| context.on_host(&file.path);
    let Some(changed) = changed_by(operation).into_iter().flatten().last() else { return Ok(None) };
    let file = &host(changed);
    let refusal = context.drafts.with_arming(|arming| match operation {
        Operation::Open(..) | Operation::Change(_, Change::Length(_)) => arming.refuses_write(file),
        Operation::Create(_, New::Symlink(target)) => arming.refuses_symlink(file, fs::from_bytes(target)),
        // A second name would be a way to write it.
        Operation::Link { from, .. } => {
            Ok(arming.refuses_move(&host(from), file, true)?.or(arming.refuses_write(&host(from))?))
        }
        Operation::Rename(Rename { from, flags, .. }) => match arming.refuses_move(&host(from), file, false)? {
            None if flags.contains(RenameFlags::EXCHANGE) => arming.refuses_move(file, &host(from), false),
            refusal => Ok(refusal),
        },
        _ => Ok(None),
    })?;
    Ok(refusal.map(|refusal| refusal.of_write(&changed.path).into()))
}
