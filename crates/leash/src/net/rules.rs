//! The network part of a grant, and its decisions. Nothing here touches the network.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use envelope_types::{Denial, DenialKind};

use super::host::{Endpoint, Host, LOOPBACK, Scope};
use super::{HostRule, Route};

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
    routes: Vec<Routed>,
    pins: BTreeMap<String, IpAddr>,
    published: Vec<u16>,
    authorities: Vec<PathBuf>,
}

#[derive(Clone)]
struct Routed(HostRule, Arc<dyn Route>);

impl fmt::Debug for Routed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} through {}", self.0, self.1.name())
    }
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
        if !self.allowed.contains(&rule) {
            self.allowed.push(rule);
        }
    }

    /// Resolves `name` to `address` without a look-up. It allows nothing by itself.
    ///
    /// Text that is no host name can never be asked for, so its pin has no effect; [`canonical_host`] tells beforehand.
    ///
    /// [`canonical_host`]: super::canonical_host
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

    /// Allows what the rule covers, through `route` only. A route outranks every plain rule; among routes the narrowest
    /// wins, and then the last.
    pub fn route(&mut self, rule: HostRule, route: Arc<dyn Route>) {
        self.routes.push(Routed(rule, route));
    }

    /// Whether no host and no socket is allowed or routed.
    pub fn is_closed(&self) -> bool {
        self.allowed.is_empty() && self.routes.is_empty()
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
        self.allowed.iter().filter_map(HostRule::unix_path)
    }

    /// Whether a program may connect straight to this address: only an address rule or `localhost` says so.
    pub fn allows_address(&self, address: SocketAddr) -> bool {
        let endpoint = Endpoint { host: address.ip().into(), port: address.port() };
        self.route_for(&endpoint).is_none() && self.names_exactly(&endpoint)
    }

    /// The exact names, other than `localhost`, that are allowed on some port without a route.
    pub fn direct_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for rule in &self.allowed {
            let Some(host @ Host::Name(name)) = rule.exact() else { continue };
            let ports = rule.ports();
            let unrouted = |&port: &u16| self.route_for(&Endpoint { host: host.clone(), port }).is_none();
            if (ports.is_empty() || ports.iter().any(unrouted)) && !host.is_localhost() && !names.contains(name) {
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
                Some(route) => Decision::Routed { rule, policy: route.name().to_owned() },
                None => Decision::Allowed(rule),
            })
        });
        decided.unwrap_or_else(|denial| Decision::Refused(*denial))
    }

    /// The narrowest rule that opens this endpoint, routes first.
    pub(crate) fn rule_for(&self, endpoint: &Endpoint) -> Result<&HostRule, Box<Denial>> {
        let plain = || self.allowed.iter().filter(|rule| rule.covers(endpoint)).max_by_key(|rule| rule.narrowness());
        let by_loopback = || {
            let ends = LOOPBACK.map(|address| Endpoint { host: address.into(), port: endpoint.port });
            let covers = |rule: &&HostRule| rule.exact().is_some() && ends.iter().any(|end| rule.covers(end));
            self.allowed.iter().find(covers).filter(|_| endpoint.host.is_localhost())
        };
        let rule =
            (self.routed(endpoint).map(|routed| &routed.0).or_else(plain).or_else(by_loopback)).ok_or_else(|| {
                refusal(endpoint, "No network rule allows this host and port.").with_remedy(remedy(endpoint))
            })?;
        if let Some(known) = self.known_addresses(&endpoint.host) {
            self.vet(endpoint, rule, &known)?;
        }
        Ok(rule)
    }

    pub(crate) fn route_for(&self, endpoint: &Endpoint) -> Option<&Arc<dyn Route>> {
        self.routed(endpoint).map(|routed| &routed.1)
    }

    fn routed(&self, endpoint: &Endpoint) -> Option<&Routed> {
        self.routes.iter().filter(|routed| routed.0.covers(endpoint)).max_by_key(|routed| routed.0.narrowness())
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
            let own_route = self.routed(&direct).is_some_and(|routed| routed.0.exact().is_some());
            if own_route && self.routed(to).is_none() {
                return false;
            }
            match Scope::of(*address) {
                Scope::Public => true,
                Scope::Private if exact.is_some() => true,
                _ => pinned || exact.is_some() && rule.covers(&direct) || self.names_exactly(&direct),
            }
        };
        let kept: Vec<_> = found.iter().map(IpAddr::to_canonical).filter(fits).collect();
        let (true, Some(&address)) = (kept.is_empty(), found.first()) else { return Ok(kept) };

        let direct = Endpoint { host: address.into(), port: to.port };
        if let Some(routed) = self.routed(&direct).filter(|routed| routed.0.exact().is_some()) {
            return Err(only_through(to, routed.1.name()).into());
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

/// Reads a host that a program asked for. What cannot be read is refused, and shown escaped.
pub(crate) fn endpoint(host: &str, port: u16) -> Result<Endpoint, Box<Denial>> {
    Host::parse(host).filter(|_| port != 0).map(|host| Endpoint { host, port }).ok_or_else(|| {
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

fn remedy(endpoint: &Endpoint) -> String {
    match endpoint.host {
        // A shell would take the brackets for a pattern.
        Host::Address(IpAddr::V6(_)) => format!("--allow-host '{endpoint}'"),
        _ => format!("--allow-host {endpoint}"),
    }
}
