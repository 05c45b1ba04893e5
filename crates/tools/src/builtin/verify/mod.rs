//! The `verify` tool: the owner's checks, and one verdict.

mod background;
mod checks;
#[cfg(fuzzing)]
pub mod fuzz;
mod progress;
mod transcript;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use envelope_types::{Denial, FileChange, IgnoredChange, RefChange, ToolEnvelope};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use self::background::Background;
use self::checks::{Checks, Report};
pub use self::transcript::{VERIFY_SENTINEL, Verdict, parse_latest_verify};
use crate::runner::Work;
use crate::tool::render;
use crate::{
    Error, ExecutionContext, Reach, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema, parse_arguments,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_MAX_TAIL: usize = 4000;

/// Runs the owner's commands in order, stops at the first that fails, and ends with a verdict.
///
/// They run code that the agent may have edited. [`for_agent`](Self::for_agent) confines them by default. Otherwise,
/// unless `[verify] sandbox` is true, they have the owner's own authority, like CI: no sandbox, and the whole environment.
///
/// ```
/// use tools::{ExecutionContext, Tool, VerifyCommandTool, parse_latest_verify};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), tools::Error> {
/// let verify = VerifyCommandTool::new(".", ["true", "false | cat", "echo never"]);
/// let output = verify.execute(&ExecutionContext::default(), serde_json::json!({})).await?;
/// assert_eq!(parse_latest_verify(&output.content).unwrap().command, "false | cat");
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct VerifyCommandTool {
    source: Source,
    timeout: Option<Duration>,
    max_tail: Option<usize>,
}

#[derive(Debug, Clone)]
enum Source {
    Fixed { workspace: PathBuf, commands: Vec<String> },
    Configured { session: Arc<Session>, confines_by_default: bool },
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {}

/// What `verify` gives.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct VerifyResult {
    /// Absent while the checks go on as a job.
    #[serde(flatten, skip_serializing_if = "Option::is_none", deserialize_with = "verdict_if_any")]
    pub verdict: Option<Verdict>,
    /// A block for each command that ran, then the verdict's line.
    pub transcript: String,
    /// In place of a verdict, if the checks go on as a job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// The job has not ended: wait for it with the job tool.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub running: bool,
    /// What the sandbox refused to confined checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// What confined checks changed, as in a command's result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
    /// Changes beyond those that `changes` keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes_dropped: Option<u64>,
    /// Changed files that are git's own, ignored, or outside the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes_unlisted: Option<u64>,
    /// Ignored content that was removed or modified, rebuildable folders aside.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes_ignored: Vec<IgnoredChange>,
    /// Git's branches, tags and stash that were added, moved or removed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes_refs: Vec<RefChange>,
    /// Of the last check that changed anything. The transcript has each one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_id: Option<String>,
}

/// Each field of a verdict has a default, so one that is absent would read as a failure of no command.
fn verdict_if_any<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Verdict>, D::Error> {
    Ok(Some(Verdict::deserialize(from)?).filter(|verdict| *verdict != Verdict::default()))
}

impl VerifyResult {
    fn new(verdict: Option<Verdict>, transcript: String, envelope: &ToolEnvelope) -> Self {
        let [changes_dropped, changes_unlisted] =
            [envelope.changes_dropped, envelope.changes_unlisted].map(|count| (count > 0).then_some(count));
        let ToolEnvelope { job_id, denials, changes, changes_ignored, changes_refs, change_id, .. } = envelope.clone();
        Self {
            verdict,
            transcript,
            running: job_id.is_some(),
            job_id,
            denials,
            changes,
            changes_dropped,
            changes_unlisted,
            changes_ignored,
            changes_refs,
            change_id,
        }
    }
}

impl VerifyCommandTool {
    /// Checks that run these bash commands in this folder, with no sandbox.
    ///
    /// It takes a list of any kind of string, so the compiler cannot tell what `vec![]` or `vec!["true".into()]` holds.
    /// Leave the `into` out, or use [`from_commands`](Self::from_commands):
    ///
    /// ```
    /// # use tools::VerifyCommandTool;
    /// VerifyCommandTool::new(".", vec!["cargo test"]);
    /// VerifyCommandTool::new(".", Vec::<String>::new());
    /// VerifyCommandTool::from_commands(".", vec!["cargo test".into()]);
    /// VerifyCommandTool::from_commands(".", vec![]);
    /// ```
    pub fn new(workspace: impl Into<PathBuf>, commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::from_commands(workspace, commands.into_iter().map(Into::into).collect())
    }

    /// As [`new`](Self::new), with a list whose type needs no naming.
    pub fn from_commands(workspace: impl Into<PathBuf>, commands: Vec<String>) -> Self {
        Self { source: Source::Fixed { workspace: workspace.into(), commands }, timeout: None, max_tail: None }
    }

    /// The checks of the session's `[verify]` table, as it stands at each call, for the owner to run.
    pub fn configured(session: Arc<Session>) -> Self {
        Self { source: Source::Configured { session, confines_by_default: false }, timeout: None, max_tail: None }
    }

    /// As [`configured`](Self::configured), but the checks run under the grant unless `[verify] sandbox` is false. An
    /// agent that edits a test would otherwise have the owner's authority.
    pub fn for_agent(session: Arc<Session>) -> Self {
        Self { source: Source::Configured { session, confines_by_default: true }, timeout: None, max_tail: None }
    }

    /// How long each command may run. 300 seconds by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// How many bytes of the end of each command's output are kept. 4000 by default.
    #[must_use]
    pub fn max_tail(self, bytes: usize) -> Self {
        Self { max_tail: Some(bytes), ..self }
    }

    fn checks(&self) -> Result<Checks, Error> {
        let mut checks = match &self.source {
            Source::Fixed { workspace, commands } => Checks::new(Some(workspace.clone()), commands.clone()),
            Source::Configured { session, confines_by_default } => Checks::configured(session, *confines_by_default)?,
        };
        checks.timeout = self.timeout.unwrap_or(checks.timeout);
        checks.max_tail = self.max_tail.unwrap_or(checks.max_tail);
        Ok(checks)
    }

    async fn verify(&self, context: &ExecutionContext) -> Result<ToolOutput, Error> {
        let checks = self.checks()?;
        let (Source::Configured { session, .. }, Some(wait)) = (&self.source, context.job_after) else {
            let report = Report::tracked(context);
            checks.run(context, &report).await;
            return Ok(output(Report::take(&report)));
        };
        let running = Background::start(checks, context.clone(), session.reserve()?);
        if tokio::time::timeout(wait, running.ended()).await.is_ok() {
            return Ok(output(Report::take(&running.report)));
        }
        let envelope = session.jobs.adopt("verify", running)?;
        let transcript = envelope.stdout.clone().unwrap_or_default();
        let data = VerifyResult::new(None, transcript, &envelope);
        Ok(render::output(envelope).with_data(json!(data)))
    }
}

fn output(report: Report) -> ToolOutput {
    let code = report.exit_code().unwrap_or(1);
    let data = VerifyResult::new(
        report.verdict,
        report.transcript.clone(),
        &report.changed.with_denials(report.denials.clone()),
    );
    ToolOutput::success(report.transcript).with_code(code).with_data(json!(data)).with_denials(report.denials)
}

impl Tool for VerifyCommandTool {
    fn definition(&self) -> ToolDefinition {
        let reach = match &self.source {
            Source::Configured { session, confines_by_default }
                if session.settings().is_ok_and(|now| now.config.verify.sandbox.unwrap_or(*confines_by_default)) =>
            {
                session.reach()
            }
            _ => Reach::Unconfined,
        };
        let (title, place) = match reach {
            Reach::Unconfined => {
                ("Run the project's checks, unconfined", "outside the sandbox, with the owner's authority")
            }
            _ => ("Run the project's checks", "in the sandbox"),
        };
        let description = format!(
            "Run the checks that the owner configured, such as tests and lints, and stop at the first failure. They \
             run {place}. The last line is the verdict, PASS or FAIL. Call it before you say that the work is done."
        );
        ToolDefinition::new("verify", description, flat_schema::<Arguments>())
            .with_title(title)
            .with_output_schema(flat_schema::<VerifyResult>())
            .with_reach(reach)
    }

    fn execute<'a>(&'a self, context: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move {
            let Arguments {} = parse_arguments(arguments)?;
            self.verify(context).await
        })
    }

    fn redact_for_history(&self, content: &str) -> String {
        parse_latest_verify(content).map_or_else(|| render::without_streams(content), |verdict| verdict.to_string())
    }
}
