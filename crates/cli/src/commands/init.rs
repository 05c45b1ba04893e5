//! `leash-cli init`.

use anyhow::{Result, ensure};
use serde_json::json;
use tools::{Starter, WorkspaceFile};

use crate::options::CommonOptions;
use crate::output::{self, PLAIN, STRONG, paint};

#[derive(clap::Args)]
pub(crate) struct Init {
    /// Print the config, and write nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    common: CommonOptions,
}

impl Init {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = self.common.require_workspace()?;
        let starter = Starter::for_project(&host, &workspace);
        if self.print {
            let text = starter.text();
            let answer = json!({ "text": text, "verify": starter.verify, "hosts": starter.hosts });
            output::print_either(self.common.json, &answer, &text)?;
            return Ok(0);
        }
        let existing = workspace.join(WorkspaceFile::NAME);
        ensure!(
            existing.symlink_metadata().is_err(),
            "{} exists already and is left as it is; `leash-cli trust` accepts it, \
             and `leash-cli init --print` shows a new one",
            leash::printable(existing)
        );
        let path = leash::printable(starter.install(&host, &workspace)?);
        if self.common.json {
            output::print_json(
                &json!({ "path": path, "trusted": true, "verify": starter.verify, "hosts": starter.hosts }),
            )?;
            return Ok(0);
        }
        let listed = |items: &[String], none: &str| if items.is_empty() { none.to_owned() } else { items.join(", ") };
        let rows = [
            [
                (STRONG, "verify runs".into()),
                (PLAIN, listed(&starter.verify, "nothing yet: add your checks to [verify]")),
            ],
            [(STRONG, "hosts proposed".into()), (PLAIN, listed(&starter.hosts, "none"))],
        ];
        output::print(&format!("Wrote and trusted {}.\n{}", paint(STRONG, path), output::table(&rows)))?;
        Ok(0)
    }
}
