//! `leash-cli prune`.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use bytesize::ByteSize;
use leash::Host;
use serde_json::json;
use tools::PrunedFiles;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Prune {
    /// Remove what has not been used since then: an age, or a UTC date or time; 0 for everything
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = super::moment)]
    older_than: SystemTime,
    /// Only this workspace's history, kept changes, scratch folder and caches; it may be gone
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
}

impl Prune {
    /// One part's failure does not stop the others, since a full disk is a likely reason to be here.
    pub(crate) fn execute(self) -> Result<u8> {
        let host = Host::current();
        let workspace =
            self.workspace.map(|folder| folder.canonicalize().or_else(|_| tools::real_name(&folder))).transpose()?;
        let PrunedFiles { output, private, changes, mut problems, .. } =
            PrunedFiles::remove(&host, workspace.as_deref(), self.older_than);
        let history = super::open_existing(&host).and_then(|store| {
            Ok(store.map(|mut store| store.prune(workspace.as_deref(), self.older_than)).transpose()?)
        });
        let history = history.inspect_err(|error| problems.push(error.to_string())).ok().flatten().unwrap_or_default();

        let total = history.bytes + output + private + changes;
        if self.json {
            let bytes =
                json!({ "history": history.bytes, "output": output, "private_folders": private, "changes": changes });
            output::print_json(
                &json!({ "turns": history.turns, "denials": history.denials, "freed_bytes": total, "bytes": bytes }),
            )?;
        } else {
            let [total, turns, output, private, changes] =
                [total, history.bytes, output, private, changes].map(ByteSize);
            output::print(&format!(
                "Freed {total}: {turns} of history ({} turns), {output} of saved output, {changes} of kept changes, {private} of scratch folders and caches.\n",
                history.turns
            ))?;
        }
        problems.iter().for_each(|problem| output::eprint(&output::message(output::BAD, "error", problem)));
        Ok(u8::from(!problems.is_empty()))
    }
}
