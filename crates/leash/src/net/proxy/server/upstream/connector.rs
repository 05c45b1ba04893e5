//! Gives the HTTP client its connections, by way of the proxy's one dialer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use crate::net::NetRules;
use crate::net::host::Host;
use crate::net::proxy::server::outbound::Purpose;
use crate::net::proxy::server::{DialError, Proxy, headers};
use crate::net::rules::endpoint;

#[derive(Clone)]
pub(super) struct Connector {
    proxy: Arc<Proxy>,
    rules: Arc<NetRules>,
    tls: Arc<OnceCell<Arc<ClientConfig>>>,
}

impl Connector {
    pub(super) fn new(proxy: Arc<Proxy>, rules: Arc<NetRules>) -> Self {
        Self { proxy, rules, tls: Arc::default() }
    }

    async fn open(self, uri: Uri) -> Result<Link, DialError> {
        let (tls, host, port) = headers::destination(&uri).ok_or(io::Error::from(io::ErrorKind::InvalidInput))?;
        let to = endpoint(host, port)?;
        if !tls {
            let stream = self.proxy.connect(&self.rules, &to, Purpose::Requests).await?;
            let to_proxy = self.proxy.corporate.hop(&to, true).is_some();
            return Ok(Link { stream: Box::pin(TokioIo::new(stream)), to_proxy });
        }
        let config =
            self.tls.get_or_try_init(|| async { self.proxy.tls.client_config(self.rules.authorities()) }).await?;
        let name = match &to.host {
            Host::Name(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
            Host::Address(address) => ServerName::from(*address),
        };
        let stream = self.proxy.connect(&self.rules, &to, Purpose::Tunnel).await?;
        let handshake =
            tokio::time::timeout(self.proxy.patience, TlsConnector::from(config.clone()).connect(name, stream));
        let stream = handshake.await.map_err(io::Error::from)?.map_err(explain)?;
        Ok(Link { stream: Box::pin(TokioIo::new(stream)), to_proxy: false })
    }
}

fn explain(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            io::Error::new(error.kind(), format!("{error}; if it has a private authority, name that in [net] ca"))
        }
        _ => error,
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Link;
    type Error = DialError;
    type Future = Pin<Box<dyn Future<Output = Result<Link, DialError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), DialError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().open(uri))
    }
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// A plain or a TLS connection.
pub(super) struct Link {
    stream: Pin<Box<dyn Stream>>,
    /// It ends at the upstream proxy, which needs absolute URLs.
    to_proxy: bool,
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.to_proxy)
    }
}

impl Read for Link {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(cx, into)
    }
}

impl Write for Link {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(cx)
    }
}
