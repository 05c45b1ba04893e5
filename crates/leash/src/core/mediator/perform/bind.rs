//! Binding a Unix socket to a path, which creates a file.

use std::os::fd::AsFd;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::sockets;
use crate::core::fs::parent_of;
use crate::core::mediator::caller::EarlyError;
use crate::core::mediator::decode::Address;
use crate::core::mediator::operation::{Ending, Location, Socket};
use crate::core::mediator::request::Request;
use crate::core::sys;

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

pub(super) fn bind(request: &Request, socket: &Socket, address: &Address, file: &Location) -> Result<(), EarlyError> {
    let Request { caller, tree, mediator, .. } = request;
    let features = request.features;
    if file.ending != Ending::Name {
        return Err(file.status.map_or_else(|error| error, |_| Errno::ADDRINUSE).into());
    }
    let (folder, path) = spell(file, address.unix().ok_or(Errno::INVAL)?);
    let (folder, address) = (tree.open_inside(folder, OFlags::PATH)?, [&address.0[..2], path].concat());
    let ours = sockets::copy(request, socket)?;
    let (mask, root) = (caller.umask()?, mediator.sockets.namespaces.as_ref().zip(tree.root()?));
    let root = root.map(|(namespaces, folder)| sys::Root { namespaces, folder, privileges: features.privileges });
    Ok(request
        .mediator
        .credentials
        .as_caller(caller, || sys::bind(ours.as_fd(), &address, mask, folder.as_fd(), root))?)
}
