//! How commands reach hosts by name. It runs in the supervisor, outside the sandbox.
//!
//! `server` has all of the HTTP and TLS. Without the feature `proxy`, `serverless.rs` takes its place.

mod dial;
mod environment;
mod relay;
#[cfg_attr(not(feature = "proxy"), path = "serverless.rs")]
pub(super) mod server;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;

use envelope_types::Denial;
use tokio::net::TcpSocket;

pub(crate) use self::dial::DialError;
pub use self::environment::is_proxy_variable;
pub(crate) use self::environment::{environment, java_options, trust_variables, wget_settings};
pub(crate) use self::relay::relay;
pub(crate) use self::server::Proxy;
use crate::net::HostRule;
use crate::net::host::Endpoint;
use crate::records::Addressee;

/// Whether this build has the server. Without it, commands get no proxy port and connect directly.
pub(crate) const HAS_SERVER: bool = cfg!(feature = "proxy");

/// The rule that the owner's yes adds, or the denial.
pub(crate) type Consent = Pin<Box<dyn Future<Output = Result<HostRule, Box<Denial>>> + Send>>;

/// The command on whose behalf a listener serves.
pub(crate) trait Caller: Send + Sync {
    /// Who is at the other end of this connection, or `None` if it is not one of the sandbox's processes.
    fn admit(&self, peer: SocketAddr, local: SocketAddr) -> Option<Client>;

    /// Takes a refusal, before the client can learn of it.
    fn refused(&self, client: &Client, denial: Denial);

    /// Asks the owner, if the endpoint is theirs to decide. `None` leaves it to the rules.
    fn consent(&self, _: &Endpoint, _program: Option<&str>) -> Option<Consent> {
        None
    }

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
    pub(crate) process: Option<Arc<Addressee>>,
}
