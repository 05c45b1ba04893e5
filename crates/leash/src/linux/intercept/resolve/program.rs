//! A program, and those that the kernel or the loader would run for it with no further call.

use rustix::fs::{FileType, OFlags};

use super::{Resolver, path};
use crate::fs::from_bytes;
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::decode::{Last, Spelling};
use crate::linux::intercept::operation::{Execution, Location, Program};

/// The kernel follows this many scripts that are each other's interpreters, and then a loader.
const MAX_INTERPRETERS: usize = 5;
/// Enough for a `#!` line, and for the program headers and the loader's name where linkers put them.
const HEADER: usize = 1024;
const MAX_LOADER_ARGUMENTS: u64 = 4096;
const SYSTEM_LOADERS: [&[u8]; 2] = [b"/lib64/ld-linux-x86-64.so.2", b"/lib/ld-linux-aarch64.so.1"];

pub(super) fn execution(resolver: &Resolver, spelling: Spelling, arguments: u64) -> Result<Execution, Halt> {
    let program = Program { file: path::locate(resolver, &spelling)?, called: spelling.text };
    let mut interpreters: Vec<(Program, bool)> = Vec::new();
    while interpreters.len() < MAX_INTERPRETERS && interpreters.last().is_none_or(|(_, is_script)| *is_script) {
        let file = &interpreters.last().map_or(&program, |(last, _)| last).file;
        let Some(next) = interpreter_of(resolver, file) else { break };
        interpreters.push(next);
    }
    let name = program.file.name();
    let is_loader = name.starts_with(b"ld-") && name.windows(3).any(|part| part == b".so");
    let is_limited = is_loader && resolver.snapshot.terms.exec.is_restricted();
    let loaded = if is_limited { files_among(resolver, arguments) } else { vec![] };
    let is_ruled = |Program { called, file }: &Program| {
        let real = resolver.tree.view.on_host(&file.path);
        file.status.is_ok() && resolver.snapshot.terms.exec.needs_arguments(from_bytes(called), from_bytes(&real))
    };
    let is_read = std::iter::once(&program).chain(&loaded).chain(interpreters.iter().map(|(it, _)| it)).any(is_ruled);
    let arguments = if is_read { resolver.caller.arguments(arguments)? } else { vec![] };
    Ok(Execution { program, is_our_shell: resolver.is_our_shell, interpreters, loaded, arguments })
}

fn find(resolver: &Resolver, called: &[u8]) -> Option<Program> {
    let file = path::locate(resolver, &Spelling::plain(called, Last::Target)).ok()?;
    file.is(FileType::RegularFile).then(|| Program { called: called.to_vec(), file })
}

fn files_among(resolver: &Resolver, arguments: u64) -> Vec<Program> {
    let address = |index: u64| resolver.caller.words(arguments.wrapping_add(8 * index), 1).ok()?.pop();
    let addresses = (1..=MAX_LOADER_ARGUMENTS).map_while(address).take_while(|&address| address != 0);
    addresses.filter_map(|address| find(resolver, &resolver.caller.string(address).ok()?)).collect()
}

/// With whether `file` is a script.
fn interpreter_of(resolver: &Resolver, file: &Location) -> Option<(Program, bool)> {
    if !file.is(FileType::RegularFile) {
        return None;
    }
    let mut header = [0; HEADER];
    let opened = resolver.tree.open(&file.path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).ok()?;
    let length = rustix::io::pread(opened, &mut header, 0).ok()?;
    let (name, is_script) = named_in(&header[..length])?;
    // The system's loader lies behind several links, all in folders that are readable unless a rule says otherwise.
    let is_guarded = |folder: &&[u8]| resolver.snapshot.rules.guards_below(folder, false);
    if !is_script && SYSTEM_LOADERS.contains(&name) && ![&b"/usr"[..], b"/lib", b"/lib64"].iter().any(is_guarded) {
        return None;
    }
    Some((find(resolver, name)?, is_script))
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
