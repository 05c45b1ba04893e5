//! The one way out: decide, resolve once, vet the addresses, connect to one of them.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use envelope_types::Denial;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::net::NetRules;
use crate::net::host::Endpoint;
use crate::net::rules::{endpoint, only_through};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried alongside it, so that broken IPv6 costs little.
const HEAD_START: Duration = Duration::from_millis(250);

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

/// The endpoint for a connection that carries any bytes. A routed host is refused, since that would bypass its policy.
pub(super) fn unrouted(rules: &NetRules, host: &str, port: u16) -> Result<Endpoint, Box<Denial>> {
    let to = endpoint(host, port)?;
    rules.route_for(&to).map(|route| only_through(&to, &route.policy).into()).map_or(Ok(to), Err)
}

/// Connects to an allowed or a routed host, with no upstream proxy.
pub(super) async fn direct(rules: &NetRules, to: &Endpoint) -> Result<TcpStream, DialError> {
    let rule = rules.rule_for(to)?;
    in_time(async { Ok(race(rules.vet(to, rule, &resolve(rules, to).await?)?, to.port).await?) }).await
}

pub(super) async fn in_time(
    attempt: impl Future<Output = Result<TcpStream, DialError>>,
) -> Result<TcpStream, DialError> {
    let stream = timeout(CONNECT_TIMEOUT, attempt).await.map_err(io::Error::from)??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub(super) async fn resolve(rules: &NetRules, to: &Endpoint) -> io::Result<Vec<IpAddr>> {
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
