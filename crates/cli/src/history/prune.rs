//! `leash-cli prune`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use anyhow::Result;
use bytesize::ByteSize;
use leash::Host;
use serde_json::json;
use tools::Session;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Prune {
    /// Remove what has not been used since then: an age, or a UTC date or time; 0 for everything
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = super::moment)]
    older_than: SystemTime,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
}

impl Prune {
    /// One part's failure does not stop the others, since a full disk is a likely reason to be here.
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, mut problems) = (Host::current(), Vec::new());
        let output =
            Session::prune_output(&host, self.older_than.elapsed().unwrap_or_default()).unwrap_or_else(|error| {
                problems.push(format!("cannot prune saved output: {error}"));
                0
            });
        let mut private = 0;
        let unused = leash::private_folders(&host).into_iter().filter(|private| private.last_used <= self.older_than);
        for folder in unused.flat_map(|private| private.folders) {
            match measure(&folder).and_then(|bytes| fs::remove_dir_all(&folder).map(|()| bytes)) {
                Ok(bytes) => private += bytes,
                Err(error) => problems.push(format!("cannot remove {}: {error}", folder.display())),
            }
        }
        let history = super::open_existing(&host)
            .and_then(|store| Ok(store.map(|mut store| store.prune(self.older_than)).transpose()?));
        let history = history.inspect_err(|error| problems.push(error.to_string())).ok().flatten().unwrap_or_default();

        let total = history.bytes + output + private;
        if self.json {
            let bytes = json!({ "history": history.bytes, "output": output, "private_folders": private });
            output::print_json(
                &json!({ "turns": history.turns, "denials": history.denials, "freed_bytes": total, "bytes": bytes }),
            )?;
        } else {
            let [total, turns, output, private] = [total, history.bytes, output, private].map(ByteSize);
            output::print(&format!(
                "Freed {total}: {turns} of history ({} turns), {output} of saved output, {private} of scratch folders and caches.\n",
                history.turns
            ))?;
        }
        problems.iter().for_each(|problem| output::eprint(&output::message(output::BAD, "error", problem)));
        Ok(u8::from(!problems.is_empty()))
    }
}

/// The size of a tree, following no link. It also opens up read-only folders, such as Go's module cache has.
fn measure(tree: &Path) -> io::Result<u64> {
    let (mut bytes, mut waiting) = (0, vec![tree.to_owned()]);
    while let Some(path) = waiting.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if !found.is_dir() {
            bytes += found.len();
            continue;
        }
        if found.permissions().mode() & 0o700 != 0o700 {
            fs::set_permissions(&path, PermissionsExt::from_mode(0o700))?;
        }
        waiting.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
    }
    Ok(bytes)
}
