//! Finding turns again.

use std::path::PathBuf;

use envelope_types::ToolEvent;
use rusqlite::{Connection, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::database::scope;
use crate::turn::calls_at;
use crate::{Error, Store, query};

const DEFAULT_LIMIT: usize = 10;
/// Only the newest so many matches are ranked, which bounds the cost of a word that is in every turn.
const RANKED: usize = 10_000;
const SNIPPET_CHARS: usize = 400;

/// A search.
#[derive(Clone, Debug)]
pub struct Recall {
    query: String,
    workspace: Option<PathBuf>,
    limit: Option<usize>,
}

impl Recall {
    /// Searches every workspace for the turns that hold all of these words. The query is never FTS5 syntax.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into(), workspace: None, limit: None }
    }

    /// Searches this workspace only.
    #[must_use]
    pub fn within(self, workspace: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(workspace.into()), ..self }
    }

    /// Gives at most this many turns. The default is 10, or all of them for a digest.
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

/// A turn that matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Hit {
    /// Its conversation.
    pub conversation: String,
    /// Its place there, from 0.
    pub position: i64,
    /// Its workspace.
    pub workspace: String,
    /// When it was recorded, in milliseconds since 1970.
    pub recorded_at_ms: i64,
    /// The text around the match, with the matching words in `[` and `]`.
    pub snippet: String,
    /// Its tool calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<ToolEvent>,
}

impl Store {
    /// The best matches first, by BM25; of equals, the latest.
    pub fn recall(&self, search: &Recall) -> Result<Vec<Hit>, Error> {
        let limit = search.limit.unwrap_or(if query::has_digest(&search.query) { usize::MAX } else { DEFAULT_LIMIT });
        let within = search.workspace.as_deref().map(|workspace| format!(" AND scope: {}", scope(workspace)));
        self.check_wal()?;
        self.read(|db| {
            for words in query::readings(&search.query) {
                let found =
                    newest(db, &format!("({words}){}", within.as_deref().unwrap_or_default()), limit.max(RANKED))?;
                if !found.is_empty() {
                    return rank(db, &words, &found, limit)?.into_iter().map(|id| hit(db, &words, id)).collect();
                }
            }
            Ok(Vec::new())
        })
    }
}

fn newest(db: &Connection, expression: &str, most: usize) -> rusqlite::Result<Vec<i64>> {
    let mut select = db.prepare_cached("SELECT rowid FROM turns_fts WHERE turns_fts MATCH ?1 ORDER BY rowid DESC")?;
    select.query_map([expression], |row| row.get(0))?.take(most).collect()
}

/// The workspace's word is left out here, as BM25 would count every turn that has it.
fn rank(db: &Connection, words: &str, found: &[i64], limit: usize) -> rusqlite::Result<Vec<i64>> {
    let mut select = db.prepare_cached(
        "SELECT rowid FROM turns_fts
         WHERE turns_fts MATCH ?1 AND rowid BETWEEN ?2 AND ?3 AND +rowid IN (SELECT value FROM json_each(?4))
         ORDER BY bm25(turns_fts), rowid DESC",
    )?;
    let ids = serde_json::Value::from(found).to_string();
    select.query_map(params![words, found.last(), found.first(), ids], |row| row.get(0))?.take(limit).collect()
}

fn hit(db: &Connection, words: &str, id: i64) -> rusqlite::Result<Hit> {
    let mut select = db.prepare_cached(
        "SELECT conversation, position, workspace, recorded_at, events, snippet(turns_fts, -1, '[', ']', '…', 24)
         FROM turns_fts JOIN turns ON turns.id = turns_fts.rowid WHERE turns_fts MATCH ?1 AND turns_fts.rowid = ?2",
    )?;
    select.query_row(params![words, id], |row| {
        Ok(Hit {
            conversation: row.get(0)?,
            position: row.get(1)?,
            workspace: row.get(2)?,
            recorded_at_ms: row.get(3)?,
            events: calls_at(row, 4)?.into_iter().map(|call| call.event).collect(),
            snippet: row.get::<_, Option<String>>(5)?.unwrap_or_default().chars().take(SNIPPET_CHARS).collect(),
        })
    })
}
