//! The thread that made a call: its memory, its descriptors and its name.

use std::cell::{OnceCell, RefCell, RefMut};
use std::fs::File;
use std::os::fd::OwnedFd;

use envelope_types::Denial;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::path::DecInt;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::core::printable::printable;
use crate::core::sys::{self, Listener, Notification};
use crate::core::{fs, procfs};

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// Most paths are shorter, and a short read is a cheap one.
const FIRST_READ: usize = 256;

/// Why a call fails without a verdict.
#[derive(Debug)]
pub(crate) enum EarlyError {
    /// With the error that it would have had anyway.
    Fail(Errno),
    /// Its arguments could not be read.
    Unreadable,
    /// It was allowed, and cannot be performed safely.
    Denied(Box<Denial>, Errno),
    /// Its path leads through this link in a hidden folder. Where the link leads is part of what is hidden.
    HiddenLink(Vec<u8>),
}

impl From<Errno> for EarlyError {
    fn from(error: Errno) -> Self {
        Self::Fail(error)
    }
}

impl From<std::io::Error> for EarlyError {
    fn from(error: std::io::Error) -> Self {
        Self::Fail(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

type ProcHandles = [Option<OwnedFd>; 4];

/// Ways to ask about the threads that called last, newest first. They save looking one up again, and remember no
/// content. Each fails once its thread has ended, even if the id is in use again.
///
/// There is room for a program's main thread and a pool of four that make its file calls.
#[derive(Default)]
pub(crate) struct LastCallers(RefCell<[(i32, ProcHandles); 5]>);

impl LastCallers {
    fn handles_of(&self, thread: i32) -> RefMut<'_, ProcHandles> {
        RefMut::map(self.0.borrow_mut(), |callers| {
            let place = callers.iter().position(|(known, _)| *known == thread).unwrap_or(callers.len() - 1);
            callers[..=place].rotate_right(1);
            if callers[0].0 != thread {
                callers[0] = (thread, ProcHandles::default());
            }
            &mut callers[0].1
        })
    }
}

#[derive(Clone, Copy)]
enum ProcHandle {
    Descriptors,
    Status,
    Threads,
    Process,
}

pub(crate) struct Caller<'a> {
    pub(crate) call: &'a Notification,
    listener: &'a Listener,
    last: &'a LastCallers,
    status: OnceCell<String>,
    program: OnceCell<String>,
}

/// The text of a link, without a second call for a long one.
pub(crate) fn read_link(folder: impl std::os::fd::AsFd, path: impl rustix::path::Arg) -> Result<Vec<u8>, Errno> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); PATH_MAX];
    let (text, _) = rustix::fs::readlinkat_raw(folder, path, &mut buffer)?;
    let mut owned = Vec::with_capacity(text.len() + FIRST_READ);
    owned.extend_from_slice(text);
    Ok(owned)
}

impl<'a> Caller<'a> {
    pub(super) fn new(call: &'a Notification, listener: &'a Listener, last: &'a LastCallers) -> Self {
        Self { call, listener, last, status: OnceCell::new(), program: OnceCell::new() }
    }

    /// Fails if the call no longer waits. Its thread's id may be another's by then, so nothing read under it counts.
    pub(crate) fn confirm(&self) -> Result<(), Errno> {
        if self.listener.is_waiting(self.call.id) { Ok(()) } else { Err(Errno::SRCH) }
    }

    fn read_some(&self, address: u64, buffer: &mut [u8]) -> Result<usize, EarlyError> {
        sys::read_memory(self.call.thread, address, buffer).map_err(|error| match error.raw_os_error() {
            Some(libc::EFAULT) => Errno::FAULT.into(),
            _ => EarlyError::Unreadable,
        })
    }

    pub(crate) fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, EarlyError> {
        let mut bytes = vec![0; length];
        if length > 0 && self.read_some(address, &mut bytes)? < length { Err(Errno::FAULT.into()) } else { Ok(bytes) }
    }

    pub(crate) fn words(&self, address: u64, count: usize) -> Result<Vec<u64>, EarlyError> {
        Ok(self.bytes(address, count * 8)?.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    pub(crate) fn string(&self, address: u64) -> Result<Vec<u8>, EarlyError> {
        self.text(address, &[FIRST_READ, PATH_MAX], Errno::NAMETOOLONG)
    }

    /// A string that ends in NUL, read with each of these buffer sizes in turn.
    pub(crate) fn text(&self, address: u64, lengths: &[usize], too_long: Errno) -> Result<Vec<u8>, EarlyError> {
        let mut text = Vec::new();
        for &length in lengths {
            text.resize(length, 0);
            let read = self.read_some(address, &mut text)?;
            if let Ok(found) = std::ffi::CStr::from_bytes_until_nul(&text[..read]) {
                text.truncate(found.count_bytes());
                return Ok(text);
            } else if read < length {
                return Err(Errno::FAULT.into());
            }
        }
        Err(too_long.into())
    }

    /// Its address space, to write a result to. The file stays with that space, whoever has the thread's id later.
    pub(crate) fn memory(&self) -> Result<File, EarlyError> {
        let memory = File::options().write(true).open(format!("/proc/{}/mem", self.call.thread))?;
        Ok(self.confirm().map(|()| memory)?)
    }

    /// Tries the handle that is open already. That fails once its thread has ended, and then a new one is opened.
    fn ask<T>(&self, handle: ProcHandle, mut ask: impl FnMut(&OwnedFd) -> Result<T, Errno>) -> Result<T, Errno> {
        const THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
        let thread = self.call.thread;
        if let Some(Ok(answer)) = self.last.handles_of(thread)[handle as usize].as_ref().map(&mut ask) {
            return Ok(answer);
        }
        let open =
            |name, flags| rustix::fs::open(format!("/proc/{thread}/{name}"), flags | OFlags::CLOEXEC, Mode::empty());
        let process = |pid, flags| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
        let opened = match handle {
            ProcHandle::Descriptors => open("fd", OFlags::PATH)?,
            ProcHandle::Status => open("status", OFlags::RDONLY)?,
            ProcHandle::Threads => open("task", OFlags::PATH)?,
            ProcHandle::Process => process(thread, THREAD).or_else(|_| process(self.process(), PidfdFlags::empty()))?,
        };
        ask(self.last.handles_of(thread)[handle as usize].insert(opened))
    }

    /// What a descriptor names, or for `AT_FDCWD` the current folder, as the command would spell it.
    pub(crate) fn name_of(&self, descriptor: i32) -> Result<Vec<u8>, EarlyError> {
        match descriptor {
            libc::AT_FDCWD => read_link(CWD, format!("/proc/{}/cwd", self.call.thread)),
            _ => self.ask(ProcHandle::Descriptors, |folder| read_link(folder, DecInt::new(descriptor))),
        }
        .map_err(no_descriptor)
    }

    pub(super) fn socket_inode(&self, descriptor: i32) -> Result<u64, EarlyError> {
        Ok(procfs::socket_inode(&self.name_of(descriptor)?).ok_or(Errno::NOTSOCK)?)
    }

    /// The file itself: as a copy of the descriptor with `may_copy`, and otherwise for its path alone.
    pub(super) fn open_file(&self, descriptor: i32, may_copy: bool) -> Result<OwnedFd, EarlyError> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        match descriptor {
            libc::AT_FDCWD => rustix::fs::open(format!("/proc/{}/cwd", self.call.thread), flags, Mode::empty()),
            _ if may_copy => return self.copy(descriptor),
            _ => self.ask(ProcHandle::Descriptors, |folder| {
                rustix::fs::openat(folder, DecInt::new(descriptor), flags, Mode::empty())
            }),
        }
        .map_err(no_descriptor)
    }

    /// A line of the thread's status file.
    pub(crate) fn status(&self, name: &str) -> &str {
        let read = |file: &OwnedFd| {
            let mut text = vec![0; 4096];
            // A user in very many groups has a longer one.
            loop {
                let length = rustix::io::pread(file, &mut text[..], 0)?;
                if length < text.len() {
                    return Ok(String::from_utf8_lossy(&text[..length]).into_owned());
                }
                text.resize(length * 2, 0);
            }
        };
        procfs::field(self.status.get_or_init(|| self.ask(ProcHandle::Status, read).unwrap_or_default()), name)
            .unwrap_or_default()
    }

    /// Whether its process has no other thread. That folder has a link for each, and two of its own.
    pub(crate) fn is_alone(&self) -> bool {
        self.ask(ProcHandle::Threads, |folder| rustix::fs::fstat(folder)).is_ok_and(|folder| folder.st_nlink == 3)
    }

    pub(crate) fn umask(&self) -> Result<u32, EarlyError> {
        // It is on the second line, after a name that holds no line break.
        let mut start = [0; 256];
        let length = self.ask(ProcHandle::Status, |file| rustix::io::pread(file, &mut start[..], 0)).unwrap_or(0);
        let line = start[..length].split(|&byte| byte == b'\n').nth(1).and_then(|line| str::from_utf8(line).ok());
        line.and_then(|line| u32::from_str_radix(procfs::field(line, "Umask")?, 8).ok()).ok_or(EarlyError::Unreadable)
    }

    /// A line of a descriptor's `fdinfo` file.
    pub(crate) fn about(&self, descriptor: i32, name: &str) -> Result<String, Errno> {
        let info = procfs::read(self.call.thread, &format!("fdinfo/{descriptor}")).ok_or(Errno::BADF)?;
        procfs::field(&info, name).map(str::to_owned).ok_or(Errno::INVAL)
    }

    /// The process's id, as the supervisor numbers it.
    pub(crate) fn process(&self) -> i32 {
        // Only a process's first thread can be opened this way, and asking is far cheaper than the status file.
        let thread = self.call.thread;
        let is_first = Pid::from_raw(thread).is_some_and(|thread| pidfd_open(thread, PidfdFlags::empty()).is_ok());
        if is_first { thread } else { self.status("Tgid").parse().unwrap_or(thread) }
    }

    /// The process's name. Threads rename themselves, so it is the first thread's.
    pub(crate) fn program(&self) -> &str {
        self.program.get_or_init(|| {
            let name = std::fs::read(format!("/proc/{}/comm", self.process())).unwrap_or_default();
            match name.strip_suffix(b"\n").unwrap_or(&name) {
                // The command itself, which has run no program yet.
                b"leash-keeper" => "leash".into(),
                // Some programs put their arguments in their name, and no record holds an argument.
                name => printable(fs::from_bytes(name.split(|&byte| byte == b' ').next().unwrap_or(name))),
            }
        })
    }

    /// A copy of one of the thread's descriptors.
    pub(super) fn copy(&self, descriptor: i32) -> Result<OwnedFd, EarlyError> {
        if descriptor < 0 {
            return Err(Errno::BADF.into());
        }
        self.ask(ProcHandle::Process, |process| pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty()))
            .map_err(no_descriptor)
    }
}

fn no_descriptor(error: Errno) -> EarlyError {
    match error {
        Errno::NOENT | Errno::BADF => Errno::BADF.into(),
        Errno::NAMETOOLONG => error.into(),
        _ => EarlyError::Unreadable,
    }
}
