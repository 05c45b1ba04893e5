//! Installers that write their protected hooks anew on every run, with the content that those already have.
//!
//! What an open will write cannot be known beforehand. So the installer gets a copy in memory, and the file itself is
//! never touched. If the copy differs when the command ends, that is a denial.

use std::fs::File;
use std::os::unix::fs::FileExt;

use envelope_types::{Access, DenialKind};
use rustix::fs::{FileType, MemfdFlags, OFlags};

use super::{Actor, hand_over};
use crate::fs;
use crate::grant::{Effect, Need, Origin, Verdict, refusal};
use crate::host::toolchains::column;
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::decode::Change;
use crate::linux::intercept::judge::denial;
use crate::linux::intercept::operation::Operation;
use crate::linux::sys::Reply;
use crate::records::Check;

const LARGEST: u64 = 1 << 20;

/// Nothing unless the refused operation is part of such a rewrite.
pub(super) fn answer(
    actor: &Actor,
    operation: &Operation,
    need: Need,
    verdict: Verdict,
) -> Result<Option<Reply>, Halt> {
    let (Operation::Open(file, _) | Operation::Remove { file, .. } | Operation::Change(file, _)) = operation else {
        return Ok(None);
    };
    let (snapshot, path) = (actor.judge.snapshot, file.as_path());
    let is_rewrite = matches!(verdict, Verdict::Guarded(rule) if (rule.effect, rule.origin) == (Effect::Protect, Origin::Default))
        && file.is(FileType::RegularFile)
        && column(|row| row.rewrites)
            .any(|known| known.is(&snapshot.terms.host, path, Access::Write, actor.caller.program()));
    let Some(content) = is_rewrite.then(|| fs::read_direct(path, LARGEST).ok()).flatten() else { return Ok(None) };

    let (reply, copy) = match operation {
        Operation::Open(_, how) => {
            let copy = File::from(rustix::fs::memfd_create("leash", MemfdFlags::CLOEXEC)?);
            copy.write_all_at(if how.has(libc::O_TRUNC) { b"" } else { &content }, 0)?;
            rustix::fs::fcntl_setfl(&copy, OFlags::from_bits_retain(how.flags as u32) & OFlags::APPEND)?;
            (hand_over(copy.try_clone()?.into(), *how), Some(copy))
        }
        Operation::Remove { .. } => (Reply::Return(0), None),
        Operation::Change(_, Change::Mode(mode)) if file.status?.mode & 0o7777 == *mode => {
            return Ok(Some(Reply::Return(0)));
        }
        _ => return Ok(None),
    };
    let mut refusal = refusal(snapshot, path, need, verdict);
    refusal.reason += " The program saw no error, and the file is as it was.";
    let denial = denial(DenialKind::Open, &file.path, refusal).with_access(Access::Write);
    let is_unchanged = copy.map(|copy| -> Check {
        Box::new(move || {
            let mut written = vec![0; content.len() + 1];
            copy.read_at(&mut written, 0).is_ok_and(|length| written[..length] == content)
        })
    });
    actor.records.add_unless(denial.with_program(actor.caller.program()), is_unchanged);
    Ok(Some(reply))
}
