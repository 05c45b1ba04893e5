//! The thread that made a call: its memory, its descriptors and its name.

use std::cell::{OnceCell, RefCell};
use std::io::Write;
use std::os::fd::OwnedFd;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::Halt;
use crate::sys::{self, Notification};
use crate::text::printable;
use crate::{paths, procfs};

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// Most paths are shorter, and a short read is a cheap one.
const FIRST_READ: usize = 256;

/// The `fd` folder of the thread that called last. It saves looking that folder up again, and remembers no content.
#[derive(Default)]
pub(super) struct Descriptors(RefCell<(i32, Option<OwnedFd>)>);

pub(super) struct Caller<'a> {
    pub(super) id: u64,
    pub(super) thread: i32,
    pub(super) arguments: &'a [u64; 6],
    descriptors: &'a Descriptors,
    status: OnceCell<String>,
    program: OnceCell<String>,
}

/// The text of a link, without a second call for a long one.
pub(super) fn read_link(folder: impl std::os::fd::AsFd, path: impl rustix::path::Arg) -> Result<Vec<u8>, Errno> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); PATH_MAX];
    let (text, _) = rustix::fs::readlinkat_raw(folder, path, &mut buffer)?;
    let mut owned = Vec::with_capacity(text.len() + FIRST_READ);
    owned.extend_from_slice(text);
    Ok(owned)
}

impl<'a> Caller<'a> {
    pub(super) fn new(call: &'a Notification, descriptors: &'a Descriptors) -> Self {
        Self {
            id: call.id,
            thread: call.thread,
            arguments: &call.arguments,
            descriptors,
            status: OnceCell::new(),
            program: OnceCell::new(),
        }
    }

    fn read_some(&self, address: u64, buffer: &mut [u8]) -> Result<usize, Halt> {
        sys::read_memory(self.thread, address, buffer).map_err(|error| match error.raw_os_error() {
            Some(libc::EFAULT) => Halt::Fail(libc::EFAULT),
            _ => Halt::Unreadable,
        })
    }

    pub(super) fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, Halt> {
        let mut bytes = vec![0; length];
        if length > 0 && self.read_some(address, &mut bytes)? < length {
            Err(Halt::Fail(libc::EFAULT))
        } else {
            Ok(bytes)
        }
    }

    pub(super) fn words(&self, address: u64, count: usize) -> Result<Vec<u64>, Halt> {
        Ok(self.bytes(address, count * 8)?.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    pub(super) fn string(&self, address: u64) -> Result<Vec<u8>, Halt> {
        let mut text = Vec::new();
        for length in [FIRST_READ, PATH_MAX] {
            text.resize(length, 0);
            let read = self.read_some(address, &mut text)?;
            if let Ok(found) = std::ffi::CStr::from_bytes_until_nul(&text[..read]) {
                text.truncate(found.count_bytes());
                return Ok(text);
            } else if read < length {
                return Err(Halt::Fail(libc::EFAULT));
            }
        }
        Err(Halt::Fail(libc::ENAMETOOLONG))
    }

    /// What a descriptor names, or for `AT_FDCWD` the current folder, as the command would spell it.
    pub(super) fn name_of(&self, descriptor: i32) -> Result<Vec<u8>, Halt> {
        let (last, folder) = &mut *self.descriptors.0.borrow_mut();
        let mut spelling = [0; 40];
        let mut spell = |text: std::fmt::Arguments| {
            let mut rest = &mut spelling[..];
            _ = rest.write_fmt(text);
            let length = 40 - rest.len();
            paths::from_bytes(&spelling[..length]).to_owned()
        };
        let name = if descriptor == libc::AT_FDCWD {
            read_link(CWD, spell(format_args!("/proc/{}/cwd", self.thread)))
        } else {
            if std::mem::replace(last, self.thread) != self.thread {
                *folder = None;
            } else if folder.is_none() {
                *folder = rustix::fs::open(
                    format!("/proc/{}/fd", self.thread),
                    OFlags::PATH | OFlags::CLOEXEC,
                    Mode::empty(),
                )
                .ok();
            }
            // The kept folder of a thread that has ended has nothing in it, even once the id is in use again.
            let kept = folder.as_ref().and_then(|folder| read_link(folder, spell(format_args!("{descriptor}"))).ok());
            kept.map_or_else(|| read_link(CWD, spell(format_args!("/proc/{}/fd/{descriptor}", self.thread))), Ok)
        };
        name.map_err(|error| if error == Errno::NOENT { Halt::Fail(libc::EBADF) } else { Halt::Unreadable })
    }

    /// A line of the thread's status file.
    pub(super) fn status(&self, name: &str) -> &str {
        procfs::field(self.status.get_or_init(|| procfs::read(self.thread, "status").unwrap_or_default()), name)
            .unwrap_or_default()
    }

    /// The process's id, as the supervisor numbers it.
    pub(super) fn process(&self) -> i32 {
        // Only a process's first thread can be opened this way, and asking is far cheaper than the status file.
        let is_first = Pid::from_raw(self.thread).is_some_and(|thread| pidfd_open(thread, PidfdFlags::empty()).is_ok());
        if is_first { self.thread } else { self.status("Tgid").parse().unwrap_or(self.thread) }
    }

    /// The process's name. Threads rename themselves, so it is the first thread's.
    pub(super) fn program(&self) -> String {
        self.program.get_or_init(|| self.read_name()).clone()
    }

    fn read_name(&self) -> String {
        let name = std::fs::read(format!("/proc/{}/comm", self.process())).unwrap_or_default();
        match name.strip_suffix(b"\n").unwrap_or(&name) {
            // The command itself, which has run no program yet.
            b"leash-keeper" => "leash".into(),
            // Some programs put their arguments in their name, and no record holds an argument.
            name => printable(paths::from_bytes(name.split(|&byte| byte == b' ').next().unwrap_or(name))),
        }
    }

    /// A copy of one of the thread's descriptors.
    pub(super) fn borrow(&self, descriptor: i32) -> Result<OwnedFd, Halt> {
        const THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
        let open = |pid, flags| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
        let process = open(self.thread, THREAD)
            .or_else(|_| open(self.process(), PidfdFlags::empty()))
            .map_err(|_| Halt::Unreadable)?;
        pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())
            .map_err(|error| if error == Errno::BADF { error.into() } else { Halt::Unreadable })
    }
}
