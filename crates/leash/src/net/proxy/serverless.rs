//! The proxy of a build with no HTTP or TLS. It only makes the connections that the interceptor asks for by name.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};

use super::{Caller, DialError, dial};
use crate::net::NetRules;

#[derive(Debug)]
pub(crate) struct Proxy;

impl Proxy {
    pub(crate) fn new(_: &[(OsString, OsString)]) -> Self {
        Self
    }

    pub(crate) async fn dial(&self, rules: &NetRules, host: &str, port: u16) -> Result<TcpStream, DialError> {
        dial::direct(rules, &dial::unrouted(rules, host, port)?).await
    }

    /// Closes each connection. It holds the port all the same, so that nothing else can answer there.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener, _: Arc<NetRules>, _: Arc<dyn Caller>) {
        while listener.accept().await.is_ok() {}
        std::future::pending().await
    }

    /// No host can be routed, so there is no authority to trust.
    pub(crate) fn trust_bundle(&self, _: &NetRules) -> io::Result<Option<Vec<u8>>> {
        Ok(None)
    }
}
