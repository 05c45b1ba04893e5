//! The one way out: decide, resolve once, vet the addresses, connect to one of them.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use envelope_types::Denial;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Proxy;
use crate::net::NetRules;
use crate::net::host::Endpoint;
use crate::net::rules::{endpoint, only_through};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried alongside it, so that broken IPv6 costs little.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long a look-up may take when an upstream proxy will do its own. Such networks often answer none.
const COURTESY_LOOKUP: Duration = Duration::from_secs(2);

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DialError {
    /// The rules say no.
    #[error("{}", .0.reason)]
    Refused(Denial),
    /// The rules say yes, and the network does not.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Box<Denial>> for DialError {
    fn from(denial: Box<Denial>) -> Self {
        Self::Refused(*denial)
    }
}

/// What a connection is for, which decides how an upstream proxy is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Any bytes.
    Tunnel,
    /// Plain HTTP requests, which an upstream proxy takes itself: many allow no tunnel to port 80.
    Requests,
}

impl Proxy {
    /// Connects to an allowed host. A routed host is refused, since raw bytes would bypass its policy.
    pub(crate) async fn dial(&self, rules: &NetRules, host: &str, port: u16) -> Result<TcpStream, DialError> {
        let to = endpoint(host, port)?;
        match rules.route_for(&to) {
            Some(route) => Err(DialError::Refused(only_through(&to, route.name()))),
            None => self.connect(rules, &to, Purpose::Tunnel).await,
        }
    }

    /// Connects to an allowed or a routed host; the caller answers for the route.
    pub(super) async fn connect(
        &self,
        rules: &NetRules,
        to: &Endpoint,
        purpose: Purpose,
    ) -> Result<TcpStream, DialError> {
        let rule = rules.rule_for(to)?;
        let attempt = async {
            let Some(hop) = self.corporate.hop(to, purpose == Purpose::Requests) else {
                let addresses = rules.vet(to, rule, &resolve(rules, to).await?)?;
                return Ok(race(addresses, to.port).await?);
            };
            if let Ok(Ok(addresses)) = timeout(COURTESY_LOOKUP, resolve(rules, to)).await {
                rules.vet(to, rule, &addresses)?;
            }
            Ok::<_, DialError>(match purpose {
                Purpose::Tunnel => hop.tunnel(to).await?,
                Purpose::Requests => hop.connect().await?,
            })
        };
        let stream = timeout(CONNECT_TIMEOUT, attempt).await.map_err(io::Error::from)??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

async fn resolve(rules: &NetRules, to: &Endpoint) -> io::Result<Vec<IpAddr>> {
    match rules.known_addresses(&to.host) {
        Some(known) => Ok(known),
        None => Ok(lookup_host((to.host.to_string(), to.port)).await?.map(|address| address.ip()).collect()),
    }
}

/// The first of the addresses to answer.
async fn race(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::new(io::ErrorKind::NotFound, "the name has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(SocketAddr::new(address, port)));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(None) => return Err(failure),
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            },
            Err(_) => {}
        }
    }
}
