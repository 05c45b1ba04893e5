//! For harnesses: the tools `checkpoint` and `reset`, and a `diff` that takes a checkpoint and has no cap.

use std::convert::Infallible;
use std::time::Duration;

use leash::{Checkpoint, Diff, Selection};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::undo;
use crate::text::excerpt;
use crate::{
    DiffReport, Error, ExecutionContext, Reach, Session, ToolDefinition, ToolOutput, UndoReport, flat_schema, results,
};

/// An id is this, and the checkpoint's place in the session's list.
const PREFIX: &str = "checkpoint-";
const LOOK_EVERY: Duration = Duration::from_millis(5);

#[derive(Deserialize, JsonSchema)]
pub(super) struct NoArguments {}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ResetArguments {
    /// What `checkpoint` gave.
    checkpoint: String,
    /// Bring back what can be, and replace what others have since made of those files.
    #[serde(default)]
    force: bool,
}

fn place(id: &str, count: usize) -> Result<usize, Error> {
    let place = id.strip_prefix(PREFIX).and_then(|place| place.parse().ok()).filter(|&place| place < count);
    place.ok_or_else(|| Error::NotFound(format!("this conversation has no checkpoint `{}`", excerpt(id))))
}

/// Ends the jobs past this number, and waits for the calls under way. What the other jobs do next is a later change.
async fn now(session: &Session, last_job: u64) -> Result<Checkpoint, Error> {
    let runner = session.runner()?;
    loop {
        let mut jobs = session.jobs.running();
        jobs.extract_if(.., |(number, _)| *number > last_job).for_each(|(_, job)| job.kill());
        let commands = Vec::from_iter(jobs.iter().filter_map(|(_, job)| job.command()));
        if session.running() <= commands.len() {
            let now = Checkpoint::new(runner.sandbox());
            commands.iter().for_each(|command| command.close_change());
            return Ok(now);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::failed(error.to_string()))
}

pub(super) async fn checkpoint(session: &Session, _: &ExecutionContext, _: NoArguments) -> Result<ToolOutput, Error> {
    session.check_content_is_kept("a checkpoint")?;
    let mut checkpoints = session.checkpoints.lock().await;
    let id = format!("{PREFIX}{}", checkpoints.len());
    checkpoints.push((now(session, u64::MAX).await?, session.jobs.count()));
    Ok(ToolOutput::success(&id).with_data(json!(results::Checkpoint { id })))
}

pub(super) async fn reset(
    session: &Session,
    _: &ExecutionContext,
    ResetArguments { checkpoint, force }: ResetArguments,
) -> Result<ToolOutput, Error> {
    let mut checkpoints = session.checkpoints.clone().lock_owned().await;
    let place = place(&checkpoint, checkpoints.len())?;
    if !session.settings()?.keeps_changes() {
        return Err(Error::failed("the owner has switched undo off since, so not all changes are known"));
    }
    let now = now(session, checkpoints[place].1).await?;
    let report = UndoReport::from(off_thread(move || checkpoints[place].0.reset(&now, force)).await??);
    Ok(ToolOutput::success(report.sentence("Took back")).with_code(i32::from(!report.whole)).with_data(json!(report)))
}

pub(super) async fn diff(
    session: &Session,
    _: &ExecutionContext,
    arguments: undo::Arguments,
) -> Result<ToolOutput, Error> {
    let report = match arguments.since.as_ref().filter(|since| since.starts_with(PREFIX) && arguments.id.is_none()) {
        Some(id) => {
            let (checkpoints, runner) = (session.checkpoints.lock().await, session.runner()?);
            let (log, grant) = (runner.sandbox().change_log(), runner.sandbox().grant());
            let since = checkpoints[place(id, checkpoints.len())?].0.until(&now(session, u64::MAX).await?);
            let selection = Selection { paths: undo::real_names(&arguments.paths, &grant)?, ..since };
            off_thread(move || log.diff(&selection, false, Some(&grant)).map(whole)).await??
        }
        None => {
            let diff = |log: leash::ChangeLog, selection, grant| log.diff(&selection, false, Some(&grant)).map(whole);
            undo::with_selection(session, arguments, diff).await?
        }
    };
    Ok(ToolOutput::success(format!("{} files differ.", report.changes.len())).with_data(json!(report)))
}

fn whole(diff: Diff) -> DiffReport {
    let mut is_exact = true;
    let Ok(mut report) = DiffReport::of(diff, |patch| {
        is_exact &= patch.lines.iter().all(|(_, line)| str::from_utf8(line).is_ok());
        Ok::<_, Infallible>(true)
    });
    report.notes.extend((!is_exact).then(|| "Bytes that are not UTF-8 are shown as U+FFFD.".into()));
    report
}

pub(super) fn checkpoint_definition(_: &Session) -> ToolDefinition {
    ToolDefinition::new("checkpoint", "Name the present state of the files.", flat_schema::<NoArguments>())
        .with_output_schema(flat_schema::<results::Checkpoint>())
        .with_reach(Reach::ReadOnly)
}

pub(super) fn reset_definition(_: &Session) -> ToolDefinition {
    ToolDefinition::new("reset", "Go back to a checkpoint.", flat_schema::<ResetArguments>())
        .with_output_schema(flat_schema::<UndoReport>())
        .with_reach(Reach::Confined)
}
