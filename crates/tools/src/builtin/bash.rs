//! The `bash` tool.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use leash::{Command, Grant, Sandbox};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::results::CommandResult;
use crate::runner::{AskOptions, StartOptions, Work};
use crate::text::{LONGEST, seconds};
use crate::tool::render;
use crate::{
    Error, ExecutionContext, Runner, Session, Tool, ToolDefinition, ToolFuture, ToolOutput, flat_schema,
    parse_arguments,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// The output is read as lines of text, so nothing should page it or redraw a screen.
const ON_A_TERMINAL: [(&str, &str); 3] = [("TERM", "dumb"), ("PAGER", "cat"), ("GIT_PAGER", "cat")];

/// Runs a script in the sandbox. No argument can widen the grant.
#[derive(Debug, Clone)]
pub struct BashTool {
    session: Arc<Session>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The script. Each call gets a new shell, so `cd` and `export` do not carry over.
    command: String,
    /// Absolute, or relative to the workspace.
    cwd: Option<String>,
    /// Default: 120, or none in the background.
    #[schemars(range(min = 0))]
    timeout_secs: Option<f64>,
    /// All of its input. Without it, a background job takes input from the job tool.
    stdin: Option<String>,
    /// More variables.
    env: Option<BTreeMap<String, String>>,
    /// Return at once with a job_id, for servers and programs to talk to. What `&` starts ends with the call.
    background: Option<bool>,
    /// Run on a terminal, for prompts and REPLs. Use it with background.
    tty: Option<bool>,
    /// What it is for. The owner sees it if they are asked.
    description: Option<String>,
}

impl BashTool {
    /// Runs commands in the session, which its other tools share.
    pub fn new(session: Arc<Session>) -> Self {
        Self { session }
    }

    /// Runs commands in this sandbox, and reads no configuration.
    pub fn with_sandbox(sandbox: Sandbox) -> Self {
        let store = Session::spill_store(sandbox.grant().host());
        Self::new(Arc::new(Session::with_runner(store.into_iter().fold(Runner::new(sandbox), Runner::with_spill))))
    }

    /// The session, from which [`Toolbox::standard`](crate::Toolbox::standard) makes the tools that go with it.
    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    async fn run(&self, context: &ExecutionContext, arguments: Arguments) -> Result<ToolOutput, Error> {
        let slot = self.session.reserve()?;
        let runner = self.session.runner()?;
        let grant = runner.sandbox().grant();
        let runner = runner.with_notes(arguments.timeout_note(&grant));
        let command = arguments.command(&grant);
        let options = StartOptions {
            input: arguments.stdin.map(String::into_bytes),
            awaits_input: arguments.background == Some(true),
            has_terminal: arguments.tty == Some(true),
            asker: AskOptions { owner: context.owner.clone(), reason: arguments.description },
            sender: context.output.clone(),
            slot: Some(slot),
            ..StartOptions::default()
        };
        let running = runner.start(command, options).await?;
        context.track_denials(running.denials_later());

        let ended = || tokio::time::timeout(context.job_after.unwrap_or(LONGEST), running.ended());
        let has_ended =
            arguments.background != Some(true) && context.showing(|| running.last_line(), ended()).await.is_ok();
        let envelope = if has_ended { running.look() } else { self.session.jobs.adopt(&arguments.command, running) };
        envelope.map(render::output)
    }
}

impl Arguments {
    /// Models send 0 for "no preference", and a command with no time at all is of no use to anyone.
    fn asked_timeout(&self) -> Option<Duration> {
        self.timeout_secs.map(seconds).filter(|timeout| !timeout.is_zero())
    }

    fn timeout_note(&self, grant: &Grant) -> Option<String> {
        let limit = grant.limits().timeout.filter(|&limit| self.asked_timeout() > Some(limit))?;
        Some(format!("The timeout is {}, the most that the owner allows.", humantime::format_duration(limit)))
    }

    fn command(&self, grant: &Grant) -> Command {
        let timeout = self.asked_timeout().or((self.background != Some(true)).then_some(DEFAULT_TIMEOUT));
        let mut command = Command::shell(&self.command);
        command = timeout.into_iter().fold(command, Command::timeout);
        command = self.folder(grant).into_iter().fold(command, Command::current_dir);
        if self.tty == Some(true) {
            command = ON_A_TERMINAL.into_iter().fold(command, |command, (name, value)| command.env(name, value));
        }
        self.env.iter().flatten().fold(command, |command, (name, value)| command.env(name, value))
    }

    fn folder(&self, grant: &Grant) -> Option<PathBuf> {
        Some(grant.expand_home(Path::new(self.cwd.as_deref().filter(|cwd| !cwd.is_empty())?)))
    }
}

impl Tool for BashTool {
    fn definition(&self) -> ToolDefinition {
        let description = "Run a bash script in the sandbox. The result lists all that the sandbox refused. Long output \
                           is cut and saved for read_output, so do not pipe it through head or tail. A long run may \
                           come back with a job_id, for the job tool.";
        ToolDefinition::new("bash", description, flat_schema::<Arguments>())
            .with_title("Run a shell command")
            .with_output_schema(flat_schema::<CommandResult>())
            .with_reach(self.session.reach())
    }

    fn execute<'a>(&'a self, context: &'a ExecutionContext, arguments: Value) -> ToolFuture<'a> {
        Box::pin(async move { self.run(context, parse_arguments(arguments)?).await })
    }

    fn redact_for_history(&self, content: &str) -> String {
        render::without_streams(content)
    }
}
