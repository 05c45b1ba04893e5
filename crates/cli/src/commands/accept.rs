//! `leash-cli accept`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result};
use leash::{Grant, HeldWrite, printable};
use serde_json::json;
use tools::Patch;

use super::diff::print_patch;
use crate::options::CommonOptions;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Accept {
    /// Only this file, or those in this folder
    path: Option<PathBuf>,
    /// Only show what waits
    #[arg(long, group = "mode")]
    show: bool,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short, group = "mode")]
    yes: bool,
    #[command(flatten)]
    common: CommonOptions,
}

impl Accept {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = self.common.require_workspace()?;
        let mut waiting = HeldWrite::waiting(&Grant::builder(host).workspace(&workspace).build()?);
        if let Some(path) = &self.path {
            // It may be meant from the workspace or from the current folder.
            let readings = [workspace.join(path), std::path::absolute(path)?];
            waiting.retain(|held| readings.iter().any(|meant| workspace.join(&held.diff.path).starts_with(meant)));
        }
        let asks = !self.yes && io::stdin().is_terminal();
        let shows_only = self.show || (asks && self.common.json);
        let (mut accepted, mut left) = (Vec::new(), Vec::new());
        for held in &waiting {
            let path = printable(&held.diff.path);
            if !self.common.json {
                print_patch(&Patch::of(&held.diff).unwrap_or_default())?;
            }
            if shows_only
                || (asks && !output::is_confirmed(&format!("The host may run what {path} names. Apply this?"))?)
            {
                left.push(path);
            } else {
                held.accept().with_context(|| format!("cannot change {path}"))?;
                accepted.push(path);
            }
        }
        if self.common.json {
            output::print_json(&json!({ "accepted": accepted, "waiting": left }))?;
        } else if waiting.is_empty() {
            output::print("No change of git's to a protected file is waiting.\n")?;
        } else if !accepted.is_empty() {
            output::print(&format!("Applied to {}.\n", accepted.join(", ")))?;
        }
        Ok(u8::from(!left.is_empty() && !self.show))
    }
}
