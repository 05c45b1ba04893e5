//! `leash-cli setup`: connects an MCP client to leash, in the workspace's own files.

mod change;
mod clients;
mod facts;
mod file;
mod json;
mod shell_rules;
mod toml;

use std::fmt::Write as _;

use anyhow::Result;
use leash::printable;
use serde_json::json;

use self::clients::{Client, Plan};
use self::facts::Facts;
use self::file::Draft;
use crate::options::Place;
use crate::output::{self, CAUTION, STRONG, paint};

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// The MCP client
    client: Client,
    /// Merge the configuration into the client's files, keeping all else that they hold
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    place: Place,
}

impl Setup {
    pub(crate) fn execute(self) -> Result<u8> {
        let mut facts = Facts::gather(&self.place)?;
        let Plan { files, unconfined, lapsed, next } = self.client.plan(&facts)?;
        let lapsed: Vec<String> =
            [lapsed.to_owned()].into_iter().chain(shell_rules::find(self.client, &facts)).collect();

        let mut changed = Vec::new();
        if self.write {
            // Nothing is written until every file is known to take its changes.
            let drafts = files.iter().map(|file| Draft::of(&facts.workspace, file)).collect::<Result<Vec<_>>>()?;
            facts.notes.extend(drafts.iter().filter_map(|draft| draft.note.clone()));
            changed = drafts.into_iter().map(Draft::install).collect::<Result<_>>()?;
        }
        let (mut text, mut listed) = (String::new(), Vec::new());
        for (at, file) in files.iter().enumerate() {
            let (path, content) = (printable(facts.workspace.join(file.name)), file.applied_to("")?);
            let _ = match changed.get(at) {
                Some(true) => writeln!(text, "Wrote {}", paint(STRONG, &path)),
                Some(false) => writeln!(text, "{} is up to date", paint(STRONG, &path)),
                None => writeln!(text, "Add to {}:\n\n{content}", paint(STRONG, &path)),
            };
            listed.push(json!({ "path": path, "content": content, "written": changed.get(at) == Some(&true) }));
        }
        if self.place.json {
            let (next, notes) = ([next, MACHINE], &facts.notes);
            let answer = json!({ "files": listed, "unconfined": unconfined, "lapsed_rules": lapsed, "next": next, "notes": notes });
            return output::print_json(&answer).map(|()| 0);
        }
        text += if self.write { "\n" } else { "Nothing was written. --write merges this into those files.\n\n" };
        text += &section("Stays unconfined", unconfined);
        text += &section("Shell rules that stop applying; restate them in leash.toml", &lapsed);
        text += &section("Next", &[next, MACHINE]);
        output::eprint(&output::notes(&facts.notes));
        output::print(&text).map(|()| 0)
    }
}

const MACHINE: &str = "The files name paths of this machine, so keep them out of version control. \
    Run setup again when PATH, env.pass or what is hidden changes.";

fn section(title: &str, lines: &[impl AsRef<str>]) -> String {
    let lines: String = lines.iter().map(|line| format!("  - {}\n", printable(line.as_ref()))).collect();
    format!("{}\n{lines}", paint(CAUTION, format_args!("{title}:")))
}
