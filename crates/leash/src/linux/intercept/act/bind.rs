//! Binding a Unix socket to a path, which creates a file.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::Actor;
use crate::fs::parent_of;
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::decode::Address;
use crate::linux::intercept::operation::{Ending, Location, Socket};
use crate::linux::{procfs, sys};

/// The size of `sun_path`.
const LONGEST_PATH: usize = 108;

/// A folder, and a path from there that leads to the judged file through no link. It is the program's own where possible.
fn spell<'a>(file: &'a Location, spelled: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let names = spelled.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
    let plain: Vec<u8> = names.flat_map(|name| [b"/", name].concat()).collect();
    match file.path.strip_suffix(&plain[..]) {
        Some([]) => (b"/", spelled),
        Some(folder) if !spelled.starts_with(b"/") => (folder, spelled),
        _ if file.path.len() <= LONGEST_PATH => (b"/", &file.path),
        _ => (parent_of(&file.path), file.name()),
    }
}

pub(super) fn bind(actor: &Actor, socket: &Socket, address: &Address, file: &Location) -> Result<(), Halt> {
    let Actor { caller, tree, connections, .. } = actor;
    let can = actor.judge.can;
    if file.ending != Ending::Name {
        return Err(file.status.map_or_else(|error| error, |_| Errno::ADDRINUSE).into());
    }
    let (folder, path) = spell(file, address.unix().ok_or(Errno::INVAL)?);
    let (folder, address) = (tree.open_inside(folder, OFlags::PATH)?, [&address.0[..2], path].concat());
    let ours = if can.copies_descriptors { caller.copy(socket.descriptor)? } else { twin(actor, socket)? };
    let (mask, root) = (caller.umask()?, connections.namespaces().zip(tree.root()?));
    let root = root.map(|(namespaces, folder)| sys::Root { namespaces, folder, privileges: can.privileges });
    actor.mimic.as_caller(caller, || sys::bind(ours.as_fd(), &address, mask, folder.as_fd(), root))?;
    if !can.copies_descriptors {
        let flags = caller.flags_of(socket.descriptor)?;
        rustix::io::ioctl_fionbio(&ours, flags & libc::O_NONBLOCK != 0)?;
        connections.adopt(rustix::fs::fstat(&ours)?.st_ino, Default::default());
        actor.listener.install(caller.call.id, &ours, Some(socket.descriptor), flags & libc::O_CLOEXEC != 0)?;
    }
    Ok(())
}

/// With no copy of the command's socket to be had, a new one of its type takes its place.
fn twin(actor: &Actor, socket: &Socket) -> Result<OwnedFd, Halt> {
    let table = procfs::read(actor.caller.call.thread, "net/unix").unwrap_or_default();
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    // A socket that is bound already has its path in an eighth column.
    let row = rows.find(|row| row.len() == 7 && row[6].parse() == Ok(socket.inode)).ok_or(Errno::INVAL)?;
    let kind = SocketType::from_raw(row[4].parse().map_err(|_| Errno::INVAL)?);
    Ok(match actor.connections.namespaces() {
        Some(namespaces) => namespaces.socket(AddressFamily::UNIX, kind, 0)?,
        None => rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?,
    })
}
