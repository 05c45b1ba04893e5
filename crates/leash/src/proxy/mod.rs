//! The proxy through which commands reach hosts by name: HTTP, CONNECT and SOCKS5 on one port.
//!
//! It runs in the supervisor, outside the sandbox. [`dial`] is the only place where it opens a connection, so every
//! protocol gets the same decision.

mod corporate;
mod dial;
mod environment;
mod headers;
mod http;
mod relay;
mod routed;
mod socks;
mod tasks;
#[cfg(test)]
mod tests;
mod tls;
pub(crate) mod upstream;

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use envelope_types::Denial;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use self::corporate::Corporate;
pub(crate) use self::dial::DialError;
pub(crate) use self::environment::{TRUST_VARIABLES, environment, java_options};
pub(crate) use self::relay::relay;
use self::tasks::Tasks;
use self::tls::Tls;
use self::upstream::Upstream;
use crate::net::NetRules;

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

    fn record(&self, mut denial: Denial) {
        denial.program = denial.program.or_else(|| self.client.program.clone());
        self.caller.refused(denial);
    }
}
