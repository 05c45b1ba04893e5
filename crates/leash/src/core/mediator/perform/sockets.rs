//! Socket calls that the supervisor makes in a command's place.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, sockopt};

use super::Outcome;
use crate::core::filter::calls;
use crate::core::mediator::caller::EarlyError;
use crate::core::mediator::decode::{Address, NewSocket};
use crate::core::mediator::judge::Permit;
use crate::core::mediator::operation::{Peer, Socket};
use crate::core::mediator::request::Request;
use crate::core::sys::{self, Reply};

/// The states of a TCP socket, as the kernel numbers them.
const CONNECTING: u32 = 2;
const LISTENING: u32 = 10;

/// Makes a socket or a pair that the supervisor has to know of, or to keep a copy of.
pub(super) fn make(request: &Request, new: &NewSocket) -> Outcome {
    let (shared, caller) = (&request.mediator.sockets, request.caller);
    let (features, keeper) = (request.features, request.tree.keeper);
    let (family, kind) =
        (AddressFamily::from_raw(new.family as u16), SocketType::from_raw((new.kind & calls::SOCKET_TYPE) as u32));
    shared.copies.make_room()?;
    let sockets = match (new.pair_at, shared.namespaces.as_ref()) {
        (None, _) => vec![shared.make(family, kind, new.protocol)?],
        (Some(_), Some(namespaces)) => namespaces.socket_pair(kind)?.into(),
        (Some(_), None) => {
            <[OwnedFd; 2]>::from(rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?).into()
        }
    };
    let memory = new.pair_at.map(|at| caller.bytes(at, 8).and_then(|_| Ok((caller.memory()?, at)))).transpose()?;
    let is_loose =
        calls::is_datagram(new.family, new.kind) && !features.confines_datagrams(family == AddressFamily::UNIX);
    let lineage = (is_loose && !features.pidfd_getfd).then(|| request.mediator.senders.mark(caller, keeper)).flatten();
    let mut numbers = Vec::new();
    for socket in sockets {
        rustix::io::ioctl_fionbio(&socket, new.kind & libc::SOCK_NONBLOCK != 0)?;
        if is_loose {
            shared.loose.add(&socket, lineage)?;
        }
        let number =
            request.mediator.listener.install(caller.call.id, &socket, None, new.kind & libc::SOCK_CLOEXEC != 0)?;
        if !features.pidfd_getfd {
            shared.copies.keep(socket, keeper, (caller.call.thread, number))?;
        }
        numbers.push(number);
    }
    let Some((memory, at)) = memory else { return Ok(numbers.pop().map(|number| Reply::Return(number.into()))) };
    memory.write_all_at(&numbers.into_iter().flat_map(i32::to_ne_bytes).collect::<Vec<_>>(), at)?;
    Ok(Some(Reply::Return(0)))
}

/// The socket that was judged: taken from the command, or kept since it was made. Nothing if that copy has gone.
fn find_copy(request: &Request, socket: &Socket) -> Result<Option<OwnedFd>, EarlyError> {
    let features = request.features;
    let copy = match features.pidfd_getfd {
        true => Some(request.caller.copy(socket.descriptor)?),
        false => request.mediator.sockets.copies.get(socket.inode).transpose()?,
    };
    request.caller.confirm()?;
    if let Some(copy) = &copy {
        if rustix::fs::fstat(copy)?.st_ino != socket.inode {
            return Err(Errno::BADF.into());
        } else if !features.namespaces && is(copy, ipproto::UDP)? {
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
pub(super) fn copy(request: &Request, socket: &Socket) -> Result<OwnedFd, EarlyError> {
    let error = || match socket
        .protocol
        .map(|_| request.mediator.sockets.visible(request.tree.keeper).state_of(socket.inode))
    {
        Some(None) => Errno::CONNREFUSED,
        Some(Some(CONNECTING)) => Errno::ALREADY,
        _ => Errno::ISCONN,
    };
    find_copy(request, socket)?.ok_or_else(|| error().into())
}

/// For a Unix socket, an address that leads to the very file that was judged, for as long as `peer` lives.
pub(super) fn pinned(mut address: Address, peer: &Peer) -> Address {
    if let Peer::Path(_, file, _) = peer {
        address.0.splice(2.., crate::core::fs::link_to(file).into_bytes());
    }
    address
}

/// A call that may wait gets a thread, since its peer may be waiting for this one.
pub(super) fn make_call(
    request: &Request,
    socket: OwnedFd,
    call: impl FnOnce(&OwnedFd) -> io::Result<i64> + Send + 'static,
) -> Outcome {
    if rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
        return Ok(Some(call(&socket).into()));
    }
    let (listener, id) = (request.mediator.listener.clone(), request.caller.call.id);
    request.mediator.waiters.run(move || {
        let result = listener.is_waiting(id).then(|| call(&socket));
        drop(socket);
        result.map(|result| listener.reply(id, result.into()));
    })?;
    Ok(None)
}

pub(super) fn connect(request: &Request, socket: &Socket, address: Address, peer: Peer) -> Outcome {
    let (copies, inode) = (request.mediator.sockets.copies.clone(), socket.inode);
    make_call(request, copy(request, socket)?, move |socket| {
        let result = sys::connect(socket.as_fd(), &pinned(address, &peer).0);
        let is_under_way = result.as_ref().err().is_none_or(|error| error.raw_os_error() == Some(libc::EINPROGRESS));
        if is_under_way && [SocketType::STREAM, SocketType::SEQPACKET].contains(&sockopt::socket_type(socket)?) {
            copies.release(inode);
        }
        result.map(|()| 0)
    })
}

/// To any address but a path.
pub(super) fn bind(request: &Request, socket: &Socket, address: &Address) -> Result<(), EarlyError> {
    let copy = find_copy(request, socket)?.ok_or(Errno::INVAL)?;
    Ok(request.mediator.credentials.as_caller(request.caller, || sys::bind_address(copy.as_fd(), &address.0))?)
}

/// On the host's network, a server that listens on every address would be open to other machines.
pub(super) fn listen(request: &Request, socket: &Socket, backlog: i32, permit: &Permit) -> Outcome {
    let Some(copy) = find_copy(request, socket)? else {
        let listens = socket.protocol.is_none()
            || request.mediator.sockets.visible(request.tree.keeper).state_of(socket.inode) == Some(LISTENING);
        return if listens { Ok(Some(Reply::Return(0))) } else { Err(Errno::INVAL.into()) };
    };
    if !request.features.namespaces && is(&copy, ipproto::TCP)? {
        sys::keep_to_loopback(copy.as_fd())?;
    }
    // A Unix socket's clients are told which process listened, so the command's does wherever it cannot swap the socket.
    let is_unswapped = || request.caller.socket_inode(socket.descriptor).is_ok_and(|inode| inode == socket.inode);
    let reply = match *permit == Permit::Continue || request.mediator.senders.is_alone(request.caller) && is_unswapped()
    {
        true => Reply::Continue,
        false => rustix::net::listen(&copy, backlog).map(|()| Reply::Return(0))?,
    };
    request.mediator.sockets.copies.release(socket.inode);
    Ok(Some(reply))
}
