//! The arguments of calls on sockets.

use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;

use crate::core::mediator::caller::{Caller, EarlyError};

/// The size of `sockaddr_storage`.
const LONGEST_ADDRESS: usize = 128;
/// In words: `msghdr`, and `mmsghdr`, which adds the length sent.
const MESSAGE: usize = 7;
const BATCHED: usize = 8;
/// The kernel's limit on both the messages of a batch and the parts of a message.
pub(crate) const MAX_PARTS: usize = 1024;

/// A socket address, byte for byte.
#[derive(Clone, Debug)]
pub(crate) struct Address(pub(crate) Vec<u8>);

impl Address {
    pub(crate) fn family(&self) -> i32 {
        self.0.first_chunk().map_or(libc::AF_UNSPEC, |family| u16::from_ne_bytes(*family).into())
    }

    /// UDP reads an address of no family as an IPv4 one when it sends.
    pub(crate) fn inet(&self, is_sending: bool) -> Option<SocketAddr> {
        let ip = match self.family() {
            libc::AF_UNSPEC if !is_sending => return None,
            libc::AF_INET | libc::AF_UNSPEC => IpAddr::from(*self.0.get(4..)?.first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*self.0.get(8..)?.first_chunk::<16>()?),
            _ => return None,
        };
        Some((ip, u16::from_be_bytes([self.0[2], self.0[3]])).into())
    }

    /// A Unix socket's path, or its abstract name, which starts with NUL.
    pub(crate) fn unix(&self) -> Option<&[u8]> {
        match (self.family(), self.0.get(2..)?) {
            (libc::AF_UNIX, name @ [0, ..]) => Some(name),
            (libc::AF_UNIX, path @ [_, ..]) => path.split(|&byte| byte == 0).next(),
            _ => None,
        }
    }
}

/// A message that names its receiver. Its content stays in the caller's memory until it has to be sent from here.
#[derive(Debug)]
pub(crate) struct Datagram {
    pub(crate) address: Address,
    pub(crate) content: Content,
    pub(crate) flags: i32,
    /// Where a batch wants the length sent.
    pub(crate) length_at: Option<u64>,
}

/// Addresses and lengths in the caller's memory.
#[derive(Debug)]
pub(crate) enum Content {
    Buffer([u64; 2]),
    Message { parts: [u64; 2], control: [u64; 2] },
}

pub(super) fn address(caller: &Caller, pointer: u64, length: u64) -> Result<Address, EarlyError> {
    match length as u32 as usize {
        length if length > LONGEST_ADDRESS => Err(Errno::INVAL.into()),
        length => caller.bytes(pointer, length).map(Address),
    }
}

pub(super) fn messages(caller: &Caller, batch: Option<u32>, flags: i32) -> Result<Vec<Datagram>, EarlyError> {
    let pointer = caller.call.arguments[1];
    let words = caller.words(pointer, batch.map_or(MESSAGE, |count| (count as usize).min(MAX_PARTS) * BATCHED))?;
    let datagram = |(at, message): (usize, &[u64])| {
        Ok(Datagram {
            address: address(caller, message[0], if message[0] == 0 { 0 } else { message[1] })?,
            content: Content::Message { parts: [message[2], message[3]], control: [message[4], message[5]] },
            flags,
            length_at: batch.map(|_| pointer + 8 * (at * BATCHED + MESSAGE) as u64),
        })
    };
    words.chunks(BATCHED).enumerate().map(datagram).collect()
}
