//! Questions about files that the usual crates cannot ask.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use crate::core::sys::raw::syscall;

/// Whether any process has a file open for writing, or mapped so. `file` must be open for reading alone. Nothing where
/// the kernel does not tell: of another user's file, and on some file systems.
pub(crate) fn is_open_for_writing(file: BorrowedFd) -> Option<bool> {
    const F_SETSIG: i32 = 10;
    // SAFETY: each of the commands below takes a number.
    let control = |command: i32, value: i32| unsafe { syscall!(SYS_fcntl, file.as_raw_fd(), command, value) };
    // A lease is granted only if there is no writer. One that came meanwhile would end this process by `SIGIO`, while
    // `SIGURG` is ignored by default.
    match control(F_SETSIG, libc::SIGURG).and_then(|_| control(libc::F_SETLEASE, libc::F_RDLCK)) {
        Ok(_) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|_| false),
        // NFS and SMB also say this when the server has granted no delegation.
        Err(libc::EAGAIN) => {
            const REMOTE: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
            rustix::fs::fstatfs(file).ok().filter(|system| !REMOTE.contains(&(system.f_type as u32))).map(|_| true)
        }
        Err(_) => None,
    }
}

/// What `fstat` says of a file, as the kernel lays it out.
pub(crate) fn stat_bytes(file: BorrowedFd) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size_of::<libc::stat>()];
    // SAFETY: the buffer has that structure's size.
    unsafe { syscall!(SYS_fstat, file.as_raw_fd(), bytes.as_mut_ptr()) }
        .map(|_| bytes)
        .map_err(io::Error::from_raw_os_error)
}

/// The soft limit on a thread's open files.
pub(crate) fn descriptor_limit(thread: i32) -> Option<u64> {
    let mut limits = [0_u64; 2];
    // SAFETY: the array is the kernel's `rlimit64`, and nothing is set.
    unsafe { syscall!(SYS_prlimit64, thread, libc::RLIMIT_NOFILE, 0, limits.as_mut_ptr()) }.ok().map(|_| limits[0])
}
