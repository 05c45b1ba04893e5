//! What each step does to the entries, before it is taken and after.

use std::sync::Arc;

use super::book::{Book, Original, Spot, Step, Unkept};
use super::keep::{self, Threat, keep};
use super::settle::settle;
use crate::access::walk;
use crate::changes::class::Class;
use crate::changes::content::SMALL;
use crate::changes::state::{Name, State, file};
use crate::fs::below;

pub(super) fn before(book: &mut Book, step: &Step) -> Result<(), Unkept> {
    book.at_stake = None;
    let clock = book.clock;
    match step {
        Step::Write(at) => note_all_names(book, at).and_then(|()| keep(book, &as_noted(book, at), Threat::Write))?,
        Step::Attributes(at) => note_all_names(book, at)?,
        Step::Times(at) => {
            // After a kill, only its time tells that a file in place is unwritten.
            let is_small =
                |it: &Original| file(&book.entries[it.entries[0]].before).is_some_and(|it| it.stamp.size <= SMALL);
            if book.blobs.is_some() && at.inode.and_then(|inode| book.originals.get(&inode)).is_some_and(is_small) {
                _ = keep(book, at, Threat::Leaving);
            }
            at.inode.and_then(|inode| book.originals.get_mut(&inode)).into_iter().for_each(|it| it.is_retimed = true);
            // New times are no change, but they do alter the stamp that an entry ends with.
            if book.numbers.contains_key(&at.path[..]) && !at.is_folder {
                book.note(at)?;
            }
        }
        Step::Create(at) => _ = book.note(at)?,
        Step::Remove(at) => {
            let number = book.note(at)?;
            keep(book, &as_noted(book, at), Threat::Removal)?;
            // This saves a look and a line. If the call fails, the entry is opened again.
            if let Some(number) = number {
                let entry = &mut book.entries[number];
                (entry.ended, entry.is_same) = (Some(entry.touched), entry.before.is_none());
                book.dirty.extend((!entry.is_same).then_some(number));
            }
        }
        Step::Link(from, to) => {
            book.note(to)?;
            add_alias(book, from, &from.path, !from.has_other_names);
            add_alias(book, from, &to.path, false);
        }
        Step::Move(from, to) | Step::Swap(from, to) if from.inode == to.inode => {}
        Step::Move(from, to) if moves_whole(book, from, to) => before_folder_move(book, from, to)?,
        Step::Move(from, to) => {
            before_move(book, from, to).and_then(|()| keep(book, &as_noted(book, to), Threat::Removal))?
        }
        Step::Swap(a, b) => before_move(book, a, b).and_then(|()| before_move(book, b, a))?,
    }
    let is_noted = book.clock != clock || !book.dirty.is_empty() || book.about.unseen > 0;
    let Some(Err(error)) = is_noted.then(|| book.flush()) else { return Ok(()) };
    if book.at_stake.is_some() || book.is_undo() {
        return Err(Unkept {
            path: book.at_stake.map(|number| book.path_of(number).to_vec()).unwrap_or_default(),
            error,
        });
    }
    book.blobs.iter_mut().for_each(|blobs| blobs.set_torn(true));
    Ok(())
}

pub(super) fn after(book: &mut Book, step: &Step, is_done: bool) {
    let last = book.entries.len().wrapping_sub(1);
    match step {
        Step::Move(from, to) if book.entries.last().is_some_and(|it| it.moved_from.is_some() && it.ended.is_none()) => {
            if is_done {
                book.entries[last].ended = Some(book.tick());
                for (path, number) in take_below(book, &from.path) {
                    let path = path.moved(&from.path, &to.path).unwrap_or(path);
                    book.renamed.insert(number, path.clone());
                    book.numbers.insert(path, number);
                }
                book.aliases.move_folder(&from.path, &to.path);
            } else {
                book.entries[last].moved_from = None;
                book.reopen(last - 1);
                [last - 1, last].into_iter().for_each(|number| _ = settle(book, number, false, None));
            }
            book.dirty.push(last);
            _ = book.flush();
        }
        Step::Remove(at) | Step::Move(_, at) if !is_done => {
            keep::still_there(book, at);
            book.numbers.get(&at.path[..]).copied().into_iter().for_each(|number| book.reopen(number));
        }
        _ => {}
    }
}

/// The host may have saved another file at the path since the call found its own, and that one would be lost.
fn as_noted(book: &Book, at: &Spot) -> Spot {
    let noted = book.entries.last().filter(|entry| *entry.path == at.path).and_then(|entry| entry.before.as_ref());
    let now = noted.filter(|noted| Some(noted.inode()) != at.inode).and_then(|_| State::at_resolved(&at.path).ok()?);
    now.map_or_else(|| at.clone(), |now| Spot::of(&at.path, Some(&now)))
}

fn add_alias(book: &mut Book, file: &Spot, path: &[u8], is_only: bool) {
    // Installers link by the hundred thousand, and a write to such a file goes to a copy of its own.
    let matters = |book: &mut Book| book.follows(path) && book.classes.of(path, false, None) != Class::Rebuildable;
    if let Some(inode) = file.inode.filter(|_| matters(book) || is_only && !book.follows(path)) {
        book.aliases.add(inode, path, is_only);
    }
}

fn note_all_names(book: &mut Book, at: &Spot) -> Result<(), Unkept> {
    if let Some(inode) = at.inode.filter(|_| at.has_other_names) {
        let mut aliases = std::mem::take(&mut book.aliases);
        aliases.scan_for(inode, &book.about.roots, |path| book.follows(path));
        book.aliases = aliases;
        for name in book.aliases.of(inode) {
            book.note(&Spot { path: name.to_vec(), ..at.clone() })?;
        }
    }
    book.note(at).map(drop)
}

/// Whether a move takes content to where its loss would not be seen, or not be prevented.
fn leaves(book: &mut Book, from: &Spot, to: &[u8], born: i64) -> bool {
    let mut is_rebuildable = |path, born| book.classes.of(path, from.is_folder, born) == Class::Rebuildable;
    let becomes_rebuildable = is_rebuildable(to, None) && !is_rebuildable(&from.path, Some(born));
    !book.follows(to) || becomes_rebuildable && !book.is_undo()
}

/// Whether a folder's move can be noted as one step.
fn moves_whole(book: &mut Book, from: &Spot, to: &Spot) -> bool {
    let born = || State::at_resolved(&from.path).ok().flatten().map_or(0, |folder| folder.stamp.file.1);
    let has_git = |book: &Book| {
        book.classes.git_folder.as_ref().is_some_and(|git| below(&from.path, git).or(below(git, &from.path)).is_some())
    };
    from.is_folder
        && book.follows_whole(&from.path)
        && book.follows_whole(&to.path)
        && !has_git(book)
        && !leaves(book, from, &to.path, born())
}

/// Takes the entries below a folder out of the list of names.
fn take_below(book: &mut Book, folder: &[u8]) -> Vec<(Name, usize)> {
    let [first, end] = [b"/", b"0"].map(|next| Name::from([folder, next].concat()));
    book.numbers.extract_if(first..end, |_, _| true).collect()
}

fn before_folder_move(book: &mut Book, from: &Spot, to: &Spot) -> Result<(), Unkept> {
    let look = |at: &Spot| State::at_resolved(&at.path).map_err(|error| Unkept { path: at.path.clone(), error });
    let (moved, replaced) = (look(from)?, look(to)?);
    let ends = [from, to].map(|end| book.numbers.remove(&end.path[..]));
    for number in take_below(book, &to.path).into_iter().map(|(_, number)| number).chain(ends.into_iter().flatten()) {
        settle(book, number, false, None);
    }
    let [old, new] = [(from, moved.clone()), (to, replaced)].map(|(end, found)| book.begin(&end.path, found));
    [from, to].into_iter().for_each(|end| _ = book.numbers.remove(&end.path[..]));
    book.entries[old].ended = Some(book.entries[old].began);
    let (class, entry) = (book.classes.of(&to.path, true, None), &mut book.entries[new]);
    (entry.class, entry.after, entry.moved_from) = (class, moved.map(Arc::new), Some(from.path[..].into()));
    book.at_stake = book.must_keep(book.entries[old].class).then_some(old);
    Ok(())
}

/// Notes each path that moves under both of its names. The content moves along, so it needs keeping only if it leaves.
fn before_move(book: &mut Book, from: &Spot, to: &Spot) -> Result<(), Unkept> {
    if !book.follows(&from.path) && !book.follows(&to.path) && !from.is_folder {
        return Ok(());
    }
    let mut pairs = vec![(from.clone(), to.clone())];
    let holds_root = |book: &Book, end: &Spot| {
        book.follows(&end.path) || book.about.roots.iter().any(|root| below(&end.path, root).is_some())
    };
    if from.is_folder && (holds_root(book, from) || holds_root(book, to)) {
        // A folder can be swapped with a link, through which its new names would lead to other files.
        let spot = |path: &[u8]| Spot::of(path, State::at(path).ok().flatten().as_ref());
        let listed = walk(&from.path, |path, _| {
            pairs.push((spot(path), spot(&[&to.path, &path[from.path.len()..]].concat())));
            true
        });
        if let Err(error) = listed {
            let class = book.classes.of(&from.path, true, None);
            (!book.follows(&from.path) || !book.must_keep(class))
                .then(|| book.miss())
                .ok_or(Unkept { path: from.path.clone(), error })?;
        }
    }
    for (old, new) in pairs {
        book.note(&old)?;
        let original = old.inode.and_then(|inode| book.entries[book.originals.get(&inode)?.entries[0]].before.clone());
        // A write through another name may not be seen, or may go to a copy.
        if original.is_some_and(|first| {
            old.has_other_names && book.classes.of(&old.path, false, None) != Class::Rebuildable
                || leaves(book, &old, &new.path, first.stamp.file.1)
        }) {
            keep(book, &old, Threat::Leaving)?;
        }
        book.note(&new)?;
        if old.has_other_names {
            add_alias(book, &old, &new.path, false);
        }
    }
    Ok(())
}
