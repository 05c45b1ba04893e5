//! Messages that the supervisor sends in a command's place: datagrams, and at times a piece of a stream.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use envelope_types::{Denial, DenialKind};
use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_UDP, SOL_SOCKET};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::SocketType;

use super::Outcome;
use super::sockets::{copy, make_call, pinned};
use crate::core::mediator::caller::{Caller, EarlyError};
use crate::core::mediator::decode::{Content, Datagram, MAX_PARTS};
use crate::core::mediator::operation::{Peer, Socket};
use crate::core::mediator::request::Request;
use crate::core::sockets::Protocol;
use crate::core::sys;

const LARGEST_DATAGRAM: usize = 256 << 10;
/// A short count is a valid answer to a batch, so one that is larger than this is sent in part.
const LARGEST_BATCH: usize = 16 << 20;
const LARGEST_CONTROL: u64 = 20 << 10;
/// The size of `cmsghdr`.
const HEADER: usize = 16;

/// The control messages that only tune a datagram. Others could route it, or would speak for the supervisor.
const PLAIN: &[(i32, &[i32])] = &[
    (IPPROTO_IP, &[libc::IP_PKTINFO, libc::IP_TOS, libc::IP_TTL]),
    (IPPROTO_IPV6, &[libc::IPV6_PKTINFO, libc::IPV6_TCLASS, libc::IPV6_HOPLIMIT, libc::IPV6_DONTFRAG]),
    // Both forms of `SO_TIMESTAMPING`, `SCM_TXTIME` and `SCM_TS_OPT_ID`.
    (SOL_SOCKET, &[37, 65, 61, 81, libc::SO_PRIORITY]),
];

/// A datagram, copied out of the caller.
struct Message {
    address: Vec<u8>,
    data: Vec<u8>,
    control: Vec<u8>,
    flags: i32,
    length_at: Option<u64>,
    /// What the address and the control messages refer to by number.
    _open: (Peer, Vec<OwnedFd>),
}

pub(super) fn send(request: &Request, socket: &Socket, datagrams: Vec<(Datagram, Peer)>) -> Outcome {
    let (copy, mut messages, mut size) = (copy(request, socket)?, Vec::new(), 0);
    // A stream may take less than it is given. One that does not block takes little.
    let piece = match rustix::net::sockopt::socket_type(&copy)? {
        SocketType::STREAM if rustix::fs::fcntl_getfl(&copy)?.contains(OFlags::NONBLOCK) => Some(LARGEST_DATAGRAM),
        SocketType::STREAM => Some(LARGEST_BATCH),
        _ => None,
    };
    for (datagram, peer) in datagrams {
        match message(request, socket, datagram, peer, piece) {
            Ok(message) if size <= LARGEST_BATCH => {
                size += message.data.len() + message.control.len();
                messages.push(message);
            }
            // As in the kernel, a later message's error only ends the batch.
            Err(early) if messages.is_empty() => return Err(early),
            _ => break,
        }
    }
    let is_batch = messages.iter().any(|message| message.length_at.is_some());
    let memory = is_batch.then(|| request.caller.memory()).transpose()?;
    make_call(request, copy, move |socket| {
        let mut count = 0;
        for Message { address, data, control, flags, length_at, .. } in &messages {
            match (sys::send_message(socket.as_fd(), address, data, control, *flags), memory.as_ref().zip(*length_at)) {
                (Ok(sent), None) => return Ok(sent as i64),
                (Ok(sent), Some((memory, at))) => memory.write_all_at(&(sent as u32).to_ne_bytes(), at)?,
                (Err(error), _) if count == 0 => return Err(error),
                (Err(_), _) => break,
            }
            count += 1;
        }
        Ok(count)
    })
}

/// With `piece`, it is cut to that length.
pub(super) fn data_of(caller: &Caller, content: &Content, piece: Option<usize>) -> Result<Vec<u8>, EarlyError> {
    let parts = match *content {
        Content::Buffer(buffer) => buffer.to_vec(),
        Content::Message { parts: [_, count], .. } if count > MAX_PARTS as u64 => return Err(Errno::MSGSIZE.into()),
        Content::Message { parts: [parts, count], .. } => caller.words(parts, count as usize * 2)?,
    };
    let mut data = Vec::new();
    for [start, length] in parts.as_chunks().0 {
        let room = piece.unwrap_or(LARGEST_DATAGRAM) - data.len();
        if *length as usize > room && piece.is_none() {
            return Err(Errno::MSGSIZE.into());
        }
        data.extend(caller.bytes(*start, room.min(*length as usize))?);
    }
    Ok(data)
}

fn message(
    request: &Request,
    socket: &Socket,
    datagram: Datagram,
    peer: Peer,
    piece: Option<usize>,
) -> Result<Message, EarlyError> {
    let Datagram { mut address, content, flags, length_at } = datagram;
    // With no address, it goes to the peer that was judged when the socket was connected, or over netlink to the kernel.
    if matches!(peer, Peer::Nowhere) && !address.0.is_empty() {
        if socket.protocol == Some(Protocol::Udp) {
            return Err(Errno::INVAL.into());
        }
        address.0.clear();
    }
    let mut control = match content {
        Content::Buffer(_) => vec![],
        Content::Message { control: [_, length], .. } if length > LARGEST_CONTROL => return Err(Errno::NOBUFS.into()),
        Content::Message { control: [start, length], .. } => request.caller.bytes(start, length as usize)?,
    };
    let (passed, data) = (adapt(request, &mut control)?, data_of(request.caller, &content, piece)?);
    Ok(Message { address: pinned(address, &peer).0, data, control, flags, length_at, _open: (peer, passed) })
}

/// Checks the control messages, and puts the supervisor's copies in the place of the descriptors that they pass.
fn adapt(request: &Request, mut control: &mut [u8]) -> Result<Vec<OwnedFd>, EarlyError> {
    let mut passed = Vec::new();
    while let Some(header) = control.first_chunk::<HEADER>() {
        let [length, high, level, kind] = std::array::from_fn(|at| i32::from_ne_bytes(header.as_chunks().0[at]));
        let length = usize::try_from(length).ok().filter(|_| high == 0).ok_or(Errno::INVAL)?;
        let body = control.get_mut(HEADER..length).ok_or(Errno::INVAL)?;
        if (level, kind) == (SOL_SOCKET, libc::SCM_RIGHTS) && request.features.pidfd_getfd {
            for number in body.as_chunks_mut().0 {
                let file = request.caller.copy(i32::from_ne_bytes(*number))?;
                *number = file.as_raw_fd().to_ne_bytes();
                passed.push(file);
            }
        } else if level != IPPROTO_UDP && !PLAIN.iter().any(|(known, kinds)| *known == level && kinds.contains(&kind)) {
            let reason = format!("Leash sends this message itself, and not with control message {level}/{kind}.");
            return Err(EarlyError::Denied(
                Denial::new(DenialKind::Syscall, "sendmsg", reason).into(),
                Errno::OPNOTSUPP,
            ));
        }
        control = control.get_mut(length.next_multiple_of(8)..).unwrap_or_default();
    }
    Ok(passed)
}
