//! Noting the state in which the command has left each path, and closing the book.

use std::collections::HashMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use envelope_types::ToolEnvelope;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::book::{Book, Kept, Spot};
use super::keep::{self, Threat, keep};
use crate::access;
use crate::changes::blob_store::open_kept;
use crate::changes::class::Class;
use crate::changes::content::{Content, SMALL};
use crate::changes::contents::Contents;
use crate::changes::effect::effects;
use crate::changes::format::Entry;
use crate::changes::state::{State, file};
use crate::changes::store::{Record, Store, micros};
use crate::changes::summary::{shown, summary};
use crate::changes::timeline::{Event, Timeline};
use crate::git::refs;
use crate::text::some_of;
use crate::{fs, lock, sys};

/// A hash tells a later `touch` or an identical save from an edit. So that a build does not pay for that, an added
/// file gets one only among the first so many entries.
const HASHED: usize = 2048;
/// What an added or moved file holds is kept up to this size, for `diff` and against a later removal by the owner.
const SPARE_SIZE: u64 = 64 << 10;
/// In nanoseconds. Two writes within a tick of the file system's clock can leave one stamp.
const TICK: i64 = 20_000_000;
/// Entries are written down by so many at a time.
const BATCH: usize = 1024;

/// Settles the entries whose files nobody has open for writing, and says whether any are left.
pub(super) fn closed(book: &Mutex<Book>) -> bool {
    let mut numbers = std::mem::take(&mut lock(book).unsettled);
    numbers.sort_unstable();
    numbers.dedup();
    for number in numbers {
        // The lock keeps the command from opening the file while it is asked about.
        let book = &mut *lock(book);
        let Some(entry) = book.entries.get(number).filter(|_| book.summary.is_none()) else { continue };
        // Within a tick of its last write a file would need a hash, and by the next look it does not.
        let is_too_new = number >= HASHED && entry.touched + TICK as u64 / 1000 > micros(SystemTime::now());
        if is_too_new && entry.ended.is_none() || !settle(book, number, true, None) {
            book.unsettled.push(number);
        }
    }
    let mut book = lock(book);
    _ = book.flush();
    book.summary.is_none() && !book.unsettled.is_empty()
}

/// Ends an entry with what its path holds now, and says whether it has ended. With `is_early`, the command still runs.
/// `origin` is the file whose content an undo has put there.
pub(super) fn settle(book: &mut Book, number: usize, is_early: bool, origin: Option<&State>) -> bool {
    if book.entries[number].ended.is_some() {
        return true;
    }
    let path = book.path_of(number);
    // Opening a closed folder for a moment would show.
    let open = |flags| {
        if is_early {
            fs::open_direct(fs::from_bytes(&path), flags | OFlags::NOFOLLOW).map(File::from)
        } else {
            access::open(&path, flags)
        }
    };
    let mut now =
        match if is_early { open(OFlags::PATH) } else { access::pin(&path).map(File::from) }.and_then(State::of) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => None,
            Err(_) => return false,
            Ok(now) => Some(now),
        };
    let entry = &book.entries[number];
    if entry.before.is_none() && now.as_ref().is_some_and(State::is_folder) {
        book.entries[number].class = book.classes.of(&path, true, None);
    }
    let mut has_content = true;
    if let Some(now) = now.as_mut().filter(|now| now.is_file()) {
        let opened = std::cell::OnceCell::new();
        let content = || {
            opened
                .get_or_init(|| open(OFlags::RDONLY | OFlags::NONBLOCK).map(|it| Content::File(it, now.stamp.size)))
                .as_ref()
                .ok()
        };
        let is_closed = |file: &File| {
            sys::is_open_for_writing(file.as_fd()) == Some(false)
                && State::of(file).is_ok_and(|it| it.stamp == now.stamp)
        };
        if is_early && !matches!(content(), Some(Content::File(file, _)) if is_closed(file)) {
            return false;
        }
        (*now, has_content) = describe(book, number, now.clone(), origin, &content);
    }
    let (ended, entry) = (book.tick(), &mut book.entries[number]);
    entry.is_same = match (&entry.before, &now) {
        (Some(a), Some(b)) => {
            let has_names = !a.is_file() || a.stamp.file == b.stamp.file || a.links.max(b.links) == 1;
            has_content && has_names && a.has_shape_of(b) && a.owner == b.owner
        }
        (before, after) => before.is_none() && after.is_none(),
    };
    (entry.after, entry.ended) = (now.map(Arc::new), Some(ended));
    book.dirty.push(number);
    true
}

/// Adds what identifies a file's content, and says whether that is what its entry began with.
fn describe<'a>(
    book: &mut Book,
    number: usize,
    mut now: State,
    origin: Option<&State>,
    content: &dyn Fn() -> Option<&'a Content>,
) -> (State, bool) {
    let (entry, size) = (&book.entries[number], now.stamp.size);
    let (class, before, is_index) = (entry.class, file(&entry.before).cloned(), entry.class.is_index(&entry.path));
    // An undo that only moves a file or sets its mode must lead back to its own record, which is all that a redo reads.
    if let Some(first) = book.unwritten(&now).map(|first| &**first).or(origin) {
        (now.origin, now.hash) = (Some(first.stamp.into()), first.hash.or(origin.and_then(|it| it.hash)));
    }
    let is_recent = |time: u64, state: &State| (time as i64).saturating_mul(1000) - state.stamp.ctime < TICK;
    let has_content = before.as_ref().filter(|before| before.stamp.size == size).is_some_and(|before| {
        // A write through a mapping leaves no time on tmpfs.
        let keeps_times = || matches!(content(), Some(Content::File(file, _)) if rustix::fs::fstatfs(file).is_ok_and(|it| it.f_type as u32 != libc::TMPFS_MAGIC as u32));
        let is_unwritten = before.stamp == now.stamp && !is_recent(entry.began, before);
        if now.origin.as_deref().is_some_and(|origin| origin == before.origin.as_deref().unwrap_or(&before.stamp)) || size > SMALL && is_unwritten && keeps_times() {
            return true;
        }
        let kept = || open_kept(&book.blobs.as_ref().filter(|_| class != Class::Rebuildable)?.folder, before)?.hash().ok();
        let Some(old) = before.hash.or_else(kept) else { return before.stamp == now.stamp };
        now.hash = now.hash.or_else(|| content()?.hash().ok());
        now.hash == Some(old)
    });
    if is_index {
        now.listing = content().and_then(Content::listing).map(Box::new);
    }
    let is_listed = class == Class::Source && !has_content && size <= book.spare_room;
    let is_wanted = if before.is_some() {
        size <= SMALL
    } else {
        number < HASHED / 4 && size <= SPARE_SIZE && now.origin.is_none()
    };
    if let Some((source, hash)) =
        book.blobs.as_mut().filter(|_| is_listed && is_wanted).and_then(|it| it.pack(class, content()?).ok())
    {
        (now.source, now.hash, book.spare_room) = (Some(source), Some(hash), book.spare_room - size);
    }
    let is_worth_it =
        number < HASHED || before.is_some() || is_recent(micros(SystemTime::now()), &now) && now.origin.is_none();
    if now.hash.is_none() && size <= SMALL && class != Class::Rebuildable && is_worth_it {
        now.hash = content().and_then(|content| content.hash().ok());
    }
    (now, has_content)
}

/// The changes so far, if there are any whether some are not rebuildable, and what they did to git's references.
pub(super) fn so_far(book: &mut Book) -> (ToolEnvelope, Option<bool>, Option<refs::Changed>) {
    if book.entries.is_empty() && book.about.unseen == 0 {
        return Default::default();
    }
    // An added path is classed by the patterns as they are now.
    let mut classes = book.has_new_patterns.then(|| book.classes.afresh());
    for number in 0..classes.as_ref().map_or(0, |_| book.entries.len()) {
        let (path, entry) = (book.path_of(number), &mut book.entries[number]);
        if let (None, Some(after), Some(classes)) = (&entry.before, &entry.after, &mut classes) {
            let class = classes.of(&path, after.is_folder(), None);
            book.dirty.extend((std::mem::replace(&mut entry.class, class) != class).then_some(number));
        }
    }
    let folders = book.blobs.iter().map(|blobs| blobs.folder.clone()).collect();
    let events = (0..).zip(&book.entries).filter(|(_, entry)| !entry.is_same);
    let items =
        Timeline::of(events.map(|(number, entry)| Event { entry, at: (0, number), is_chosen: true }).collect()).items;
    let effects = effects(items, &mut Contents::of(folders, book.entries.iter()), &mut book.classes);
    let refs = book.classes.git_folder.as_ref().filter(|_| !book.ref_files.is_empty()).and_then(|folder| {
        let before = |path: &[u8]| {
            book.ref_files.get(path).map_or_else(|| refs::read_file(path), |old| old.as_deref().map(Into::into))
        };
        refs::changed(folder, book.ref_files.keys().map(|path| &**path), &before, &refs::read_file)
    });
    let (workspace, unseen) = (book.about.workspace.as_deref(), book.about.unseen);
    let mut summary = summary(workspace, &effects, refs.as_ref(), &book.classes);
    let has_work = (!effects.is_empty() || unseen > 0)
        .then(|| unseen > 0 || effects.values().any(|it| it.class != Class::Rebuildable));
    summary.change_id = book.blobs.as_ref().filter(|_| has_work.is_some()).map(|blobs| blobs.id.clone());

    let notes = &mut summary.disclosure.notes;
    notes.extend(
        book.fault
            .filter(|_| has_work.is_some())
            .map(|error| format!("The changes were not kept, so undo cannot take them back: {error}.")),
    );
    notes.extend((unseen > 0).then(|| {
        format!("{unseen} changes are neither listed nor kept for undo: their paths were too many or closed.")
    }));
    let lost = book
        .originals
        .values()
        .filter_map(|it| if let Kept::Lost(why) = it.kept { Some((&book.entries[it.entries[0]], why)) } else { None });
    let lost = lost.filter(|(entry, _)| book.blobs.is_some() && entry.class == Class::Ignored && !entry.is_same);
    let mut lost = Vec::from_iter(lost.map(|(entry, why)| (shown(workspace, &entry.path), why)));
    lost.sort_unstable();
    if let Some(&(_, why)) = lost.first() {
        let why = if why == ErrorKind::FileTooLarge {
            "it is ignored, and over [undo] max_size".into()
        } else {
            why.to_string()
        };
        let names = some_of(&Vec::from_iter(lost.into_iter().map(|(path, _)| path)));
        notes.push(format!("The old content of {names} was not kept, so undo cannot bring it back: {why}."));
    }
    (summary, has_work, refs)
}

/// Without `is_whole` no summary is stored.
pub(super) fn finish(book: &mut Book, is_whole: bool) {
    if book.summary.is_some() {
        return;
    }
    book.about.touched = book.entries.iter().map(|entry| entry.touched).max();
    for number in 0..book.entries.len() {
        settle(book, number, false, None);
        if book.dirty.len() >= BATCH {
            _ = book.flush();
        }
    }
    (book.numbers, book.aliases) = Default::default();
    let (mut summary, has_work, refs) = so_far(book);
    if has_work.is_some() && is_whole {
        tidy(book);
    }
    let flushed = book.flush();
    if let (Some(blobs), Some(store), true) = (book.blobs.take(), &book.store, is_whole) {
        (book.about.ended, book.about.has_work) = (Some(micros(SystemTime::now())), has_work == Some(true));
        book.about.changes.clone_from(&summary.changes);
        book.about.is_reverted = has_work.is_none() && !book.is_undo() && is_reverted(&book.entries, store, &blobs.id);
        if has_work.is_none() && !book.is_undo() && !book.about.is_reverted {
            let left = blobs.new_objects;
            store.forget(&blobs.id);
            blobs.discard();
            (left > 0).then(|| store.account(left));
        } else {
            match flushed.and_then(|()| blobs.close(&mut book.about, refs.as_ref())) {
                Ok(bytes) => store.account(bytes),
                Err(error) => summary
                    .disclosure
                    .notes
                    .push(format!("The changes could not be stored whole, so undo may not bring all back: {error}.")),
            }
        }
    }
    (book.entries, book.originals, book.renamed, book.ref_files) = Default::default();
    book.summary = Some(summary);
}

/// Whether another command has been at an entry's path before its state there was noted.
fn is_reverted(entries: &[Entry], store: &Store, id: &str) -> bool {
    let own =
        Vec::from_iter(entries.iter().filter(|entry| {
            matches!(entry.class, Class::Source | Class::Ignored) && entry.ended > Some(entry.touched)
        }));
    let Some(began) = own.iter().map(|entry| entry.began).min() else { return false };
    let by_path: HashMap<_, _> = own.into_iter().map(|entry| (&entry.path, entry)).collect();
    let is_beside = |record: &&Record| record.id != id && record.about.touched.is_none_or(|touched| touched > began);
    let records = store.records(false).unwrap_or_default();
    let mut others = records.iter().filter(is_beside).flat_map(|record| record.entries(0).unwrap_or_default());
    others.any(|other| {
        by_path.get(&other.path).is_some_and(|entry| entry.spans(&other))
            || other.moved_from.is_some() && by_path.values().any(|entry| entry.was_carried_off_by(&other))
    })
}

/// Drops the content that no undo can need, and copies the small files that have only moved.
fn tidy(book: &mut Book) {
    let is_needed = |book: &Book, numbers: &[usize]| numbers.iter().any(|&number| !book.entries[number].is_same);
    let unneeded = book.originals.iter().filter(|(_, original)| !is_needed(book, &original.entries));
    for inode in Vec::from_iter(unneeded.map(|(inode, _)| *inode)) {
        keep::release(book, inode);
        book.originals.remove(&inode);
    }
    for number in 0..book.entries.len() {
        let is_in_place =
            |after: &&Arc<State>| book.originals.get(&after.inode()).is_some_and(|it| it.kept == Kept::InPlace);
        let moved = file(&book.entries[number].after)
            .filter(is_in_place)
            .filter(|_| book.entries[number].class != Class::Rebuildable);
        if let Some(after) =
            moved.filter(|it| it.stamp.size <= SPARE_SIZE.min(book.spare_room) && number < HASHED).cloned()
            && State::at(&book.path_of(number)).is_ok_and(|now| now.is_some_and(|now| book.unwritten(&now).is_some()))
        {
            book.spare_room -= after.stamp.size;
            _ = keep(book, &Spot::of(&book.path_of(number), Some(&after)), Threat::Leaving);
        }
    }
}
