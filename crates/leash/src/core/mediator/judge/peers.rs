//! Connections and datagrams.
//!
//! A host's socket is a way out of the sandbox, so an allowed `connect` continues only where the kernel would refuse
//! every other address. Otherwise the supervisor makes it, on a copy of the socket and its own copy of the address.

use rustix::io::Errno;

use super::{Deny, Judge, Permit};
use crate::core::mediator::decode::Datagram;
use crate::core::mediator::operation::Peer;
use crate::core::rules::{Need, Origin, Verdict};
use crate::core::sockets::Protocol;

pub(super) fn connect(judge: Judge, peer: &Peer) -> Result<Permit, Deny> {
    let features = &judge.plan.features;
    // The kernel's rules take a socket that the supervisor made for one from outside.
    let is_sealed = features.closes_other_sockets() && features.pidfd_getfd && !features.is_grouped;
    Ok(if kernel_allows(judge, peer, 0)? && is_sealed { Permit::Continue } else { Permit::Perform })
}

/// `Continue` says that the kernel's rules would let the command send these itself.
pub(super) fn send(judge: Judge, datagrams: &[(Datagram, Peer)]) -> Result<Permit, Deny> {
    let mut permit = Permit::Continue;
    for (place, (_, peer)) in datagrams.iter().enumerate() {
        let is_by_name = matches!(peer, Peer::Abstract(..) | Peer::Path(..));
        if !kernel_allows(judge, peer, place)? || is_by_name && !judge.plan.features.pidfd_getfd {
            permit = Permit::Perform;
        }
    }
    Ok(permit)
}

/// For an allowed peer, whether the kernel's rules let the command itself reach it.
fn kernel_allows(judge: Judge, peer: &Peer, place: usize) -> Result<bool, Deny> {
    use crate::core::mediator::operation::SocketOwner::{Granted, Nobody, Sandbox, ThisCommand};
    let (plan, is_private) = (judge.plan, judge.plan.command_uses_network());
    match peer {
        Peer::Nowhere | Peer::Abstract(_, ThisCommand) => Ok(true),
        Peer::Netlink => Err(Deny::Fails(Errno::PERM)),
        Peer::Inet(_, _, ThisCommand | Sandbox) | Peer::Abstract(_, Sandbox) => Ok(is_private),
        Peer::Inet(Protocol::Tcp, to, _) if !is_private && (plan.allows_address)(*to) => Ok(false),
        // Nothing listens, so nothing is refused.
        Peer::Inet(protocol, _, Nobody) if is_private || *protocol == Protocol::Udp => Ok(is_private),
        Peer::Inet(_, _, Nobody) | Peer::Abstract(_, Nobody) => Err(Deny::Fails(Errno::CONNREFUSED)),
        Peer::Path(file, _, Granted) => match judge.decide(&file.path, Need::Read) {
            Verdict::Guarded(rule) if rule.origin == Origin::Fixed => Err(Deny::Peer(place)),
            verdict => Ok(plan.view.covering(&file.path).is_none() && !matches!(verdict, Verdict::Guarded(_))),
        },
        // The sandbox can bind a name only where it can write.
        Peer::Path(file, _, owner @ (ThisCommand | Sandbox)) if judge.allows(&file.path, Need::Write) => {
            Ok(*owner == ThisCommand)
        }
        Peer::Inet(..) | Peer::Abstract(..) | Peer::Path(..) => Err(Deny::Peer(place)),
    }
}
