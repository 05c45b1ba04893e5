//! Which stored changes stand, and which of them are meant.

use std::collections::HashSet;

use super::UndoError;
use crate::changes::class::Class;
use crate::changes::format::{Entry, Kind};
use crate::changes::store::Record;

/// Which changes are meant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// The latest that still stands.
    #[default]
    Latest,
    /// The latest of these that still stands.
    LatestOf(Vec<String>),
    /// The one with this id.
    One(String),
    /// That one, and all later ones that still stand.
    Since(String),
}

/// The stored changes, oldest first, and the ids of those that have been taken back.
pub(in crate::changes) struct History {
    pub(in crate::changes) records: Vec<Record>,
    pub(in crate::changes) undone: HashSet<String>,
}

impl History {
    pub(in crate::changes) fn stands(&self, record: &Record) -> bool {
        !self.undone.contains(&record.id)
    }

    /// The places of the selected changes. With `to_undo`, a job that only writes ignored files is not the latest.
    pub(in crate::changes) fn select(&self, selection: &Selection, to_undo: bool) -> Result<Vec<usize>, UndoError> {
        let is_standing_command = |at: &usize| {
            let record = &self.records[*at];
            matches!(record.about.kind, Kind::Command | Kind::Unrecorded) && self.stands(record)
        };
        let is_background = |record: &Record| {
            let is_idle =
                |entries: Vec<_>| entries.iter().all(|entry: &Entry| entry.is_same || entry.class != Class::Source);
            record.is_running && to_undo && record.entries().is_ok_and(is_idle)
        };
        let place = |id: &String| {
            self.records.iter().position(|record| record.id == id.trim()).ok_or_else(|| UndoError::Unknown(id.clone()))
        };
        let latest = |is_meant: &dyn Fn(&Record) -> bool| {
            let mut standing = (0..self.records.len()).rev().filter(is_standing_command);
            let found = standing.find(|at| is_meant(&self.records[*at]) && !is_background(&self.records[*at]));
            found.map(|at| vec![at]).ok_or(UndoError::NoChange)
        };
        match selection {
            Selection::Latest => latest(&|_| true),
            Selection::LatestOf(ids) => latest(&|record| ids.contains(&record.id)),
            Selection::One(id) => Ok(vec![place(id)?]),
            Selection::Since(id) => {
                let later = (place(id)?..self.records.len()).filter(is_standing_command);
                let later: Vec<_> = later.filter(|at| !is_background(&self.records[*at])).collect();
                if later.is_empty() { Err(UndoError::NoChange) } else { Ok(later) }
            }
        }
    }
}
