//! `leash-cli trust`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use leash::printable;
use serde_json::{Map, json};
use tools::WorkspaceFile;

use crate::options::CommonOptions;
use crate::output::{self, CAUTION, PLAIN, STRONG, paint};

#[derive(clap::Args)]
pub(crate) struct Trust {
    /// Only show what the file would grant
    #[arg(long, group = "mode")]
    show: bool,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short, group = "mode")]
    yes: bool,
    /// Forget every content that was trusted for this repository
    #[arg(long, group = "mode")]
    revoke: bool,
    #[command(flatten)]
    common: CommonOptions,
}

impl Trust {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = self.common.require_workspace()?;
        if self.revoke {
            WorkspaceFile::revoke_trust(&host, &workspace)?;
            let text = "No leash.toml of this repository is trusted now.\n";
            output::print_either(self.common.json, &json!({ "trusted": false }), text)?;
            return Ok(0);
        }
        let file = WorkspaceFile::read(&host, &workspace)?
            .with_context(|| format!("{} has no leash.toml; `leash-cli init` writes one", printable(&workspace)))?;
        if !self.common.json {
            output::print(&overview(&file))?;
        }
        let asks = !self.yes && !self.common.json && io::stdin().is_terminal();
        if !self.show && !file.is_trusted() && (!asks || output::is_confirmed("Trust it?")?) {
            file.trust()?;
        }
        let trusted = file.is_trusted();
        if self.common.json {
            let settings: Map<_, _> = file.entries().into_iter().map(|(key, value)| (key, value.into())).collect();
            output::print_json(&json!({ "path": printable(file.path()), "trusted": trusted, "settings": settings }))?;
        } else if trusted {
            output::print("It is trusted for this repository, until its content changes.\n")?;
        } else {
            output::print("It is not trusted, so only its restrictions apply.\n")?;
        }
        Ok(u8::from(!trusted && !self.show))
    }
}

fn overview(file: &WorkspaceFile) -> String {
    let rows: Vec<_> = file.entries().into_iter().map(|(key, value)| [(STRONG, key), (PLAIN, value)]).collect();
    let nothing = if rows.is_empty() { " nothing." } else { ":" };
    let mut text = format!("{} sets{nothing}\n{}", paint(STRONG, printable(file.path())), output::table(&rows));
    let verify = &file.config().verify;
    if !verify.commands.is_empty() && verify.sandbox != Some(true) {
        let when = if verify.sandbox.is_some() { ", and an agent can start them" } else { " under `leash-cli verify`" };
        text += &paint(CAUTION, format_args!("Its verify commands run with no sandbox{when}."));
        text.push('\n');
    }
    if !file.config().credentials.is_empty() {
        text += &paint(CAUTION, "Its credentials are read with no sandbox, and sent to the hosts that it lists.");
        text.push('\n');
    }
    text
}
