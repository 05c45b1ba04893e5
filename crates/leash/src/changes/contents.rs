//! Finding and comparing the content that a recorded state had.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::blob_store::open_kept;
use super::content::Content;
use super::format::{Entry, SHELVES};
use super::state::{FileId, Found, Hash, Name, Source, Stamp, State, file};

/// Each undo and each rename of a file adds one step to the way back to its first stamp.
const MAX_STEPS: usize = 4096;

#[derive(Default)]
pub(super) struct Contents {
    /// By a state's `change`.
    folders: Vec<PathBuf>,
    origins: HashMap<Stamp, Stamp>,
    /// For each file that an undo made, the one that it stands in for.
    stand_ins: HashMap<FileId, FileId>,
    /// For content that its own change has not kept: by its first stamp, the other states that have a source.
    others: HashMap<Stamp, Vec<Arc<State>>>,
    /// Files that a change left in place and did not follow to their end. A move gives one a new change time.
    unfollowed: HashMap<Stamp, Stamp>,
    has_format_1: bool,
}

impl Contents {
    pub(super) fn of<'a>(folders: Vec<PathBuf>, entries: impl Iterator<Item = &'a Entry> + Clone) -> Self {
        let states =
            entries.clone().flat_map(|entry| [&entry.before, &entry.after]).flatten().filter(|state| state.is_file());
        let has_format_1 = states.clone().any(|state| matches!(state.source, Some(Source::Named(_))));
        let mut contents = Self { folders, has_format_1, ..Self::default() };
        for state in states.clone() {
            let Some((new, old)) = state.origin.as_ref().map(|old| (contents.key(state.stamp), contents.key(**old)))
            else {
                continue;
            };
            contents.origins.extend((new != old).then_some((new, old)));
            contents.stand_ins.extend((new.file != old.file).then_some((new.file, old.file)));
        }
        contents.follow_open_ends(entries);
        let mut shelves = HashMap::new();
        for state in states.clone() {
            if let Some(Source::File(at, _) | Source::Pack(at, _)) = state.source
                && *shelves.entry((state.change, at)).or_insert_with(|| contents.has_shelf(state.change, at))
            {
                continue;
            }
            contents.others.entry(contents.first(state.stamp)).or_default();
        }
        states.filter(|state| state.source.is_some()).for_each(|state| contents.offer(state.stamp, state));
        contents
    }

    /// A write is noted before it is made, so the next record of an unfollowed file has the same content.
    fn follow_open_ends<'a>(&mut self, entries: impl Iterator<Item = &'a Entry> + Clone) {
        // An entry that is open may have no state to name its change by, so any such entry counts.
        if self.has_format_1 || entries.clone().all(|entry| entry.ended.is_some()) {
            return;
        }
        let states = entries.flat_map(|entry| [(&entry.before, false), (&entry.after, true)]);
        let mut seen = Vec::from_iter(states.filter_map(|(found, is_after)| Some((file(found)?, is_after))));
        seen.sort_unstable_by_key(|(state, is_after)| (state.stamp.ctime, !is_after, state.source.is_some()));
        for (state, is_after) in seen {
            let key = state.stamp.without_ctime();
            if !is_after {
                self.pick_up(state.stamp);
            }
            self.unfollowed.remove(&key);
            // A link to it has no hash, and is dropped again if the removal fails.
            let is_in_place = (state.source.is_none() || state.hash.is_none()) && (!is_after || state.origin.is_some());
            self.unfollowed.extend((is_in_place && !state.is_lost).then_some((key, state.stamp)));
        }
    }

    fn pick_up(&mut self, stamp: Stamp) {
        if let Some(&earlier) =
            self.unfollowed.get(&stamp.without_ctime()).filter(|earlier| earlier.ctime < stamp.ctime)
        {
            self.origins.entry(stamp).or_insert(earlier);
        }
    }

    fn has_shelf(&self, change: u32, at: u8) -> bool {
        self.folders
            .get(change as usize)
            .zip(SHELVES.get(usize::from(at)))
            .is_some_and(|(folder, name)| folder.join(name).exists())
    }

    /// Takes note that `state` has the content with this stamp.
    pub(super) fn offer(&mut self, stamp: Stamp, state: &Arc<State>) {
        let first = self.first(stamp);
        self.others.get_mut(&first).into_iter().for_each(|others| others.push(state.clone()));
    }

    fn key(&self, stamp: Stamp) -> Stamp {
        if self.has_format_1 { stamp.loose() } else { stamp }
    }

    /// The stamp under which this content was first seen.
    pub(super) fn first(&self, stamp: Stamp) -> Stamp {
        let way = std::iter::successors(Some(self.key(stamp)), |stamp| self.origins.get(stamp).copied());
        way.take(MAX_STEPS).last().unwrap_or(stamp)
    }

    /// The file that this one is, or stands in for. Its names were hard links.
    pub(super) fn family(&self, state: &State) -> FileId {
        let way = std::iter::successors(Some(self.key(state.stamp).file), |file| self.stand_ins.get(file).copied());
        way.take(MAX_STEPS).last().unwrap_or_default()
    }

    /// What is at a path now.
    pub(super) fn look(&mut self, path: &Name) -> io::Result<Found> {
        let now = State::at(path)?.map(|now| Arc::new(State { source: Some(Source::Live(path.clone())), ..now }));
        if let Some(now) = file(&now) {
            self.pick_up(now.stamp);
            self.offer(now.stamp, now);
        }
        Ok(now)
    }

    /// The content, and the state whose source has it.
    pub(super) fn find<'a>(&'a self, state: &'a State) -> Option<(Content, &'a State)> {
        let read = |holder: &'a State| {
            let content = match holder.source.as_ref()? {
                Source::Live(path) => Content::at(path, holder).ok()?,
                Source::Text(text) => Content::Bytes(text.clone()),
                _ => open_kept(self.folders.get(holder.change as usize)?, holder)?,
            };
            let is_it =
                content.size() == state.stamp.size && state.hash.is_none_or(|hash| content.hash().ok() == Some(hash));
            is_it.then_some((content, holder))
        };
        read(state).or_else(|| self.others.get(&self.first(state.stamp))?.iter().find_map(|other| read(other)))
    }

    pub(super) fn read(&self, state: &State, limit: u64) -> Option<Name> {
        (state.is_file() && state.stamp.size <= limit).then(|| self.find(state)?.0.read(limit).ok())?
    }

    /// Whether two files have the same bytes. Nothing if that cannot be known.
    pub(super) fn same_bytes(&self, a: &State, b: &State) -> Option<bool> {
        let hash = |state: &State| -> Option<Hash> { state.hash.or_else(|| self.find(state)?.0.hash().ok()) };
        let by_hash = || Some(hash(a)? == hash(b)?);
        let by_stamp = || (self.first(a.stamp) == self.first(b.stamp)).then_some(true);
        match a.hash.or(b.hash) {
            _ if a.stamp.size != b.stamp.size => Some(false),
            Some(_) => by_hash().or_else(by_stamp),
            None => by_stamp().or_else(by_hash),
        }
    }

    /// Whether `found` is as a command `left` it, its owner aside. Where nothing better tells, its size and time do.
    pub(super) fn is_as_left(&self, found: &State, left: &State) -> bool {
        let listing = || found.listing.as_deref().copied().or_else(|| self.find(found)?.0.listing());
        let has_content = || match &left.listing {
            Some(left) => listing() == Some(**left),
            None => self.same_bytes(found, left).unwrap_or(found.stamp.loose() == left.stamp.loose()),
        };
        found.has_shape_of(left) && (!found.is_file() || has_content())
    }
}
