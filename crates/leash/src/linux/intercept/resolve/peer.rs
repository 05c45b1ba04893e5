//! Whose socket is behind the address that a connection or a datagram is for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::{Resolver, path};
use crate::fs;
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::decode::{Address, Datagram, Last, Spelling};
use crate::linux::intercept::operation::{Holder, Location, Operation, Peer, Socket};
use crate::linux::sockets::Protocol;
use crate::net::proxy::Client;

/// Notes that the sandbox made this socket.
pub(super) fn adopt(resolver: &Resolver, descriptor: i32) -> Result<Socket, Halt> {
    let inode = inode(resolver, descriptor)?;
    resolver.connections.adopt(inode, Client::default());
    let (mut name, link) = ([0; 32], format!("/proc/{}/fd/{descriptor}", resolver.caller.call.thread));
    rustix::fs::getxattr(link, "system.sockprotoname", &mut name).map_err(|_| Halt::Unreadable)?;
    let known =
        [(b"TCP", Protocol::Tcp), (b"UDP", Protocol::Udp)].into_iter().find(|(known, _)| name.starts_with(*known));
    Ok(Socket { descriptor, inode, protocol: known.map(|(_, protocol)| protocol) })
}

fn inode(resolver: &Resolver, descriptor: i32) -> Result<u64, Halt> {
    let name = String::from_utf8(resolver.caller.name_of(descriptor)?).unwrap_or_default();
    let inode = name.strip_prefix("socket:[").and_then(|rest| rest.strip_suffix(']')?.parse().ok());
    Ok(inode.ok_or(Errno::NOTSOCK)?)
}

pub(super) fn send(resolver: &Resolver, descriptor: i32, mut datagrams: Vec<Datagram>) -> Result<Operation, Halt> {
    // Most have no address, and the kernel then confines them or the supervisor sends them.
    let is_plain = datagrams.iter().all(|datagram| datagram.address.0.is_empty());
    let socket = if is_plain {
        Socket { descriptor, inode: inode(resolver, descriptor)?, protocol: None }
    } else {
        adopt(resolver, descriptor)?
    };
    let with_peer = |datagram: Datagram| find(resolver, &socket, &datagram.address, true).map(|peer| (datagram, peer));
    let datagrams = datagrams.drain(..).map(with_peer).collect::<Result<_, _>>()?;
    Ok(Operation::Send(socket, datagrams))
}

pub(super) fn find(resolver: &Resolver, socket: &Socket, address: &Address, is_sending: bool) -> Result<Peer, Halt> {
    let connections = resolver.connections;
    Ok(match (address.inet(is_sending), address.unix()) {
        // A stream ignores the address of a message.
        (Some(_), _) if is_sending && socket.protocol != Some(Protocol::Udp) => Peer::Nowhere,
        (Some(to), _) => inet(resolver, socket, to)?,
        (_, Some(name @ [0, ..])) => {
            let holder = ours(connections.owns(&connections.visible().bound_to(name, None)));
            let outside = || if connections.host_has_bound(name, None) { Holder::Outside } else { Holder::Nobody };
            Peer::Abstract(name.to_vec(), holder.unwrap_or_else(outside))
        }
        (_, Some(path)) => by_path(resolver, path)?,
        _ if address.family() == libc::AF_NETLINK && address.0.iter().skip(4).any(|&byte| byte != 0) => Peer::Netlink,
        _ => Peer::Nowhere,
    })
}

fn ours(is_this_command: Option<bool>) -> Option<Holder> {
    is_this_command.map(|is_it| if is_it { Holder::ThisCommand } else { Holder::Sandbox })
}

fn inet(resolver: &Resolver, socket: &Socket, spelled: SocketAddr) -> Result<Peer, Halt> {
    let (connections, protocol) = (resolver.connections, socket.protocol.ok_or(Errno::INVAL)?);
    let ip = match spelled.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let to = SocketAddr::new(ip, spelled.port());
    let holder = if let Some(name) = connections.name_at(ip) {
        Holder::Name(name.to_owned())
    } else if protocol == Protocol::Tcp && connections.is_proxy(to) {
        let process = connections.addressee(|| resolver.caller.process());
        connections.adopt(socket.inode, Client { program: Some(resolver.caller.program().to_owned()), process });
        Holder::ThisCommand
    } else if ip.is_loopback() {
        let receivers = connections.visible().receivers(protocol, to);
        let is_vacant = || {
            if resolver.can.private_network { !connections.host_listens(protocol, to) } else { receivers.is_empty() }
        };
        ours(connections.owns(&receivers)).unwrap_or_else(|| if is_vacant() { Holder::Nobody } else { Holder::Outside })
    } else {
        Holder::Outside
    };
    Ok(Peer::Inet(protocol, to, holder))
}

fn by_path(resolver: &Resolver, spelled: &[u8]) -> Result<Peer, Halt> {
    let Resolver { tree, connections, snapshot, .. } = resolver;
    let in_view =
        path::locate(resolver, &Spelling::plain(spelled, Last::Target)).and_then(|found| match found.path[..] {
            [] => Err(Errno::CONNREFUSED.into()),
            _ => Ok((tree.open(&found.path, OFlags::PATH)?, found.path, true)),
        });
    let (file, path, is_in_view) = match in_view {
        // The host's sockets in /tmp are not in the private one: a database's, or tmux's.
        Err(Halt::Fail(Errno::NOENT)) if tree.view.covering(spelled) == Some("/tmp") => {
            let real = fs::existing(fs::from_bytes(spelled))?;
            (fs::open_direct(&real, OFlags::PATH)?, fs::bytes(&real).to_vec(), false)
        }
        found => found?,
    };
    let location = Location::new(path, Ok(rustix::fs::fstat(&file)?.into()));
    if !location.is(FileType::Socket) {
        return Err(Errno::CONNREFUSED.into());
    }
    let mut granted = snapshot.terms.net.unix_paths().filter_map(|granted| snapshot.terms.trusted(granted));
    let holder = if granted.any(|granted| granted == location.as_path()) {
        Holder::Granted
    } else if is_in_view
        && let Some(holder) = ours(connections.owns(&connections.visible().bound_to(spelled, Some(&file))))
        // The match may rest on a number or a name that a command can imitate.
        && !connections.host_has_bound(&tree.view.on_host(&location.path), Some(&file))
    {
        holder
    } else {
        Holder::Outside
    };
    Ok(Peer::Path(location, file, holder))
}
