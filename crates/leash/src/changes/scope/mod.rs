//! Reads the changes that a selection is about, and chooses their entries.

mod overlaps;

use std::collections::HashSet;

use super::contents::Contents;
use super::error::UndoError;
use super::format::Entry;
use super::history::{History, Selection, Which};
use super::state::{Name, State, file, is_folder};
use super::store::Record;
use super::summary::shown;
use super::timeline::Event;
use crate::fs::{self, below};

/// What follows a database's name in those of its logs. They come back together or not at all.
pub(super) const SIDECARS: [&[u8]; 4] = [b"-wal", b"-shm", b"-journal", b".wal"];

/// The database that a path is, or belongs to.
pub(super) fn database_of(path: &[u8]) -> &[u8] {
    SIDECARS.iter().find_map(|end| path.strip_suffix(*end)).unwrap_or(path)
}

pub(super) struct Change<'a> {
    pub(super) record: &'a Record,
    pub(super) entries: Vec<Entry>,
    /// By entry, and one more, so that it is empty only if the change is not selected.
    pub(super) chosen: Vec<bool>,
}

/// The selected changes, and those that went on meanwhile or since, oldest first.
pub(super) struct Scope<'a> {
    pub(super) history: &'a History,
    pub(super) changes: Vec<Change<'a>>,
}

/// A name of what the owner means, for the entries that began before some time.
type Alias = (Name, u64);

/// Adds the name that `path` had before a move.
fn follow_back(names: &mut Vec<Alias>, entry: &Entry) {
    let Some(from) = &entry.moved_from else { return };
    let earlier =
        names.iter().filter(|(_, until)| entry.began < *until).filter_map(|(name, _)| name.moved(&entry.path, from));
    names.extend(earlier.map(|name| (name, entry.began)).collect::<Vec<_>>());
}

fn is_about(names: &[Alias], entry: &Entry) -> bool {
    let covers = |name: &Name| below(name, &entry.path).is_some() || database_of(name) == database_of(&entry.path);
    names.iter().any(|(name, until)| entry.began < *until && covers(name))
}

impl<'a> Scope<'a> {
    /// With `to_undo`, what has been taken back already is not chosen.
    pub(super) fn of(
        history: &'a History,
        selection: &Selection,
        workspace: Option<&[u8]>,
        to_undo: bool,
    ) -> Result<Self, UndoError> {
        let (places, is_latest) = (history.select(selection, to_undo)?, selection.which == Which::Latest);
        let names = |path: &[u8]| vec![(Name::from(path), u64::MAX)];
        let untouched = |path| UndoError::Untouched(shown(workspace, path));
        let mut wanted = Vec::new();
        for path in selection.paths.iter().map(|path| fs::bytes(path)) {
            let latest = is_latest.then(|| latest_about(history, &places, names(path))).transpose()?;
            wanted.push((
                path,
                latest.map_or(Some(places.clone()), |at| at.map(|at| vec![at])).ok_or_else(|| untouched(path))?,
            ));
        }
        let selected: HashSet<usize> = match is_latest {
            true if wanted.is_empty() => places.into_iter().take(1).collect(),
            true => wanted.iter().flat_map(|(_, places)| places).copied().collect(),
            false => places.into_iter().collect(),
        };
        let mut scope = Self::around(history, &selected, to_undo && selection.which != Which::All)?;
        if !wanted.is_empty() {
            let open = Vec::from_iter(scope.changes.iter().map(|change| change.chosen.clone()));
            scope.changes.iter_mut().for_each(|change| change.chosen.fill(false));
            for (path, places) in wanted {
                let is_open = |at: usize, record: &Record, number: usize| {
                    open[at].get(number) == Some(&true)
                        && places.iter().any(|&place| history.records[place].id == record.id)
                };
                scope.choose(names(path), is_open).then_some(()).ok_or_else(|| untouched(path))?;
            }
        }
        Ok(scope)
    }

    /// Chooses all of the changes at these places.
    pub(super) fn around(history: &'a History, selected: &HashSet<usize>, to_undo: bool) -> Result<Self, UndoError> {
        let began = selected.iter().map(|&at| history.records[at].began()).min().unwrap_or(u64::MAX);
        let mut changes = Vec::new();
        for (at, record) in history.records.iter().enumerate() {
            if selected.contains(&at) || record.about.ended.is_none_or(|ended| ended >= began) {
                // Another change only helps, so one that cannot be read stops nothing.
                let entries = record
                    .entries(changes.len())
                    .or_else(|error| if selected.contains(&at) { Err(error) } else { Ok(vec![]) })?;
                changes.push(Change {
                    record,
                    entries,
                    chosen: Vec::from_iter(selected.contains(&at).then_some(false)),
                });
            }
        }
        overlaps::allow_for(&mut changes);
        for Change { record, entries, chosen } in changes.iter_mut().filter(|change| !change.chosen.is_empty()) {
            let stands =
                |(number, entry): (usize, &Entry)| !(entry.is_same || to_undo && history.is_taken_back(record, number));
            *chosen = entries.iter().enumerate().map(stands).chain([false]).collect();
        }
        Ok(Self { history, changes })
    }

    /// Chooses all of the changes with these ids too.
    pub(super) fn add(&mut self, ids: &[String]) -> std::io::Result<()> {
        for record in self.history.records.iter().filter(|record| ids.contains(&record.id)) {
            let at = self.changes.iter().position(|change| change.record.id == record.id).unwrap_or(self.changes.len());
            let entries = record.entries(at)?;
            let chosen = entries.iter().map(|entry| !entry.is_same).chain([false]).collect();
            self.changes.splice(at..self.changes.len().min(at + 1), [Change { record, entries, chosen }]);
        }
        Ok(())
    }

    /// Whether a file has been written since the first selected change began, by someone else.
    pub(super) fn is_newer(&self, now: &State, contents: &Contents) -> bool {
        let began = self.selected().map(|change| change.record.began()).min().unwrap_or(0);
        // What a command has written anew as it was is no newer work.
        let is_rewritten = |entry: &Entry| {
            entry.is_same && entry.after.as_ref().is_some_and(|it| it.stamp.loose() == now.stamp.loose())
        };
        contents.first(now.stamp).mtime / 1000 > began as i64
            && !self.changes.iter().flat_map(|change| &change.entries).any(is_rewritten)
    }

    /// Chooses the open entries that are about these names, and those that cannot be parted from them.
    fn choose(&mut self, mut names: Vec<Alias>, is_open: impl Fn(usize, &Record, usize) -> bool) -> bool {
        let mut moves = self.events(|event| event.entry.moved_from.is_some());
        moves.sort_unstable_by_key(|event| std::cmp::Reverse(event.entry.began));
        moves.iter().for_each(|event| follow_back(&mut names, event.entry));
        // A folder comes back from its new name to its old one, so both are meant.
        moves.retain(|Event { at: (at, number), .. }| {
            is_open(*at as usize, self.changes[*at as usize].record, *number as usize)
        });
        let ends = |event: &Event| [event.entry.path.clone(), event.entry.moved_from.clone().unwrap_or_default()];
        let is_meant = |names: &[Alias], event: &Event| {
            names.iter().any(|(name, _)| ends(event).iter().any(|end| below(name, end).is_some()))
        };
        while let Some(at) = moves.iter().position(|event| is_meant(&names, event)) {
            names.extend(ends(&moves.swap_remove(at)).map(|end| (end, u64::MAX)));
        }
        let mut is_found = false;
        for (at, Change { record, entries, chosen }) in self.changes.iter_mut().enumerate() {
            let open = || entries.iter().enumerate().filter(|(number, _)| is_open(at, record, *number));
            let written = |entry: &Entry| {
                Some(file(&entry.before)?.stamp.file)
                    .filter(|id| file(&entry.after).is_some_and(|it| it.stamp.file == *id))
            };
            let linked: HashSet<_> =
                open().filter(|(_, entry)| is_about(&names, entry)).filter_map(|(_, entry)| written(entry)).collect();
            let is_above = |entry: &Entry| names.iter().any(|(name, _)| below(&entry.path, name).is_some());
            for (number, entry) in open() {
                let is_moved = entries.get(number + 1).is_some_and(|next| next.moved_from.is_some());
                let is_needed_folder =
                    is_folder(&entry.before) && entry.after.is_none() && !is_moved && is_above(entry);
                is_found |= is_about(&names, entry);
                chosen[number] |= is_about(&names, entry)
                    || is_needed_folder
                    || written(entry).is_some_and(|id| linked.contains(&id));
            }
        }
        is_found
    }

    pub(super) fn selected(&self) -> impl Iterator<Item = &Change<'a>> + Clone {
        self.changes.iter().filter(|change| !change.chosen.is_empty())
    }

    pub(super) fn events(&self, is_wanted: impl Fn(&Event) -> bool) -> Vec<Event<'_>> {
        let events = (0..).zip(&self.changes).flat_map(|(at, change)| {
            let event = move |(number, entry)| Event {
                entry,
                at: (at, number),
                is_chosen: change.chosen.get(number as usize) == Some(&true),
            };
            (0..).zip(&change.entries).map(event)
        });
        events.filter(|event| !event.entry.is_same && is_wanted(event)).collect()
    }

    pub(super) fn contents(&self) -> Contents {
        let folders = self.changes.iter().map(|change| change.record.folder.clone()).collect();
        Contents::of(folders, self.changes.iter().flat_map(|change| &change.entries))
    }
}

/// The first of these changes that has an entry about a name, or about what that was called then.
fn latest_about(history: &History, places: &[usize], mut names: Vec<Alias>) -> Result<Option<usize>, UndoError> {
    for &at in places {
        let record = &history.records[at];
        for (number, entry) in record.entries(0)?.iter().enumerate().rev() {
            if entry.is_same || history.is_taken_back(record, number) {
                continue;
            } else if is_about(&names, entry) {
                return Ok(Some(at));
            }
            follow_back(&mut names, entry);
        }
        // What it did is unknown, and it may be the latest.
        if record.is_pruned() {
            return Err(UndoError::Pruned(record.id.clone()));
        }
    }
    Ok(None)
}
