//! One command in the foreground, from its start to what is said at its end. `run` and `agent` share it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use envelope_types::{ToolEnvelope, ToolEvent};
use leash::{Command, Stdio};
use serde_json::Value;
use tools::Runner;
use tools::agents::{Launch, explain};

use super::envelope_file::EnvelopeFile;
use crate::calls::Calls;
use crate::history::record;
use crate::options::SessionOptions;
use crate::output;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(super) struct Foreground {
    /// With --json, pass standard input on instead of an empty one
    #[arg(long)]
    stdin: bool,
    /// Exit with 1 instead of 0 if a denial is listed
    #[arg(long)]
    fail_on_denial: bool,
    /// Write the envelope to a file, while output streams as usual
    #[arg(long, value_name = "FILE")]
    envelope: Option<PathBuf>,
    /// Report the command's changes, and then take them back
    #[arg(long, value_name = "WHEN", conflicts_with = "unbridled")]
    revert: Option<Revert>,
    /// Write each denial to the refused program's stderr as it happens
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    pub(super) options: SessionOptions,
}

pub(super) struct Invocation {
    pub(super) command: Command,
    pub(super) agent: Option<Launch>,
    /// The command for history, and the same as a tool's arguments, for its digest.
    pub(super) text: String,
    pub(super) arguments: Value,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Revert {
    Always,
    OnFailure,
}

impl Foreground {
    pub(super) async fn execute(self, Invocation { command, agent, text, arguments }: Invocation) -> Result<u8> {
        self.options.warm_up();
        let mut file = self.envelope.as_deref().map(EnvelopeFile::create).transpose()?;
        let calls = Arc::new(match !self.options.common.json && Terminal::is_attended() {
            true => Calls::with_owner(&self.options, Terminal::new(agent.is_some())),
            false => Calls::new(&self.options),
        });
        let is_agent = agent.is_some();
        let outcome = self.run(&calls, command.label(text.trim_start_matches("--command ")), agent).await;
        let (ok, duration, denials, mut ending) = match &outcome {
            Ok(envelope) => {
                // An agent's denials have been recorded with its steps.
                let (ok, denials) = (envelope.exit_code == Some(0) && !envelope.denied, &envelope.denials[..]);
                (ok, envelope.duration_ms, if is_agent { &[] } else { denials }, record::outcome_in(envelope))
            }
            Err(error) => (false, None, &[][..], record::outcome(None, false, Some(error.code()))),
        };
        ending.command = Some(text);
        let event = ToolEvent::from_call(if is_agent { "agent" } else { "run" }, &arguments, ok, duration);
        let note = calls.finished(event, ending, denials);

        let mut envelope = outcome.inspect_err(|error| _ = file.as_mut().map(|file| file.write(&error.to_json())))?;
        envelope.disclosure.notes.extend(note);
        let is_reverted = self.revert(&calls, &mut envelope)?;
        // A fresh attempt's records end with it.
        envelope.change_id.take_if(|_| self.options.common.sources().host.is_fresh());
        let saved = file.as_mut().map_or(Ok(()), |file| file.write(&envelope));
        if self.options.common.json {
            output::print_json(&envelope)?;
        } else {
            if let Some(changes) = tools::describe_changes(&envelope).filter(|_| is_reverted.is_some()) {
                output::eprint(&output::message(output::CAUTION, "changed", changes));
            }
            let summary = (is_agent && is_reverted.is_none()).then(|| output::summary(&envelope));
            let epilogue = output::epilogue(&envelope, is_reverted.is_none() && summary.is_none());
            output::eprint(&(epilogue + &summary.unwrap_or_default()));
        }
        if let Err(error) = saved {
            // The one envelope is on stdout already, so this failure goes to stderr alone.
            output::eprint(&output::message(output::BAD, "error", format_args!("{error:#}")));
            return Ok(crate::exit::NOT_RUN);
        }
        Ok(match envelope.exit_code {
            _ if is_reverted == Some(false) => crate::exit::NOT_RUN,
            Some(0) if self.fail_on_denial && envelope.denied => 1,
            code => code.map_or(crate::exit::NOT_RUN, crate::exit::code),
        })
    }

    async fn run(
        &self,
        calls: &Arc<Calls>,
        mut command: Command,
        agent: Option<Launch>,
    ) -> Result<ToolEnvelope, tools::Error> {
        let runner = calls.session.runner()?;
        if self.revert.is_some() {
            calls.session.check_revertible()?;
        }
        calls.warm_up();
        if self.explain {
            command = command.explain(|denial| explain(denial, false));
        }
        command = self.with_streams(folder(&runner).into_iter().fold(command, Command::current_dir));
        let (session, calls) = (calls.session.clone(), calls.clone());
        match agent {
            Some(launch) => launch.run(session, command, move |step| calls.stepped(step)).await,
            None => runner.run_in_foreground(command).await,
        }
    }

    /// Takes the changes back if that was asked for, and says whether all of them came back.
    fn revert(&self, calls: &Calls, envelope: &mut ToolEnvelope) -> Result<Option<bool>> {
        let has_failed = envelope.exit_code != Some(0) || (self.fail_on_denial && envelope.denied);
        if !self.revert.is_some_and(|when| when == Revert::Always || has_failed) {
            return Ok(None);
        }
        Ok(calls.session.revert(envelope)?)
    }

    fn with_streams(&self, command: Command) -> Command {
        match (self.options.common.json, self.stdin) {
            (true, false) => command,
            (true, true) => command.stdin(Stdio::Inherit),
            (false, _) => command.stdin(Stdio::Inherit).stdout(Stdio::Inherit).stderr(Stdio::Inherit),
        }
    }
}

/// The current folder, unless `--workspace` names another place: then the command starts there.
fn folder(runner: &Runner) -> Option<PathBuf> {
    let grant = runner.sandbox().grant();
    std::env::current_dir().ok().filter(|here| grant.workspace().is_none_or(|workspace| here.starts_with(workspace)))
}
