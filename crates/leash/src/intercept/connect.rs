//! `connect`, `bind` and `listen`.
//!
//! A host's socket is a way out of the sandbox, so an allowed `connect` continues only where the kernel would refuse
//! every other address. Otherwise the supervisor makes it, on a copy of the socket and its own copy of the address.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use envelope_types::{Denial, DenialKind};
use rustix::fs::OFlags;

use super::caller::Caller;
use super::peer::{Address, Peer, Way, address_of};
use super::resolve::Lookup;
use super::{Answer, Halt, Interceptor};
use crate::network::Destination;
use crate::sandbox::{SOCKET_PATHS, UDP};
use crate::sys::{self, Reply};
use crate::{procfs, proxy};

pub(super) fn reply(result: io::Result<i64>) -> Reply {
    result.map_or_else(|error| Reply::Fail(error.raw_os_error().unwrap_or(libc::ETIMEDOUT)), Reply::Return)
}

impl Interceptor {
    pub(super) fn connect(&self, caller: &Caller) -> Answer {
        let (kernel, isolated) = (&self.context.kernel, self.context.view.is_isolated());
        let descriptor = caller.arguments[0] as i32;
        let socket = kernel.borrows.then(|| caller.borrow(descriptor)).transpose()?;
        let protocol = self.adopt(caller, None)?;
        let mut address = Address::read(caller, caller.arguments[1], caller.arguments[2])?;
        let mut file = None;
        let is_open_to_command = match (address.peer(false), protocol) {
            (Peer::Inet(to), Some(protocol)) => match self.judge_inet(caller, protocol, to)? {
                Way::Direct => isolated,
                Way::Bridge(destination) => return self.bridge(caller, socket, to, destination),
            },
            (Peer::Inet(_), None) => return Err(Halt::Fail(libc::EINVAL)),
            (Peer::Abstract(name), _) => self.judge_abstract(caller, name)?.is_open_to_command,
            (Peer::Path(path), _) => {
                let endpoint = self.judge_path(caller, path)?;
                file = endpoint.file;
                endpoint.is_open_to_command
            }
            // Only the kernel itself may be a routing socket's peer.
            (Peer::Other, _)
                if address.family() == libc::AF_NETLINK && address.0.iter().skip(4).any(|&byte| byte != 0) =>
            {
                return Err(Halt::Fail(libc::EPERM));
            }
            (Peer::Other, _) => true,
        };
        let is_sealed = kernel.abi >= if isolated { SOCKET_PATHS } else { UDP };
        let Some(socket) = socket.filter(|_| !(is_sealed && is_open_to_command)) else { return Ok(Reply::Continue) };
        if let Some(file) = &file {
            address.0.splice(2.., address_of(file).into_bytes());
        }
        // The copy must be the socket that was judged, and the caller still the thread that it was taken from.
        if !self.listener.is_waiting(caller.id) || protocol.is_some_and(|judged| protocol_of(&socket) != Some(judged)) {
            return Err(Halt::Fail(libc::EBADF));
        }
        self.make_call(caller, socket, move |socket| {
            let _pinned = file;
            sys::connect(socket.as_fd(), &address.0).map(|()| 0)
        })
    }

    /// Makes a call on a command's socket. One that may wait gets a thread, since its peer may be waiting for this one.
    pub(super) fn make_call(
        &self,
        caller: &Caller,
        socket: OwnedFd,
        call: impl FnOnce(&OwnedFd) -> io::Result<i64> + Send + 'static,
    ) -> Answer {
        if rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
            return Ok(reply(call(&socket)));
        }
        let (listener, id) = (self.listener.clone(), caller.id);
        std::thread::Builder::new().name("leash-connect".into()).spawn(move || {
            let result = call(&socket);
            drop(socket);
            listener.reply(id, reply(result));
        })?;
        Err(Halt::Later)
    }

    /// Connects outside first, so that the program gets the real error, then joins its socket to that connection.
    fn bridge(&self, caller: &Caller, socket: Option<OwnedFd>, spelled: SocketAddr, to: Destination) -> Answer {
        if socket.is_none() && self.context.view.is_isolated() {
            let reason = "It is allowed, but this machine refuses pidfd_getfd, so only the proxy can reach it.";
            self.record(caller, Denial::new(DenialKind::Net, spelled.to_string(), reason));
            return Err(Halt::Fail(libc::EACCES));
        }
        let near: IpAddr = match spelled.ip() {
            IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            ip if ip.to_canonical().is_ipv4() => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
            _ => Ipv6Addr::LOCALHOST.into(),
        };
        let (listener, connections, id, descriptor) =
            (self.listener.clone(), self.context.connections.clone(), caller.id, caller.arguments[0] as i32);
        let info = procfs::read(caller.thread, &format!("fdinfo/{descriptor}")).unwrap_or_default();
        let flags = procfs::field(&info, "flags").and_then(|flags| i32::from_str_radix(flags, 8).ok()).unwrap_or(0);

        self.context.connections.dial(to, caller.program(), async move |outside| {
            let joined = async {
                let outside = outside?;
                let Some(socket) = socket else {
                    // With no copy of the command's socket, the connection takes its place.
                    let outside = outside.into_std()?;
                    outside.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
                    return listener
                        .install(id, &outside.into(), Some(descriptor), flags & libc::O_CLOEXEC != 0)
                        .map(|_| None);
                };
                Ok(Some((connections.meet(socket, near).await?, outside)))
            };
            match joined.await {
                Ok(ends) => {
                    listener.reply(id, Reply::Return(0));
                    if let Some((inside, outside)) = ends {
                        proxy::relay(inside, outside).await;
                    }
                }
                Err(error) => listener.reply(id, Reply::Fail(error.raw_os_error().unwrap_or(libc::EHOSTUNREACH))),
            }
        });
        Err(Halt::Later)
    }

    pub(super) fn bind(&self, caller: &Caller) -> Answer {
        self.adopt(caller, None)?;
        if let Peer::Path(path) = Address::read(caller, caller.arguments[1], caller.arguments[2])?.peer(false)
            && let Some(place) = self.resolve(caller, libc::AT_FDCWD, path, Lookup::ENTRY)?
        {
            self.create(caller, &place).map_err(|halt| {
                if matches!(halt, Halt::Fail(libc::EEXIST)) { Halt::Fail(libc::EADDRINUSE) } else { halt }
            })?;
        }
        Ok(Reply::Continue)
    }

    /// On the host's network, a server that listens on every address would be open to other machines.
    pub(super) fn listen(&self, caller: &Caller) -> Answer {
        if self.adopt(caller, None)?.is_some() && self.context.kernel.borrows {
            _ = sys::keep_to_loopback(caller.borrow(caller.arguments[0] as i32)?.as_fd());
        }
        Ok(Reply::Continue)
    }
}

pub(super) fn protocol_of(socket: &OwnedFd) -> Option<crate::network::Protocol> {
    use rustix::net::ipproto;
    match rustix::net::sockopt::socket_protocol(socket).ok()?? {
        ipproto::TCP => Some(crate::network::Protocol::Tcp),
        ipproto::UDP => Some(crate::network::Protocol::Udp),
        _ => None,
    }
}
