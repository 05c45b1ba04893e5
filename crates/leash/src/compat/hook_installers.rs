//! Installers that write their protected hooks anew on every run, with the content that those already have.
//!
//! What an open will write cannot be known beforehand. So the installer gets a copy in memory, and the file itself is
//! never touched. If the copy differs when the command ends, that is a denial.

use std::fs::File;
use std::os::unix::fs::FileExt;

use envelope_types::Access;
use rustix::fs::{FileType, MemfdFlags, OFlags};

use crate::core::mediator::{Change, EarlyError, Operation, Response};
use crate::core::rules::{Effect, Need, Origin, Verdict};
use crate::explain::remedy;
use crate::fs;
use crate::guard::context::CallContext;
use crate::host::toolchains::column;
use crate::records::Check;

const LARGEST: u64 = 1 << 20;

/// Nothing unless the refused operation is part of such a rewrite.
pub(crate) fn answer(context: &CallContext, operation: &Operation, need: Need) -> Result<Option<Response>, EarlyError> {
    let (Operation::Open(file, _) | Operation::Remove { file, .. } | Operation::Change(file, _)) = operation else {
        return Ok(None);
    };
    let (snapshot, path, verdict) = (context.snapshot, file.as_path(), context.decide(&file.path, need));
    let is_rewrite = matches!(verdict, Verdict::Guarded(rule) if (rule.effect, rule.origin) == (Effect::Protect, Origin::Default))
        && file.is(FileType::RegularFile)
        && column(|row| row.rewrites)
            .any(|known| known.is(&snapshot.spec.host, path, Access::Write, context.caller.program()));
    let Some(content) = is_rewrite.then(|| fs::read_direct(path, LARGEST).ok()).flatten() else { return Ok(None) };

    let (answer, copy) = match operation {
        Operation::Open(_, how) => {
            let copy = File::from(rustix::fs::memfd_create("leash", MemfdFlags::CLOEXEC)?);
            copy.write_all_at(if how.has(libc::O_TRUNC) { b"" } else { &content }, 0)?;
            rustix::fs::fcntl_setfl(&copy, OFlags::from_bits_retain(how.flags as u32) & OFlags::APPEND)?;
            (Response::file(copy.try_clone()?.into(), *how), Some(copy))
        }
        Operation::Remove { .. } => (Response::done(), None),
        Operation::Change(_, Change::Mode(mode)) if file.status?.mode & 0o7777 == *mode => {
            return Ok(Some(Response::done()));
        }
        _ => return Ok(None),
    };
    let mut refusal = remedy::refusal(snapshot, path, need, verdict);
    refusal.reason += " The program saw no error, and the file is as it was.";
    let denial = refusal.of_write(&file.path);
    let is_unchanged = copy.map(|copy| -> Check {
        Box::new(move || {
            let mut written = vec![0; content.len() + 1];
            copy.read_at(&mut written, 0).is_ok_and(|length| written[..length] == content)
        })
    });
    context.records.add_unless(denial.with_program(context.caller.program()), is_unchanged);
    Ok(Some(answer))
}
