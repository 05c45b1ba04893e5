//! A file that also has a name outside the grant, as pnpm and uv link packages from the host's cache. A change would
//! reach that name too, so the command's name gets a copy of its own first.

use std::collections::HashMap;
use std::fs::{File, FileTimes};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::{AtFlags, FileType, OFlags};
use rustix::io::Errno;

use super::context::CallContext;
use super::secrets::rebuildable;
use crate::core::mediator::{Change, EarlyError, Location, Operation, Rename, Status};
use crate::core::rules::Need;
use crate::records::Refusal;
use crate::{access, fs, lock};

/// By device and inode, whether a file with several names has one outside.
#[derive(Default)]
pub(crate) struct HardLinks(Mutex<HashMap<(u64, u64), bool>>);

/// `announce` gets the host's path of a temporary file before it is made, since a kill would leave it behind.
pub(crate) fn separate(
    context: &CallContext,
    links: &HardLinks,
    operation: &mut Operation,
    announce: impl FnOnce(Vec<u8>),
) -> Result<(), EarlyError> {
    let file = match operation {
        _ if !context.secrets.is_empty() => return Ok(()),
        // The journal keeps a removed file by a link of its own.
        Operation::Link { from, .. }
        | Operation::Remove { file: from, .. }
        | Operation::Rename(Rename { to: from, .. }) => {
            let only = from.status.ok().filter(|status| status.links + u64::from(from.is_unlinked) <= 1);
            lock(&links.0).extend(only.map(|status| ((status.device, status.inode), false)));
            return Ok(());
        }
        Operation::Open(file, how) if how.writes() && !how.has(libc::O_CREAT | libc::O_EXCL) => file,
        // Git sets the times of the objects that a local clone shares, and installers the modes that files have.
        Operation::Change(_, Change::Times(_)) => return Ok(()),
        Operation::Change(file, Change::Mode(mode)) if file.status.is_ok_and(|it| it.mode & 0o7777 == *mode) => {
            return Ok(());
        }
        Operation::Change(file, _) => file,
        _ => return Ok(()),
    };
    let Some(status) = file.status.ok().filter(|status| status.links + u64::from(file.is_unlinked) > 1) else {
        return Ok(());
    };
    // A grant of the file alone is meant for that very file.
    if !file.is(FileType::RegularFile)
        || !context.allows(&file.path, Need::Entry)
        || !has_name_outside(context, links, file, status)
    {
        return Ok(());
    } else if file.is_unlinked {
        let refusal = Refusal::new("It has been removed here, and is the same file as one outside the grant.");
        return Err(EarlyError::Denied(refusal.of_write(&file.path).into(), Errno::ACCESS));
    }
    replace_with_copy(context, file, announce)?;
    file.status = context.tree.status(&file.path);
    file.pinned().is_some().then(|| context.request.pin(file));
    Ok(())
}

fn has_name_outside(context: &CallContext, links: &HardLinks, file: &Location, status: Status) -> bool {
    let (snapshot, path) = (context.snapshot, context.tree.view.on_host(&file.path));
    let (mut known, key) = (lock(&links.0), (status.device, status.inode));
    // Nobody relies on the links in these, and they are too large to search.
    let is_cache = |path: &[u8]| {
        rebuildable::is_rebuildable(snapshot, path) || fs::from_bytes(path).starts_with(&snapshot.spec.private.cache)
    };
    if !known.contains_key(&key) && !is_cache(&path) {
        let trees = [
            snapshot.spec.workspace.as_deref(),
            Some(&snapshot.spec.private.scratch),
            context.tree.view.tree_of(&path),
        ];
        known.extend(search(trees.into_iter().flatten().collect()));
    }
    known.get(&key).copied().unwrap_or(true)
}

/// Each file in these trees that has several names, and whether some of those are not in the trees.
fn search(mut trees: Vec<&Path>) -> impl Iterator<Item = ((u64, u64), bool)> {
    trees.sort();
    trees.dedup_by(|inner, outer| inner.starts_with(outer));
    let mut unseen = HashMap::new();
    for tree in trees {
        // A name that cannot be seen counts as one outside.
        _ = access::walk(fs::bytes(tree), |path, kind| {
            let file = kind.is_file().then(|| access::pin(path).and_then(rustix::fs::fstat).ok()).flatten();
            if let Some(file) = file.map(Status::from).filter(|file| file.links > 1) {
                let left = unseen.entry((file.device, file.inode)).or_insert(file.links);
                *left = left.saturating_sub(1);
            }
            true
        });
    }
    unseen.into_iter().map(|(file, left)| (file, left > 0))
}

fn replace_with_copy(context: &CallContext, file: &Location, announce: impl FnOnce(Vec<u8>)) -> io::Result<()> {
    let folder = context.tree.enter_parent(&file.path)?;
    let mut shared = File::from(context.tree.open_inside(&file.path, OFlags::RDONLY | OFlags::NONBLOCK)?);
    let (metadata, name) = (shared.metadata()?, format!(".leash-{:x}", RandomState::new().hash_one(0)));
    // The host has put another file there since it was judged.
    if metadata.ino() != file.status?.inode {
        return Err(Errno::BUSY.into());
    }
    announce([fs::parent_of(&context.tree.view.on_host(&file.path)), b"/", name.as_bytes()].concat());
    let mut copy = fs::create_new(&folder, &name, 0o600)?;
    let mut fill = || {
        io::copy(&mut shared, &mut copy)?;
        // Only root can give a file away.
        _ = std::os::unix::fs::fchown(&copy, Some(metadata.uid()), Some(metadata.gid()));
        copy.set_permissions(metadata.permissions())?;
        copy.set_times(FileTimes::new().set_accessed(metadata.accessed()?).set_modified(metadata.modified()?))?;
        Ok(rustix::fs::renameat(&folder, &name, &folder, file.name())?)
    };
    fill().inspect_err(|_: &io::Error| _ = rustix::fs::unlinkat(&folder, &name, AtFlags::empty()))
}
