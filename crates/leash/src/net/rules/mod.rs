//! The network part of a grant, and its decisions. Nothing here touches the network, or knows the proxy.

pub(crate) mod host;
mod limits;
mod path;
mod rule;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use envelope_types::{Denial, DenialKind};

use self::host::{Endpoint, Host, LOOPBACK, Scope};
pub(crate) use self::limits::Asks;
pub use self::limits::Implied;
pub use self::path::{PathError, normalize_path};
pub use self::rule::{HostRule, RuleError, socket_name};
use crate::text::shell_word;

/// What commands may reach. The default is closed.
///
/// ```
/// use leash::net::{Decision, NetRules};
///
/// let mut rules = NetRules::default();
/// rules.allow("*.example.com".parse()?);
/// assert!(matches!(rules.decide("API.example.com.", 443), Decision::Allowed(_)));
/// assert!(matches!(rules.decide("example.org", 443), Decision::Refused(_)));
/// # Ok::<(), leash::net::RuleError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct NetRules {
    allowed: Vec<HostRule>,
    /// The same rules, to find a repeated one without a search.
    known: HashSet<HostRule>,
    denied: Vec<HostRule>,
    asked: Vec<HostRule>,
    routes: Vec<Routed>,
    pins: BTreeMap<String, IpAddr>,
    published: Vec<u16>,
    authorities: Vec<PathBuf>,
}

/// A rule whose hosts are reachable only through a policy.
#[derive(Clone, Debug)]
pub(crate) struct Routed {
    pub(crate) rule: HostRule,
    pub(crate) policy: String,
    /// What answers the requests. Only the proxy knows its type.
    pub(crate) handler: Arc<dyn Any + Send + Sync>,
}

/// The answer of [`NetRules::decide`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// This rule allows it.
    Allowed(HostRule),
    /// HTTP requests go through a policy, and nothing else goes at all.
    Routed {
        /// The route's host.
        rule: HostRule,
        /// The policy's name.
        policy: String,
    },
    /// It is refused, with the reason and the remedy.
    Refused(Denial),
}

impl NetRules {
    /// Allows what the rule covers.
    pub fn allow(&mut self, rule: HostRule) {
        if self.known.insert(rule.clone()) {
            self.allowed.push(rule);
        }
    }

    /// Resolves `name` to `address` without a look-up. It allows nothing by itself.
    ///
    /// Text that is no host name can never be asked for, so its pin has no effect; [`canonical_host`] tells beforehand.
    pub fn pin(&mut self, name: impl AsRef<str>, address: IpAddr) {
        if let Some(Host::Name(name)) = Host::parse(name.as_ref()) {
            self.pins.insert(name, address.to_canonical());
        }
    }

    /// Lets the host reach a server inside the sandbox on this loopback port.
    pub fn publish(&mut self, port: u16) {
        if !self.published.contains(&port) {
            self.published.push(port);
        }
    }

    /// Adds a PEM file of roots for the TLS connections that leash itself makes.
    pub fn trust_ca(&mut self, file: PathBuf) {
        self.authorities.push(file);
    }

    pub(crate) fn add_route(&mut self, routed: Routed) {
        self.routes.push(routed);
    }

    /// Whether no host and no socket is allowed, routed or asked about.
    pub fn is_closed(&self) -> bool {
        self.allowed.is_empty() && self.routes.is_empty() && self.asked.is_empty()
    }

    /// Whether some host can be reached through the proxy alone.
    pub(crate) fn needs_proxy(&self) -> bool {
        let is_wildcard = |rule: &HostRule| rule.exact().is_none() && rule.unix_path().is_none();
        self.has_routes() || self.allowed.iter().chain(&self.asked).any(is_wildcard)
    }

    /// The plain rules, in the order given.
    pub fn allowed(&self) -> &[HostRule] {
        &self.allowed
    }

    /// The ports that the host may reach.
    pub fn published(&self) -> &[u16] {
        &self.published
    }

    /// The Unix sockets that are allowed.
    pub fn unix_paths(&self) -> impl Iterator<Item = &Path> {
        self.allowed.iter().filter_map(HostRule::unix_path).filter(|path| self.denies_socket(path).is_none())
    }

    /// Whether a program may connect straight to this address: only an address rule or `localhost` says so.
    pub fn allows_address(&self, address: SocketAddr) -> bool {
        let endpoint = Endpoint { host: address.ip().into(), port: address.port() };
        let is_held_back = self.check_denied(&endpoint).is_err() || self.asks(&endpoint).is_some();
        self.route_for(&endpoint).is_none() && self.names_exactly(&endpoint) && !is_held_back
    }

    /// The exact names, other than `localhost`, that are allowed or asked about on some port without a route.
    pub fn direct_names(&self) -> Vec<String> {
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        for rule in self.allowed.iter().chain(&self.asked) {
            let Some(host @ Host::Name(name)) = rule.exact() else { continue };
            let ports = rule.ports();
            let unrouted = |&port: &u16| self.route_for(&Endpoint { host: host.clone(), port }).is_none();
            if (ports.is_empty() || ports.iter().any(unrouted)) && !host.is_localhost() && seen.insert(name) {
                names.push(name.clone());
            }
        }
        names
    }

    /// Decides a host and port as the proxy does before any look-up. An allowed name can still be refused for the
    /// address that it resolves to.
    pub fn decide(&self, host: &str, port: u16) -> Decision {
        let decided = endpoint(host, port).and_then(|endpoint| {
            let rule = self.rule_for(&endpoint)?.clone();
            Ok(match self.route_for(&endpoint) {
                Some(route) => Decision::Routed { rule, policy: route.policy.clone() },
                None => Decision::Allowed(rule),
            })
        });
        decided.unwrap_or_else(|denial| Decision::Refused(*denial))
    }

    /// The narrowest rule that opens this endpoint, routes first.
    pub(crate) fn rule_for(&self, endpoint: &Endpoint) -> Result<&HostRule, Box<Denial>> {
        self.check_denied(endpoint)?;
        if let Some(asks) = self.asks(endpoint) {
            return Err(asks.denial.into());
        }
        let plain = || self.allowed.iter().filter(|rule| rule.covers(endpoint)).max_by_key(|rule| rule.narrowness());
        let by_loopback = || {
            let ends = LOOPBACK.map(|address| Endpoint { host: address.into(), port: endpoint.port });
            let covers = |rule: &&HostRule| rule.exact().is_some() && ends.iter().any(|end| rule.covers(end));
            if endpoint.host.is_localhost() { self.allowed.iter().find(covers) } else { None }
        };
        let rule = (self.route_for(endpoint).map(|routed| &routed.rule).or_else(plain).or_else(by_loopback))
            .ok_or_else(|| {
                refusal(endpoint, "No network rule allows this host and port.").with_remedy(remedy(endpoint))
            })?;
        if let Some(known) = self.known_addresses(&endpoint.host) {
            self.vet(endpoint, rule, &known)?;
        }
        Ok(rule)
    }

    pub(crate) fn route_for(&self, endpoint: &Endpoint) -> Option<&Routed> {
        self.routes.iter().filter(|routed| routed.rule.covers(endpoint)).max_by_key(|routed| routed.rule.narrowness())
    }

    fn names_exactly(&self, endpoint: &Endpoint) -> bool {
        self.allowed.iter().any(|rule| rule.exact().is_some() && rule.covers(endpoint))
    }

    /// The host's addresses, if they are known without a look-up.
    pub(crate) fn known_addresses(&self, host: &Host) -> Option<Vec<IpAddr>> {
        match host {
            Host::Address(address) => Some(vec![*address]),
            Host::Name(name) => {
                self.pins.get(name).map(|pin| vec![*pin]).or_else(|| host.is_localhost().then(|| LOOPBACK.to_vec()))
            }
        }
    }

    /// Keeps those of the host's addresses that `rule` may lead to, and refuses if there is none.
    pub(crate) fn vet(&self, to: &Endpoint, rule: &HostRule, found: &[IpAddr]) -> Result<Vec<IpAddr>, Box<Denial>> {
        let exact = rule.exact();
        let pinned = matches!(&to.host, Host::Name(name) if self.pins.contains_key(name));
        let fits = |address: &IpAddr| {
            let direct = Endpoint { host: (*address).into(), port: to.port };
            // Another name for an address that has its own route would be a way around the policy.
            let own_route = self.route_for(&direct).is_some_and(|routed| routed.rule.exact().is_some());
            if own_route && self.route_for(to).is_none() || self.check_denied(&direct).is_err() {
                return false;
            }
            match Scope::of(*address) {
                Scope::Public => true,
                Scope::Private if exact.is_some() => true,
                _ => pinned || exact.is_some() && rule.covers(&direct) || self.names_exactly(&direct),
            }
        };
        let usable: Vec<_> = found.iter().map(IpAddr::to_canonical).filter(fits).collect();
        let (true, Some(&address)) = (usable.is_empty(), found.first()) else { return Ok(usable) };

        let direct = Endpoint { host: address.into(), port: to.port };
        self.check_denied(&direct).map_err(|denial| refusal(to, format!("It leads to {direct}. {}", denial.reason)))?;
        if let Some(routed) = self.route_for(&direct).filter(|routed| routed.rule.exact().is_some()) {
            return Err(only_through(to, &routed.policy).into());
        }
        let (what, needed) = match Scope::of(address) {
            Scope::Local if !to.host.is_localhost() => ("a loopback or link-local address", &direct),
            _ => ("not a public address", to),
        };
        let reason = format!("It leads to {}, which is {what}, and the rule {rule} does not reach that.", direct.host);
        Err(refusal(to, reason).with_remedy(remedy(needed)).into())
    }

    pub(crate) fn has_routes(&self) -> bool {
        !self.routes.is_empty()
    }

    pub(crate) fn authorities(&self) -> &[PathBuf] {
        &self.authorities
    }
}

/// A name or an address in the form in which hosts are compared: lower case, ASCII, no trailing dot, IPv6 in brackets.
pub fn canonical_host(text: &str) -> Result<String, RuleError> {
    let host = Host::parse(text).ok_or_else(|| RuleError::new(text, "write a name or an address, without a port"))?;
    Ok(host.to_string())
}

/// Reads a host that a program asked for. What cannot be read is refused, and shown escaped.
pub(crate) fn endpoint(host: &str, port: u16) -> Result<Endpoint, Box<Denial>> {
    Host::parse(host).map(|host| Endpoint { host, port }).filter(|to| to.port != 0).ok_or_else(|| {
        let shown: String = host.escape_default().take(255).collect();
        Denial::new(DenialKind::Net, format!("{shown}:{port}"), "This is not a valid host and port.").into()
    })
}

pub(crate) fn refusal(endpoint: &Endpoint, reason: impl Into<String>) -> Denial {
    Denial::new(DenialKind::Net, endpoint.to_string(), reason)
}

pub(crate) fn only_through(endpoint: &Endpoint, policy: &str) -> Denial {
    refusal(endpoint, format!("This host is reachable only by HTTP requests through the policy {policy}."))
}

fn remedy(host: &impl ToString) -> String {
    let word = shell_word(host.to_string());
    // As a word of its own, a name that starts with a dash would be taken for a flag.
    format!("--allow-host{}{word}", if word.starts_with('-') { '=' } else { ' ' })
}

/// The flag that allows just this socket. There is none for a name that is not UTF-8, which no rule can spell.
pub(crate) fn socket_remedy(path: &Path) -> Option<String> {
    let rule: HostRule = format!("unix:{}/", path.to_str()?).parse().ok()?;
    Some(format!("--allow-host {}", shell_word(rule.to_string())))
}
