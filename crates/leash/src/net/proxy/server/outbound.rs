//! Connections that leave the sandbox: straight to the host, or through the owner's upstream proxy.

use std::time::Duration;

use tokio::net::TcpStream;

use super::Proxy;
use crate::net::NetRules;
use crate::net::host::Endpoint;
use crate::net::proxy::dial::{self, DialError};

/// How long a look-up may take when an upstream proxy will do its own. Such networks often answer none.
const COURTESY_LOOKUP: Duration = Duration::from_secs(2);

/// What a connection is for, which decides how an upstream proxy is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Any bytes.
    Tunnel,
    /// Plain HTTP requests, which an upstream proxy takes itself: many allow no tunnel to port 80.
    Requests,
}

impl Proxy {
    /// Connects to an allowed host that has no route.
    pub(crate) async fn dial(&self, rules: &NetRules, host: &str, port: u16) -> Result<TcpStream, DialError> {
        self.connect(rules, &dial::unrouted(rules, host, port)?, Purpose::Tunnel).await
    }

    /// Connects to an allowed or a routed host; the caller answers for the route.
    pub(super) async fn connect(
        &self,
        rules: &NetRules,
        to: &Endpoint,
        purpose: Purpose,
    ) -> Result<TcpStream, DialError> {
        let Some(hop) = self.corporate.hop(to, purpose == Purpose::Requests) else {
            return dial::direct(rules, to).await;
        };
        let rule = rules.rule_for(to)?;
        let attempt = async {
            if let Ok(Ok(addresses)) = tokio::time::timeout(COURTESY_LOOKUP, dial::resolve(rules, to)).await {
                rules.vet(to, rule, &addresses)?;
            }
            Ok(match purpose {
                Purpose::Tunnel => hop.tunnel(to).await?,
                Purpose::Requests => hop.connect().await?,
            })
        };
        dial::in_time(attempt).await
    }
}
