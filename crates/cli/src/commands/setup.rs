//! `leash-cli setup`.

use anyhow::Result;
use leash::printable;
use serde_json::json;
use tools::agents::{self, Client, Proposal, ProposedFile, Removal, RestoredFile};

use crate::options::{CommonOptions, client_parser};
use crate::output::{self, CAUTION, STRONG, paint};

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// The MCP client
    #[arg(value_parser = client_parser(Some))]
    client: &'static Client,
    /// Merge the configuration into the client's files, keeping all else that they hold
    #[arg(long)]
    write: bool,
    /// Also tell the client not to ask before leash's confined tools
    #[arg(long)]
    approve: bool,
    /// Take back what --write did, keeping all else
    #[arg(long, conflicts_with = "approve")]
    remove: bool,
    #[command(flatten)]
    common: CommonOptions,
}

impl Setup {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = self.common.require_workspace()?;
        let setup = agents::Setup::new(self.client, host, workspace)?;
        match self.remove {
            true => self.show_removal(&setup.take_back()?),
            false => self.show_proposal(&setup.propose(self.approve, self.write)?),
        }
        .map(|()| 0)
    }

    fn show_proposal(&self, proposal: &Proposal) -> Result<()> {
        let Proposal { files, unconfined, lapsed_rules, deny, ask, next, notes } = proposal;
        if self.common.json {
            return output::print_json(
                &json!({ "files": files, "unconfined": unconfined, "lapsed_rules": lapsed_rules,
                "exec": { "deny": deny, "ask": ask }, "next": next, "notes": notes }),
            );
        }
        let show = |ProposedFile { path, content, written }: &ProposedFile| match (self.write, written) {
            (true, true) => format!("Wrote {}\n", paint(STRONG, path)),
            (true, false) => format!("{} is up to date\n", paint(STRONG, path)),
            (false, _) => format!("Add to {}:\n\n{}\n", paint(STRONG, path), output::escape_unprintable(content)),
        };
        let mut text: String = files.iter().map(show).collect();
        text += if self.write { "\n" } else { "Nothing was written. --write merges this into those files.\n\n" };
        text += &section("Stays unconfined", unconfined);
        text += &section("Shell rules that stop applying; restate them in leash.toml", lapsed_rules);
        if let Some(table) = proposal.exec_table() {
            text += &format!("  Those that leash can say, for leash.toml:\n\n{table}\n");
        }
        text += &section("Next", next);
        output::eprint(&output::notes(notes));
        output::print(&text)
    }

    fn show_removal(&self, removal: &Removal) -> Result<()> {
        if self.common.json {
            return output::print_json(&json!(removal));
        }
        let line = |RestoredFile { path, removed }: &RestoredFile| {
            format!("{} {}\n", if *removed { "Removed" } else { "Restored" }, paint(STRONG, path))
        };
        output::eprint(&output::notes(&removal.notes));
        let text: String = removal.files.iter().map(line).collect();
        output::print(if text.is_empty() { "There is nothing to take back.\n" } else { &text })
    }
}

fn section(title: &str, lines: &[impl AsRef<str>]) -> String {
    let lines: String = lines.iter().map(|line| format!("  - {}\n", printable(line.as_ref()))).collect();
    format!("{}\n{lines}", paint(CAUTION, format_args!("{title}:")))
}
