//! Reporting to the supervisor.

use super::plan::Tag;
use super::raw::{Fd, Raw, syscall};

pub(crate) fn send(channel: i32, tag: Tag, first: i32, second: i32) {
    let message = [tag as i32, first, second];
    // SAFETY: the length is the message's. With no address, the filter lets the call pass.
    _ = unsafe { syscall!(SYS_sendto, channel, message.as_ptr(), size_of_val(&message), libc::MSG_NOSIGNAL) };
}

/// Says `Ready`, with a descriptor. A filter lets the call through by `pass`.
pub(crate) fn hand_over(channel: i32, file: &Fd, pass: [u64; 2]) -> Raw {
    #[repr(C)]
    struct Rights(usize, i32, i32, i32);
    let body = [Tag::Ready as i32, 0, 0];
    let vector = [body.as_ptr() as usize, size_of_val(&body)];
    let rights = Rights(size_of::<usize>() + 3 * size_of::<i32>(), libc::SOL_SOCKET, libc::SCM_RIGHTS, file.0);
    let message = [0, 0, vector.as_ptr() as usize, 1, &raw const rights as usize, size_of::<Rights>(), 0];
    // SAFETY: the arrays are the 64-bit kernel's `msghdr`, `iovec` and `cmsghdr`. It ignores the last two arguments.
    unsafe { syscall!(SYS_sendmsg, channel, message.as_ptr(), libc::MSG_NOSIGNAL, 0, pass[0], pass[1]) }
}
