//! Which stored changes stand, and which of them are meant.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::class::Class;
use super::error::UndoError;
use super::format::{Entry, Kind};
use super::store::Record;

/// Which changes are meant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Which {
    /// The latest that still stands. With paths, the latest change to each.
    #[default]
    Latest,
    /// The one with this id, or all of the run that has it.
    One(String),
    /// That one, and all later ones that still stand.
    Since(String),
    /// Each that [`Selection::among`] names, whether it stands or not, and undos too.
    All,
}

/// Some changes, or a part of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The changes.
    pub which: Which,
    /// Only those with these ids count.
    pub among: Option<Vec<String>>,
    /// Only these files and folders, if there are any. Each is absolute, with no link among its folders.
    pub paths: Vec<PathBuf>,
}

impl From<Which> for Selection {
    fn from(which: Which) -> Self {
        Self { which, ..Self::default() }
    }
}

/// The stored changes, oldest first, and what has been taken back of them.
pub(super) struct History {
    pub(super) records: Vec<Record>,
    pub(super) undone: HashSet<String>,
    parts: HashMap<String, Vec<[usize; 2]>>,
}

impl History {
    pub(super) fn of(records: Vec<Record>) -> Self {
        let (mut undone, mut parts) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
        for Record { id, about, .. } in records.iter().rev().filter(|record| record.about.ended.is_some()) {
            if !undone.contains(id) {
                undone.extend(about.undoes.iter().cloned());
                about.parts.iter().for_each(|(id, runs)| parts.entry(id.clone()).or_default().extend(runs));
            }
            // Whatever becomes of the undo that finished them, these count as part of it.
            undone.extend(about.resumes.iter().cloned());
        }
        parts.values_mut().for_each(|runs| runs.sort_unstable());
        Self { records, undone, parts }
    }

    pub(super) fn stands(&self, record: &Record) -> bool {
        !self.undone.contains(&record.id)
    }

    pub(super) fn stands_whole(&self, record: &Record) -> bool {
        self.stands(record) && !self.parts.contains_key(&record.id)
    }

    /// Whether an entry has been taken back without the rest of its change.
    pub(super) fn is_taken_back(&self, record: &Record, number: usize) -> bool {
        let runs =
            self.parts.get(&record.id).map_or(&[][..], |runs| &runs[..runs.partition_point(|run| run[0] <= number)]);
        runs.last().is_some_and(|run| number <= run[1])
    }

    /// The places of the changes that may be meant. For [`Which::Latest`] those are all, the latest first.
    ///
    /// With `to_undo`, a job that only writes ignored files is passed over.
    pub(super) fn select(&self, selection: &Selection, to_undo: bool) -> Result<Vec<usize>, UndoError> {
        let is_among = |record: &Record| selection.among.as_ref().is_none_or(|ids| ids.contains(&record.id));
        let is_idle = |entries: Vec<Entry>| entries.iter().all(|entry| entry.is_same || entry.class != Class::Source);
        let is_meant = |at: &usize| {
            let record = &self.records[*at];
            let is_command = matches!(record.about.kind, Kind::Command | Kind::Unrecorded);
            let is_background = || record.is_running && to_undo && record.entries(0).is_ok_and(is_idle);
            is_command
                && self.stands(record)
                && is_among(record)
                && (record.about.has_work || !record.is_pruned())
                && !is_background()
                && !(record.about.is_reverted && selection.which == Which::Latest)
        };
        let is_called =
            |record: &Record, id: &str| record.id == id.trim() || record.about.run.as_deref() == Some(id.trim());
        let place = |id: &String| {
            let found = self.records.iter().position(|record| is_called(record, id) && is_among(record));
            found.ok_or_else(|| UndoError::Unknown(id.clone()))
        };
        let mut places = match &selection.which {
            Which::All => {
                let places: HashMap<_, _> = self.records.iter().map(|record| &record.id).zip(0..).collect();
                let place = |id: &String| places.get(id).copied().ok_or_else(|| UndoError::Pruned(id.clone()));
                return selection.among.iter().flatten().map(place).collect();
            }
            Which::One(id) if self.records[place(id)?].id == id.trim() => return Ok(vec![place(id)?]),
            Which::One(run) => Vec::from_iter((0..self.records.len()).filter(|&at| is_called(&self.records[at], run))),
            Which::Since(id) => (place(id)?..self.records.len()).collect(),
            Which::Latest => (0..self.records.len()).collect(),
        };
        places.retain(is_meant);
        if selection.which == Which::Latest {
            places.sort_by_key(|&at| std::cmp::Reverse((self.records[at].time, at)));
        }
        if places.is_empty() { Err(UndoError::NoChange) } else { Ok(places) }
    }
}
