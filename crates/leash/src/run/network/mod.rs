//! A sandbox's ways in and out: the proxy, bridges and published ports.

pub(super) mod bridges;
mod connections;
pub(super) mod dns;
mod later;
mod loopback;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};

use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use crate::core::sockets::Sockets;
use crate::error::{During, Error};
use crate::host::Host;
use crate::lock;
use crate::net::proxy::{self, Proxy};
use crate::sys::Namespaces;
pub(crate) use connections::Connections;
pub(crate) use later::LaterHosts;

const BACKLOG: i32 = 1024;

#[derive(Debug)]
pub(crate) struct Network {
    pub(super) sockets: Arc<Sockets>,
    proxy: Arc<Proxy>,
    /// The task that serves each published port, which ends when it is dropped.
    published: Mutex<BTreeMap<u16, JoinSet<()>>>,
    /// By keeper, the commands whose sockets are closed to the others, with their proxy ports.
    private: Mutex<BTreeMap<i32, Option<u16>>>,
}

impl Network {
    pub(crate) fn new(host: &Host, namespaces: Option<Namespaces>) -> Self {
        Self {
            sockets: Sockets::new(namespaces),
            proxy: Arc::new(Proxy::new(host.vars())),
            published: Mutex::default(),
            private: Mutex::default(),
        }
    }

    /// A TCP socket on the network that commands see.
    fn socket(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = self.sockets.make(family, SocketType::STREAM, 0)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }

    /// Listens there on a free loopback port.
    fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.socket(address)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, BACKLOG)?;
        TcpListener::from_std(socket.into())
    }

    /// Makes the published ports these. Without a network namespace, a command's server is on the host's loopback already.
    fn publish(self: &Arc<Self>, ports: &[u16]) -> Result<(), Error> {
        let mut published = lock(&self.published);
        published.retain(|port, _| ports.contains(port));
        for &port in ports.iter().filter(|_| self.sockets.namespaces.is_some()) {
            if published.contains_key(&port) {
                continue;
            }
            let bind = |address: SocketAddr| {
                let listener = std::net::TcpListener::bind(address)?;
                listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener))
            };
            let first = bind((Ipv4Addr::LOCALHOST, port).into())
                .during(&format!("publish port {port} on the host's loopback"))?;
            // A browser tries both addresses of `localhost`, and a machine may lack the second.
            let listeners = [first].into_iter().chain(bind((Ipv6Addr::LOCALHOST, port).into()).ok());
            published.insert(port, listeners.map(|listener| forward(Arc::downgrade(self), listener, port)).collect());
        }
        Ok(())
    }

    async fn connect_inside(&self, port: u16) -> Option<TcpStream> {
        for address in [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()] {
            if let Ok(stream) = TcpSocket::from_std_stream(self.socket(address).ok()?.into()).connect(address).await {
                return Some(stream);
            }
        }
        None
    }
}

async fn forward(network: Weak<Network>, listener: TcpListener, port: u16) {
    let mut relays = JoinSet::new();
    loop {
        let Ok((outside, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            continue;
        };
        while relays.try_join_next().is_some() {}
        let network = network.clone();
        relays.spawn(async move {
            let inside = async { network.upgrade()?.connect_inside(port).await };
            if let Some(inside) = inside.await {
                proxy::relay(outside, inside).await;
            }
        });
    }
}
