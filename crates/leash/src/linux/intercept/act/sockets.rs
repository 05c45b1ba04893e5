//! Socket calls that the supervisor makes in a command's place.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::ipproto;

use super::{Actor, Answer};
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::decode::Address;
use crate::linux::intercept::operation::{Peer, Socket};
use crate::linux::sockets::{Destination, Protocol};
use crate::linux::sys::{self, Reply};
use crate::net::proxy;

/// A copy of the command's socket, which must still be of the kind that was judged.
pub(super) fn copy(actor: &Actor, socket: &Socket) -> Result<OwnedFd, Halt> {
    let copy = actor.caller.copy(socket.descriptor)?;
    let protocol = match rustix::net::sockopt::socket_protocol(&copy)? {
        Some(ipproto::TCP) => Some(Protocol::Tcp),
        Some(ipproto::UDP) => Some(Protocol::Udp),
        _ => None,
    };
    actor.caller.confirm()?;
    if socket.protocol.is_none() || protocol == socket.protocol { Ok(copy) } else { Err(Errno::BADF.into()) }
}

/// For a Unix socket, an address that leads to the very file that was judged, for as long as `peer` lives.
pub(super) fn pinned(mut address: Address, peer: &Peer) -> Address {
    if let Peer::Path(_, file, _) = peer {
        address.0.splice(2.., crate::fs::link_to(file).into_bytes());
    }
    address
}

/// A call that may wait gets a thread, since its peer may be waiting for this one.
pub(super) fn make_call(
    actor: &Actor,
    socket: OwnedFd,
    call: impl FnOnce(&OwnedFd) -> io::Result<i64> + Send + 'static,
) -> Answer {
    if rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
        return Ok(Some(call(&socket).into()));
    }
    let (listener, id) = (actor.listener.clone(), actor.caller.call.id);
    std::thread::Builder::new().name("leash-connect".into()).spawn(move || {
        let result = call(&socket);
        drop(socket);
        listener.reply(id, result.into());
    })?;
    Ok(None)
}

pub(super) fn connect(actor: &Actor, socket: &Socket, address: Address, peer: Peer) -> Answer {
    make_call(actor, copy(actor, socket)?, move |socket| {
        sys::connect(socket.as_fd(), &pinned(address, &peer).0).map(|()| 0)
    })
}

/// The loopback address that a socket can reach if it can reach this one.
pub(super) fn loopback_like(address: &Address) -> Result<IpAddr, Errno> {
    Ok(match address.inet(false).ok_or(Errno::INVAL)?.ip() {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        ip if ip.to_canonical().is_ipv4() => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        _ => Ipv6Addr::LOCALHOST.into(),
    })
}

/// Connects outside first, so that the program gets the real error, then joins its socket to that connection.
pub(super) fn bridge(actor: &Actor, socket: &Socket, address: &Address, to: Destination) -> Answer {
    let near = loopback_like(address)?;
    let (listener, connections) = (actor.listener.clone(), actor.connections.clone());
    let (id, descriptor) = (actor.caller.call.id, socket.descriptor);
    let flags = actor.caller.flags_of(descriptor)?;
    let socket = actor.judge.can.copies_descriptors.then(|| copy(actor, socket)).transpose()?;

    actor.connections.dial(to, actor.client(), async move |outside| {
        let joined = async {
            let outside = outside?;
            let Some(socket) = socket else {
                // With no copy of the command's socket, the connection takes its place.
                let outside = outside.into_std()?;
                outside.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
                let close_on_exec = flags & libc::O_CLOEXEC != 0;
                return listener.install(id, &outside.into(), Some(descriptor), close_on_exec).map(|_| None);
            };
            Ok(Some((connections.meet(socket, near).await?, outside)))
        };
        match joined.await {
            Ok(ends) => {
                listener.reply(id, Reply::Return(0));
                if let Some((inside, outside)) = ends {
                    proxy::relay(inside, outside).await;
                }
            }
            Err(error) => {
                _ = listener.reply(id, Reply::Fail(Errno::from_io_error(&error).unwrap_or(Errno::HOSTUNREACH)))
            }
        }
    });
    Ok(None)
}

/// On the host's network, a server that listens on every address would be open to other machines.
pub(super) fn listen(actor: &Actor, socket: &Socket) -> Answer {
    if socket.protocol.is_some() && actor.judge.can.copies_descriptors {
        _ = sys::keep_to_loopback(copy(actor, socket)?.as_fd());
    }
    Ok(Some(Reply::Continue))
}
