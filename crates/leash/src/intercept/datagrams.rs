//! Sending to an address, which needs no `connect`.

use std::os::fd::AsFd;

use super::caller::Caller;
use super::connect::protocol_of;
use super::peer::{Address, Peer, address_of};
use super::{Answer, Halt, Interceptor};
use crate::network::Protocol;
use crate::sandbox::{SOCKET_PATHS, UDP};
use crate::sys::{self, Reply};

/// In words: `msghdr`, and `mmsghdr`, which adds the length sent.
const MESSAGE: usize = 7;
const BATCHED: usize = 8;
/// The kernel's limit on both the messages of a batch and the parts of a message.
const MOST: usize = 1024;
const LARGEST: usize = 256 << 10;

/// A datagram that the kernel's rules would refuse although the grant allows it.
struct Errand {
    address: Address,
    file: Option<std::os::fd::OwnedFd>,
}

impl Interceptor {
    pub(super) fn send_to(&self, caller: &Caller) -> Answer {
        let &[_, data, length, flags, address, address_length] = caller.arguments;
        match self.judge_datagram(caller, address, address_length)? {
            Some(errand) => self.send(caller, errand, &[data, length], vec![], flags as i32, None),
            None => Ok(Reply::Continue),
        }
    }

    pub(super) fn send_messages(&self, caller: &Caller, batch: Option<u32>) -> Answer {
        let [_, pointer, ..] = *caller.arguments;
        let words = caller.words(pointer, batch.map_or(MESSAGE, |count| (count as usize).min(MOST) * BATCHED))?;
        for message in words.chunks(BATCHED) {
            if self.judge_datagram(caller, message[0], message[1])?.is_none() {
                continue;
            }
            // A short count is a valid answer to a batch, and the program sends the rest again.
            let errand = self.judge_datagram(caller, words[0], words[1])?.ok_or(Halt::Fail(libc::EINVAL))?;
            let parts = caller.words(words[2], (words[3] as usize).min(MOST) * 2)?;
            let control = caller.bytes(words[4], (words[5] as usize).min(MOST))?;
            let flags = caller.arguments[if batch.is_some() { 3 } else { 2 }] as i32;
            return self.send(caller, errand, &parts, control, flags, batch.map(|_| pointer + MESSAGE as u64 * 8));
        }
        Ok(Reply::Continue)
    }

    /// Refuses, or says whether the supervisor has to send it.
    fn judge_datagram(&self, caller: &Caller, pointer: u64, length: u64) -> Result<Option<Errand>, Halt> {
        if pointer == 0 || length as u32 == 0 {
            return Ok(None);
        }
        let (kernel, isolated) = (&self.context.kernel, self.context.view.is_isolated());
        let address = Address::read(caller, pointer, length)?;
        let (is_stopped, file) = match address.peer(true) {
            Peer::Inet(to) if self.adopt(caller, None)? == Some(Protocol::Udp) => {
                self.judge_inet(caller, Protocol::Udp, to)?;
                (!isolated && kernel.abi >= UDP, None)
            }
            Peer::Abstract(name) => (!self.judge_abstract(caller, name)?.is_open_to_command, None),
            Peer::Path(path) => self
                .judge_path(caller, path)
                .map(|endpoint| (!endpoint.is_open_to_command && kernel.abi >= SOCKET_PATHS, endpoint.file))?,
            // A stream ignores the address.
            Peer::Inet(_) | Peer::Other => (false, None),
        };
        Ok((is_stopped && kernel.borrows).then_some(Errand { address, file }))
    }

    /// `parts` are pairs of an address and a length. A batch wants the length sent at `count_at`, and the answer 1.
    fn send(
        &self,
        caller: &Caller,
        Errand { mut address, file }: Errand,
        parts: &[u64],
        control: Vec<u8>,
        flags: i32,
        count_at: Option<u64>,
    ) -> Answer {
        let socket = caller.borrow(caller.arguments[0] as i32)?;
        let is_udp = protocol_of(&socket) == Some(Protocol::Udp);
        if is_udp != matches!(address.peer(true), Peer::Inet(_)) {
            return Err(Halt::Fail(libc::EINVAL));
        } else if !is_plain(&control) {
            return Err(Halt::Fail(libc::EOPNOTSUPP));
        }
        let mut data = Vec::new();
        for [start, length] in parts.as_chunks().0 {
            if *length as usize > LARGEST - data.len() {
                return Err(Halt::Fail(libc::EMSGSIZE));
            }
            data.extend(caller.bytes(*start, *length as usize)?);
        }
        if let Some(file) = &file {
            address.0.splice(2.., address_of(file).into_bytes());
        }
        if !self.listener.is_waiting(caller.id) {
            return Err(Halt::Later);
        }
        let thread = caller.thread;
        self.make_call(caller, socket, move |socket| {
            let _pinned = file;
            let sent = sys::send_message(socket.as_fd(), &address.0, &data, &control, flags)?;
            count_at
                .map_or(Ok(sent as i64), |at| sys::write_memory(thread, at, &(sent as u32).to_ne_bytes()).map(|_| 1))
        })
    }
}

/// Whether control messages only tune a datagram. Others would be read with the supervisor's descriptors and privileges.
fn is_plain(mut control: &[u8]) -> bool {
    use libc::{
        IP_PKTINFO, IP_TOS, IP_TTL, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_UDP, IPV6_HOPLIMIT, IPV6_PKTINFO, IPV6_TCLASS,
    };
    while let Some(header) = control.first_chunk::<16>() {
        let [length, _, level, kind] = std::array::from_fn(|at| i32::from_ne_bytes(header.as_chunks().0[at]));
        let is_known = matches!(
            (level, kind),
            (IPPROTO_IP, IP_PKTINFO | IP_TOS | IP_TTL)
                | (IPPROTO_IPV6, IPV6_PKTINFO | IPV6_TCLASS | IPV6_HOPLIMIT)
                | (IPPROTO_UDP, _)
        );
        if !is_known || length < 16 {
            return false;
        }
        control = control.get((length as usize).next_multiple_of(8)..).unwrap_or_default();
    }
    true
}
