//! The `job` tool: waits for, sends input to, kills and lists the session's background commands.

use std::time::Duration;

use envelope_types::{OutputData, OutputNode};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::results::{CommandResult, JobList, JobSummary};
use crate::runner::Work;
use crate::text::{excerpt, seconds};
use crate::tool::render;
use crate::{Error, ExecutionContext, Reach, Session, ToolDefinition, ToolOutput, flat_schema};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// A killed tree is gone at once, unless a process is stuck in the kernel. The call does not hang with it.
const KILL_WAIT: Duration = Duration::from_secs(10);
/// After input, the wait is for the reply: this long at most, and over at the first pause in the output.
const REPLY_WAIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(300);
/// The most bytes of a pattern, and of its compiled form.
const MAX_PATTERN: [usize; 2] = [1 << 10, 1 << 20];

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// A `job_id`. Not needed for `list`.
    id: Option<String>,
    /// Default: `wait`.
    action: Option<Action>,
    /// The longest wait. Default: 30, or 2 after `send`. With 0 it only looks.
    #[schemars(range(min = 0))]
    wait_secs: Option<f64>,
    /// Return once new output matches this regular expression.
    until: Option<String>,
    /// For `send`. End a line with \n. On a tty, \u0003 is Ctrl-C.
    input: Option<String>,
    /// For `send`: end the input after it.
    eof: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Wait,
    Send,
    Kill,
    List,
}

pub(super) async fn run(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
) -> Result<ToolOutput, Error> {
    let jobs = &session.jobs;
    let Arguments { id, action, wait_secs, until, input, eof } = arguments;
    // Models fill in arguments that they do not mean with empty values.
    let (input, eof, until) = (input.unwrap_or_default(), eof == Some(true), until.filter(|it| !it.is_empty()));
    let has_input = !input.is_empty() || eof;
    let (id, action) = match (id, action.or(has_input.then_some(Action::Send))) {
        (_, Some(action)) if has_input != (action == Action::Send) => {
            return Err(Error::invalid_input(
                "`send` needs `input` or `eof`, and no other action takes them. Call it as \
                 {\"id\": JOB_ID, \"action\": \"send\", \"input\": \"yes\\n\"}",
            ));
        }
        (_, Some(Action::List)) | (None, None) => return Ok(listing(&jobs.list())),
        (Some(id), action) => (id, action.unwrap_or(Action::Wait)),
        (None, Some(_)) => {
            return Err(Error::invalid_input(
                "`id` is missing. Call it as {\"id\": JOB_ID, \"action\": \"wait\" | \"send\" | \"kill\"}, \
                 or find the id with {\"action\": \"list\"}",
            ));
        }
    };
    let work = jobs.get(&id)?;
    if action == Action::Kill {
        work.kill();
        let _ = tokio::time::timeout(KILL_WAIT, work.ended()).await;
        return jobs.look(&id).map(render::output);
    }
    let pattern = match until {
        Some(until) => Some(compile(until).await?),
        None => None,
    };
    let command = || work.command().ok_or_else(|| Error::invalid_input("verify takes no input and no `until`"));
    let search = pattern.map(|pattern| command().map(|command| command.shows(pattern))).transpose()?;
    if has_input {
        command()?.send(input.into_bytes(), eof)?;
    }
    let awaits_reply = has_input && wait_secs.is_none() && search.is_none();
    let usual = if awaits_reply { REPLY_WAIT } else { DEFAULT_WAIT };
    let wait = wait_secs.map_or(usual, seconds).min(context.job_after.unwrap_or(Duration::MAX));
    let matched = match search {
        // Even a wait of no time looks through what is there.
        Some(search) => Some(follow(context, &*work, wait.max(PAUSE), search).await == Some(true)),
        None => {
            let replied = async {
                match work.command() {
                    // The end of the input usually brings the job's own, which is worth the whole wait.
                    Some(command) if awaits_reply && !eof => command.pauses(PAUSE).await,
                    _ => std::future::pending().await,
                }
            };
            let over = async {
                tokio::select! {
                    () = work.ended() => {}
                    () = replied => {}
                }
            };
            follow(context, &*work, wait, over).await;
            None
        }
    };
    let mut output = jobs.look(&id).map(render::output)?;
    if let (Some(matched), Some(data)) = (matched, &mut output.data) {
        data["matched"] = matched.into();
        let status_end = output.content.find('\n').unwrap_or(0);
        output.content.insert_str(status_end, if matched { "\nuntil: matched" } else { "\nuntil: no match" });
    }
    Ok(output)
}

/// Waits for `goal`, for at most this long, and reports the job's output as progress meanwhile.
async fn follow<T>(
    context: &ExecutionContext,
    work: &dyn Work,
    most: Duration,
    goal: impl Future<Output = T>,
) -> Option<T> {
    context.showing(|| work.command()?.last_line(), tokio::time::timeout(most, goal)).await.ok()
}

async fn compile(pattern: String) -> Result<Regex, Error> {
    if pattern.len() > MAX_PATTERN[0] {
        return Err(Error::invalid_input("`until` is longer than 1 KiB, which is the most"));
    }
    let build = move || {
        RegexBuilder::new(&pattern).multi_line(true).crlf(true).size_limit(MAX_PATTERN[1]).build().map_err(|error| {
            let cause = excerpt(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "));
            Error::invalid_input(format!("`until` is not a regular expression that can be used: {cause}"))
        })
    };
    tokio::task::spawn_blocking(build).await.map_err(|error| Error::failed(error.to_string()))?
}

fn listing(jobs: &[JobSummary]) -> ToolOutput {
    let state = |job: &JobSummary| job.exit_code.map_or("running".into(), |code| format!("exit_code={code}"));
    let lines: String = jobs.iter().map(|job| format!("{} {} $ {}\n", job.job_id, state(job), job.command)).collect();
    let rows = jobs.iter().map(|job| OutputNode::new(&job.job_id).with_cells([state(job), job.command.clone()]));
    ToolOutput::success(if jobs.is_empty() { "no jobs\n".into() } else { lines })
        .with_data(json!(JobList { jobs: jobs.to_vec() }))
        .with_output(OutputData::table(["job", "state", "command"], rows.collect()))
}

pub(super) fn definition(_: &Session) -> ToolDefinition {
    let description = "Wait for, send input to, kill or list background commands. Gives the output since the last \
                       look, and no exit_code while the job runs.";
    // Every field of a command's result is optional, so the schema also fits a list.
    let mut output_schema = flat_schema::<CommandResult>();
    output_schema["properties"]["jobs"] = flat_schema::<Vec<JobSummary>>();
    ToolDefinition::new("job", description, flat_schema::<Arguments>())
        .with_title("Manage background jobs")
        .with_output_schema(output_schema)
        .with_reach(Reach::Confined)
}
