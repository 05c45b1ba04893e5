//! Whose socket is behind the address that a connection or a datagram is for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::path;
use crate::core::fs;
use crate::core::mediator::caller::EarlyError;
use crate::core::mediator::decode::{Address, Datagram, Last, RawPath};
use crate::core::mediator::operation::{Location, Operation, Peer, Socket, SocketOwner};
use crate::core::mediator::request::Request;
use crate::core::sockets::Protocol;

/// Notes that the sandbox made this socket.
pub(super) fn adopt(request: &Request, descriptor: i32) -> Result<Socket, EarlyError> {
    let inode = request.caller.socket_inode(descriptor)?;
    request.mediator.sockets.adopt(inode, request.tree.keeper);
    let (mut name, link) = ([0; 32], format!("/proc/{}/fd/{descriptor}", request.caller.call.thread));
    rustix::fs::getxattr(link, "system.sockprotoname", &mut name).map_err(|_| EarlyError::Unreadable)?;
    let known =
        [(b"TCP", Protocol::Tcp), (b"UDP", Protocol::Udp)].into_iter().find(|(known, _)| name.starts_with(*known));
    Ok(Socket { descriptor, inode, protocol: known.map(|(_, protocol)| protocol) })
}

pub(super) fn send(request: &Request, descriptor: i32, datagrams: Vec<Datagram>) -> Result<Operation, EarlyError> {
    // Most have no address, and the kernel then confines them or the supervisor sends them.
    let is_plain = datagrams.iter().all(|datagram| datagram.address.0.is_empty());
    let socket = if is_plain {
        Socket { descriptor, inode: request.caller.socket_inode(descriptor)?, protocol: None }
    } else {
        adopt(request, descriptor)?
    };
    let with_peer = |datagram: Datagram| find(request, &socket, &datagram.address, true).map(|peer| (datagram, peer));
    let datagrams = datagrams.into_iter().map(with_peer).collect::<Result<_, _>>()?;
    Ok(Operation::Send(socket, datagrams))
}

pub(super) fn find(
    request: &Request,
    socket: &Socket,
    address: &Address,
    is_sending: bool,
) -> Result<Peer, EarlyError> {
    let sockets = &request.mediator.sockets;
    Ok(match (address.inet(is_sending), address.unix()) {
        // A stream ignores the address of a message.
        (Some(_), _) if is_sending && socket.protocol != Some(Protocol::Udp) => Peer::Nowhere,
        (Some(to), _) => inet(request, socket, to)?,
        (_, Some(name @ [0, ..])) => {
            let owner = ours(request, &sockets.visible(request.tree.keeper).bound_to(name, None));
            let outside =
                || if sockets.host_has_bound(name, None) { SocketOwner::Outside } else { SocketOwner::Nobody };
            Peer::Abstract(name.to_vec(), owner.unwrap_or_else(outside))
        }
        (_, Some(path)) => by_path(request, path)?,
        _ if address.family() == libc::AF_NETLINK && address.0.iter().skip(4).any(|&byte| byte != 0) => Peer::Netlink,
        _ => Peer::Nowhere,
    })
}

fn ours(request: &Request, inodes: &[u64]) -> Option<SocketOwner> {
    let is_this_command = request.mediator.sockets.owns(inodes, request.tree.keeper);
    is_this_command.map(|is_it| if is_it { SocketOwner::ThisCommand } else { SocketOwner::Sandbox })
}

fn inet(request: &Request, socket: &Socket, spelled: SocketAddr) -> Result<Peer, EarlyError> {
    let (sockets, protocol) = (&request.mediator.sockets, socket.protocol.ok_or(Errno::INVAL)?);
    let ip = match spelled.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let to = SocketAddr::new(ip, spelled.port());
    let owner = if protocol == Protocol::Tcp && request.plan.proxy == Some(to) {
        SocketOwner::ThisCommand
    } else if ip.is_loopback() {
        let receivers = sockets.visible(request.tree.keeper).receivers(protocol, to);
        let is_vacant = || {
            if request.features.namespaces { !sockets.host_listens(protocol, to) } else { receivers.is_empty() }
        };
        ours(request, &receivers)
            .unwrap_or_else(|| if is_vacant() { SocketOwner::Nobody } else { SocketOwner::Outside })
    } else {
        SocketOwner::Outside
    };
    Ok(Peer::Inet(protocol, to, owner))
}

fn by_path(request: &Request, spelled: &[u8]) -> Result<Peer, EarlyError> {
    let (tree, sockets) = (request.tree, &request.mediator.sockets);
    let in_view =
        path::locate(request, &RawPath::plain(spelled, Last::Target)).and_then(|found| match found.path[..] {
            [] => Err(Errno::CONNREFUSED.into()),
            _ => Ok((tree.open(&found.path, OFlags::PATH)?, found.path, true)),
        });
    let (file, path, is_in_view) = match in_view {
        // The host's sockets in /tmp are not in the private one, such as a database's.
        Err(EarlyError::Fail(Errno::NOENT)) if tree.view.covering(spelled) == Some("/tmp") => {
            let real = fs::existing(fs::from_bytes(spelled))?;
            (fs::open_direct(&real, OFlags::PATH)?, fs::bytes(&real).to_vec(), false)
        }
        found => found?,
    };
    let location = Location::new(path, Ok(rustix::fs::fstat(&file)?.into()));
    if !location.is(FileType::Socket) {
        return Err(Errno::CONNREFUSED.into());
    }
    let owner = if (request.plan.unix_sockets)().iter().any(|granted| granted == location.as_path()) {
        SocketOwner::Granted
    } else if is_in_view
        && let Some(owner) = ours(request, &sockets.visible(request.tree.keeper).bound_to(spelled, Some(&file)))
        // The match may rest on a number or a name that a command can imitate.
        && !sockets.host_has_bound(&tree.view.on_host(&location.path), Some(&file))
    {
        owner
    } else {
        SocketOwner::Outside
    };
    Ok(Peer::Path(location, file, owner))
}
