//! Refusals by a mount, which no observed call shows.
//!
//! A covered folder looks empty to `stat`, and a program such as `cp` then gives up without opening anything. Observing
//! `stat` would slow every program down. So the arguments of those few programs are judged when they start.

use std::path::Path;

use envelope_types::DenialKind;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::denials::Reporter;
use crate::core::mediator::Execution;
use crate::core::rules::{Need, Verdict};
use crate::fs::{self, parent_of};
use crate::guard::programs::leading_arguments;

/// A longer list comes from a glob or from `find`, and so names only files that the command can see.
const MAX_ARGUMENTS: u64 = 64;

/// Programs that ask whether each operand exists, and give up without opening it if not. Each has what it needs of
/// them, whether the last is a target that need not exist, and the options whose value is the next word.
#[rustfmt::skip]
const PROGRAMS: &[(&str, Need, bool, &str)] = &[
    ("cp", Need::Read, true, "St"), ("install", Need::Read, true, "gmoSt"), ("ln", Need::Read, true, "St"),
    ("mv", Need::Read, true, "St"), ("rsync", Need::Read, true, "BefMT"), ("ls", Need::Read, false, "ITw"),
    ("stat", Need::Read, false, "c"), ("du", Need::Read, false, "BdtX"), ("file", Need::Read, false, "eFfmP"),
    ("diff", Need::Read, false, "CDFILSUWXx"), ("rm", Need::Write, false, ""), ("chmod", Need::Write, false, ""),
    ("chown", Need::Write, false, ""), ("test", Need::Read, false, ""),
];

pub(crate) fn note_covered(reporter: Reporter, execution: &Execution) {
    let (context, caller) = (reporter.context, reporter.context.caller);
    let name = execution.called.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let row = PROGRAMS.iter().find(|(program, ..)| context.features.namespaces && program.as_bytes() == name);
    let Some(&(program, need, has_target, with_values)) = row else { return };
    let Ok(folder) = caller.name_of(libc::AT_FDCWD) else { return };
    let (mut words, mut operands) = (leading_arguments(caller, execution, MAX_ARGUMENTS), Vec::new());
    while let Some(word) = words.next() {
        match &word[..] {
            b"--" => operands.extend(words.by_ref()),
            // A symbolic link's target need not exist.
            [b'-', rest @ ..] if program == "ln" && rest.contains(&b's') => return,
            // A missed denial is better than a false one, so any long option may have a value.
            [b'-', b'-', rest @ ..] if !rest.contains(&b'=') => _ = words.next(),
            [b'-', .., last] if word[1] != b'-' && with_values.as_bytes().contains(last) => _ = words.next(),
            [b'-', ..] => {}
            _ => operands.push(word),
        }
    }
    operands.pop_if(|_| has_target);
    for operand in operands {
        note(reporter, program, &fs::lexical(&fs::from_bytes(&folder).join(fs::from_bytes(&operand))), need);
    }
}

fn note(reporter: Reporter, program: &str, path: &Path, need: Need) {
    let context = reporter.context;
    let bytes = fs::bytes(path);
    let is_in_tmp = context.tree.view.covering(bytes) == Some("/tmp");
    let is_covered = is_in_tmp || matches!(context.decide(parent_of(bytes), Need::List), Verdict::Guarded(_));
    if !is_covered
        || context.tree.open_inside(bytes, OFlags::PATH | OFlags::NOFOLLOW).err() != Some(Errno::NOENT)
        || fs::open_direct(path, OFlags::PATH | OFlags::NOFOLLOW).is_err()
    {
        return;
    }
    if is_in_tmp {
        reporter.host_tmp(program, DenialKind::Open, path, path, need);
    } else {
        reporter.file(program, bytes, need);
    }
}
