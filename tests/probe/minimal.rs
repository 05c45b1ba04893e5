//! A minimal supervisor, for the benchmarks: the system calls that true records and performed changes take, and no more.
//!
//! It finds the real name of each file, makes the commonest changes itself, and links each removed file into `kept` if
//! there is such a folder. It judges nothing, records nothing, and guards against no race.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use libc::*;

use crate::calls::checked;
use crate::outer::{install, step};

const OBSERVED: [c_long; 7] =
    [SYS_openat, SYS_execve, SYS_mkdirat, SYS_unlinkat, SYS_fchmod, SYS_fchown, SYS_utimensat];

/// `choices` may name what suits the work: `one-core` if it needs no other, or `parallel`.
pub(crate) fn run(choices: &str, program: &str, arguments: &[&str]) -> io::Result<()> {
    if choices.contains("one-core") {
        // SAFETY: the set is valid as zeros, and has the size given.
        unsafe {
            let mut here = std::mem::zeroed();
            CPU_SET(sched_getcpu() as usize, &mut here);
            checked(sched_setaffinity(0, size_of_val(&here), &here))?;
        }
    }
    let is_parallel = choices.contains("parallel");
    let kept = File::open("kept").ok();
    // A thread that is started before the filter is not under it.
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        receiver.recv().map(|listener| Minimal { listener, is_parallel, kept, group: Cell::default() }.serve())
    });
    let notify =
        |number: c_long| [step(BPF_JMP | BPF_JEQ, number as u32, 0, 1), step(BPF_RET, SECCOMP_RET_USER_NOTIF, 0, 0)];
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0)];
    filter.extend(OBSERVED.into_iter().flat_map(notify));
    let flags =
        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    sender.send(install(filter, flags)?).unwrap();
    enter_landlock()?;
    std::process::exit(Command::new(program).args(arguments).status()?.code().unwrap_or(1))
}

/// It allows everything, and has the kernel ask at each read.
fn enter_landlock() -> io::Result<()> {
    /// Running, reading, listing and moving.
    const RIGHTS: u64 = 1 | 1 << 2 | 1 << 3 | 1 << 13;
    #[repr(C, packed)]
    struct PathBeneath(u64, i32);
    // SAFETY: each pointer is to the structure that its call takes.
    unsafe {
        let ruleset = checked(syscall(SYS_landlock_create_ruleset, &RIGHTS, size_of_val(&RIGHTS), 0))?;
        for folder in [File::open("/")?, File::open("/usr")?] {
            checked(syscall(SYS_landlock_add_rule, ruleset, 1, &PathBeneath(RIGHTS, folder.as_raw_fd()), 0))?;
        }
        checked(syscall(SYS_landlock_restrict_self, ruleset, 0)).map(drop)
    }
}

struct Minimal {
    listener: i32,
    /// Callers wake where the scheduler likes, since they would pile up on this thread's core.
    is_parallel: bool,
    kept: Option<File>,
    /// The latest folder in that.
    group: Cell<u64>,
}

/// The latest caller: its id, its `fd` folder and its pidfd.
struct Caller(u32, File, OwnedFd);

enum Answer {
    Continue,
    Done,
    Opened(OwnedFd),
}

fn owned(result: c_long) -> io::Result<OwnedFd> {
    // SAFETY: it is only given what a call has just opened.
    checked(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

fn read<const N: usize>(call: &seccomp_notif, argument: usize) -> [u8; N] {
    let mut bytes = [0; N];
    let local = iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: N };
    let remote = iovec { iov_base: call.data.args[argument] as _, ..local };
    // SAFETY: the local buffer has the length given.
    unsafe { process_vm_readv(call.pid as i32, &local, 1, &remote, 1, 0) };
    bytes
}

impl Caller {
    fn of<'a>(call: &seccomp_notif, last: &'a mut Option<Self>) -> io::Result<&'a Self> {
        const THREAD: i32 = O_EXCL;
        if let Some(known) = last.take().filter(|known| known.0 == call.pid) {
            return Ok(last.insert(known));
        }
        // SAFETY: no memory is involved.
        let thread = owned(unsafe { syscall(SYS_pidfd_open, call.pid, THREAD) })?;
        Ok(last.insert(Self(call.pid, File::open(format!("/proc/{}/fd", call.pid))?, thread)))
    }

    fn name_of(&self, descriptor: i32) -> io::Result<PathBuf> {
        let link = CString::new(if descriptor == AT_FDCWD { "../cwd".into() } else { descriptor.to_string() })?;
        let mut name = [0_u8; 1024];
        // SAFETY: the link's name ends in NUL, and the buffer has the length given.
        let length = unsafe { readlinkat(self.1.as_raw_fd(), link.as_ptr(), name.as_mut_ptr().cast(), name.len()) };
        Ok(std::ffi::OsStr::from_bytes(&name[..checked(length as i64)? as usize]).into())
    }
}

impl Minimal {
    fn serve(&self) {
        const SET_FLAGS: Ioctl = 0x4008_2104;
        const SYNC_WAKE_UP: c_ulong = 1;
        let mut last = None;
        // SAFETY: each request gets its own structure, and a notification is valid as zeros.
        unsafe {
            ioctl(self.listener, SET_FLAGS, SYNC_WAKE_UP);
            loop {
                let mut call: seccomp_notif = std::mem::zeroed();
                if ioctl(self.listener, SECCOMP_IOCTL_NOTIF_RECV, &mut call) < 0 {
                    continue;
                }
                let (error, flags) = match self.answer(&call, &mut last) {
                    Ok(Answer::Continue) => (0, SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                    Ok(Answer::Done) => (0, 0),
                    Ok(Answer::Opened(file)) => {
                        let (id, flags, srcfd) = (call.id, SECCOMP_ADDFD_FLAG_SEND as u32, file.as_raw_fd() as u32);
                        let newfd_flags = call.data.args[2] as u32 & O_CLOEXEC as u32;
                        let request = seccomp_notif_addfd { id, flags, srcfd, newfd: 0, newfd_flags };
                        ioctl(self.listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
                        continue;
                    }
                    Err(error) => (-error.raw_os_error().unwrap_or(EIO), 0),
                };
                let response = seccomp_notif_resp { id: call.id, val: 0, error, flags };
                self.is_parallel.then(|| ioctl(self.listener, SET_FLAGS, 0));
                ioctl(self.listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
                self.is_parallel.then(|| ioctl(self.listener, SET_FLAGS, SYNC_WAKE_UP));
            }
        }
    }

    fn answer(&self, call: &seccomp_notif, last: &mut Option<Caller>) -> io::Result<Answer> {
        let (number, [first, second, third, fourth, ..]) = (c_long::from(call.data.nr), call.data.args);
        if number == SYS_fchmod || number == SYS_fchown || (number == SYS_utimensat && second == 0) {
            let caller = Caller::of(call, last)?;
            caller.name_of(first as i32)?;
            let times = (number == SYS_utimensat && third != 0).then(|| read::<32>(call, 2));
            let third = times.as_ref().map_or(third, |times| times.as_ptr() as u64);
            // SAFETY: the only pointer among these calls' arguments has been replaced by one to its copy.
            return unsafe {
                let file = owned(syscall(SYS_pidfd_getfd, caller.2.as_raw_fd(), first, 0))?;
                checked(syscall(number, file.as_raw_fd(), second, third, fourth)).map(|_| Answer::Done)
            };
        }
        let (start, text) = if number == SYS_execve { (AT_FDCWD, 0) } else { (first as i32, 1) };
        let text = read::<256>(call, text);
        let Ok(text) = CStr::from_bytes_until_nul(&text) else { return Ok(Answer::Continue) };
        let text = Path::new(std::ffi::OsStr::from_bytes(text.to_bytes()));
        let path = if text.is_absolute() { text.into() } else { Caller::of(call, last)?.name_of(start)?.join(text) };
        // It stands for the look that finds a link. These two folders mean something else to each process.
        if path.symlink_metadata().is_ok_and(|found| found.is_symlink())
            || ["/proc", "/dev/fd"].iter().any(|folder| path.starts_with(folder))
        {
            return Ok(Answer::Continue);
        }
        let (path, flags) = (CString::new(path.as_os_str().as_bytes())?, third as i32);
        let is_performed = flags & O_PATH == 0;
        // SAFETY: the names end in NUL.
        unsafe {
            if number == SYS_openat && is_performed {
                owned(syscall(SYS_openat, AT_FDCWD, path.as_ptr(), flags | O_CLOEXEC, fourth)).map(Answer::Opened)
            } else if number == SYS_unlinkat {
                if let Some(kept) = self.kept.as_ref().filter(|_| flags & AT_REMOVEDIR == 0) {
                    // As in leash's store, since a name is slow to add to a full folder.
                    let group = call.id / 64;
                    if self.group.replace(group) != group {
                        checked(mkdirat(kept.as_raw_fd(), CString::new(group.to_string())?.as_ptr(), 0o700))?;
                    }
                    let name = CString::new(format!("{group}/{}", call.id))?;
                    checked(linkat(AT_FDCWD, path.as_ptr(), kept.as_raw_fd(), name.as_ptr(), 0))?;
                }
                checked(unlinkat(AT_FDCWD, path.as_ptr(), flags)).map(|_| Answer::Done)
            } else {
                Ok(Answer::Continue)
            }
        }
    }
}
