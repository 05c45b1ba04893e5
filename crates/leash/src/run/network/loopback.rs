//! Tells whether a host that the proxy is asked for is a server of the sandbox's own.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::net::NetRules;
use crate::net::host::{Endpoint, Host, LOOPBACK};

/// Where Debian and its kin put the machine's own name.
const MACHINE: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 1, 1));

pub(super) fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Answers as the interceptor does for a direct connection. `None` leaves the endpoint to the rules.
pub(super) fn own_server(
    rules: &NetRules,
    to: &Endpoint,
    is_own: impl Fn(SocketAddr) -> bool,
    host_listens: impl Fn(SocketAddr) -> bool,
) -> Option<io::Result<SocketAddr>> {
    let places: Vec<SocketAddr> = addresses(rules, to)?.into_iter().map(|ip| (ip, to.port).into()).collect();
    let is_ours = |place: &&SocketAddr| is_own(**place);
    if let Some(place) = places.iter().find(is_ours) {
        return Some(Ok(*place));
    }
    // Nothing listens, so nothing is refused: a script that waits for its server to come up earns no denial.
    let is_vacant = || !places.iter().any(|place| host_listens(*place));
    (rules.rule_for(to).is_err() && is_vacant()).then(|| Err(io::ErrorKind::ConnectionRefused.into()))
}

/// The loopback addresses that a host means inside the sandbox. A name that the grant gives a meaning keeps that one.
fn addresses(rules: &NetRules, to: &Endpoint) -> Option<Vec<IpAddr>> {
    let is_granted = |name: &String| rules.known_addresses(&to.host).is_some() || rules.direct_names().contains(name);
    match &to.host {
        Host::Address(address) if address.is_loopback() => Some(vec![*address]),
        Host::Address(address) if address.is_unspecified() => Some(vec![LOOPBACK[usize::from(address.is_ipv6())]]),
        Host::Address(_) => None,
        host if host.is_localhost() => Some(LOOPBACK.into()),
        Host::Name(name) if name.ends_with(".localhost") => (!is_granted(name)).then(|| LOOPBACK.into()),
        Host::Name(name) => (name.eq_ignore_ascii_case(&machine_name()) && !is_granted(name))
            .then(|| LOOPBACK.into_iter().chain([MACHINE]).collect()),
    }
}
