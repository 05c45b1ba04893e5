//! Connections and datagrams.
//!
//! A host's socket is a way out of the sandbox, so an allowed `connect` continues only where the kernel would refuse
//! every other address. Otherwise the supervisor makes it, on a copy of the socket and its own copy of the address.

use std::net::SocketAddr;

use envelope_types::{Denial, DenialKind};
use rustix::io::Errno;

use super::{Judge, Permit, Veto};
use crate::fs;
use crate::grant::{Need, Role, Verdict};
use crate::linux::intercept::decode::Datagram;
use crate::linux::intercept::operation::{Holder, Peer};
use crate::linux::sockets::{Destination, Protocol};
use crate::net::host::Endpoint;
use crate::net::{Decision, socket_remedy};
use crate::text::{printable, shell_word};

const NO_UDP: &str = "UDP reaches only the sandbox's own servers.";

pub(super) fn connect(judge: Judge, peer: &Peer) -> Result<Permit, Veto> {
    let can = judge.can;
    Ok(match way_to(judge, peer)? {
        bridge @ Permit::Bridge(_) => bridge,
        // The kernel's rules take a socket that the supervisor made for one from outside.
        Permit::Continue if can.closes_other_sockets() && can.copies_descriptors => Permit::Continue,
        _ => Permit::Perform,
    })
}

/// `Continue` says that the kernel's rules would let the command send these itself.
pub(super) fn send(judge: Judge, datagrams: &[(Datagram, Peer)]) -> Result<Permit, Veto> {
    let mut permit = Permit::Continue;
    for (_, peer) in datagrams {
        let is_by_name = matches!(peer, Peer::Abstract(..) | Peer::Path(..));
        if way_to(judge, peer)? == Permit::Perform || is_by_name && !judge.can.copies_descriptors {
            permit = Permit::Perform;
        }
    }
    Ok(permit)
}

/// For an allowed peer, `Continue` says that the kernel's rules let the command itself reach it.
fn way_to(judge: Judge, peer: &Peer) -> Result<Permit, Veto> {
    let continues_if = |is_open| Ok(if is_open { Permit::Continue } else { Permit::Perform });
    match peer {
        Peer::Nowhere => Ok(Permit::Continue),
        Peer::Netlink => Err(Veto::Fails(Errno::PERM)),
        Peer::Inet(protocol, to, holder) => match inet(judge, *protocol, *to, holder)? {
            Some(destination) => Ok(Permit::Bridge(destination)),
            None => continues_if(judge.can.private_network),
        },
        Peer::Abstract(_, Holder::ThisCommand) => Ok(Permit::Continue),
        Peer::Abstract(_, Holder::Sandbox) => continues_if(judge.can.private_network),
        Peer::Abstract(_, Holder::Nobody) => Err(Veto::Fails(Errno::CONNREFUSED)),
        Peer::Abstract(name, _) => {
            let target = format!("unix:@{}", printable(fs::from_bytes(&name[1..])));
            let reason = "It is an abstract socket of the host's, which leads out of the sandbox.";
            Err(Denial::new(DenialKind::Net, target, reason).into())
        }
        Peer::Path(file, _, Holder::Granted) => {
            let is_hidden = matches!(judge.decide(&file.path, Need::Read), Verdict::Guarded(_));
            continues_if(judge.view.covering(&file.path).is_none() && !is_hidden)
        }
        // The sandbox can bind a name only where it can write.
        Peer::Path(file, _, holder @ (Holder::ThisCommand | Holder::Sandbox))
            if judge.allows(&file.path, Need::Write) =>
        {
            continues_if(*holder == Holder::ThisCommand)
        }
        Peer::Path(file, ..) => {
            let rule = [b"unix:", &file.path[..]].concat();
            let reason = "It is a socket of the host's, which leads out of the sandbox.";
            let mut denial = Denial::new(DenialKind::Net, printable(fs::from_bytes(&rule)), reason);
            if let Some(reason) = judge.snapshot.terms.net.denies_socket(fs::from_bytes(&file.path)) {
                denial.reason = reason;
            } else if !matches!(judge.decide(&file.path, Need::Read), Verdict::Guarded(rule) if rule.role == Role::Credentials)
            {
                denial.remedy = socket_remedy(fs::from_bytes(&file.path));
            }
            Err(denial.into())
        }
    }
}

/// Nothing for an address that is reached on the network that the command's socket is on.
fn inet(judge: Judge, protocol: Protocol, to: SocketAddr, holder: &Holder) -> Result<Option<Destination>, Veto> {
    let (rules, is_private, is_tcp) = (&judge.snapshot.terms.net, judge.can.private_network, protocol == Protocol::Tcp);
    let is_published = is_private && to.ip().is_loopback() && rules.published().contains(&to.port());
    let endpoint = Endpoint { host: to.ip().into(), port: to.port() };
    match holder {
        Holder::Name(name) if is_tcp => return Ok(Some(Destination::Name(name.clone(), to.port()))),
        Holder::Name(name) => return Err(Denial::new(DenialKind::Net, format!("{name}:{}", to.port()), NO_UDP).into()),
        Holder::ThisCommand | Holder::Sandbox => return Ok(None),
        _ if is_tcp && rules.allows_address(to) && !is_published => {
            return Ok(is_private.then_some(Destination::Address(to)));
        }
        // Nothing listens, so nothing is refused.
        Holder::Nobody if is_tcp && !is_private => return Err(Veto::Fails(Errno::CONNREFUSED)),
        Holder::Nobody => return Ok(None),
        // A question about a name server's address would tell the owner nothing.
        Holder::Outside if is_tcp && to.port() != 53 && !is_published && rules.asks(&endpoint).is_some() => {
            return Ok(Some(Destination::Address(to)));
        }
        Holder::Granted | Holder::Outside => {}
    }
    let refused = |reason: &str| Denial::new(DenialKind::Net, to.to_string(), reason);
    let host = if to.is_ipv6() { format!("[{}]", to.ip()) } else { to.ip().to_string() };
    Err(match rules.decide(&host, to.port()) {
        _ if to.port() == 53 => refused(
            "Names are looked up by the proxy alone, and this program did not use it. An exact --allow-host name works without.",
        ),
        _ if !is_tcp => refused(NO_UDP),
        Decision::Refused(denial) => denial,
        Decision::Routed { policy, .. } => {
            refused(&format!("It is reachable only by HTTP requests to the proxy, through the policy {policy}."))
        }
        _ => refused("It is allowed through the proxy only, and this program did not use it.")
            .with_remedy(format!("--allow-host {}", shell_word(to.to_string()))),
    }
    .into())
}
