//! The proxy through which commands reach hosts by name: HTTP, CONNECT and SOCKS5 on one port.
//!
//! It runs in the supervisor, outside the sandbox. [`dial`] is the only place where it opens a connection that leaves
//! the sandbox, so every protocol gets the same decision. [`inside`] leads back to the sandbox's own servers.

mod corporate;
mod dial;
mod environment;
mod headers;
mod http;
mod inside;
mod no_proxy;
mod relay;
pub(crate) mod routed;
mod socks;
mod tasks;
#[cfg(test)]
mod tests;
mod tls;
pub(crate) mod upstream;

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use envelope_types::Denial;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;

use self::corporate::Corporate;
pub(crate) use self::dial::DialError;
pub use self::environment::is_proxy_variable;
pub(crate) use self::environment::{TRUST_VARIABLES, environment, java_options, wget_settings};
pub(crate) use self::relay::relay;
use self::tasks::Tasks;
use self::tls::Tls;
use self::upstream::Upstream;
use crate::net::NetRules;
use crate::net::host::{Endpoint, Host};
use crate::net::rules::endpoint;

/// How long a client may take to say what it wants.
const PATIENCE: Duration = Duration::from_secs(20);
/// One command's open connections. Further ones wait in the listener's queue.
const MAX_CONNECTIONS: usize = 2048;
/// The pause after `accept` fails, which it does while the supervisor is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// The command on whose behalf a listener serves.
pub(crate) trait Caller: Send + Sync {
    /// Who is at the other end of this connection, or `None` if it is not one of the sandbox's processes.
    fn admit(&self, peer: SocketAddr, local: SocketAddr) -> Option<Client>;

    /// Takes a refusal, before the client can learn of it.
    fn refused(&self, denial: Denial);

    /// The name for which this address stands in the command's `/etc/hosts`.
    fn name_for(&self, _: IpAddr) -> Option<&str> {
        None
    }

    /// A socket on the command's network and the address to connect it to, if a server of the sandbox's is meant. An
    /// error if there is no server to refuse. `None` leaves the endpoint to the rules.
    fn own_server(&self, _: &Endpoint) -> Option<io::Result<(TcpSocket, SocketAddr)>> {
        None
    }
}

/// An admitted peer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Client {
    pub(crate) program: Option<String>,
}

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
        let mut upstream = None;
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
        match to.host {
            Host::Address(address) => self.caller.name_for(address).map_or(Ok(to), |name| endpoint(name, port)),
            Host::Name(_) => Ok(to),
        }
    }

    /// Connects a tunnel to a server of the sandbox's, or else to an allowed host.
    async fn open(&self, to: &Endpoint) -> Result<TcpStream, DialError> {
        match inside::connect(self, to).await {
            Some(server) => Ok(server?),
            None => self.proxy.dial(&self.rules, &to.host.to_string(), to.port).await,
        }
    }

    fn record(&self, mut denial: Denial) {
        denial.program = denial.program.or_else(|| self.client.program.clone());
        self.caller.refused(denial);
    }
}
