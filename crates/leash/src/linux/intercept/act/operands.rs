//! Refusals by a mount, which no observed call shows.
//!
//! A covered folder looks empty to `stat`, and a program such as `cp` then gives up without opening anything. Observing
//! `stat` would slow every program down. So the arguments of those few programs are judged when they start.

use std::path::Path;

use envelope_types::DenialKind;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::{Actor, refuse};
use crate::fs::{self, parent_of};
use crate::grant::{Need, Verdict};
use crate::host::row::Operands;
use crate::host::toolchains::column;
use crate::linux::intercept::operation::Operation;

/// A longer list comes from a glob or from `find`, and so names only files that the command can see.
const MAX_ARGUMENTS: u64 = 64;

pub(super) fn note_covered(actor: &Actor, operation: &Operation) {
    let (Operation::Execute(execution), caller) = (operation, actor.caller) else { return };
    if !actor.judge.can.mounts || i64::from(caller.call.number) != libc::SYS_execve {
        return;
    }
    let name = execution.program.called.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let Some(&(program, usage)) = column(|row| row.asks_first).find(|(program, _)| program.as_bytes() == name) else {
        return;
    };
    let Ok(folder) = caller.name_of(libc::AT_FDCWD) else { return };
    let address = |index: u64| caller.words(caller.call.arguments[1].wrapping_add(8 * index), 1).ok()?.pop();
    let addresses = (1..=MAX_ARGUMENTS).map_while(address).take_while(|&address| address != 0);
    let words = addresses.filter_map(|address| caller.string(address).ok());
    let mut operands: Vec<_> = words.filter(|word| !word.starts_with(b"-")).collect();
    operands.pop_if(|_| usage == Operands::Copied);
    for operand in operands {
        let path = fs::lexical(&fs::from_bytes(&folder).join(fs::from_bytes(&operand)));
        note(actor, program, &path, if usage == Operands::Changed { Need::Write } else { Need::Read });
    }
}

fn note(actor: &Actor, program: &str, path: &Path, need: Need) {
    let bytes = fs::bytes(path);
    let is_in_tmp = actor.tree.view.covering(bytes) == Some("/tmp");
    let is_covered = is_in_tmp || matches!(actor.judge.decide(parent_of(bytes), Need::List), Verdict::Guarded(_));
    if !is_covered
        || actor.tree.open_inside(bytes, OFlags::PATH | OFlags::NOFOLLOW).err() != Some(Errno::NOENT)
        || fs::open_direct(path, OFlags::PATH | OFlags::NOFOLLOW).is_err()
    {
        return;
    }
    if is_in_tmp {
        refuse::host_tmp(actor, program, DenialKind::Open, path, path, need);
    } else {
        refuse::file_of(actor, program, bytes, need);
    }
}
