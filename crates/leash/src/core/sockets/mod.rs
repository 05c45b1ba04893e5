//! Which sockets are the sandbox's own.

mod copies;
mod loose;
mod table;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::net::{AddressFamily, SocketFlags, SocketType};

use self::copies::Copies;
pub(crate) use self::loose::Lineage;
use self::loose::LooseSockets;
pub(crate) use self::table::Protocol;
use self::table::{Query, SocketTable};
use super::sync::lock;
use super::sys::Namespaces;

/// What a sandbox's commands share.
#[derive(Debug, Default)]
pub(crate) struct Sockets {
    pub(crate) namespaces: Option<Namespaces>,
    host: SocketTable,
    inside: SocketTable,
    /// By inode, the keeper of the command that has bound or connected each socket.
    owners: Mutex<HashMap<u64, i32>>,
    pub(super) copies: Arc<Copies>,
    pub(super) loose: LooseSockets,
}

impl Sockets {
    pub(crate) fn new(namespaces: Option<Namespaces>) -> Arc<Self> {
        Arc::new(Self { namespaces, ..Self::default() })
    }

    /// A socket on the network that commands see.
    pub(crate) fn make(&self, family: AddressFamily, kind: SocketType, protocol: i32) -> io::Result<OwnedFd> {
        let number = std::num::NonZero::new(protocol as u32).map(rustix::net::Protocol::from_raw);
        match &self.namespaces {
            Some(namespaces) => namespaces.socket(family, kind, protocol),
            None => Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, number)?),
        }
    }

    /// The sockets that a keeper's command can see.
    pub(crate) fn visible(&self, keeper: i32) -> Query<'_> {
        self.namespaces.as_ref().map_or_else(|| self.on_host(), |namespaces| self.inside.of(Some(namespaces), keeper))
    }

    fn on_host(&self) -> Query<'_> {
        self.host.of(None, std::process::id() as i32)
    }

    pub(crate) fn host_listens(&self, protocol: Protocol, address: SocketAddr) -> bool {
        !self.on_host().receivers(protocol, address).is_empty()
    }

    /// Whether a socket outside the sandbox is bound to this name or file.
    pub(super) fn host_has_bound(&self, name: &[u8], file: Option<&OwnedFd>) -> bool {
        let found = self.on_host().bound_to(name, file);
        !found.is_empty() && (self.namespaces.is_some() || self.owns(&found, 0).is_none())
    }

    pub(super) fn adopt(&self, inode: u64, keeper: i32) {
        lock(&self.owners).insert(inode, keeper);
    }

    /// Whether these visible sockets are the sandbox's, and if so whether they are all this keeper's command's.
    pub(crate) fn owns(&self, inodes: &[u64], keeper: i32) -> Option<bool> {
        let owners = lock(&self.owners);
        let is_ours = self.namespaces.is_some() || inodes.iter().all(|inode| owners.contains_key(inode));
        (is_ours && !inodes.is_empty()).then(|| inodes.iter().all(|inode| owners.get(inode) == Some(&keeper)))
    }

    /// Call it once a socket will neither take connections nor make another call that needs its copy.
    pub(crate) fn release(&self, inode: u64) {
        lock(&self.owners).remove(&inode);
        self.copies.release(inode);
    }

    /// Call it once a keeper's command has ended.
    pub(crate) fn release_all(&self, keeper: i32) {
        lock(&self.owners).retain(|_, owner| *owner != keeper);
        self.copies.release_all(keeper);
    }
}
