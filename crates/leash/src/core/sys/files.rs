//! Calls on files that the usual crates lack, or cannot interrupt.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::RecvFlags;

use super::child::channel::{hand_over, send};
use super::child::keeper::close_all_but;
use super::child::plan::Tag;
use super::child::raw::{self, Setting, syscall};
use super::stack::{SignalsBlocked, Stack};
use super::{channel, os_error};

/// The most that any request below reads.
pub(crate) const IOCTL_ARGUMENT: usize = 32;

/// One of the `ioctl`s that set a file's flags. Those whose argument holds an address are not supported.
pub(crate) fn set_flags(file: BorrowedFd, request: u32, argument: &[u8; IOCTL_ARGUMENT]) -> io::Result<()> {
    if ![0x4008_6602, 0x401c_5820, 0x4008_7602, 0x800c_6613].contains(&request) {
        return Err(os_error(libc::EOPNOTSUPP));
    }
    // SAFETY: each of these requests only reads its argument, and at most 28 bytes of it.
    unsafe { syscall!(SYS_ioctl, file.as_raw_fd(), request, argument.as_ptr()) }.map(drop).map_err(os_error)
}

/// `file_setattr`.
pub(crate) fn set_file_attributes(path: &CStr, attributes: &[u8]) -> io::Result<()> {
    const FILE_SETATTR: libc::c_long = 469;
    let words = [libc::AT_FDCWD as usize, path.as_ptr() as usize, attributes.as_ptr() as usize, attributes.len(), 0, 0];
    // SAFETY: the path ends in NUL, and the kernel reads at most the slice's length.
    unsafe { raw::invoke(FILE_SETATTR, words) }.map(drop).map_err(os_error)
}

/// Puts this thread, and all that it starts from now on, under a Landlock ruleset.
pub(crate) fn restrict_this_thread(ruleset: BorrowedFd) -> io::Result<()> {
    raw::set(Setting::NoNewPrivileges, 1).map_err(os_error)?;
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }.map(drop).map_err(os_error)
}

/// Opens a file that may keep its opener waiting, such as a FIFO. `check` is asked fifty times a second, and its error
/// ends the wait. A thread could not be interrupted, so a child process does the waiting.
pub(crate) fn open_slowly(
    file: BorrowedFd,
    flags: i32,
    mut check: impl FnMut() -> io::Result<()>,
) -> io::Result<OwnedFd> {
    extern "C" fn open(&(path, flags, channel, kept): &(&CStr, i32, i32, [i32; 2])) -> ! {
        _ = raw::set(Setting::SignalOnParentsDeath, libc::SIGKILL);
        let opened = close_all_but(&kept).and_then(|()| raw::open(libc::AT_FDCWD, path, flags));
        if let Err(error) = opened.and_then(|file| hand_over(channel, &file, [0; 2])) {
            send(channel, Tag::Failed, 0, error);
        }
        raw::exit(0)
    }
    let ((ours, theirs), stack) = (channel::pair()?, Stack::new()?);
    let path = std::ffi::CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let mut kept = [file.as_raw_fd(), theirs.as_raw_fd()];
    kept.sort_unstable();
    let task = (path.as_c_str(), flags, theirs.as_raw_fd(), kept);
    let child = {
        let _blocked = SignalsBlocked::new();
        // SAFETY: signals are blocked, `open` makes raw calls only, and the child is reaped below.
        unsafe { raw::clone(0, stack.top(), open, &task) }.map_err(os_error)?
    };
    drop(theirs);
    let mut wait = || {
        while poll(&mut [PollFd::new(&ours, PollFlags::IN)], Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }))
            != Ok(1)
        {
            check()?;
        }
        let ([.., error], file) = channel::receive(&ours, RecvFlags::empty())?;
        file.ok_or_else(|| os_error(if error == 0 { libc::EMFILE } else { error }))
    };
    let opened = wait();
    raw::kill(child, libc::SIGKILL);
    _ = raw::wait(child, 0);
    opened
}

/// Makes a POSIX message queue that has no name. `name` is the one that it has for a moment.
pub(crate) fn new_queue(name: &CStr, flags: i32, sizes: Option<&[u64; 8]>) -> io::Result<OwnedFd> {
    let (flags, sizes) = (flags | libc::O_CREAT | libc::O_EXCL, sizes.map_or(std::ptr::null(), |sizes| sizes.as_ptr()));
    // SAFETY: the name ends in NUL, and the array is the kernel's `mq_attr`. The new descriptor is ours alone.
    unsafe {
        let queue = syscall!(SYS_mq_open, name.as_ptr(), flags, 0, sizes);
        // An open that a sandbox around this process refuses still leaves the queue.
        if queue != Err(libc::EEXIST) {
            _ = syscall!(SYS_mq_unlink, name.as_ptr());
        }
        queue.map(|fd| OwnedFd::from_raw_fd(fd as i32)).map_err(os_error)
    }
}
