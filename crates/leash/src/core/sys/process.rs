//! Another process's memory, and socket calls on addresses copied out of it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::child::raw::syscall;

/// Returns how many bytes were read, which is short where the mapping ends.
pub(crate) fn read_memory(thread: i32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let (local, remote) = ([buffer.as_mut_ptr() as usize, buffer.len()], [address as usize, buffer.len()]);
    // SAFETY: each array is one `iovec`, and the local one is the buffer.
    unsafe { syscall!(SYS_process_vm_readv, thread, local.as_ptr(), 1, remote.as_ptr(), 1, 0) }.map_err(super::os_error)
}

/// Connects to an address exactly as a program spelled it.
pub(crate) fn connect(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel reads at most the slice's length.
    unsafe { syscall!(SYS_connect, socket.as_raw_fd(), address.as_ptr(), address.len()) }
        .map(drop)
        .map_err(super::os_error)
}

/// Sends one datagram to an address exactly as a program spelled it, with its control messages.
pub(crate) fn send_message(
    socket: BorrowedFd,
    address: &[u8],
    data: &[u8],
    control: &[u8],
    flags: i32,
) -> io::Result<usize> {
    let vector = [data.as_ptr() as usize, data.len()];
    let message = [
        address.as_ptr() as usize,
        address.len(),
        vector.as_ptr() as usize,
        1,
        control.as_ptr() as usize,
        control.len(),
        0,
    ];
    // The kernel must be done with `data` when the call returns.
    let flags = (flags | libc::MSG_NOSIGNAL) & !libc::MSG_ZEROCOPY;
    // SAFETY: the arrays are the 64-bit kernel's `msghdr` and `iovec`, over slices that it only reads.
    unsafe { syscall!(SYS_sendmsg, socket.as_raw_fd(), message.as_ptr(), flags) }.map_err(super::os_error)
}

/// Binds to an address exactly as a program spelled it.
pub(crate) fn bind_address(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel reads at most the slice's length.
    unsafe { syscall!(SYS_bind, socket.as_raw_fd(), address.as_ptr(), address.len()) }
        .map(drop)
        .map_err(super::os_error)
}

/// Lets a socket take traffic from the loopback interface alone, whatever address it is bound to. Only the first choice
/// of an interface needs no privilege, so this fails for a socket that has chosen another.
pub(crate) fn keep_to_loopback(socket: BorrowedFd) -> io::Result<()> {
    const BIND_TO_INDEX: i32 = 62;
    const LOOPBACK: i32 = 1;
    let (socket, mut index, mut size) = (socket.as_raw_fd(), 0, size_of::<i32>());
    // SAFETY: the kernel writes an integer and its size, and then reads one integer.
    unsafe {
        _ = syscall!(SYS_getsockopt, socket, libc::SOL_SOCKET, BIND_TO_INDEX, &raw mut index, &raw mut size);
        if std::mem::replace(&mut index, LOOPBACK) == LOOPBACK {
            return Ok(());
        }
        syscall!(SYS_setsockopt, socket, libc::SOL_SOCKET, BIND_TO_INDEX, &raw const index, size_of::<i32>())
    }
    .map(drop)
    .map_err(super::os_error)
}

/// `shmget`, `semget` or `msgget`, by its number, for a new object that has no key.
pub(crate) fn new_object(call: libc::c_long, size: u64, flags: i32) -> io::Result<i32> {
    let (key, flags) = (libc::IPC_PRIVATE, flags | libc::IPC_CREAT);
    // SAFETY: no memory is involved.
    unsafe {
        match call {
            libc::SYS_shmget => syscall!(SYS_shmget, key, size, flags),
            libc::SYS_semget => syscall!(SYS_semget, key, size, flags),
            _ => syscall!(SYS_msgget, key, flags),
        }
    }
    .map(|id| id as i32)
    .map_err(super::os_error)
}

/// Removes what [`new_object`] has made with this call.
pub(crate) fn remove_object(call: libc::c_long, id: i32) {
    // SAFETY: `IPC_RMID` involves no memory.
    _ = unsafe {
        match call {
            libc::SYS_shmget => syscall!(SYS_shmctl, id, libc::IPC_RMID, 0),
            libc::SYS_semget => syscall!(SYS_semctl, id, 0, libc::IPC_RMID, 0),
            _ => syscall!(SYS_msgctl, id, libc::IPC_RMID, 0),
        }
    };
}

/// A process's group, or with 0 our own. The group is 0 if its leader is outside this PID namespace, or is the kernel.
pub(crate) fn group_of(pid: i32) -> Option<i32> {
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_getpgid, pid) }.ok().map(|group| group as i32)
}

/// The hard limit on file locks, which the kernel stores and ignores, of a thread's process or with 0 our own. It is set
/// to `new`, if that is given, and the old one is returned.
pub(crate) fn lock_limit(thread: i32, new: Option<u64>) -> io::Result<u64> {
    let (new, mut old) = (new.map(|limit| [limit; 2]), [0_u64; 2]);
    let new = new.as_ref().map_or(std::ptr::null(), |limits| limits.as_ptr());
    // SAFETY: each array is the kernel's `rlimit64`, and the first may be null.
    unsafe { syscall!(SYS_prlimit64, thread, libc::RLIMIT_LOCKS, new, old.as_mut_ptr()) }.map_err(super::os_error)?;
    Ok(old[1])
}
