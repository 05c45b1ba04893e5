//! Asks whether an allowed call would make the host's git run a program, in a repository that has no rules yet.

use std::io;
use std::path::{Path, PathBuf};

use envelope_types::{Access, DenialKind};
use rustix::fs::RenameFlags;

use super::decode::{Change, New};
use super::drafts::Drafts;
use super::judge::{Permit, Veto, denial};
use super::operation::{Location, Operation, Rename};
use crate::fs;
use crate::linux::view::View;

/// The verdict, where the rules give `permit`.
pub(super) fn review(
    operation: &Operation,
    permit: Permit,
    view: &View,
    drafts: &Drafts,
) -> io::Result<Result<Permit, Veto>> {
    let host = |file: &Location| -> PathBuf { fs::from_bytes(&view.on_host(&file.path)).into() };
    let Some(changed) = operation.changed().into_iter().flatten().last() else { return Ok(Ok(permit)) };
    let file: &Path = &host(changed);
    drafts.with_arming(|arming| {
        let refusal = match operation {
            Operation::Open(_, how) if !how.has(libc::O_TMPFILE) && arming.follows(file)? => {
                return Ok(Ok(Permit::WritePointer));
            }
            Operation::Open(..) | Operation::Change(_, Change::Length(_)) => arming.refuses_write(file)?,
            Operation::Create(_, New::Symlink(target)) => arming.refuses_symlink(file, fs::from_bytes(target))?,
            // A second name would be a way to write it.
            Operation::Link { from, .. } => {
                arming.refuses_move(&host(from), file, true)?.or(arming.refuses_write(&host(from))?)
            }
            Operation::Rename(Rename { from, flags, .. }) => match arming.refuses_move(&host(from), file, false)? {
                None if flags.contains(RenameFlags::EXCHANGE) => arming.refuses_move(file, &host(from), false)?,
                refusal => refusal,
            },
            _ => None,
        };
        Ok(refusal.map_or(Ok(permit), |it| {
            Err(denial(DenialKind::Open, &changed.path, it).with_access(Access::Write).into())
        }))
    })
}
