//! Connections that leave the sandbox without the proxy. The supervisor dials from the host's network, under the rules
//! on hosts, and joins the command's socket to that connection.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use envelope_types::{Denial, DenialKind};
use rustix::io::Errno;

use super::connections::{Connections, Destination};
use crate::core::mediator::{Address, EarlyError, Operation, Peer, Response, Socket, SocketOwner};
use crate::core::sockets::Protocol;
use crate::explain::peers::NO_UDP;
use crate::fs;
use crate::guard::context::{CallContext, peers_of};
use crate::net::host::Endpoint;
use crate::net::proxy::{self, Caller, Client};
use crate::text::printable;

/// The answer, where the rules on hosts decide a call. `is_allowed` is the core's verdict on its addresses.
pub(crate) fn divert(
    context: &CallContext,
    connections: &Arc<Connections>,
    operation: &Operation,
    is_allowed: bool,
) -> Result<Option<Response>, EarlyError> {
    let (rules, is_private) = (&connections.rules, context.features.namespaces);
    for peer in peers_of(operation) {
        refuse_private(connections, peer)?;
        let &Peer::Inet(protocol, to, ref owner) = peer else { continue };
        let name = connections.name_for(to.ip());
        let is_published = is_private && to.ip().is_loopback() && rules.published().contains(&to.port());
        let (Protocol::Tcp, Operation::Connect(socket, address, _)) = (protocol, operation) else {
            let Some(name) = name else { continue };
            let denial = Denial::new(DenialKind::Net, format!("{name}:{}", to.port()), NO_UDP);
            return Err(EarlyError::Denied(denial.into(), Errno::ACCESS));
        };
        let endpoint = Endpoint { host: to.ip().into(), port: to.port() };
        let is_allowed_since =
            || connections.later_rule(&endpoint).is_some_and(|rule| rules.granting(rule).allows_address(to));
        let destination = match (name, owner) {
            (Some(name), _) => Destination::Name(name.into(), to.port()),
            (_, SocketOwner::ThisCommand | SocketOwner::Sandbox) => {
                (connections.proxy == Some(to)).then(|| connections.expect_client(socket.inode, client(context)));
                continue;
            }
            // What listens on the host's loopback is the supervisor, for a server inside that is not there.
            _ if is_published => return Err(Errno::CONNREFUSED.into()),
            _ if is_private && rules.allows_address(to) => Destination::Address(to),
            // A question about a name server's address would tell the owner nothing.
            (_, SocketOwner::Outside)
                if !is_allowed && to.port() != 53 && (connections.asks(&endpoint).is_some() || is_allowed_since()) =>
            {
                Destination::Address(to)
            }
            _ => continue,
        };
        return bridge(context, connections, socket, address, destination).map(Some);
    }
    Ok(None)
}

fn refuse_private(connections: &Connections, peer: &Peer) -> Result<(), EarlyError> {
    let bound = |name, file| connections.is_closed(|sockets, keeper| sockets.visible(keeper).bound_to(name, file));
    let target = match peer {
        &Peer::Inet(Protocol::Tcp, to, _) if connections.is_closed_proxy(to) => to.to_string(),
        &Peer::Inet(protocol, to, SocketOwner::Sandbox)
            if connections.is_closed(|sockets, keeper| sockets.visible(keeper).receivers(protocol, to)) =>
        {
            to.to_string()
        }
        Peer::Abstract(name, SocketOwner::Sandbox) if bound(name, None) => {
            format!("unix:@{}", printable(fs::from_bytes(name.get(1..).unwrap_or_default())))
        }
        Peer::Path(place, file, SocketOwner::Sandbox) if bound(&place.path, Some(file)) => {
            format!("unix:{}", printable(place.as_path()))
        }
        _ => return Ok(()),
    };
    let denial = Denial::new(DenialKind::Net, target, "It is the agent's own server, which is closed to its commands.");
    Err(EarlyError::Denied(denial.into(), Errno::ACCESS))
}

/// The caller, for a refusal that may come after this call has been answered.
fn client(context: &CallContext) -> Client {
    Client { program: Some(context.caller.program().to_owned()), process: context.addressee() }
}

/// The loopback address that a socket can reach if it can reach this one.
pub(super) fn loopback_like(address: &Address) -> Result<IpAddr, Errno> {
    Ok(match address.inet(false).ok_or(Errno::INVAL)?.ip() {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        ip if ip.to_canonical().is_ipv4() => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        _ => Ipv6Addr::LOCALHOST.into(),
    })
}

/// Connects outside first, so that the program gets the real error.
fn bridge(
    context: &CallContext,
    connections: &Arc<Connections>,
    socket: &Socket,
    address: &Address,
    to: Destination,
) -> Result<Response, EarlyError> {
    let (near, inode, socket) = (loopback_like(address)?, socket.inode, context.request.socket(socket)?);
    let ((call, deferred), shared) = (context.request.defer(None), connections.clone());
    connections.dial(to, client(context), async move |outside| {
        let joined = async {
            let outside = outside?;
            shared.sockets().release(inode);
            io::Result::Ok((shared.meet(socket, near).await?, outside))
        };
        match joined.await {
            Ok((inside, outside)) => {
                call.answer(Ok(()));
                proxy::relay(inside, outside).await;
            }
            Err(error) => call.answer(Err(Errno::from_io_error(&error).unwrap_or(Errno::HOSTUNREACH))),
        }
    });
    Ok(deferred)
}
