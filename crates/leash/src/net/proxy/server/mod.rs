//! The proxy's server: HTTP, CONNECT and SOCKS5 on one port.
//!
//! [`outbound`] opens every connection that leaves the sandbox, so each protocol gets the same decision. [`inside`] leads
//! back to the sandbox's own servers.

mod body;
mod corporate;
mod expect;
mod headers;
mod http;
mod http1;
mod inside;
mod no_proxy;
mod outbound;
mod route;
mod routed;
mod socks;
mod tasks;
#[cfg(test)]
mod tests;
mod tls;
mod upstream;

/// What the feature adds to [`crate::net`].
pub(crate) mod api {
    /// The `http` crate, whose requests and responses a [`Route`] handles.
    pub use hyper::http;

    pub use super::body::{Body, BodyError};
    pub use super::route::{Route, RouteFuture, RouteRequest, RouteResponse};
    pub use super::routed::admit_routed;
    pub use super::upstream::{SendError, Upstream};
}

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use envelope_types::Denial;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use self::corporate::Corporate;
use self::tasks::Tasks;
use self::tls::Tls;
use self::upstream::Upstream;
use super::{Caller, Client, DialError, dial, relay, trust_variables};
use crate::net::host::{Endpoint, Host};
use crate::net::rules::endpoint;
use crate::net::{HostRule, NetRules};

/// How long a client may take to say what it wants.
const PATIENCE: Duration = Duration::from_secs(20);
/// One command's open connections. Further ones wait in the listener's queue.
const MAX_CONNECTIONS: usize = 2048;
/// The pause after `accept` fails, which it does while the supervisor is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// What the commands of one sandbox share: the way out, the roots and the certificate authority.
pub(crate) struct Proxy {
    corporate: Corporate,
    tls: Tls,
    patience: Duration,
}

impl Proxy {
    /// Reads a few variables and nothing else; roots and keys are made on first use.
    pub(crate) fn new(host_env: &[(OsString, OsString)]) -> Self {
        Self { corporate: Corporate::new(host_env), tls: Tls::new(host_env), patience: PATIENCE }
    }

    /// Serves one command. It never returns; dropping it ends all its connections.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener, rules: Arc<NetRules>, caller: Arc<dyn Caller>) {
        let (tasks, _owner) = Tasks::owned();
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let (mut upstream, granted) = (None, Arc::default());
        while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
            let Ok((stream, peer)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let Some(client) = stream.local_addr().ok().and_then(|local| caller.admit(peer, local)) else { continue };
            let upstream = upstream.get_or_insert_with(|| Upstream::with(self.clone(), rules.clone(), tasks.clone()));
            let visit = Visit {
                proxy: self.clone(),
                rules: rules.clone(),
                upstream: upstream.clone(),
                granted: Arc::clone(&granted),
                tasks: tasks.clone(),
                caller: caller.clone(),
                client,
                peer,
                _slot: slot,
            };
            // A connection's failure concerns its client alone, who sees it close.
            tasks.spawn(async move { drop(Arc::new(visit).serve(stream).await) });
        }
    }

    /// The host's roots and this sandbox's authority as PEM, or `None` if no host is routed.
    pub(crate) fn trust_bundle(&self, rules: &NetRules) -> io::Result<Option<Vec<u8>>> {
        rules.has_routes().then(|| self.tls.bundle()).transpose()
    }
}

impl std::fmt::Debug for Proxy {
    /// Shows nothing, since it holds credentials and a key.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Proxy").finish_non_exhaustive()
    }
}

/// One admitted connection.
struct Visit {
    proxy: Arc<Proxy>,
    rules: Arc<NetRules>,
    upstream: Upstream,
    /// A sender for each host that the owner has allowed while the command ran.
    granted: Arc<Mutex<HashMap<HostRule, Upstream>>>,
    tasks: Tasks,
    caller: Arc<dyn Caller>,
    client: Client,
    peer: SocketAddr,
    _slot: tokio::sync::OwnedSemaphorePermit,
}

impl Visit {
    async fn serve(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut first = [0];
        match self.in_time(stream.peek(&mut first)).await {
            Ok(_) if first[0] == socks::VERSION => socks::serve(self, stream).await,
            Ok(_) => http::serve(self, stream).await,
            Err(_) => {
                stream
                    .write_all(b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                    .await
            }
        }
    }

    async fn in_time<T>(&self, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::time::timeout(self.proxy.patience, step).await?
    }

    /// What the client means. One that looked a name up itself asks for the address that stands for it.
    fn meant(&self, host: &str, port: u16) -> Result<Endpoint, Box<Denial>> {
        let to = endpoint(host, port)?;
        let to = match to.host {
            Host::Address(address) => self.caller.name_for(address).map_or(Ok(to), |name| endpoint(name, port))?,
            Host::Name(_) => to,
        };
        // A policy can answer without connecting, so a denied host must not get as far as its route.
        if self.rules.route_for(&to).is_some() {
            self.rules.check_denied(&to)?;
        }
        Ok(to)
    }

    /// The sender for an endpoint outside the sandbox. This waits if the owner has to be asked.
    async fn way_to(&self, to: &Endpoint) -> Result<Upstream, Box<Denial>> {
        let Some(consent) = self.caller.consent(to, self.client.program.as_deref()) else {
            return Ok(self.upstream.clone());
        };
        let rule = consent.await?;
        let sender = |rule: &HostRule| {
            Upstream::with(self.proxy.clone(), Arc::new(self.rules.granting(rule.clone())), self.tasks.clone())
        };
        Ok(crate::lock(&self.granted).entry(rule).or_insert_with_key(sender).clone())
    }

    /// Connects a tunnel to a server of the sandbox's, or else to an allowed host.
    async fn open(&self, to: &Endpoint) -> Result<TcpStream, DialError> {
        match inside::connect(self, to).await {
            Some(server) => Ok(server?),
            None => self.proxy.dial(self.way_to(to).await?.rules(), &to.host.to_string(), to.port).await,
        }
    }

    fn record(&self, mut denial: Denial) {
        denial.program = denial.program.or_else(|| self.client.program.clone());
        self.caller.refused(&self.client, denial);
    }
}
