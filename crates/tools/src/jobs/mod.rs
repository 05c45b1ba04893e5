//! The `job` tool.

mod table;

use std::sync::Arc;
use std::time::Duration;

use envelope_types::{OutputData, OutputNode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::table::Summary;
pub(crate) use self::table::{Jobs, Work};
use crate::text::seconds;
use crate::{
    Error, ExecutionContext, Reach, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema,
    parse_arguments, render,
};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// A killed tree is gone at once, unless a process is stuck in the kernel. The call does not hang with it.
const KILL_WAIT: Duration = Duration::from_secs(10);

/// Waits for, kills and lists the session's background commands.
#[derive(Debug, Clone)]
pub struct JobTool {
    session: Arc<Session>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The `job_id` of an earlier result. Not needed for `list`.
    id: Option<String>,
    /// Default: `wait`.
    action: Option<Action>,
    /// How long `wait` waits for the job to end. Default: 30. With 0 it only looks.
    #[schemars(range(min = 0))]
    wait_secs: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Wait,
    Kill,
    List,
}

impl JobTool {
    /// Manages the jobs that the session's tools start.
    pub fn new(session: Arc<Session>) -> Self {
        Self { session }
    }

    async fn act(&self, context: &ExecutionContext, arguments: Arguments) -> Result<ToolOutput, Error> {
        let jobs = self.session.jobs();
        let (id, action) = match (arguments.id, arguments.action) {
            (_, Some(Action::List)) | (None, None) => return Ok(listing(&jobs.list())),
            (Some(id), action) => (id, action),
            (None, Some(_)) => {
                return Err(Error::invalid_input(
                    "`id` is missing. Call it as {\"id\": JOB_ID, \"action\": \"wait\" | \"kill\"}, \
                     or find the id with {\"action\": \"list\"}",
                ));
            }
        };
        let work = jobs.get(&id)?;
        let wait = if matches!(action, Some(Action::Kill)) {
            work.kill();
            KILL_WAIT
        } else {
            arguments.wait_secs.map_or(DEFAULT_WAIT, seconds).min(context.job_after.unwrap_or(Duration::MAX))
        };
        let _ = tokio::time::timeout(wait, work.ended()).await;
        jobs.look(&id).map(render::output)
    }
}

fn listing(jobs: &[Summary]) -> ToolOutput {
    let state = |job: &Summary| job.exit_code.map_or("running".into(), |code| format!("exit_code={code}"));
    let lines: String = jobs.iter().map(|job| format!("{} {} $ {}\n", job.job_id, state(job), job.command)).collect();
    let rows = jobs.iter().map(|job| OutputNode::new(&job.job_id).with_cells([state(job), job.command.clone()]));
    ToolOutput::success(if jobs.is_empty() { "no jobs\n".into() } else { lines })
        .with_data(json!({ "jobs": jobs }))
        .with_output(OutputData::table(["job", "state", "command"], rows.collect()))
}

impl Tool for JobTool {
    fn definition(&self) -> ToolDefinition {
        let description = "Wait for, kill or list commands that run in the background. Gives the output since the last \
                           look; there is no exit_code while the job runs.";
        let mut output_schema = render::envelope_schema();
        output_schema["properties"]["jobs"] = flat_schema::<Vec<Summary>>();
        ToolDefinition::new("job", description, flat_schema::<Arguments>())
            .with_title("Manage background jobs")
            .with_output_schema(output_schema)
            .with_reach(Reach::Confined)
    }

    fn execute<'a>(&'a self, context: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move { self.act(context, parse_arguments(arguments)?).await })
    }

    fn redact_for_history(&self, content: &str) -> String {
        render::without_streams(content)
    }
}
