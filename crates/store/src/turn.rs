//! Turns, and recording them.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::SystemTime;

use envelope_types::{Denial, ToolEvent};
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::database::{millis, scope};
use crate::{Error, Store, denials};

/// One step of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Turn {
    /// The conversation that it continues or begins.
    pub conversation: String,
    /// What the user said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// What the assistant said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assistant: Option<String>,
    /// The tool calls, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list_or_null")]
    pub events: Vec<ToolEvent>,
    /// How the first so many of `events` ended.
    #[serde(skip)]
    outcomes: Vec<Outcome>,
}

/// How a call ended, which tells why its event is not `ok`. Calls that another harness recorded have none of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outcome {
    /// The exit code, if the call was made and has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// How many denials it listed, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial_count: Option<usize>,
    /// `timed_out`, or the code of the error that it ended in, such as `cancelled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The name under which its changes can be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_id: Option<String>,
    /// How many files it changed, of those that results list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_count: Option<u64>,
    /// The command's text, where the owner has asked to keep it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

/// An item of the column `events`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    #[serde(flatten)]
    pub(crate) event: ToolEvent,
    #[serde(flatten)]
    pub(crate) outcome: Outcome,
}

fn list_or_null<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<ToolEvent>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl Turn {
    /// An empty turn of this conversation.
    pub fn new(conversation: impl Into<String>) -> Self {
        Self { conversation: conversation.into(), ..Self::default() }
    }

    /// Sets what the user said.
    #[must_use]
    pub fn with_user(self, text: impl Into<String>) -> Self {
        Self { user: Some(text.into()), ..self }
    }

    /// Sets what the assistant said.
    #[must_use]
    pub fn with_assistant(self, text: impl Into<String>) -> Self {
        Self { assistant: Some(text.into()), ..self }
    }

    /// Adds a tool call.
    #[must_use]
    pub fn with_event(mut self, event: ToolEvent) -> Self {
        self.events.push(event);
        self
    }

    /// Adds a tool call, and how it ended.
    #[must_use]
    pub fn with_call(mut self, event: ToolEvent, outcome: Outcome) -> Self {
        self.outcomes.resize(self.events.len(), Outcome::default());
        self.outcomes.push(outcome);
        self.with_event(event)
    }

    fn calls(&self) -> Vec<Call> {
        let outcomes = self.outcomes.iter().cloned().chain(std::iter::repeat_with(Outcome::default));
        self.events
            .iter()
            .zip(outcomes)
            .map(|(event, outcome)| Call { event: event.clone().abridged(), outcome })
            .collect()
    }
}

/// A fresh name for a conversation: the prefix, a dash and twelve random hex digits.
pub fn new_conversation(prefix: &str) -> String {
    format!("{prefix}-{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}

const NEXT_POSITION: &str = "SELECT coalesce(max(position) + 1, 0) FROM turns WHERE scope = ?1 AND conversation = ?2";
const INSERT: &str =
    "INSERT INTO turns (scope, conversation, position, workspace, recorded_at, user_text, assistant_text, events)
     VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)";

impl Store {
    /// Does the part of [`record`](Self::record) that needs no turn, for a short-lived program that has time to spare
    /// while its command runs. It changes nothing, and is never needed.
    pub fn warm_up(&self) {
        _ = self.read(|db| [NEXT_POSITION, INSERT].into_iter().try_for_each(|sql| db.prepare_cached(sql).map(drop)));
    }

    /// Appends each turn to its conversation and counts the denials, all in one transaction.
    ///
    /// Once this returns, the turns outlive the process, however it ends.
    pub fn record(&mut self, workspace: &Path, turns: &[Turn], denials: &[Denial]) -> Result<(), Error> {
        let (scope, shown, now) = (scope(workspace), workspace.to_string_lossy(), millis(SystemTime::now()));
        self.write(|change| {
            let mut next = change.prepare_cached(NEXT_POSITION)?;
            let mut insert = change.prepare_cached(INSERT)?;
            for turn @ Turn { conversation, user, assistant, .. } in turns {
                let position: i64 = next.query_row(params![scope, conversation], |row| row.get(0))?;
                let events = serde_json::to_string(&turn.calls())
                    .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
                insert.execute(params![scope, conversation, position, shown, now, user, assistant, events])?;
            }
            denials.iter().try_for_each(|denial| denials::count(change, &scope, denial, now))
        })
    }
}

/// Reads the column `events`. Fields that this release does not know are ignored.
pub(crate) fn calls_at(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Vec<Call>> {
    let calls: Vec<Call> = serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })?;
    // Earlier releases stored names of any length.
    Ok(calls.into_iter().map(|call| Call { event: call.event.abridged(), ..call }).collect())
}
