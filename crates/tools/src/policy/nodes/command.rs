//! The `command` node.

use std::io;
use std::time::Duration;

use capture::{Capture, Keep};
use envelope_types::ToolEnvelope;
use leash::net::http::StatusCode;
use leash::{Command, Stdio};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::{Build, Context, Exit, Failure, NodeType};
use crate::Runner;
use crate::policy::http::exchange::{Exchange, MAX_HELD, Response, header_texts};
use crate::runner::{StartOptions, Work, remainder};
use crate::text::excerpt;

/// How much of each stream the step's envelope shows. It leaves room for the mark of a cut.
const SHOWN: usize = 7 << 10;

#[derive(Deserialize, JsonSchema)]
pub(super) struct RunCommand {
    /// A bash script, which is no template. It gets the body as stdin, and REQUEST_METHOD, REQUEST_SCHEME,
    /// REQUEST_HOST, REQUEST_PATH, REQUEST_QUERY, REQUEST_HEADER_NAME, REQUEST_REMOTE_ADDR and REQUEST_MESSAGE (JSON).
    command: String,
    /// How long it may run, in milliseconds. Default: 30000.
    #[schemars(range(min = 1))]
    timeout_ms: Option<u32>,
}

impl NodeType for RunCommand {
    type Config = Self;
    const NAME: &str = "command";
    const ABOUT: &str = "Runs a script under the grant. Its output is the response; a non-zero exit is an error.";

    fn build(config: Self, build: &mut Build<'_>) -> Option<Self> {
        if config.command.trim().is_empty() {
            build.fault("command", "is empty");
        }
        build.needs.request_body = true;
        Some(config)
    }

    async fn run(&self, exchange: &mut Exchange, context: &Context<'_>) -> Result<Exit, Failure> {
        let sandbox = context.shared_state.sandbox().ok_or_else(|| unstarted("it needs the sandbox of a `Session`"))?;
        let timeout = Duration::from_millis(self.timeout_ms.unwrap_or(30_000).into());
        let slot = tokio::time::timeout(timeout, context.shared_state.command_slots.acquire()).await;
        let _slot = slot.map_err(|_| unstarted("too many commands of policies are running"))?;
        let runner = Runner::new(sandbox).with_cap(SHOWN, Keep::HeadAndTail);
        let (command, input) = (self.command(exchange).timeout(timeout), exchange.request.body.bytes().to_vec());
        let (envelope, output) = run(&runner, command, input).await.map_err(unstarted)?;
        let failure = self.failure(&envelope, output.len());
        exchange.envelope = Some(envelope);
        failure.map_or(Ok(()), Err)?;
        exchange.answer(Response::new(StatusCode::OK, output));
        Ok(Exit::Success)
    }
}

impl RunCommand {
    fn command(&self, exchange: &Exchange) -> Command {
        let request = &exchange.request;
        let parts = [
            ("METHOD", request.method.to_string()),
            ("SCHEME", request.scheme().to_owned()),
            ("HOST", request.authority()),
            ("PATH", request.path.clone()),
            ("QUERY", request.query.clone().unwrap_or_default()),
            ("REMOTE_ADDR", request.remote_addr.clone()),
            ("MESSAGE", Value::from(exchange.message.clone()).to_string()),
        ];
        let mut command = Command::shell(&self.command);
        for (name, value) in parts {
            command = command.env(format!("REQUEST_{name}"), value);
        }
        for name in request.headers.keys() {
            let word = name.as_str().to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            command = command.env(format!("REQUEST_HEADER_{word}"), header_texts(&request.headers, name).join(", "));
        }
        command
    }

    fn failure(&self, envelope: &ToolEnvelope, written: usize) -> Option<Failure> {
        if written > MAX_HELD {
            return Some(Failure::new("body_too_large", "the command's output is over the limit of 16 MiB"));
        }
        if envelope.timed_out == Some(true) {
            return Some(
                Failure::new("timeout", "the command ran out of time").with_status(StatusCode::GATEWAY_TIMEOUT),
            );
        }
        let code = envelope.exit_code.filter(|code| *code != 0)?;
        let denied =
            envelope.denials.first().map(|denial| format!(", after it was refused {}", excerpt(&denial.target)));
        Some(Failure::new("command_failed", format!("the command exited with {code}{}", denied.unwrap_or_default())))
    }
}

fn unstarted(why: impl std::fmt::Display) -> Failure {
    Failure::new("command_not_started", format!("cannot run the command: {why}"))
}

/// The output is read here, since an envelope's text is cleaned and cut, and a body must be neither.
async fn run(runner: &Runner, command: Command, input: Vec<u8>) -> io::Result<(ToolEnvelope, Vec<u8>)> {
    let (reader, writer) = io::pipe()?;
    let options = StartOptions { input: Some(input), ..StartOptions::default() };
    let running = runner.start(command.stdout(Stdio::Fd(writer.into())), options).await.map_err(io::Error::other)?;
    let (mut reader, mut output) = (pipe::Receiver::from_owned_fd(reader.into())?, Vec::new());
    let reading = async {
        while output.len() <= MAX_HELD && reader.read_buf(&mut output).await? > 0 {}
        if output.len() > MAX_HELD {
            running.kill();
        }
        std::future::pending::<io::Result<()>>().await
    };
    tokio::select! {
        () = running.ended() => {}
        failed = reading => failed?,
    }
    output.extend(remainder(reader.into_nonblocking_fd()?));

    let mut envelope = running.look().map_err(io::Error::other)?;
    let mut capture = Capture::new(SHOWN, Keep::HeadAndTail);
    capture.push(&output);
    let captured = capture.finish();
    (envelope.stdout, envelope.stdout_bytes) = (Some(captured.text), Some(captured.raw_bytes));
    envelope.stdout_truncated = captured.truncated;
    Ok((envelope, output))
}
