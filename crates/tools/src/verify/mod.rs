//! The `verify` tool: the operator's checks, and one verdict.

mod ambient;
mod background;
mod checks;
#[cfg(fuzzing)]
pub mod fuzz;
mod progress;
mod transcript;
mod witness;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::background::Background;
use self::checks::{Checks, Report};
pub use self::transcript::{VERIFY_SENTINEL, Verdict, parse_latest_verify};
pub use self::witness::{OnVerdict, VerifyWitness};
use crate::jobs::Work;
use crate::{
    Error, ExecutionContext, Reach, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema,
    parse_arguments, render,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_MAX_TAIL: usize = 4000;

/// Runs the operator's commands in order, stops at the first that fails, and ends with a verdict.
///
/// Unless `[verify] sandbox` is set, they run with the operator's own authority, like CI: no sandbox, and the whole
/// environment. They run code that the agent may have edited.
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
    Configured(Arc<Session>),
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Data {
    #[serde(flatten, skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
    /// A block for each command that ran, then the verdict's line.
    transcript: String,
    /// In place of a verdict, if the checks go on as a job.
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<String>,
}

impl VerifyCommandTool {
    /// Checks that run these bash commands in this folder, with no sandbox.
    pub fn new(workspace: impl Into<PathBuf>, commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let commands = commands.into_iter().map(Into::into).collect();
        Self { source: Source::Fixed { workspace: workspace.into(), commands }, timeout: None, max_tail: None }
    }

    /// The checks of the session's `[verify]` table, as it stands at each call.
    pub fn configured(session: Arc<Session>) -> Self {
        Self { source: Source::Configured(session), timeout: None, max_tail: None }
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
            Source::Configured(session) => Checks::configured(session)?,
        };
        checks.timeout = self.timeout.unwrap_or(checks.timeout);
        checks.max_tail = self.max_tail.unwrap_or(checks.max_tail);
        Ok(checks)
    }

    async fn verify(&self, context: &ExecutionContext) -> Result<ToolOutput, Error> {
        let checks = self.checks()?;
        let (Source::Configured(session), Some(wait)) = (&self.source, context.job_after) else {
            let report = Default::default();
            checks.run(context, &report).await;
            return Ok(output(Report::take(&report)));
        };
        let running = Background::start(checks, context.clone(), session.reserve()?);
        if tokio::time::timeout(wait, running.ended()).await.is_ok() {
            return Ok(output(running.take_report()));
        }
        let envelope = session.jobs().adopt("verify", running)?;
        let transcript = envelope.stdout.clone().unwrap_or_default();
        let data = Data { verdict: None, transcript, job_id: envelope.job_id.clone() };
        Ok(render::output(envelope).with_data(json!(data)))
    }
}

fn output(report: Report) -> ToolOutput {
    let code = report.exit_code().unwrap_or(1);
    let data = Data { verdict: report.verdict, transcript: report.transcript.clone(), job_id: None };
    ToolOutput::success(report.transcript).with_code(code).with_data(json!(data)).with_denials(report.denials)
}

impl Tool for VerifyCommandTool {
    fn definition(&self) -> ToolDefinition {
        let reach = match &self.source {
            Source::Configured(session)
                if session.settings().is_ok_and(|now| now.config.verify.sandbox == Some(true)) =>
            {
                session.reach()
            }
            _ => Reach::Unconfined,
        };
        let (title, place) = match reach {
            Reach::Unconfined => {
                ("Run the project's checks, unconfined", "outside the sandbox, with the operator's authority")
            }
            _ => ("Run the project's checks", "in the sandbox"),
        };
        let description = format!(
            "Run the checks that the operator configured, such as tests and lints, and stop at the first failure. They \
             run {place}. The last line is the verdict, PASS or FAIL. Call it before you say that the work is done."
        );
        ToolDefinition::new("verify", description, flat_schema::<Arguments>())
            .with_title(title)
            .with_output_schema(flat_schema::<Data>())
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
