//! One entry of the network allow-list.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::host::{Endpoint, Host, LOOPBACK};

/// A host, a family of hosts or a Unix socket that commands may reach.
///
/// | Written | Covers |
/// |---|---|
/// | `example.com` | that name, on ports 80 and 443 |
/// | `example.com:5432`, `example.com:*` | that port, or every port |
/// | `https://Example.com/` | the URL's host and port |
/// | `*.example.com` | every name below it, but not the name itself |
/// | `*`, `*:443` | the whole public network, or one port of it |
/// | `192.0.2.1:5432`, `[::1]:5432` | that address |
/// | `localhost:5432` | both loopback addresses |
/// | `unix:/run/db.sock` | that socket |
///
/// ```
/// let rule: leash::net::HostRule = "https://Example.com./".parse()?;
/// assert_eq!(rule.to_string(), "example.com:443");
/// # Ok::<(), leash::net::RuleError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostRule(Kind);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Tcp(Hosts, Ports),
    Unix(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Hosts {
    Exact(Host),
    /// The suffix, with its leading dot.
    Below(String),
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Ports {
    One(u16),
    Web,
    Any,
}

/// Text that is not a [`HostRule`] or a host's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {text:?} as a host: {problem}")]
pub struct RuleError {
    text: String,
    problem: &'static str,
}

const BAD_HOST: &str = "write a name, *.suffix, * or an address, with an optional :PORT, or unix:PATH";
const BAD_PORT: &str = "a port is a number from 1 to 65535, or *";
const HAS_PATH: &str = "a rule covers a whole host, so leave the path out; to allow only some paths, use [[routes]]";

impl RuleError {
    pub(super) fn new(text: &str, problem: &'static str) -> Self {
        // A URL's user and password must not reach a log.
        let text = text.rsplit_once('@').map_or_else(|| text.to_owned(), |(_, rest)| format!("…@{rest}"));
        Self { text: envelope_types::abridge(&text, 300).into_owned(), problem }
    }
}

impl HostRule {
    /// The socket's path, for a `unix:` rule.
    pub fn unix_path(&self) -> Option<&Path> {
        match &self.0 {
            Kind::Unix(path) => Some(path),
            Kind::Tcp(..) => None,
        }
    }

    /// Whether the rule names this host, in any spelling, and this port.
    pub fn matches(&self, host: &str, port: u16) -> bool {
        Host::parse(host).is_some_and(|host| self.covers(&Endpoint { host, port }))
    }

    /// Whether the rule names this host, in any spelling, whatever the port.
    pub fn matches_host(&self, host: &str) -> bool {
        Host::parse(host).is_some_and(|host| self.covers_host(&host))
    }

    pub(super) fn covers(&self, endpoint: &Endpoint) -> bool {
        let Kind::Tcp(_, ports) = self.0 else { return false };
        let port_fits = match ports {
            Ports::One(port) => port == endpoint.port,
            Ports::Web => matches!(endpoint.port, 80 | 443),
            Ports::Any => true,
        };
        port_fits && self.covers_host(&endpoint.host)
    }

    fn covers_host(&self, host: &Host) -> bool {
        let Kind::Tcp(hosts, _) = &self.0 else { return false };
        match (hosts, host) {
            (Hosts::Exact(own), Host::Address(address)) if own.is_localhost() => LOOPBACK.contains(address),
            (Hosts::Exact(own), host) => own == host,
            (Hosts::Below(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Hosts::Below(_), Host::Address(_)) => false,
            (Hosts::Any, _) => true,
        }
    }

    /// The one host that the rule names, unless it is a wildcard or a socket.
    pub(crate) fn exact(&self) -> Option<&Host> {
        match &self.0 {
            Kind::Tcp(Hosts::Exact(host), _) => Some(host),
            _ => None,
        }
    }

    /// The ports that the rule names one by one; none if it covers every port.
    pub(crate) fn ports(&self) -> Vec<u16> {
        match self.0 {
            Kind::Tcp(_, Ports::One(port)) => vec![port],
            Kind::Tcp(_, Ports::Web) => vec![80, 443],
            _ => Vec::new(),
        }
    }

    /// The same, with every port in place of the two that a bare host stands for.
    pub(super) fn on_every_port(self) -> Self {
        match self.0 {
            Kind::Tcp(hosts, Ports::Web) => Self(Kind::Tcp(hosts, Ports::Any)),
            kind => Self(kind),
        }
    }

    /// Of two rules that cover an endpoint, the one with the greater value is the narrower.
    pub(super) fn narrowness(&self) -> (usize, u8) {
        let Kind::Tcp(hosts, ports) = &self.0 else { return (0, 0) };
        let hosts = match hosts {
            Hosts::Exact(_) => usize::MAX,
            Hosts::Below(suffix) => suffix.len(),
            Hosts::Any => 0,
        };
        let ports = match ports {
            Ports::One(_) => 2,
            Ports::Web => 1,
            Ports::Any => 0,
        };
        (hosts, ports)
    }
}

impl FromStr for HostRule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        parse(text.trim()).map(Self).map_err(|problem| RuleError::new(text, problem))
    }
}

/// The socket that a rule or a denial's target names, if it names one. `unix:443` is a port of the host `unix`.
pub fn socket_name(text: &str) -> Option<&str> {
    text.strip_prefix("unix:").filter(|rest| *rest != "*" && rest.parse::<u16>().is_err())
}

fn parse(text: &str) -> Result<Kind, &'static str> {
    if let Some(path) = socket_name(text) {
        let path: PathBuf = Path::new(path).components().collect();
        return match path.is_absolute() && !text.contains('\0') {
            true => Ok(Kind::Unix(path)),
            false => Err("a socket needs an absolute path, as in unix:/run/db.sock"),
        };
    }
    let (scheme, rest) = text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
    let authority = rest.strip_suffix('/').unwrap_or(rest);
    if authority.contains('@') {
        return Err("leave the user and password out");
    }
    if authority.contains(['/', '?', '#']) {
        return Err(HAS_PATH);
    }
    let (host, port) = split_port(authority);
    let hosts = match host.strip_prefix("*.") {
        _ if host == "*" => Hosts::Any,
        Some(suffix) => match Host::parse(suffix) {
            Some(Host::Name(name)) => Hosts::Below(format!(".{name}")),
            _ => return Err(BAD_HOST),
        },
        None => Hosts::Exact(Host::parse(host).ok_or(BAD_HOST)?),
    };
    let ports = match (port, scheme) {
        (Some("*"), _) => Ports::Any,
        (Some(port), _) => Ports::One(port.parse().ok().filter(|port| *port != 0).ok_or(BAD_PORT)?),
        (None, Some(scheme)) => Ports::One(default_port(scheme).ok_or("write the port, as in example.com:5432")?),
        (None, None) if hosts == Hosts::Any => Ports::Any,
        (None, None) => Ports::Web,
    };
    Ok(Kind::Tcp(hosts, ports))
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    let bare_v6 = authority.ends_with(']') || authority.parse::<Ipv6Addr>().is_ok();
    match authority.rsplit_once(':') {
        Some((host, port)) if !bare_v6 => (host, Some(port)),
        _ => (authority, None),
    }
}

fn default_port(scheme: &str) -> Option<u16> {
    match scheme.to_ascii_lowercase().as_str() {
        "http" | "ws" => Some(80),
        "https" | "wss" => Some(443),
        "ssh" => Some(22),
        "git" => Some(9418),
        _ => None,
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (hosts, ports) = match &self.0 {
            Kind::Unix(path) => {
                // Rules are trimmed, so without the slash this would read back as another socket.
                let end = if path.to_string_lossy().ends_with(char::is_whitespace) { "/" } else { "" };
                return write!(f, "unix:{}{end}", path.display());
            }
            Kind::Tcp(hosts, ports) => (hosts, ports),
        };
        match hosts {
            Hosts::Exact(host) => write!(f, "{host}")?,
            Hosts::Below(suffix) => write!(f, "*{suffix}")?,
            Hosts::Any => f.write_str("*")?,
        }
        match ports {
            Ports::One(port) => write!(f, ":{port}"),
            Ports::Any if *hosts != Hosts::Any => f.write_str(":*"),
            Ports::Any | Ports::Web => Ok(()),
        }
    }
}
