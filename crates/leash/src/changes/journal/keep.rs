//! Keeps the content of a file that was there before the command, just before it would be lost.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::book::{Book, Kept, Spot, Unkept};
use crate::access;
use crate::changes::blob_store::open_kept;
use crate::changes::class::Class;
use crate::changes::content::{Content, SMALL};
use crate::changes::state::{Inode, State};
use crate::sys;

/// Where nothing is stored, a hash tells a file that was written anew from one that was changed, for so many entries.
const HASHED: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Threat {
    Write,
    /// Of one name.
    Removal,
    /// It goes where changes are not seen, or not kept.
    Leaving,
}

/// Changes what the entries that begin with an original say of it.
fn update(book: &mut Book, inode: Inode, kept: Kept, change: impl Fn(&mut State)) {
    let Some(original) = book.originals.get_mut(&inode) else { return };
    original.kept = kept;
    for &number in &original.entries {
        book.entries[number].before.iter_mut().for_each(|before| change(Arc::make_mut(before)));
        book.dirty.push(number);
    }
}

pub(super) fn keep(book: &mut Book, at: &Spot, threat: Threat) -> Result<(), Unkept> {
    let Some((inode, original)) = at.inode.and_then(|inode| Some((inode, book.originals.get(&inode)?))) else {
        return Ok(());
    };
    let class = original.entries.iter().map(|&number| book.entries[number].class).min().unwrap_or_default();
    let is_due = original.kept == Kept::InPlace || original.kept == Kept::Linked && threat != Threat::Removal;
    if let Err(error) = if is_due { store(book, inode, &at.path, class, threat) } else { Ok(()) } {
        if book.must_keep(class) {
            return Err(Unkept { path: at.path.clone(), error });
        }
        update(book, inode, Kept::Lost(error.kind()), |state| state.is_lost = true);
    }
    book.originals.get_mut(&inode).into_iter().for_each(|original| original.is_written |= threat == Threat::Write);
    Ok(())
}

fn store(book: &mut Book, inode: Inode, path: &[u8], class: Class, threat: Threat) -> io::Result<()> {
    let Some((number, kept)) = book.originals.get(&inode).map(|original| (original.entries[0], original.kept)) else {
        return Ok(());
    };
    let (entry, may_pass_over) = (&book.entries[number], !book.must_keep(class));
    let Some(first) = entry.before.clone() else { return Ok(()) };
    let (is_index, link) = (entry.class.is_index(&entry.path), first.source.clone().filter(|_| kept == Kept::Linked));
    let file = match book.blobs.as_ref().filter(|_| link.is_some()).and_then(|blobs| open_kept(&blobs.folder, &first)) {
        Some(Content::File(file, _)) => file,
        _ if book.store.is_none()
            && !is_index
            && (number >= HASHED || class > Class::Git || first.stamp.size > SMALL) =>
        {
            return Err(Errno::NOTSUP.into());
        }
        _ => access::open(path, OFlags::RDONLY)?,
    };
    let now = State::of(&file)?;
    if now.stamp.file != first.stamp.file {
        // Someone else has removed it, and its inode's number is in use again.
        book.originals.remove(&inode);
        return Ok(());
    }
    let has_writer = sys::is_open_for_writing(file.as_fd()) == Some(true);
    let content = Content::File(file, now.stamp.size);
    // A link is enough, unless another name or an open descriptor could still change the file. Installers and local
    // clones link files that nobody writes to, so there that is risked.
    let is_shared_safely = class == Class::Rebuildable || class == Class::Git && now.mode & 0o222 == 0;
    let may_link = threat == Threat::Removal && !has_writer && (now.links == 1 || is_shared_safely);
    let (kept, source, hash) = match &mut book.blobs {
        None => (
            Kept::Lost(io::ErrorKind::Unsupported),
            None,
            Some(book.fault.map_or_else(|| content.hash(), |it| Err(it.into()))?),
        ),
        Some(blobs) => match may_link.then(|| blobs.link(class, &content, now.device).ok()).flatten() {
            Some(source) => (Kept::Linked, Some(source), None),
            None => {
                let (source, hash) = blobs.copy(class, &content, may_pass_over)?;
                link.iter().for_each(|link| blobs.release(link));
                (Kept::Copied, Some(source), Some(hash))
            }
        },
    };
    let listing = is_index.then(|| content.listing()).flatten().map(Box::new);
    book.entries[number].had_writer |= has_writer;
    update(book, inode, kept, |state| {
        (state.stamp.size, state.source, state.hash, state.listing) =
            (now.stamp.size, source.clone(), hash, listing.clone());
        state.is_lost = false;
        // The link's own time shows later whether it was written to.
        if kept == Kept::Linked && state.stamp.mtime != now.stamp.mtime {
            state.origin.get_or_insert(state.stamp.into());
            state.stamp = now.stamp;
        }
    });
    Ok(())
}

/// The file was not removed after all, and programs would notice its further link.
pub(super) fn still_there(book: &mut Book, at: &Spot) {
    let Some(inode) = at.inode.filter(|inode| book.originals.get(inode).is_some_and(|it| it.kept == Kept::Linked))
    else {
        return;
    };
    release(book, inode);
    update(book, inode, Kept::InPlace, |state| state.source = None);
}

pub(super) fn release(book: &mut Book, inode: Inode) {
    let first = book.originals.get(&inode).and_then(|original| book.entries[original.entries[0]].before.as_ref());
    if let Some((source, blobs)) = first.and_then(|first| first.source.as_ref()).zip(book.blobs.as_mut()) {
        blobs.release(source);
    }
}
