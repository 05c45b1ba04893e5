//! The socket on which a child in our address space reports to the supervisor: a tag and two numbers at a time.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketFlags, SocketType};

use super::plan::Tag;
use super::raw::{Fd, Raw, syscall};

pub(super) fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

pub(super) fn send(channel: i32, tag: Tag, first: i32, second: i32) {
    let message = [tag as i32, first, second];
    // SAFETY: the length is the message's. With no address, the filter lets the call pass.
    _ = unsafe { syscall!(SYS_sendto, channel, message.as_ptr(), size_of_val(&message), libc::MSG_NOSIGNAL) };
}

/// Says `Ready`, with a descriptor. A filter lets the call through by `pass`.
pub(super) fn hand_over(channel: i32, file: &Fd, pass: [u64; 2]) -> Raw {
    #[repr(C)]
    struct Rights(usize, i32, i32, i32);
    let body = [Tag::Ready as i32, 0, 0];
    let vector = [body.as_ptr() as usize, size_of_val(&body)];
    let rights = Rights(size_of::<usize>() + 3 * size_of::<i32>(), libc::SOL_SOCKET, libc::SCM_RIGHTS, file.0);
    let message = [0, 0, vector.as_ptr() as usize, 1, &raw const rights as usize, size_of::<Rights>(), 0];
    // SAFETY: the arrays are the 64-bit kernel's `msghdr`, `iovec` and `cmsghdr`. It ignores the last two arguments.
    unsafe { syscall!(SYS_sendmsg, channel, message.as_ptr(), libc::MSG_NOSIGNAL, 0, pass[0], pass[1]) }
}

/// The supervisor's side.
pub(super) fn receive(channel: &OwnedFd, flags: RecvFlags) -> io::Result<([i32; 3], Option<OwnedFd>)> {
    let mut bytes = [0; 12];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut once =
        || net::recvmsg(channel, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags | RecvFlags::CMSG_CLOEXEC);
    let received = loop {
        match once() {
            // A keeper that ends with an order unread resets the socket, and its last report is still queued.
            Err(rustix::io::Errno::INTR | rustix::io::Errno::CONNRESET) => {}
            result => break result?,
        }
    };
    if received.bytes == 0 {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the keeper was killed"));
    }
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let (words, _) = bytes.as_chunks();
    Ok((std::array::from_fn(|at| i32::from_ne_bytes(words[at])), descriptor))
}
