//! The `exec` tool, for harnesses: an argument list, and exact bytes in and out through the caller's channels.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use capture::Stream;
use leash::{Command, Grant, Stdio};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use crate::results::ExecReport;
use crate::runner::{AskOptions, StartOptions, Work, remainder};
use crate::text::seconds;
use crate::tool::{InputReceiver, render};
use crate::{Error, ExecutionContext, OutputSender, Session, ToolDefinition, ToolOutput, flat_schema};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// The program and its arguments.
    argv: Option<Vec<String>>,
    /// A bash script, in place of `argv`.
    command: Option<String>,
    /// Absolute, or relative to the workspace.
    cwd: Option<String>,
    /// More variables.
    env: Option<BTreeMap<String, String>>,
    /// Default: none but the owner's.
    #[schemars(range(min = 0))]
    timeout_secs: Option<f64>,
    /// The most bytes of each stream to pass on. The rest is counted.
    limit: Option<u64>,
    /// Send standard error to standard output, which keeps the two in order.
    merge_stderr: Option<bool>,
    /// What it leaves running goes on, as a job.
    keep_running: Option<bool>,
}

impl Arguments {
    /// With its text.
    fn command(&self, session: &Session, grant: &Grant) -> Result<(Command, String), Error> {
        let (mut command, text) = match (self.argv.as_deref(), &self.command) {
            (Some(words @ [program, rest @ ..]), None) => (Command::new(program).args(rest), words.join(" ")),
            (None, Some(script)) => (Command::shell(script), script.clone()),
            _ => return Err(Error::invalid_input("give either a program with its arguments, or a script")),
        };
        command = self.timeout_secs.map(seconds).into_iter().fold(command, Command::timeout);
        command = self.cwd.iter().map(|cwd| grant.expand_home(Path::new(cwd))).fold(command, Command::current_dir);
        if self.keep_running == Some(true) {
            command = command.linger().group(&session.daemons);
        }
        Ok((self.env.iter().flatten().fold(command, |command, (name, value)| command.env(name, value)), text))
    }
}

/// One stream on its way to the caller.
struct Relay<'a> {
    stream: Stream,
    to: &'a OutputSender,
    limit: u64,
    seen: AtomicU64,
}

impl Relay<'_> {
    fn pass(&self, bytes: &[u8]) {
        let room = self.limit.saturating_sub(self.seen.fetch_add(bytes.len() as u64, Relaxed));
        self.to.send(self.stream, &bytes[..room.min(bytes.len() as u64) as usize]);
    }

    /// Passes on what the pipe still holds. Gives the stream's length, and whether that is over the limit.
    fn finish(self, pipe: pipe::Receiver, is_kept_open: bool) -> io::Result<(Option<u64>, bool)> {
        let pipe = pipe.into_nonblocking_fd()?;
        self.pass(&remainder(pipe.try_clone()?));
        if is_kept_open {
            // What was left running would get `SIGPIPE`.
            let mut pipe = pipe::Receiver::from_owned_fd(pipe)?;
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        }
        let seen = self.seen.into_inner();
        Ok((Some(seen), seen > self.limit))
    }
}

fn output_pipe() -> io::Result<(pipe::Receiver, Stdio)> {
    let (ours, theirs) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(ours.into())?, Stdio::Fd(theirs.into())))
}

/// Gives an error if the input is cut short. A command need not read it.
async fn feed(input: Option<(InputReceiver, OwnedFd)>) -> Result<(), Error> {
    let Some((mut pieces, stdin)) = input else { return Ok(()) };
    let mut stdin = pipe::Sender::from_owned_fd(stdin).map_err(no_pipe)?;
    loop {
        let piece = pieces.recv().await.ok_or(Error::Cancelled)?;
        if piece.is_empty() || stdin.write_all(&piece).await.is_err() {
            return Ok(());
        }
    }
}

fn no_pipe(error: io::Error) -> Error {
    Error::failed(format!("cannot use a pipe: {error}"))
}

pub(super) async fn run(
    session: &Session,
    context: &ExecutionContext,
    arguments: Arguments,
) -> Result<ToolOutput, Error> {
    let (slot, runner) = (session.reserve()?, session.runner()?);
    let (mut command, text) = arguments.command(session, &runner.sandbox().grant())?;
    let [(mut stdout, their_stdout), (mut stderr, their_stderr)] =
        [output_pipe().map_err(no_pipe)?, output_pipe().map_err(no_pipe)?];
    command = command.stdout(their_stdout).stderr(their_stderr);
    if arguments.merge_stderr == Some(true) {
        command = command.merge_stderr();
    }
    let mut input = None;
    if let Some(pieces) = context.take_input() {
        let (theirs, ours) = io::pipe().map_err(no_pipe)?;
        (command, input) = (command.stdin(Stdio::Fd(theirs.into())), Some((pieces, ours.into())));
    }
    let asker = AskOptions { owner: context.owner.clone(), reason: None };
    let running = runner.start(command, StartOptions { asker, slot: Some(slot), ..StartOptions::default() }).await?;
    context.track_denials(running.denials_later());

    let to = &context.output.clone().unwrap_or_else(|| crate::output_channel().0);
    let limit = arguments.limit.unwrap_or(u64::MAX);
    let [out, err] = [Stream::Stdout, Stream::Stderr].map(|stream| Relay { stream, to, limit, seen: 0.into() });
    let relay = async {
        _ = tokio::join!(
            to.drain(&mut stdout, |bytes| out.pass(bytes)),
            to.drain(&mut stderr, |bytes| err.pass(bytes))
        );
        std::future::pending().await
    };
    // The end comes first, since a flood of output would use up each turn before it was looked at.
    let left_running = tokio::select! {
        biased;
        () = running.ended() => None,
        exit = running.left_running() => Some(exit),
        Err(error) = feed(input) => return Err(error),
        never = relay => never,
    };
    let (out, err) = (out.finish(stdout, left_running.is_some()), err.finish(stderr, left_running.is_some()));
    // Its own change can then be undone while the rest runs on.
    left_running.iter().for_each(|_| running.close_change());
    let mut envelope = if left_running.is_some() { session.jobs.adopt(&text, running) } else { running.look() }?;
    (envelope.exit_code, envelope.signal) = left_running.unwrap_or((envelope.exit_code, envelope.signal));
    (envelope.stdout_bytes, envelope.stdout_truncated) = out.map_err(no_pipe)?;
    (envelope.stderr_bytes, envelope.stderr_truncated) = err.map_err(no_pipe)?;

    let report = ExecReport { explanation: render::explanation(&envelope), envelope };
    let output = ToolOutput::success(&report.explanation).with_code(report.envelope.exit_code.unwrap_or(0));
    Ok(output.with_data(json!(report)).with_denials(report.envelope.denials))
}

pub(super) fn definition(session: &Session) -> ToolDefinition {
    ToolDefinition::new("exec", "Run a program, with exact bytes in and out.", flat_schema::<Arguments>())
        .with_output_schema(flat_schema::<ExecReport>())
        .with_reach(session.reach())
}
