//! Listing recorded calls.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::SystemTime;

use envelope_types::ToolEvent;
use rusqlite::{Connection, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::database::{millis, scope};
use crate::turn::{Call, Outcome, calls_at};
use crate::{Error, Store};

/// Which calls to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct LogFilter {
    /// Only this workspace's.
    pub workspace: Option<PathBuf>,
    /// Only this conversation's.
    pub conversation: Option<String>,
    /// Only this tool's.
    pub tool: Option<String>,
    /// Only those that failed.
    pub failed: bool,
    /// Only those recorded at or after this time.
    pub since: Option<SystemTime>,
    /// Only those with one of these change ids.
    pub change_ids: Option<HashSet<String>>,
    /// Only the last so many of those.
    pub limit: Option<usize>,
}

/// One call, and the turn that it belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LogEntry {
    /// The call.
    #[serde(flatten)]
    pub event: ToolEvent,
    /// How it ended.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The turn's conversation.
    pub conversation: String,
    /// The turn's place in it, from 0.
    pub position: i64,
    /// The turn's workspace.
    pub workspace: String,
    /// When it was recorded, in milliseconds since 1970.
    pub recorded_at_ms: i64,
}

impl Store {
    /// The calls that pass the filter, in the order in which they were recorded.
    pub fn log(&self, filter: &LogFilter) -> Result<Vec<LogEntry>, Error> {
        let (scope, since) = (filter.workspace.as_deref().map(scope), filter.since.map_or(i64::MIN, millis));
        let mut sql = "SELECT conversation, position, workspace, recorded_at, events FROM turns WHERE recorded_at >= ?"
            .to_owned();
        let mut values: Vec<&dyn ToSql> = vec![&since];
        for (condition, value) in [(" AND scope = ?", &scope), (" AND conversation = ?", &filter.conversation)] {
            if let Some(value) = value {
                sql += condition;
                values.push(value);
            }
        }
        // Within one conversation the two orders agree, and this one lets its index serve.
        sql += if scope.is_some() && filter.conversation.is_some() {
            " ORDER BY position DESC"
        } else {
            " ORDER BY id DESC"
        };

        let wanted = |Call { event, outcome }: &Call| {
            let is_meant = |ids: &HashSet<_>| outcome.change_id.as_ref().is_some_and(|id| ids.contains(id));
            filter.change_ids.as_ref().is_none_or(is_meant)
                && !(filter.failed && event.ok)
                && filter.tool.as_ref().is_none_or(|tool| *tool == event.tool)
        };
        let limit = filter.limit.unwrap_or(usize::MAX);
        self.check_wal()?;
        let entries = self.read(|db| {
            let mut select = db.prepare(&sql)?;
            let mut rows = select.query(&*values)?;
            let mut entries = Vec::new();
            while entries.len() < limit
                && let Some(row) = rows.next()?
            {
                for Call { event, outcome } in
                    calls_at(row, 4)?.into_iter().rev().filter(wanted).take(limit - entries.len())
                {
                    let (conversation, position, workspace, recorded_at_ms) =
                        (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
                    entries.push(LogEntry { event, outcome, conversation, position, workspace, recorded_at_ms });
                }
            }
            entries.reverse();
            Ok(is_whole(db, entries.len() < limit)?.then_some(entries))
        })?;
        entries.ok_or_else(|| Error::Damaged(self.path().to_owned()))
    }
}

/// A scan of a damaged table or index can just end early. The counts are cheap to compare; the check of every row
/// against each index is for a listing that claims to have reached the end.
fn is_whole(db: &Connection, reached_end: bool) -> rusqlite::Result<bool> {
    let counts = "SELECT (SELECT count(*) FROM turns NOT INDEXED) = (SELECT count(*) FROM turns_fts_docsize)";
    let is_sound = || db.query_row("PRAGMA integrity_check(turns)", [], |row| Ok(row.get_ref(0)?.as_str()? == "ok"));
    Ok(db.query_row(counts, [], |row| row.get(0))? && (!reached_end || is_sound()?))
}
