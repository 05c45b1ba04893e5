//! Running programs, and the interpreters that the kernel runs for them with no further call.

use envelope_types::{Access as Direction, DenialKind};
use rustix::fs::{Access, FileType, OFlags};

use super::caller::Caller;
use super::refuse::denial;
use super::resolve::{Lookup, Place, kind};
use super::table::At;
use super::{Answer, Halt, Interceptor};
use crate::grant::{Need, Refusal, refusal};
use crate::paths;
use crate::sys::Reply;

/// The kernel follows this many scripts that are each other's interpreters, and then a loader.
const MAX_INTERPRETERS: usize = 5;
/// Enough for a `#!` line, and for the program headers and the loader's name where linkers put them.
const HEADER: usize = 1024;

const MAX_LOADER_ARGUMENTS: u64 = 4096;

const SYSTEM_LOADERS: [&[u8]; 2] = [b"/lib64/ld-linux-x86-64.so.2", b"/lib/ld-linux-aarch64.so.1"];

impl Interceptor {
    pub(super) fn execute(&self, caller: &Caller, at: At, flags: i32) -> Answer {
        let snapshot = &self.context.snapshot;
        let has_lists = snapshot.terms.exec.is_restricted();
        let Some(mut place) = self.locate(caller, at, Lookup::from_at_flags(flags))? else {
            let reason = "A program with no name is on no [exec] list.".into();
            return if has_lists {
                Err(self.refuse_program(caller, b"memfd", Refusal { reason, remedy: None }))
            } else {
                Ok(Reply::Continue)
            };
        };
        self.require_readable(caller, &place)?;
        self.note_host_tmp(caller, &place, DenialKind::Exec, Need::Read);
        let is_our_shell = self.context.is_script && !self.has_executed.get();
        if has_lists && !is_our_shell && self.is_runnable(&place).is_ok() {
            let called = at.path.and_then(|index| caller.string(caller.arguments[index]).ok()).unwrap_or_default();
            if let Some(refusal) = snapshot
                .exec_refusal(paths::from_bytes(&called), paths::from_bytes(&self.context.view.on_host(&place.path)))
            {
                return Err(self.refuse_program(caller, &place.path, refusal));
            }
            if let Some(index) = at.path.filter(|_| is_loader(&place)) {
                self.require_loadable(caller, caller.arguments[index + 1])?;
            }
        }
        self.has_executed.set(true);

        for _ in 0..MAX_INTERPRETERS {
            let mut header = [0; HEADER];
            let file = self.reach(&place.path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY);
            let is_file = |file: &std::os::fd::OwnedFd| rustix::fs::fstat(file).is_ok_and(|stat| kind(&stat).is_file());
            let length =
                file.ok().filter(is_file).and_then(|file| rustix::io::pread(file, &mut header, 0).ok()).unwrap_or(0);
            let Some((name, is_script)) = interpreter(&header[..length]) else { break };
            // The system's loader lies behind several links, all in folders that are readable unless a rule says otherwise.
            let is_guarded = |folder: &&[u8]| snapshot.rules.guards_below(folder, false);
            if !is_script
                && SYSTEM_LOADERS.contains(&name)
                && ![&b"/usr"[..], b"/lib", b"/lib64"].iter().any(is_guarded)
            {
                break;
            }
            let Ok(Some(next)) = self.resolve(caller, libc::AT_FDCWD, name, Lookup::FOLLOW) else { break };
            self.require_readable(caller, &next)?;
            if !is_script {
                break;
            }
            // An allowed script brings its interpreter along, unless that is denied.
            if snapshot.terms.exec.denies(paths::from_bytes(name), paths::from_bytes(&next.path)) {
                let reason = "It is a script's interpreter, and on the [exec] deny list.".into();
                return Err(self.refuse_program(caller, &next.path, Refusal { reason, remedy: None }));
            }
            place = next;
        }
        Ok(Reply::Continue)
    }

    /// The dynamic loader runs the program that it is given, with no further exec. Any argument may be that one.
    fn require_loadable(&self, caller: &Caller, arguments: u64) -> Result<(), Halt> {
        for index in 1..=MAX_LOADER_ARGUMENTS {
            let address =
                caller.words(arguments.wrapping_add(8 * index), 1).ok().and_then(|words| words.first().copied());
            let Some(address) = address.filter(|&address| address != 0) else { return Ok(()) };
            let Ok(word) = caller.string(address) else { continue };
            let Ok(Some(program)) = self.resolve(caller, libc::AT_FDCWD, &word, Lookup::FOLLOW) else { continue };
            let real = self.context.view.on_host(&program.path);
            let refusal = self.context.snapshot.exec_refusal(paths::from_bytes(&word), paths::from_bytes(&real));
            if let Some(refusal) = refusal.filter(|_| self.stat(&program).is_ok_and(|stat| kind(&stat).is_file())) {
                return Err(self.refuse_program(caller, &program.path, refusal));
            }
        }
        Ok(())
    }

    fn is_runnable(&self, place: &Place) -> Result<(), Halt> {
        match kind(&self.stat(place)?) {
            FileType::RegularFile => Ok(self.permits(place, Access::EXEC_OK)?),
            _ => Err(Halt::Fail(libc::EACCES)),
        }
    }

    fn require_readable(&self, caller: &Caller, place: &Place) -> Result<(), Halt> {
        let verdict = self.decide(place, Need::Read);
        if verdict.is_allowed() {
            return Ok(());
        }
        self.is_runnable(place)?;
        if !self.reports(Direction::Read, verdict) {
            return Err(Halt::Fail(libc::EACCES));
        }
        Err(self.refuse_program(
            caller,
            &place.path,
            refusal(&self.context.snapshot, paths::from_bytes(&place.path), Need::Read, verdict),
        ))
    }

    fn refuse_program(&self, caller: &Caller, path: &[u8], refusal: Refusal) -> Halt {
        let denial = denial(DenialKind::Exec, path, refusal);
        if self.context.snapshot.terms.quiet.has_path(paths::from_bytes(path)) {
            self.context.records.add_quiet(denial.target)
        } else {
            self.record(caller, denial)
        }
        Halt::Fail(libc::EACCES)
    }
}

fn is_loader(place: &Place) -> bool {
    let name = place.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.starts_with(b"ld-") && name.windows(3).any(|part| part == b".so")
}

/// The program that the kernel would run for a file that starts like this, and whether the file is a script.
fn interpreter(header: &[u8]) -> Option<(&[u8], bool)> {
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
