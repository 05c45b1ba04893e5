//! Why a connection or a datagram is refused.

use std::net::SocketAddr;

use envelope_types::{Denial, DenialKind};

use crate::core::mediator::Peer;
use crate::core::rules::{Need, Role, Verdict};
use crate::core::sockets::Protocol;
use crate::fs;
use crate::guard::context::CallContext;
use crate::net::{Decision, NetRules, socket_remedy};
use crate::text::{printable, shell_word};

pub(crate) const NO_UDP: &str = "UDP reaches only the sandbox's own servers.";

pub(crate) fn denial(context: &CallContext, peer: &Peer) -> Denial {
    let rules = &context.snapshot.spec.net;
    match peer {
        Peer::Inet(protocol, to, _) => inet(rules, *protocol, *to),
        Peer::Path(file, ..) => {
            let reason = "It is a socket of the host's, which leads out of the sandbox.";
            let mut denial = Denial::new(DenialKind::Net, format!("unix:{}", printable(file.as_path())), reason);
            let is_store = matches!(context.decide(&file.path, Need::Read), Verdict::Guarded(rule) if rule.role == Role::Credentials);
            match rules.denies_socket(file.as_path()) {
                Some(reason) => denial.reason = reason,
                None => denial.remedy = socket_remedy(file.as_path()).filter(|_| !is_store),
            }
            denial
        }
        Peer::Abstract(name, _) => {
            let reason = "It is an abstract socket of the host's, which leads out of the sandbox.";
            Denial::new(DenialKind::Net, format!("unix:@{}", printable(fs::from_bytes(&name[1..]))), reason)
        }
        Peer::Netlink | Peer::Nowhere => Denial::new(DenialKind::Net, "netlink", "It is another process's socket."),
    }
}

fn inet(rules: &NetRules, protocol: Protocol, to: SocketAddr) -> Denial {
    let refused = |reason: &str| Denial::new(DenialKind::Net, to.to_string(), reason);
    let host = if to.is_ipv6() { format!("[{}]", to.ip()) } else { to.ip().to_string() };
    match rules.decide(&host, to.port()) {
        _ if to.port() == 53 => refused(
            "Names are looked up by the proxy alone, and this program did not use it. An exact --allow-host name works without.",
        ),
        _ if protocol == Protocol::Udp => refused(NO_UDP),
        Decision::Refused(denial) => denial,
        Decision::Routed { policy, .. } => {
            refused(&format!("It is reachable only by HTTP requests to the proxy, through the policy {policy}."))
        }
        _ => refused("It is allowed through the proxy only, and this program did not use it.")
            .with_remedy(format!("--allow-host {}", shell_word(to.to_string()))),
    }
}
