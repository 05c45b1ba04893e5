//! `leash-cli agent`.

use std::ffi::OsString;

use anyhow::Result;
use leash::shell_word;
use serde_json::json;
use tools::agents::Agent;

use super::foreground::{Foreground, Invocation};
use crate::options::client_parser;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct RunAgent {
    /// The agent
    #[arg(value_name = "CLIENT", value_parser = client_parser(Agent::of))]
    agent: Agent,
    /// The agent's own arguments
    #[arg(value_name = "ARG", last = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    foreground: Foreground,
}

impl RunAgent {
    pub(crate) async fn execute(mut self) -> Result<u8> {
        let options = &self.foreground.options;
        let (_, workspace) = options.common.require_workspace()?;
        let mut launch = self.agent.prepare(&options.sources(), workspace, options.unbridled)?;
        self.foreground.options.layer = std::mem::take(&mut launch.layer);
        output::eprint(&output::notes(&launch.notes));
        let words: Vec<_> =
            [self.agent.name().to_owned()].into_iter().chain(self.arguments.iter().map(shell_word)).collect();
        let work = Invocation {
            command: launch.command(&self.arguments),
            agent: Some(self.agent),
            text: words.join(" "),
            arguments: json!({ "argv": words }),
        };
        let code = self.foreground.execute(work).await;
        output::eprint(&output::notes(&launch.closing_notes()));
        code
    }
}
