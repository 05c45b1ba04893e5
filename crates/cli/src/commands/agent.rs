//! `leash-cli agent`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use leash::{Backend, Host, Machine, printable, shell_word};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tools::agents::{Agent, Confinement};

use super::foreground::{Foreground, Invocation};
use crate::options::{client_parser, from_here};
use crate::output::{self, STRONG};

#[derive(clap::Args)]
pub(crate) struct RunAgent {
    /// The agent
    #[arg(value_name = "CLIENT", value_parser = client_parser(Agent::of), required_unless_present = "command")]
    agent: Option<Agent>,
    /// Run any other agent, which takes its shell from $SHELL or PATH
    #[arg(long, value_name = "PROGRAM", conflicts_with = "agent")]
    command: Option<PathBuf>,
    /// A folder that this agent keeps its state in, which is closed to its commands
    #[arg(long, value_name = "DIR", requires = "command")]
    state: Vec<PathBuf>,
    /// The agent's own arguments
    #[arg(value_name = "ARG", last = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    foreground: Foreground,
}

impl RunAgent {
    pub(crate) async fn execute(mut self) -> Result<u8> {
        let (host, workspace) = self.foreground.options.common.require_workspace()?;
        let state = self.state.iter().filter_map(|folder| host.expand_home(&from_here(folder))).collect();
        let other = self.command.take().map(|program| Agent::other(program, state));
        let agent = self.agent.take().or(other).context("name an agent")?;
        self.choose_backend(&agent, &host)?;
        let words: Vec<_> = [agent.name()].into_iter().chain(self.arguments.iter().map(shell_word)).collect();
        let (started, options) = (SystemTime::now(), &mut self.foreground.options);
        let confinement = match options.unbridled {
            true => Confinement::None,
            false if options.best_effort && Machine::probe(&host).listener.is_err() => Confinement::KernelOnly,
            false => Confinement::Whole,
        };
        let mut launch = agent.clone().prepare(options.sources(), workspace, self.arguments, confinement).await?;
        (options.layer, options.host) = (std::mem::take(&mut launch.layer), Some(launch.host.clone()));
        options.title = Some(format!("agent {}", words[0].trim_start_matches("--command ")));
        let (host, is_json) = (launch.host.clone(), options.common.json);
        output::eprint(&output::notes(&launch.notes));
        let (command, arguments) = (launch.command(), json!({ "argv": words }));
        let work = Invocation { command, agent: Some(launch), text: words.join(" "), arguments };
        // People quit a client by pressing Ctrl-C again and again. One too many must not lose a row or a renewed login.
        let _caught = std::io::stdin().is_terminal().then(|| signal(SignalKind::interrupt())).transpose()?;
        let code = self.foreground.execute(work).await?;
        let resume = agent.resume(&host, &own_options(), started).filter(|_| !is_json);
        output::eprint(
            &resume.map(|line| format!("leash: To resume: {}\n", output::paint(STRONG, line))).unwrap_or_default(),
        );
        Ok(code)
    }

    /// A plain user's namespace has no id for root.
    fn choose_backend(&mut self, agent: &Agent, host: &Host) -> Result<()> {
        let options = &mut self.foreground.options;
        let Some(settings) = agent.administered_by(host).filter(|_| !options.unbridled) else { return Ok(()) };
        ensure!(
            options.backend != Some(Backend::Namespaces),
            "the agent would ignore its administrator's settings in {}, since root's files show as nobody's under \
             `namespaces`; use --backend landlock",
            printable(settings)
        );
        options.backend = Some(Backend::Landlock);
        Ok(())
    }
}

/// Leash's own options on this command line.
fn own_options() -> Vec<String> {
    let given =
        Vec::from_iter(std::env::args_os().skip(2).take_while(|word| word != "--").map(|word| shell_word(&word)));
    let is_client = |word: &String| {
        tools::agents::CLIENTS.iter().any(|client| client.name == word || client.aliases.contains(&word.as_str()))
    };
    let client = given.iter().position(is_client);
    given.into_iter().enumerate().filter(|(at, _)| Some(*at) != client).map(|(_, word)| word).collect()
}
