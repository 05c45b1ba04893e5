//! Binding a Unix socket to a path, which creates a file.

use std::os::fd::AsFd;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::{Actor, sockets};
use crate::fs::parent_of;
use crate::linux::intercept::caller::Halt;
use crate::linux::intercept::decode::Address;
use crate::linux::intercept::operation::{Ending, Location, Socket};
use crate::linux::sys;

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
    let ours = sockets::copy(actor, socket)?;
    let (mask, root) = (caller.umask()?, connections.namespaces().zip(tree.root()?));
    let root = root.map(|(namespaces, folder)| sys::Root { namespaces, folder, privileges: can.privileges });
    Ok(actor.mimic.as_caller(caller, || sys::bind(ours.as_fd(), &address, mask, folder.as_fd(), root))?)
}
