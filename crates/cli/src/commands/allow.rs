//! `leash-cli allow`.

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tools::agents::Agent;
use tools::{Allowance, KeptFlags, Settings};

use crate::options::{CommonOptions, GrantFlags};
use crate::output::{self, PLAIN};

#[derive(clap::Args)]
pub(crate) struct Allow {
    /// Show the flags that are kept
    #[arg(long, conflicts_with = "remove")]
    list: bool,
    /// Stop keeping the given flags
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    common: CommonOptions,
    #[command(flatten)]
    flags: GrantFlags,
}

impl Allow {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = self.common.require_workspace()?;
        let kept = KeptFlags::of(&host, &workspace);
        let given = self.flags.allowances();
        if self.list {
            ensure!(given.is_empty(), "--list takes no other flag; leave it out to keep them");
        } else if given.is_empty() {
            bail!(
                "name what to allow, as a denial's remedy does: `leash-cli allow --read PATH`; \
                 --list shows what is kept"
            );
        } else if self.remove {
            let before = kept.list()?;
            let given: Vec<_> = given
                .into_iter()
                .map(|flag| if before.contains(&flag) { flag } else { flag.resolved(&host) })
                .collect();
            if let Some(unknown) = given.iter().find(|flag| !before.contains(flag)) {
                bail!("`{unknown}` is not kept, so nothing was removed; `leash-cli allow --list` shows what is");
            }
            kept.remove(&given)?;
        } else {
            // A flag that cannot be granted would stop every later command, so it is tried first.
            let mut trial = Settings::new(host.clone(), Some(workspace.clone()));
            given.iter().for_each(|flag| trial.config.allow(flag.clone()));
            trial.grant()?;
            let given: Vec<_> = given.into_iter().map(|flag| flag.resolved(&host)).collect();
            kept.add(&given)?;
            output::eprint(&output::notes(&Agent::notes_on_kept(&host, &workspace, &given)));
        }
        show(&kept.list()?, self.common.json)?;
        Ok(0)
    }
}

fn show(kept: &[Allowance], json: bool) -> Result<()> {
    let flags: Vec<String> = kept.iter().map(Allowance::to_string).collect();
    let heading =
        if flags.is_empty() { "No flag is kept for this repository.\n" } else { "Kept for this repository:\n" };
    let rows: Vec<_> = flags.iter().map(|flag| [(PLAIN, flag.clone())]).collect();
    output::print_either(json, &json!({ "kept": flags }), &format!("{heading}{}", output::table(&rows)))
}
