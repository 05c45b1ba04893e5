//! What the leashes have told, and history before that, as rows.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::SystemTime;

use anstyle::Style;
use envelope_types::Denial;
use serde::Serialize;
use tools::control::{Asked, Notice};

use crate::output::{BAD, CAUTION, GOOD, PLAIN};

/// An agent, a server or a plain run.
#[derive(Default)]
pub(super) struct Group {
    pub(super) title: String,
    pub(super) conversation: String,
    pub(super) workspace: String,
}

/// One command, or one change of a command that goes on.
#[derive(Default)]
pub(super) struct Row {
    /// Empty for one from history.
    pub(super) id: String,
    pub(super) group: Rc<Group>,
    pub(super) text: String,
    pub(super) at_ms: u64,
    pub(super) duration_ms: Option<u64>,
    pub(super) is_running: bool,
    pub(super) result: (Style, String),
    pub(super) denials: Vec<Denial>,
    /// History has only their number.
    pub(super) denial_count: usize,
    pub(super) change_id: Option<String>,
    pub(super) changed: String,
}

#[derive(Serialize)]
pub(super) struct Question {
    pub(super) id: String,
    #[serde(flatten)]
    pub(super) asked: Asked,
}

#[derive(Default)]
pub(super) struct Model {
    pub(super) rows: Vec<Row>,
    pub(super) questions: Vec<Question>,
    /// By a change's id, what has become of it.
    pub(super) states: HashMap<String, &'static str>,
    groups: HashMap<String, Rc<Group>>,
    places: HashMap<String, usize>,
}

pub(super) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

fn source_of(id: &str) -> &str {
    id.split('-').next().unwrap_or(id)
}

fn result(exit_code: Option<i32>) -> (Style, String) {
    match exit_code {
        Some(0) => (GOOD, "ok".into()),
        Some(code) => (BAD, format!("exit {code}")),
        None => (BAD, "ended".into()),
    }
}

impl Model {
    pub(super) fn group_of(&self, id: &str) -> Rc<Group> {
        self.groups.get(source_of(id)).cloned().unwrap_or_default()
    }

    fn row(&mut self, id: &str) -> Option<&mut Row> {
        self.rows.get_mut(*self.places.get(id)?)
    }

    pub(super) fn take(&mut self, notice: Notice) {
        _ = self.apply(notice);
    }

    fn apply(&mut self, notice: Notice) -> Option<()> {
        match notice {
            Notice::Attached { source, title, conversation, workspace, .. } => {
                self.groups.insert(source, Group { title, conversation, workspace }.into());
            }
            Notice::Detached { source } => {
                self.groups.remove(&source);
                self.questions.retain(|question| source_of(&question.id) != source);
                for row in self.rows.iter_mut().filter(|row| row.is_running && source_of(&row.id) == source) {
                    (row.is_running, row.result) = (false, (BAD, "unknown".into()));
                }
            }
            Notice::Started { id, command, started_at_ms } => {
                let (group, result) = (self.group_of(&id), (CAUTION, "running".into()));
                let row = Row {
                    id: id.clone(),
                    group,
                    text: command,
                    at_ms: started_at_ms,
                    is_running: true,
                    result,
                    ..Row::default()
                };
                // A connection that is made again tells the same again.
                match self.row(&id) {
                    Some(known) => *known = row,
                    None => {
                        self.places.insert(id, self.rows.len());
                        self.rows.push(row);
                    }
                }
            }
            Notice::Denied { id, denial } => {
                let row = self.row(&id)?;
                row.denials.push(*denial);
                row.denial_count += 1;
            }
            Notice::Outlived { id, exit_code } => {
                let row = self.row(&id)?;
                (row.result, row.duration_ms) = (result(Some(exit_code)), Some(now_ms().saturating_sub(row.at_ms)));
            }
            Notice::Changed { id, change_id, changed } => self.add_change(&id, change_id, changed)?,
            Notice::Ended { id, exit_code, duration_ms, change_id, changed } => {
                let row = self.row(&id)?;
                row.is_running = false;
                if row.duration_ms.is_none() {
                    (row.result, row.duration_ms) = (result(exit_code), duration_ms.or(Some(0)));
                }
                match change_id {
                    Some(change_id) => self.add_change(&id, change_id, changed.unwrap_or_default())?,
                    None => row.changed.extend(changed),
                }
            }
            Notice::Question { id, asked } => self.questions.push(Question { id, asked }),
            Notice::Answered { id } => self.questions.retain(|question| question.id != id),
            Notice::Ready | Notice::Current | Notice::Done { .. } => {}
        }
        Some(())
    }

    /// It is the command's own if that has ended and has none. Otherwise it gets a row, as an agent's edits do.
    fn add_change(&mut self, id: &str, change_id: String, changed: String) -> Option<()> {
        let row = self.row(id)?;
        if row.duration_ms.is_some() && row.change_id.is_none() {
            (row.change_id, row.changed) = (Some(change_id), changed);
        } else {
            let (group, text, change_id) = (row.group.clone(), format!("edits by {}", row.text), Some(change_id));
            self.rows.push(Row {
                group,
                text,
                at_ms: now_ms(),
                result: (PLAIN, "edit".into()),
                change_id,
                changed,
                ..Row::default()
            });
        }
        Some(())
    }
}
