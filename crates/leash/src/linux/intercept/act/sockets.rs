//! Socket calls that the supervisor makes in a command's place.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, sockopt};

use super::{Actor, Answer};
use crate::linux::calls;
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::decode::{Address, NewSocket};
use crate::linux::intercept::judge::Permit;
use crate::linux::intercept::operation::{Peer, Socket};
use crate::linux::sockets::Destination;
use crate::linux::sys::{self, Reply};
use crate::net::proxy;

/// The states of a TCP socket, as the kernel numbers them.
const CONNECTING: u32 = 2;
const LISTENING: u32 = 10;

/// Makes a socket or a pair that the supervisor has to know of, or to keep a copy of.
pub(super) fn make(actor: &Actor, new: &NewSocket) -> Answer {
    let Actor { connections, caller, .. } = actor;
    let (can, keeper) = (actor.judge.can, actor.tree.keeper);
    let (family, kind) =
        (AddressFamily::from_raw(new.family as u16), SocketType::from_raw((new.kind & calls::SOCKET_TYPE) as u32));
    connections.copies().make_room()?;
    let sockets = match (new.pair_at, connections.namespaces()) {
        (None, _) => vec![connections.new_socket(family, kind, new.protocol)?],
        (Some(_), Some(namespaces)) => namespaces.socket_pair(kind)?.into(),
        (Some(_), None) => {
            <[OwnedFd; 2]>::from(rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?).into()
        }
    };
    let memory = new.pair_at.map(|at| caller.bytes(at, 8).and_then(|_| Ok((caller.memory()?, at)))).transpose()?;
    let is_loose = calls::is_datagram(new.family, new.kind) && !can.confines_datagrams(family == AddressFamily::UNIX);
    let lineage = (is_loose && !can.copies_descriptors).then(|| actor.senders.mark(caller, keeper)).flatten();
    let mut numbers = Vec::new();
    for socket in sockets {
        rustix::io::ioctl_fionbio(&socket, new.kind & libc::SOCK_NONBLOCK != 0)?;
        if is_loose {
            connections.loose().add(&socket, lineage)?;
        }
        let number = actor.listener.install(caller.call.id, &socket, None, new.kind & libc::SOCK_CLOEXEC != 0)?;
        if !can.copies_descriptors {
            connections.copies().keep(socket, keeper, (caller.call.thread, number))?;
        }
        numbers.push(number);
    }
    let Some((memory, at)) = memory else { return Ok(numbers.pop().map(|number| Reply::Return(number.into()))) };
    memory.write_all_at(&numbers.into_iter().flat_map(i32::to_ne_bytes).collect::<Vec<_>>(), at)?;
    Ok(Some(Reply::Return(0)))
}

/// The socket that was judged: taken from the command, or kept since it was made. Nothing if that copy has gone.
fn find_copy(actor: &Actor, socket: &Socket) -> Result<Option<OwnedFd>, Halt> {
    let can = actor.judge.can;
    let copy = match can.copies_descriptors {
        true => Some(actor.caller.copy(socket.descriptor)?),
        false => actor.connections.copies().get(socket.inode).transpose()?,
    };
    actor.caller.confirm()?;
    if let Some(copy) = &copy {
        if rustix::fs::fstat(copy)?.st_ino != socket.inode {
            return Err(Errno::BADF.into());
        } else if !can.private_network && is(copy, ipproto::UDP)? {
            // Sending binds it too, to every address.
            sys::keep_to_loopback(copy.as_fd())?;
        }
    }
    Ok(copy)
}

fn is(socket: &OwnedFd, protocol: rustix::net::Protocol) -> Result<bool, Errno> {
    Ok(sockopt::socket_protocol(socket)? == Some(protocol) && sockopt::socket_domain(socket)? != AddressFamily::NETLINK)
}

/// A stream whose copy has gone has connected or listened, and gets the error that it would then have got.
pub(super) fn copy(actor: &Actor, socket: &Socket) -> Result<OwnedFd, Halt> {
    let error = || match socket.protocol.map(|_| actor.connections.visible().state_of(socket.inode)) {
        Some(None) => Errno::CONNREFUSED,
        Some(Some(CONNECTING)) => Errno::ALREADY,
        _ => Errno::ISCONN,
    };
    find_copy(actor, socket)?.ok_or_else(|| error().into())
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
    actor.waiters.run(move || {
        let result = listener.is_waiting(id).then(|| call(&socket));
        drop(socket);
        result.map(|result| listener.reply(id, result.into()));
    })?;
    Ok(None)
}

pub(super) fn connect(actor: &Actor, socket: &Socket, address: Address, peer: Peer) -> Answer {
    let (copies, inode) = (actor.connections.copies().clone(), socket.inode);
    make_call(actor, copy(actor, socket)?, move |socket| {
        let result = sys::connect(socket.as_fd(), &pinned(address, &peer).0);
        let is_under_way = result.as_ref().err().is_none_or(|error| error.raw_os_error() == Some(libc::EINPROGRESS));
        if is_under_way && [SocketType::STREAM, SocketType::SEQPACKET].contains(&sockopt::socket_type(socket)?) {
            copies.release(inode);
        }
        result.map(|()| 0)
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
    let (id, inode, socket) = (actor.caller.call.id, socket.inode, copy(actor, socket)?);

    actor.connections.dial(to, actor.client(), async move |outside| {
        let joined = async {
            let outside = outside?;
            connections.copies().release(inode);
            io::Result::Ok((connections.meet(socket, near).await?, outside))
        };
        match joined.await {
            Ok((inside, outside)) => {
                listener.reply(id, Reply::Return(0));
                proxy::relay(inside, outside).await;
            }
            Err(error) => {
                _ = listener.reply(id, Reply::Fail(Errno::from_io_error(&error).unwrap_or(Errno::HOSTUNREACH)))
            }
        }
    });
    Ok(None)
}

/// To any address but a path.
pub(super) fn bind(actor: &Actor, socket: &Socket, address: &Address) -> Result<(), Halt> {
    let copy = find_copy(actor, socket)?.ok_or(Errno::INVAL)?;
    Ok(actor.mimic.as_caller(actor.caller, || sys::bind_address(copy.as_fd(), &address.0))?)
}

/// On the host's network, a server that listens on every address would be open to other machines.
pub(super) fn listen(actor: &Actor, socket: &Socket, backlog: i32, permit: &Permit) -> Answer {
    let Some(copy) = find_copy(actor, socket)? else {
        let listens =
            socket.protocol.is_none() || actor.connections.visible().state_of(socket.inode) == Some(LISTENING);
        return if listens { Ok(Some(Reply::Return(0))) } else { Err(Errno::INVAL.into()) };
    };
    if !actor.judge.can.private_network && is(&copy, ipproto::TCP)? {
        sys::keep_to_loopback(copy.as_fd())?;
    }
    // A Unix socket's clients are told which process listened, so the command's does wherever it cannot swap the socket.
    let is_unswapped = || {
        actor
            .caller
            .name_of(socket.descriptor)
            .is_ok_and(|name| name == format!("socket:[{}]", socket.inode).as_bytes())
    };
    let reply = match *permit == Permit::Continue || actor.senders.is_alone(actor.caller) && is_unswapped() {
        true => Reply::Continue,
        false => rustix::net::listen(&copy, backlog).map(|()| Reply::Return(0))?,
    };
    actor.connections.copies().release(socket.inode);
    Ok(Some(reply))
}
