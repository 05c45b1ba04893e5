//! The `[exec]` lists, and the programs that the kernel or the loader would run for another with no further call.

use std::path::Path;

use envelope_types::DenialKind;
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::Snapshot;
use super::context::CallContext;
use crate::core::mediator::{Caller, Deny, EarlyError, Execution};
use crate::core::rules::{Effect, Need};
use crate::fs;
use crate::grant::RuleMatch;
use crate::records::Refusal;
use crate::text::printable;

/// The kernel follows this many scripts that are each other's interpreters, and then a loader.
const MAX_INTERPRETERS: usize = 5;
/// Enough for a `#!` line, and for the program headers and the loader's name where linkers put them.
const HEADER: usize = 1024;
const MAX_LOADER_ARGUMENTS: u64 = 4096;
/// The kernel's own limits on one argument, with the largest pages, and on all with their addresses.
const MAX_ARGUMENT: usize = 2 << 20;
const MAX_ARGUMENTS: usize = 6 << 20;
const SYSTEM_LOADERS: [&[u8]; 2] = [b"/lib64/ld-linux-x86-64.so.2", b"/lib/ld-linux-aarch64.so.1"];

/// A program, and the name that it was asked for by.
struct Program {
    called: Vec<u8>,
    path: Vec<u8>,
}

/// What becomes of a start that the rules on files allow.
pub(crate) enum Start {
    Runs,
    /// It waits for the owner's answer.
    Asks(RuleMatch),
    Refused(Deny),
}

/// How far the program lists pass over a program that leash itself chose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exempt {
    No,
    /// As if the allow list had its name. Its arguments may be an agent's.
    Listed,
    /// The shell for a script.
    Shell,
    /// That, and all that it runs.
    Throughout,
}

/// Why the program lists refuse to run the file `real`, asked for as `called`.
pub(crate) fn exec_refusal(
    snapshot: &Snapshot,
    (called, real): (&Path, &Path),
    arguments: &[Vec<u8>],
    exempt: Exempt,
) -> Option<Refusal> {
    let (exec, is_writable) = (&snapshot.spec.exec, snapshot.rules.covers(real, Effect::Write));
    let reason = if exec.denies(called, real) {
        "The program is on the [exec] deny list."
    } else if !exec.allows(real, is_writable) && (exempt != Exempt::Listed || is_writable) {
        "The program is not on the [exec] allow list."
    } else if let Some(run) = exec.denies_run(called, real, arguments) {
        &format!("`{}` is on the [exec] deny list.", printable(run.rule))
    } else {
        return None;
    };
    Some(Refusal { reason: reason.into(), remedy: None })
}

pub(crate) fn review(context: &CallContext, execution: &Execution, exempt: Exempt) -> Result<Start, EarlyError> {
    let is_our_shell = matches!(exempt, Exempt::Shell | Exempt::Throughout);
    let (lists, program) =
        (&context.snapshot.spec.exec, Program { called: execution.called.clone(), path: execution.file.path.clone() });
    let refused = |path: &[u8], refusal: Refusal| Ok(Start::Refused(refusal.of(DenialKind::Exec, path).into()));
    if program.path.is_empty() && lists.is_restricted() {
        return refused(b"memfd", Refusal::new("A program with no name is on no [exec] list."));
    }
    let mut interpreters: Vec<(Program, bool)> = Vec::new();
    let is_file = execution.file.is(FileType::RegularFile);
    while is_file
        && interpreters.len() < MAX_INTERPRETERS
        && interpreters.last().is_none_or(|(_, is_script)| *is_script)
    {
        let Some(next) = interpreter_of(context, &interpreters.last().map_or(&program, |(last, _)| last).path) else {
            break;
        };
        if !context.allows(&next.0.path, Need::Read) {
            return Ok(Start::Refused(Deny::File(next.0.path, Need::Read)));
        }
        interpreters.push(next);
    }
    if !lists.is_restricted() {
        return Ok(Start::Runs);
    }
    let name = execution.file.name();
    let is_loader = name.starts_with(b"ld-") && name.windows(3).any(|part| part == b".so");
    let words = leading_arguments(context.caller, execution, if is_loader { MAX_LOADER_ARGUMENTS } else { 0 });
    let loaded: Vec<_> = words.filter_map(|word| find(context, &word)).collect();
    let is_ruled = |it: &Program| lists.needs_arguments(fs::from_bytes(&it.called), &context.on_host(&it.path));
    let mut all = std::iter::once(&program).chain(&loaded).chain(interpreters.iter().map(|(it, _)| it));
    let arguments =
        if is_file && all.any(is_ruled) { read_arguments(context.caller, execution.arguments)? } else { vec![] };

    let mut asks = None;
    // What the loader runs gets the arguments from its own name on.
    let start = |loaded: &Program| arguments.iter().position(|word| *word == loaded.called).unwrap_or(0);
    let runs = std::iter::once((&program, 0)).chain(loaded.iter().map(|loaded| (loaded, start(loaded))));
    for (Program { called, path }, start) in runs.filter(|_| !is_our_shell) {
        let (called, real, arguments) = (fs::from_bytes(called), context.on_host(path), &arguments[start..]);
        if let Some(refusal) = exec_refusal(context.snapshot, (called, &real), arguments, exempt) {
            return refused(path, refusal);
        }
        asks = asks.or_else(|| lists.asks(called, &real, arguments));
    }
    for (Program { called, path }, _) in interpreters.iter().filter(|(_, is_script)| *is_script) {
        let words = [called, &program.called].into_iter().chain(arguments.iter().skip(1));
        let (called, real, words) = (fs::from_bytes(called), fs::from_bytes(path), Vec::from_iter(words.cloned()));
        // An allowed script brings its interpreter along, unless that is denied.
        if lists.denies(called, real) || (!is_our_shell && lists.denies_run(called, real, &words).is_some()) {
            return refused(path, Refusal::new("It is a script's interpreter, and on the [exec] deny list."));
        } else if !is_our_shell {
            asks = asks.or_else(|| lists.asks(called, real, &words));
        }
    }
    Ok(asks.map_or(Start::Runs, Start::Asks))
}

fn find(context: &CallContext, called: &[u8]) -> Option<Program> {
    let file = context.request.locate(called).ok()?;
    file.is(FileType::RegularFile).then(|| Program { called: called.to_vec(), path: file.path })
}

/// With whether `file` is a script.
fn interpreter_of(context: &CallContext, file: &[u8]) -> Option<(Program, bool)> {
    let mut header = [0; HEADER];
    let opened = context.tree.open(file, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).ok()?;
    let length = rustix::io::pread(opened, &mut header, 0).ok()?;
    let (name, is_script) = named_in(&header[..length])?;
    // The system's loader lies behind several links, all in folders that are readable unless a rule says otherwise.
    let is_guarded = |folder: &&[u8]| context.snapshot.rules.guards_below(folder, false);
    if !is_script && SYSTEM_LOADERS.contains(&name) && ![&b"/usr"[..], b"/lib", b"/lib64"].iter().any(is_guarded) {
        return None;
    }
    Some((find(context, name)?, is_script))
}

/// The program that the kernel would run for a file that starts like this, and whether the file is a script.
fn named_in(header: &[u8]) -> Option<(&[u8], bool)> {
    const PROGRAM_HEADER: usize = 56;
    const INTERPRETER: [u8; 4] = [3, 0, 0, 0];
    if let Some(line) = header.strip_prefix(b"#!") {
        let line = line.split(|byte| b"\n\0".contains(byte)).next()?;
        return line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).map(|name| (name, true));
    }
    header.strip_prefix(b"\x7fELF\x02\x01")?;
    let word = |bytes: &[u8], at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let (table, count) = (header.get(word(header, 32)?..)?, word(header, 56)? & 0xffff);
    let entry = table.chunks_exact(PROGRAM_HEADER).take(count).find(|entry| entry.starts_with(&INTERPRETER))?;
    let name = std::ffi::CStr::from_bytes_until_nul(header.get(word(entry, 8)?..)?).ok()?;
    Some((name.to_bytes(), false)).filter(|(name, _)| !name.is_empty())
}

/// The whole list of arguments that `execve` takes.
fn read_arguments(caller: &Caller, list: u64) -> Result<Vec<Vec<u8>>, EarlyError> {
    let (mut arguments, mut size) = (Vec::new(), 0);
    while list != 0
        && let [address @ 1..=u64::MAX] = caller.words(list.wrapping_add(8 * arguments.len() as u64), 1)?[..]
    {
        let mut argument = caller.text(address, &[256, libc::PATH_MAX as usize, MAX_ARGUMENT], Errno::TOOBIG)?;
        argument.shrink_to_fit();
        size += argument.len() + 1 + size_of::<u64>();
        if size > MAX_ARGUMENTS {
            return Err(Errno::TOOBIG.into());
        }
        arguments.push(argument);
    }
    Ok(arguments)
}

/// The first readable arguments after the program's name.
pub(crate) fn leading_arguments(caller: &Caller, execution: &Execution, most: u64) -> impl Iterator<Item = Vec<u8>> {
    let address = |index: u64| caller.words(execution.arguments.wrapping_add(8 * index), 1).ok()?.pop();
    (1..=most).map_while(address).take_while(|&address| address != 0).filter_map(|address| caller.string(address).ok())
}
