//! The `undo` tool.

use std::fmt;
use std::sync::Arc;

use envelope_types::{Denial, FileChange};
use leash::{Selection, UndoError, Undone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Error, ExecutionContext, Reach, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema, name_changes,
    parse_arguments,
};

/// Takes back what one of the session's own commands changed.
#[derive(Debug)]
pub(super) struct UndoTool {
    pub(super) session: Arc<Session>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The `change_id` of an earlier result. Default: the latest that stands.
    id: Option<String>,
}

/// What an undo did.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct UndoReport {
    /// The changes that were taken back.
    pub undone: Vec<String>,
    /// What that did to files and links.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
    /// How many more there were.
    pub changes_dropped: u64,
    /// How many were git's own, ignored, or outside the workspace.
    pub changes_unlisted: u64,
    /// Whether all came back that git does not ignore.
    pub whole: bool,
    /// The first paths that were left, because they have changed since.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<String>,
    /// The first paths whose old content was not kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// What would have been left for the host to run, and was disarmed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// What else there is to know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl From<Undone> for UndoReport {
    fn from(undone: Undone) -> Self {
        let first = |paths: Vec<String>| paths.into_iter().take(envelope_types::ToolEnvelope::MAX_CHANGES).collect();
        let Undone { undoes, changes, changes_dropped, changes_unlisted, left, lost, is_whole, denials, notes, .. } =
            undone;
        Self {
            undone: undoes,
            changes,
            changes_dropped,
            changes_unlisted,
            whole: is_whole,
            left: first(left),
            lost: first(lost),
            denials,
            notes,
        }
    }
}

/// One sentence, without the notes.
impl fmt::Display for UndoReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unlisted = (self.changes_unlisted > 0).then(|| format!("{} unlisted files", self.changes_unlisted));
        let listed = Some(name_changes(&self.changes, self.changes_dropped)).filter(|names| !names.is_empty());
        let done: Vec<_> = listed.into_iter().chain(unlisted).collect();
        let part = if self.whole { "" } else { " in part" };
        let done = if done.is_empty() { "no file changed".into() } else { done.join("; ") };
        write!(f, "Took back {}{part}: {done}.", self.undone.join(", "))
    }
}

impl UndoTool {
    async fn undo(&self, id: Option<String>) -> Result<ToolOutput, Error> {
        let (settings, runner) = (self.session.settings()?, self.session.runner()?);
        let (own, grant) = (runner.sandbox().change_ids(), runner.sandbox().grant());
        let selection = match id.map(|id| id.trim().to_owned()) {
            _ if !settings.keeps_changes() => {
                return Err(Error::failed("the owner has switched undo off, so no content is kept"));
            }
            Some(id) if own.contains(&id) => Selection::One(id),
            Some(_) => {
                return Err(Error::invalid_input(
                    "`id` is no `change_id` of this conversation; leave it out for the latest",
                ));
            }
            None => Selection::LatestOf(own),
        };
        let undone = tokio::task::spawn_blocking(move || settings.change_log().undo_within(&selection, &grant)).await;
        let report =
            UndoReport::from(undone.map_err(|error| Error::failed(error.to_string()))?.map_err(
                |error| match error {
                    UndoError::NoChange => Error::failed("no change of this conversation stands"),
                    UndoError::Conflict(_) | UndoError::Refused(_) => Error::failed(format!(
                        "{error}. Undo later changes first, or ask the owner, who has `leash-cli undo`"
                    )),
                    error => Error::failed(error.to_string()),
                },
            )?);
        let denied = report.denials.iter().map(|denial| format!("denied: {}. {}\n", denial.target, denial.reason));
        let remarks: String = denied.chain(report.notes.iter().map(|note| format!("note: {note}\n"))).collect();
        let output = ToolOutput::success(format!("{report}\n{remarks}")).with_code(i32::from(!report.whole));
        Ok(output.with_data(json!(report)).with_denials(report.denials))
    }
}

impl Tool for UndoTool {
    fn definition(&self) -> ToolDefinition {
        let description = "Take back all that one of your commands changed in files, ignored ones and git's own folder \
                           too. It changes nothing if one of them has been edited since.";
        ToolDefinition::new("undo", description, flat_schema::<Arguments>())
            .with_title("Undo a command's changes")
            .with_output_schema(flat_schema::<UndoReport>())
            .with_reach(Reach::Confined)
    }

    fn execute<'a>(&'a self, _: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move { self.undo(parse_arguments::<Arguments>(arguments)?.id).await })
    }
}
