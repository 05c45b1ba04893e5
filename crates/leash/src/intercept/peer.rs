//! Judges the address that a connection or a datagram is for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use envelope_types::{Denial, DenialKind};
use rustix::fs::{Access, FileType, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::caller::Caller;
use super::resolve::{Lookup, kind};
use super::{Halt, Interceptor};
use crate::grant::{Need, Role, Verdict};
use crate::net::Decision;
use crate::network::{Destination, Protocol};
use crate::paths;
use crate::text::{printable, shell_word};

/// The size of `sockaddr_storage`.
const LONGEST_ADDRESS: usize = 128;
const NO_UDP: &str = "UDP reaches only the sandbox's own servers.";

/// A socket address, copied out of a program.
pub(super) struct Address(pub(super) Vec<u8>);

pub(super) enum Peer<'a> {
    Inet(SocketAddr),
    Path(&'a [u8]),
    /// With its leading NUL.
    Abstract(&'a [u8]),
    Other,
}

impl Address {
    pub(super) fn read(caller: &Caller, pointer: u64, length: u64) -> Result<Self, Halt> {
        if length as u32 as usize > LONGEST_ADDRESS {
            Err(Halt::Fail(libc::EINVAL))
        } else {
            caller.bytes(pointer, length as u32 as usize).map(Self)
        }
    }

    pub(super) fn family(&self) -> i32 {
        self.0.first_chunk().map_or(libc::AF_UNSPEC, |family| u16::from_ne_bytes(*family).into())
    }

    /// UDP reads an address of no family as an IPv4 one when it sends.
    pub(super) fn peer(&self, is_sending: bool) -> Peer<'_> {
        let inet = |ip: Option<IpAddr>| {
            ip.map_or(Peer::Other, |ip| Peer::Inet((ip, u16::from_be_bytes([self.0[2], self.0[3]])).into()))
        };
        let ipv4 = || inet(self.0.get(4..).and_then(<[u8]>::first_chunk::<4>).map(|octets| (*octets).into()));
        match (self.family(), self.0.get(2..).unwrap_or_default()) {
            (libc::AF_INET, _) => ipv4(),
            (libc::AF_UNSPEC, _) if is_sending => ipv4(),
            (libc::AF_INET6, _) => {
                inet(self.0.get(8..).and_then(<[u8]>::first_chunk::<16>).map(|octets| (*octets).into()))
            }
            (libc::AF_UNIX, name @ [0, ..]) => Peer::Abstract(name),
            (libc::AF_UNIX, path @ [_, ..]) => Peer::Path(path.split(|&byte| byte == 0).next().unwrap_or(path)),
            _ => Peer::Other,
        }
    }
}

/// How an allowed Internet address is reached.
pub(super) enum Way {
    /// On the network that the command's socket is on.
    Direct,
    /// Through the supervisor.
    Bridge(Destination),
}

/// An allowed Unix socket.
pub(super) struct Endpoint {
    /// The socket's file, which pins what was judged.
    pub(super) file: Option<OwnedFd>,
    /// The kernel's own rules let the command reach it.
    pub(super) is_open_to_command: bool,
}

/// An address that leads to whatever socket this descriptor's file is bound to.
pub(super) fn address_of(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))
}

impl Interceptor {
    /// Notes that the sandbox made this socket, and returns its protocol if it is TCP or UDP.
    pub(super) fn adopt(&self, caller: &Caller, program: Option<String>) -> Result<Option<Protocol>, Halt> {
        let descriptor = caller.arguments[0] as i32;
        let name = caller.name_of(descriptor)?;
        let inode = std::str::from_utf8(&name)
            .ok()
            .and_then(|name| name.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok());
        self.context.connections.adopt(inode.ok_or(Halt::Fail(libc::ENOTSOCK))?, program);
        let mut protocol = [0; 32];
        rustix::fs::getxattr(format!("/proc/{}/fd/{descriptor}", caller.thread), "system.sockprotoname", &mut protocol)
            .map_err(|_| Halt::Unreadable)?;
        Ok([(b"TCP", Protocol::Tcp), (b"UDP", Protocol::Udp)]
            .into_iter()
            .find(|(name, _)| protocol.starts_with(*name))
            .map(|pair| pair.1))
    }

    pub(super) fn judge_inet(&self, caller: &Caller, protocol: Protocol, to: SocketAddr) -> Result<Way, Halt> {
        let (connections, isolated) = (&self.context.connections, self.context.view.is_isolated());
        let ip = match to.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let (to, is_tcp) = (SocketAddr::new(ip, to.port()), protocol == Protocol::Tcp);
        if let Some(name) = connections.name_at(ip) {
            if is_tcp {
                return Ok(Way::Bridge(Destination::Name(name.to_owned(), to.port())));
            }
            self.record(caller, Denial::new(DenialKind::Net, format!("{name}:{}", to.port()), NO_UDP));
            return Err(Halt::Fail(libc::EACCES));
        }
        if is_tcp && connections.is_proxy(to) {
            return self.adopt(caller, Some(caller.program())).map(|_| Way::Direct);
        }
        let receivers = if ip.is_loopback() { connections.visible().receivers(protocol, to) } else { vec![] };
        if connections.owns(&receivers).is_some() {
            return Ok(Way::Direct);
        }
        if is_tcp
            && connections.rules.allows_address(to)
            && !(isolated && ip.is_loopback() && connections.rules.published().contains(&to.port()))
        {
            return Ok(if isolated { Way::Bridge(Destination::Address(to)) } else { Way::Direct });
        }
        // Nothing listens, so nothing is refused.
        if ip.is_loopback() && if isolated { !connections.host_listens(protocol, to) } else { receivers.is_empty() } {
            return if is_tcp && !isolated { Err(Halt::Fail(libc::ECONNREFUSED)) } else { Ok(Way::Direct) };
        }
        let refused = |reason: &str| Denial::new(DenialKind::Net, to.to_string(), reason);
        let denial = match connections
            .rules
            .decide(&if to.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }, to.port())
        {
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
        };
        self.record(caller, denial);
        Err(Halt::Fail(libc::EACCES))
    }

    pub(super) fn judge_abstract(&self, caller: &Caller, name: &[u8]) -> Result<Endpoint, Halt> {
        let (connections, isolated) = (&self.context.connections, self.context.view.is_isolated());
        if let Some(is_this_command) = connections.owns(&connections.visible().bound_to(name, None)) {
            return Ok(Endpoint { file: None, is_open_to_command: isolated || is_this_command });
        } else if !connections.host_has_bound(name, None) {
            return Err(Halt::Fail(libc::ECONNREFUSED));
        }
        let target = format!("unix:@{}", printable(paths::from_bytes(&name[1..])));
        self.record(
            caller,
            Denial::new(
                DenialKind::Net,
                target,
                "It is an abstract socket of the host's, which leads out of the sandbox.",
            ),
        );
        Err(Halt::Fail(libc::EACCES))
    }

    pub(super) fn judge_path(&self, caller: &Caller, spelled: &[u8]) -> Result<Endpoint, Halt> {
        let context = &self.context;
        let place = self.resolve(caller, libc::AT_FDCWD, spelled, Lookup::FOLLOW);
        let in_view = place
            .and_then(|place| Ok(place.ok_or(Errno::CONNREFUSED)?))
            .and_then(|place| Ok((self.reach(&place.path, OFlags::PATH)?, place)));
        let (file, place) = match in_view {
            // The host's sockets in /tmp are not in the private one: a database's, or tmux's.
            Err(Halt::Fail(libc::ENOENT)) if context.view.covering(spelled) == Some("/tmp") => {
                let real = paths::existing(paths::from_bytes(spelled))?;
                (paths::open_direct(&real, OFlags::PATH)?, super::resolve::Place::new(paths::bytes(&real).to_vec()))
            }
            found => found?,
        };
        let (stat, path) = (rustix::fs::fstat(&file)?, paths::from_bytes(&place.path));
        if kind(&stat) != FileType::Socket {
            return Err(Halt::Fail(libc::ECONNREFUSED));
        }
        let terms = &context.snapshot.terms;
        if terms.net.unix_paths().filter_map(|granted| terms.trusted(granted)).any(|granted| granted == path) {
            return Ok(Endpoint { file: Some(file), is_open_to_command: context.view.covering(&place.path).is_none() });
        }
        // The sandbox can bind a name only where it can write.
        if self.decide(&place, Need::Write).is_allowed()
            && let Some(is_this_command) =
                context.connections.owns(&context.connections.visible().bound_to(spelled, Some(&file)))
            // The match may rest on a number or a name that a command can imitate.
            && !context.connections.host_has_bound(&context.view.on_host(&place.path), Some(&file))
            && self.stat(&place).is_ok()
        {
            return Ok(Endpoint { file: Some(file), is_open_to_command: is_this_command });
        }
        rustix::fs::access(address_of(&file), Access::WRITE_OK)?;
        // A datagram socket's `connect` sends nothing, and tells a live socket of any type from one that was left behind.
        let probe = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        if rustix::net::connect(probe, &SocketAddrUnix::new(address_of(&file))?) == Err(Errno::CONNREFUSED) {
            return Err(Halt::Fail(libc::ECONNREFUSED));
        }
        let mut denial = Denial::new(
            DenialKind::Net,
            format!("unix:{}", printable(path)),
            "It is a socket of the host's, which leads out of the sandbox.",
        );
        if !matches!(self.decide(&place, Need::Read), Verdict::Guarded(rule) if rule.role == Role::Credentials) {
            denial.remedy =
                Some(format!("--allow-host {}", shell_word(paths::from_bytes(&[b"unix:", &place.path[..]].concat()))));
        }
        self.record(caller, denial);
        Err(Halt::Fail(libc::EACCES))
    }
}
