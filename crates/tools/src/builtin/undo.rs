//! The tools `diff` and `undo`. They reach only the changes of the session's own commands, and only within its grant.

use std::convert::Infallible;
use std::path::PathBuf;

use capture::{Capture, Keep, Stream};
use leash::{ChangeLog, Grant, Selection, UndoError, UndoOptions, Which};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::changes::real_name;
use crate::text::push_lines;
use crate::{DiffReport, Error, ExecutionContext, Reach, Session, ToolDefinition, ToolOutput, UndoReport, flat_schema};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// The `change_id` of an earlier result. Default: the latest that stands.
    pub(super) id: Option<String>,
    /// In place of `id`: this change and all later ones.
    pub(super) since: Option<String>,
    /// Only these files and folders. With no id, the latest change to each.
    #[serde(default)]
    pub(super) paths: Vec<String>,
}

pub(super) fn real_names(paths: &[String], grant: &Grant) -> Result<Vec<PathBuf>, Error> {
    let paths = paths.iter().map(|path| real_name(&grant.workspace().unwrap_or("/".as_ref()).join(path)));
    paths.collect::<Result<_, _>>().map_err(|error| Error::invalid_input(format!("`paths`: {error}")))
}

/// Runs `work` on the changes that the arguments select, off the runtime's thread.
pub(super) async fn with_selection<T: Send + 'static>(
    session: &Session,
    Arguments { id, since, paths }: Arguments,
    work: impl FnOnce(ChangeLog, Selection, Grant) -> Result<T, UndoError> + Send + 'static,
) -> Result<T, Error> {
    let (settings, runner) = (session.settings()?, session.runner()?);
    let (own, grant) = (runner.sandbox().change_ids(), runner.sandbox().grant());
    if !settings.keeps_changes() {
        return Err(Error::failed("the owner has switched undo off, so no content is kept"));
    } else if id.iter().chain(&since).any(|id| !own.iter().any(|own| own == id.trim())) {
        return Err(Error::invalid_input("that is no `change_id` of this conversation; leave it out for the latest"));
    }
    let which = match (id, since) {
        (Some(_), Some(_)) => return Err(Error::invalid_input("give `id` or `since`, not both")),
        (id, since) => id.map(Which::One).or(since.map(Which::Since)).unwrap_or_default(),
    };
    let selection = Selection { which, among: Some(own), paths: real_names(&paths, &grant)? };
    let outcome =
        tokio::task::spawn_blocking(move || work(runner.sandbox().change_log(), selection, Grant::clone(&grant))).await;
    outcome.map_err(|error| Error::failed(error.to_string()))?.map_err(|error| match error {
        UndoError::NoChange => Error::NoChange("no change of this conversation stands".into()),
        // Its text has the path with links resolved, which the grant may not show.
        UndoError::Untouched(_) => Error::NoChange("one of `paths` is in no such change that stands".into()),
        UndoError::Undone(_) => Error::NoChange(error.to_string()),
        UndoError::Conflict(_) | UndoError::Refused(_) => {
            Error::failed(format!("{error}. Undo later changes first, or ask the owner, who has `leash-cli undo`"))
        }
        error => Error::failed(error.to_string()),
    })
}

fn noted(notes: &[String]) -> String {
    notes.iter().map(|note| format!("note: {note}\n")).collect()
}

pub(super) async fn undo(session: &Session, _: &ExecutionContext, arguments: Arguments) -> Result<ToolOutput, Error> {
    let undo = |log: ChangeLog, selection, grant| {
        log.undo(&selection, UndoOptions { within: Some(&grant), ..Default::default() })
    };
    let report = UndoReport::from(with_selection(session, arguments, undo).await?);
    let denied: String = report.denials.iter().map(|it| format!("denied: {}. {}\n", it.target, it.reason)).collect();
    let output = ToolOutput::success(format!("{}\n{denied}{}", report.sentence("Took back"), noted(&report.notes)));
    Ok(output.with_code(i32::from(!report.whole)).with_data(json!(report)).with_denials(report.denials))
}

pub(super) async fn diff(session: &Session, _: &ExecutionContext, arguments: Arguments) -> Result<ToolOutput, Error> {
    let (store, cap) = session.spilled_output()?;
    let (report, mut text) = with_selection(session, arguments, move |log, selection, grant| {
        let (mut capture, mut size) = (Capture::new(cap, Keep::HeadAndTail), 0);
        store.iter().for_each(|store| capture.spill_to(&store.spill(), Stream::Stdout));
        let Ok(mut report) = DiffReport::of(log.diff(&selection, false, Some(&grant))?, |patch| {
            let bytes = patch.bytes();
            capture.push(&bytes);
            size += bytes.len();
            Ok::<_, Infallible>(size <= cap)
        });
        let captured = capture.finish();
        report.output_id = captured.spilled.and_then(|spilled| spilled.id().map(String::from));
        let mut text = String::new();
        push_lines(&mut text, &captured.text);
        Ok((report, text))
    })
    .await?;
    text.extend(report.output_id.iter().map(|id| format!("[cut; read_output has the rest, with id={id}]\n")));
    text += &noted(&report.remarks());
    Ok(ToolOutput::success(if text.is_empty() { "No file differs.\n".into() } else { text }).with_data(json!(report)))
}

pub(super) fn undo_definition(_: &Session) -> ToolDefinition {
    let description = "Take back what your commands changed in files, ignored ones and git's own folder too. Later edits \
                       to other lines stay; one that overlaps stops it before it changes anything.";
    ToolDefinition::new("undo", description, flat_schema::<Arguments>())
        .with_title("Undo a command's changes")
        .with_output_schema(flat_schema::<UndoReport>())
        .with_reach(Reach::Confined)
}

pub(super) fn diff_definition(_: &Session) -> ToolDefinition {
    ToolDefinition::new("diff", "Show what your commands changed, as a patch.", flat_schema::<Arguments>())
        .with_title("Show a command's changes")
        .with_output_schema(flat_schema::<DiffReport>())
        .with_reach(Reach::ReadOnly)
}
