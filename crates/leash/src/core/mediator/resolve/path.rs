//! From a path as a program spelled it to the one real name that the grant can judge.

use std::borrow::Cow;
use std::os::fd::OwnedFd;

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::{alias, deep, process};
use crate::core::fs::{self, below, parent_of};
use crate::core::mediator::caller::EarlyError;
use crate::core::mediator::decode::{Last, RawPath};
use crate::core::mediator::operation::{Ending, Location, Status};
use crate::core::mediator::request::Request;

/// The kernel's own limit.
const MAX_LINKS: u8 = 40;

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}

/// Removes the last component, but nothing of the first `floor` bytes.
fn pop(path: &mut Vec<u8>, floor: usize) {
    path.truncate(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0).max(floor));
}

fn is_link(status: Result<Status, Errno>) -> bool {
    status.is_ok_and(|status| FileType::from_raw_mode(status.mode) == FileType::Symlink)
}

fn ending_of(text: &[u8]) -> Ending {
    match text.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()) {
        Some(b".") | None => Ending::Dot,
        Some(b"..") => Ending::DotDot,
        _ if text.ends_with(b"/") => Ending::Slash,
        _ => Ending::Name,
    }
}

/// With the file's folder pinned, for a call on the name.
pub(super) fn entry(request: &Request, spelling: &RawPath) -> Result<Location, EarlyError> {
    let mut location = locate(request, spelling)?;
    location.parent = request.tree.enter_parent(&location.path);
    Ok(location)
}

/// With the file itself pinned.
pub(super) fn file(request: &Request, spelling: &RawPath) -> Result<Location, EarlyError> {
    let mut location = locate(request, spelling)?;
    if location.file.is_err() {
        let open = |_| request.tree.open_inside(&location.path, OFlags::PATH | OFlags::NOFOLLOW);
        location.file = location.status.and_then(open);
    }
    Ok(location)
}

pub(super) fn locate(request: &Request, spelling: &RawPath) -> Result<Location, EarlyError> {
    let mut location = as_spelled(request, spelling)?;
    if let Some(path) = alias::respell(request, &location.path, None)? {
        if location.file.is_err() && location.status.err() != Some(Errno::NOTDIR) {
            location.status = request.tree.status(&path);
        }
        location.path = path;
    }
    Ok(location)
}

fn as_spelled(request: &Request, spelling: &RawPath) -> Result<Location, EarlyError> {
    let Request { caller, features, .. } = request;
    let text = &spelling.text[..];
    if text.is_empty() {
        let file = caller.open_file(spelling.start, features.pidfd_getfd)?;
        if spelling.last == Last::OpenFile
            && features.pidfd_getfd
            && rustix::fs::fcntl_getfl(&file)?.contains(OFlags::PATH)
        {
            return Err(Errno::BADF.into());
        }
        return of_open_file(request, file);
    } else if text.starts_with(b"/") && spelling.resolve & libc::RESOLVE_IN_ROOT == 0 {
        return if spelling.resolve & libc::RESOLVE_BENEATH == 0 {
            from(request, vec![], spelling)
        } else {
            Err(Errno::XDEV.into())
        };
    }
    let link = match caller.name_of(spelling.start) {
        Err(EarlyError::Fail(Errno::NAMETOOLONG)) => {
            deep::name_of(request.tree, &caller.open_file(spelling.start, false)?)?
        }
        link => link?,
    };
    if named(request, &link).ok_or(Errno::NOTDIR)?.len() == link.len() {
        let found = from(request, folder(link), spelling);
        if !matches!(found, Err(EarlyError::Fail(Errno::ACCESS)) | Ok(Location { status: Err(Errno::ACCESS), .. })) {
            return found;
        }
    }
    // The start has been removed, or a folder above it is closed. The kernel asks neither.
    from(request, anchor(request, caller.open_file(spelling.start, false)?)?, spelling)
}

/// Makes a folder reachable under its name for the rest of this call. A removed one keeps the mark in its name.
fn anchor(request: &Request, start: OwnedFd) -> Result<Vec<u8>, EarlyError> {
    let link = deep::name_of(request.tree, &start)?;
    if named(request, &link).is_none() || !FileType::from_raw_mode(rustix::fs::fstat(&start)?.st_mode).is_dir() {
        return Err(Errno::NOTDIR.into());
    }
    let path = folder(link);
    request.tree.anchor(path.clone(), start);
    Ok(path)
}

/// A path to append names to, so that the root is empty.
fn folder(mut path: Vec<u8>) -> Vec<u8> {
    path.pop_if(|byte| *byte == b'/');
    path
}

fn from(request: &Request, mut path: Vec<u8>, spelling: &RawPath) -> Result<Location, EarlyError> {
    let (tree, mut ending) = (request.tree, ending_of(&spelling.text));
    let follow = match spelling.last {
        Last::Entry => matches!(ending, Ending::Dot | Ending::DotDot),
        Last::Link => ending != Ending::Name,
        Last::Target | Last::OpenFile => true,
    };
    let start = path.len();
    let (mut count, mut climbs) = (0, false);
    for name in components(&spelling.text) {
        (count, climbs) = (count + 1, climbs || name == b"..");
        path.push(b'/');
        path.extend_from_slice(name);
    }
    // Most paths hold no link, and one look shows that.
    let mut status = match count {
        _ if climbs || path.is_empty() => Err(Errno::LOOP),
        0 | 1 => tree.status(&path),
        _ => tree.open(&path, OFlags::PATH | OFlags::NOFOLLOW).and_then(rustix::fs::fstat).map(Status::from),
    };
    let (mut location, mut link) = (None, None);
    if status.is_err_and(|error| error != Errno::NOENT) || (follow && is_link(status)) {
        path.truncate(start);
        location = walk(request, spelling, &mut path, follow, (&mut ending, &mut link))?;
        path.extend(path.is_empty().then_some(b'/'));
        status = tree.status(&path);
    }
    if matches!(ending, Ending::Dot) && location.is_none() {
        status = status.and_then(|_| tree.status(&[&path[..], b"/."].concat()));
    }
    deep::remember(tree, &path);
    let mut location = Location { ending, link, ..location.unwrap_or_else(|| Location::new(path, status)) };
    if ending != Ending::Name && location.kind().is_ok_and(|kind| !kind.is_dir()) {
        (location.status, location.file) = (Err(Errno::NOTDIR), Err(Errno::NOTDIR));
    }
    Ok(location)
}

/// Follows a spelling from the folder `path`, a component at a time. It gives a location if it ends in a jump to an open
/// file, which may have no path.
fn walk(
    request: &Request,
    spelling: &RawPath,
    path: &mut Vec<u8>,
    follow: bool,
    (ending, link): (&mut Ending, &mut Option<Vec<u8>>),
) -> Result<Option<Location>, EarlyError> {
    let tree = request.tree;
    let (start, forbids) = (path.clone(), |flags| spelling.resolve & flags != 0);
    let root = if forbids(libc::RESOLVE_IN_ROOT) { start.len() } else { 0 };
    let mut pending: Vec<Cow<[u8]>> = components(&spelling.text).rev().map(Cow::from).collect();
    let mut links = 0;
    while let Some(name) = pending.pop() {
        if *name == *b".." {
            tree.status(&[&path[..], b"/."].concat())?;
            pop(path, root);
            if forbids(libc::RESOLVE_BENEATH) && below(&start, path).is_none() {
                return Err(Errno::XDEV.into());
            }
            continue;
        }
        path.push(b'/');
        path.extend_from_slice(&name);
        let is_last = pending.is_empty();
        let innermost = |line| request.caller.status(line).rsplit('\t').next().unwrap_or_default();
        let target = match &path[..] {
            _ if is_last && !follow => break,
            b"/proc/self" => innermost("NStgid").into(),
            b"/proc/thread-self" => format!("{}/task/{}", innermost("NStgid"), innermost("NSpid")).into_bytes(),
            _ => match tree.read_link(path) {
                Ok(target) => target,
                Err(Errno::INVAL) => continue,
                // The kernel can follow such a link, and cannot tell its text.
                Err(Errno::NAMETOOLONG) if process::about(path).is_some() && is_link(tree.status(path)) => vec![],
                Err(Errno::NOENT | Errno::ACCESS) if is_last => break,
                Err(error) => return Err(error.into()),
            },
        };
        links += 1;
        let process = process::about(path);
        let stops_jumps =
            process.is_some() && forbids(libc::RESOLVE_NO_MAGICLINKS | libc::RESOLVE_BENEATH | libc::RESOLVE_IN_ROOT);
        if links > MAX_LINKS || forbids(libc::RESOLVE_NO_SYMLINKS) || stops_jumps {
            return Err(Errno::LOOP.into());
        } else if forbids(libc::RESOLVE_BENEATH) && target.starts_with(b"/") {
            return Err(Errno::XDEV.into());
        }
        let respelled = alias::respell(request, path, None)?;
        let folder_of_link = tree.view.on_host(parent_of(respelled.as_ref().unwrap_or(path)));
        if request.plan.rules.hides(&folder_of_link) {
            return Err(EarlyError::HiddenLink(respelled.unwrap_or_else(|| path.clone())));
        }
        match process {
            // The supervisor could follow links that the command may not.
            Some(pid) if !process::is_own(request, pid) => return Err(Errno::ACCESS.into()),
            Some(_) if is_last => return Ok(Some(of_open_file(request, tree.jump(path)?)?)),
            Some(_) if named(request, &target).is_some_and(|name| name.len() == target.len()) => *path = folder(target),
            Some(_) => *path = anchor(request, tree.jump(path)?)?,
            None => {
                if is_last && *ending == Ending::Name {
                    *ending = ending_of(&target);
                    link.get_or_insert_with(|| path.clone());
                }
                if target.starts_with(b"/") {
                    path.truncate(root)
                } else {
                    pop(path, root)
                }
                pending.extend(components(&target).rev().map(|name| Cow::from(name.to_vec())));
            }
        }
    }
    Ok(None)
}

/// The name is asked of the supervisor's own descriptor, which the command cannot exchange for another.
fn of_open_file(request: &Request, file: OwnedFd) -> Result<Location, EarlyError> {
    let (tree, stat) = (request.tree, rustix::fs::fstat(&file)?);
    let link = deep::name_of(tree, &file)?;
    let path = named(request, &link).unwrap_or_default().to_vec();
    let is_unlinked = !path.is_empty() && path != link;
    let status = Status::from(stat);
    let is_elsewhere = |found: Status| (found.device, found.inode) != (status.device, status.inode);
    let is_foreign =
        tree.view.covering(&path).is_some() && stat.st_nlink > 0 && tree.status(&path).map_or(true, is_elsewhere);
    Ok(Location { file: Ok(file), is_foreign, is_unlinked, ..Location::new(path, Ok(status)) })
}

/// The path in the text of a link in `/proc`, unless the file has none.
fn named<'a>(request: &Request, text: &'a [u8]) -> Option<&'a [u8]> {
    let is_gone = || request.tree.status(text).err() == Some(Errno::NOENT);
    (text.starts_with(b"/") && !fs::is_memfd(text)).then(|| fs::undeleted(text, is_gone))
}
