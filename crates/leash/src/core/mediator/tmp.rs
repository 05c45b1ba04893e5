//! Lets commands use the host's `/tmp` where they have none of their own: new names, and what they have made.
//!
//! The grant's rules cannot say that, so each call that names such a path gets a [`Claim`] between the second step and
//! the third. Landlock keeps `/tmp` closed, so only the supervisor can carry such a call out.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{CWD, FileType, FlockOperation, OFlags, RenameFlags};
use rustix::io::Errno;

use super::decode::New;
use super::ledger::{Identity, Ledger, TMP, top_of};
use super::operation::{Location, Operation, Peer, Status};
use super::repo_lock::RepoLock;
use super::tree::Tree;
use crate::core::fs;
use crate::core::fs::below;
use crate::core::rules::{Effect, Rules};
use crate::core::sync::lock;
use crate::core::sys::Reply;

/// Programs that go on using a removed file do so at once, so old ones can be forgotten.
const MAX_NAMELESS: usize = 1 << 16;

pub(crate) struct SharedTmp {
    ledger: Ledger,
    /// Held from the look at a name until the ledger has it, so that another command never finds it unlisted.
    lock: OwnedFd,
    /// The same between this command's threads, which share that descriptor.
    alone: Mutex<()>,
    /// This command's files that have lost their name, or never had one.
    nameless: Mutex<HashSet<Identity>>,
}

/// What one call may use in `/tmp`.
#[derive(Default)]
pub(super) struct Claim<'a> {
    /// Those of its paths that are the commands' own, or free for it to take.
    pub(super) paths: Vec<Vec<u8>>,
    /// The name at the top that it would fill.
    fills: Option<Vec<u8>>,
    is_new: bool,
    /// The files that would lose a name, and whether the ledger can forget each.
    removes: Vec<(Identity, bool)>,
    held: Option<(&'a SharedTmp, RepoLock<'a>, MutexGuard<'a, ()>)>,
}

/// What a call does with a name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Existing,
    Fill,
    Remove,
    /// A link at the top would lead a host's program that writes there to any file.
    FillWithLink,
}

/// Whose a path is, by its name at the top.
enum Ownership {
    Own,
    Free,
    Others,
}

impl SharedTmp {
    /// Nothing where a file in `/tmp` could not be told from a later one with the same name. `/tmp` then stays closed.
    pub(crate) fn open(provided: &Path) -> io::Result<Option<Self>> {
        if !fs::open_direct(Path::new(TMP), OFlags::PATH).is_ok_and(|folder| Identity::at(folder, b"").is_ok()) {
            return Ok(None);
        }
        let ledger = Ledger::open(provided)
            .or_else(|_| fs::create_private_dir(&Ledger::folder(provided)).and_then(|()| Ledger::open(provided)))?;
        let lock = std::fs::File::create(provided.with_file_name("tmp-lock"))?.into();
        Ok(Some(Self { ledger, lock, alone: Mutex::default(), nameless: Mutex::default() }))
    }

    /// Also pins what is claimed, and makes a call that takes a free name fail if someone else has been quicker.
    pub(super) fn claim(&self, operation: &mut Operation, tree: &Tree, rules: &Rules) -> Result<Claim<'_>, Errno> {
        let mut claim = Claim::default();
        let is_open = matches!(operation, Operation::Open(..));
        let is_unnamed = matches!(operation, Operation::Open(_, how) if how.has(libc::O_TMPFILE));
        let only_reads = match operation {
            Operation::Open(_, how) => !how.writes() && !how.creates(),
            _ => matches!(operation, Operation::Execute(_)),
        };
        let effect = if only_reads { Effect::Read } else { Effect::Write };
        let mut closed = Vec::new();
        for (file, usage) in uses(operation).into_iter().flatten() {
            let is_tmp_itself = is_unnamed && file.path == TMP.as_bytes();
            if !(is_tmp_itself || top_of(&file.path).is_some()) || rules.covers(file.as_path(), effect) {
                continue;
            }
            if claim.held.is_none() {
                let alone = lock(&self.alone);
                claim.held = Some((self, RepoLock::take(&self.lock, FlockOperation::LockExclusive)?, alone));
            }
            let is_top = top_of(&file.path) == Some(&file.path);
            let ownership = match usage {
                Use::FillWithLink if is_top => Ownership::Others,
                _ => self.ownership(tree, file, is_open),
            };
            match ownership {
                _ if is_tmp_itself => {}
                Ownership::Free if is_top && usage == Use::Fill => {
                    (claim.is_new, file.status) = (true, Err(Errno::NOENT));
                    claim.fills = Some(file.path.clone());
                }
                Ownership::Own if !is_open && usage != Use::Existing => {
                    claim.removes.extend(name_to_lose(&file.path, is_top));
                    if is_top && usage == Use::Fill {
                        claim.fills = Some(file.path.clone());
                    }
                }
                Ownership::Own => {}
                Ownership::Free | Ownership::Others => {
                    closed.push(file.path.clone());
                    continue;
                }
            }
            claim.paths.push(file.path.clone());
        }
        // A removed file keeps its old path, which may be the host's by now. One end must not vouch for the other.
        claim.paths.retain(|claimed| closed.iter().all(|path| below(claimed, path).is_none()));
        match operation {
            Operation::Open(_, how) if claim.is_new => how.flags |= libc::O_EXCL,
            // The pinned file is opened through a link in `/proc`.
            Operation::Open(file, how) if !claim.paths.is_empty() && file.file.is_ok() => {
                how.flags &= !libc::O_NOFOLLOW
            }
            Operation::Rename(rename) if claim.is_new => rename.flags |= RenameFlags::NOREPLACE,
            _ => {}
        }
        Ok(claim)
    }

    /// With `pins`, an open will reach what was looked at here, even if the host gives the name to another file.
    fn ownership(&self, tree: &Tree, file: &mut Location, pins: bool) -> Ownership {
        if let Ok(open) = &file.file
            && !is_at(tree, file)
        {
            // It is reached by a descriptor and has lost its name. It may be a file of the host's that once had that name.
            let is_own = Identity::at(open, b"").is_ok_and(|open| lock(&self.nameless).contains(&open));
            return if is_own { Ownership::Own } else { Ownership::Others };
        }
        let (top, pins) = (top_of(&file.path).unwrap_or(&file.path), pins && file.file.is_err());
        let is_top = top == file.path;
        let parent = (pins && !is_top).then(|| tree.enter_parent(&file.path));
        let pinned = match tree.open_inside(top, OFlags::PATH | OFlags::NOFOLLOW) {
            Ok(pinned) if Identity::at(&pinned, b"").is_ok_and(|found| self.ledger.has(&found)) => pinned,
            Err(Errno::NOENT) => return Ownership::Free,
            _ => return Ownership::Others,
        };
        if let Some(parent) = parent {
            (file.parent, file.may_be_created) = (parent, true);
        } else if pins {
            (file.status, file.file) = (rustix::fs::fstat(&pinned).map(Status::from), Ok(pinned));
        }
        Ownership::Own
    }
}

impl Claim<'_> {
    pub(super) fn new_name(&self) -> Option<&[u8]> {
        self.fills.as_deref().filter(|_| self.is_new)
    }

    /// Brings the ledger up to date after the call has succeeded. A file that cannot be listed stays closed.
    pub(super) fn settle(&self, reply: Option<&Reply>) {
        let Some((shared, ..)) = &self.held else { return };
        let mut nameless = lock(&shared.nameless);
        if nameless.len() >= MAX_NAMELESS {
            nameless.clear();
        }
        for (file, is_last) in &self.removes {
            nameless.insert(file.clone());
            is_last.then(|| shared.ledger.remove(file));
        }
        let opened = if let Some(Reply::Open { file, .. }) = reply { Some(file) } else { None };
        if let Some(top) = &self.fills {
            let made = opened.map_or_else(|| Identity::at(CWD, top), |file| Identity::at(file, b""));
            _ = made.and_then(|made| shared.ledger.add(&made));
        } else if let Some(file) = opened.filter(|file| rustix::fs::fstat(file).is_ok_and(|stat| stat.st_nlink == 0))
            && !self.paths.is_empty()
        {
            nameless.extend(Identity::at(file, b""));
        }
    }
}

fn uses(operation: &mut Operation) -> [Option<(&mut Location, Use)>; 2] {
    let fill = |is_link| if is_link { Use::FillWithLink } else { Use::Fill };
    let only = |file, usage| [Some((file, usage)), None];
    match operation {
        Operation::Open(file, how) => only(file, if how.has(libc::O_CREAT) { Use::Fill } else { Use::Existing }),
        Operation::Create(file, new) => only(file, fill(matches!(new, New::Symlink(_)))),
        Operation::Bind(_, _, Some(file)) => only(file, Use::Fill),
        Operation::Remove { file, .. } => only(file, Use::Remove),
        Operation::Execute(execution) => only(&mut execution.file, Use::Existing),
        Operation::Change(file, _) | Operation::Connect(_, _, Peer::Path(file, ..)) => only(file, Use::Existing),
        Operation::Send(_, datagrams) => match datagrams.first_mut() {
            Some((_, Peer::Path(file, ..))) => only(file, Use::Existing),
            _ => [None, None],
        },
        Operation::Rename(rename) => {
            let usages = match rename.flags.contains(RenameFlags::EXCHANGE) {
                // Either end could bring a link to the top.
                true => [Use::FillWithLink; 2],
                false => [Use::Remove, fill(rename.from.is(FileType::Symlink))],
            };
            [Some((&mut rename.from, usages[0])), Some((&mut rename.to, usages[1]))]
        }
        Operation::Link { from, to } => {
            let usage = fill(from.is(FileType::Symlink));
            [Some((from, Use::Existing)), Some((to, usage))]
        }
        _ => [None, None],
    }
}

/// Whether a pinned file still has the path that it is known by.
fn is_at(tree: &Tree, file: &Location) -> bool {
    let key = |status: Status| (status.device, status.inode);
    let pinned = file.file.as_ref().ok().and_then(|open| rustix::fs::fstat(open).ok()).map(Status::from);
    pinned.is_some_and(|pinned| tree.status(&file.path).map(key) == Ok(key(pinned)))
}

fn name_to_lose(path: &[u8], is_top: bool) -> Option<(Identity, bool)> {
    let stat = rustix::fs::lstat(path).ok()?;
    let is_last = stat.st_nlink == 1 || FileType::from_raw_mode(stat.st_mode).is_dir();
    Some((Identity::at(CWD, path).ok()?, is_top && is_last))
}
