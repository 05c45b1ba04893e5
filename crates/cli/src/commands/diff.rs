//! `leash-cli diff`.

use std::io::IsTerminal;

use anstyle::AnsiColor;
use anyhow::Result;
use envelope_types::ChangeKind;
use leash::{FileDiff, printable};
use serde_json::json;
use tools::{LineKind, Patch};

use super::undo::{ChangeSelection, change_log, refuse};
use crate::options::CommonOptions;
use crate::output::{self, BAD, GOOD, PLAIN, STRONG, paint};

#[derive(clap::Args)]
pub(crate) struct Diff {
    #[command(flatten)]
    which: ChangeSelection,
    /// Only count the lines of each file
    #[arg(long)]
    stat: bool,
    #[command(flatten)]
    common: CommonOptions,
}

fn kind(file: &FileDiff) -> ChangeKind {
    match (&file.before, &file.after) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Removed,
        _ => ChangeKind::Modified,
    }
}

/// A program gets the very bytes. A terminal gets colours, and none of the file's own control characters.
pub(super) fn print_patch(patch: &Patch) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        return output::print_bytes(&patch.lines.iter().flat_map(|(_, line)| line).copied().collect::<Vec<_>>());
    }
    let painted = patch.lines.iter().filter_map(|(kind, line)| {
        let style = match kind {
            LineKind::Binary => return None,
            LineKind::Header => STRONG,
            LineKind::Hunk => AnsiColor::Cyan.on_default(),
            LineKind::Added => AnsiColor::Green.on_default(),
            LineKind::Removed => AnsiColor::Red.on_default(),
            _ => PLAIN,
        };
        let line = String::from_utf8_lossy(line);
        let columns: Vec<_> = line.trim_end_matches('\n').split('\t').map(|text| paint(style, text)).collect();
        Some(columns.join("\t") + "\n")
    });
    output::print(&painted.collect::<String>())
}

impl Diff {
    pub(crate) fn execute(self) -> Result<u8> {
        let mut diff = match change_log(&self.common)?.diff(&self.which.selection()) {
            Ok(diff) => diff,
            Err(error) => return refuse(&error, &self.common),
        };
        let (mut rows, mut files) = (Vec::new(), Vec::new());
        for file in &diff.files {
            let (path, patch) = (printable(&file.path), Patch::of(file));
            diff.notes.extend(
                patch.is_none().then(|| format!("{path} is not shown: its content was not kept, or is too large.")),
            );
            let patch = patch.unwrap_or_default();
            let [added, removed, binary] =
                [LineKind::Added, LineKind::Removed, LineKind::Binary].map(|kind| patch.count(kind));
            if self.common.json {
                let mut entry = json!({ "path": path, "kind": kind(file), "added": added, "removed": removed, "binary": binary > 0 });
                if !self.stat {
                    entry["patch"] =
                        patch.lines.iter().map(|(_, line)| String::from_utf8_lossy(line)).collect::<String>().into();
                }
                files.push(entry);
            } else if self.stat {
                let counts = if binary > 0 {
                    [(PLAIN, "binary".into()), (PLAIN, String::new())]
                } else {
                    [(GOOD, format!("+{added}")), (BAD, format!("-{removed}"))]
                };
                let [added, removed] = counts;
                rows.push([(PLAIN, kind(file).to_string()), (PLAIN, path), added, removed]);
            } else {
                print_patch(&patch)?;
            }
        }
        if self.common.json {
            output::print_json(&json!({ "change_ids": diff.ids, "changes": files, "notes": diff.notes }))?;
        } else {
            output::print(&output::table(&rows))?;
            output::eprint(&output::notes(&diff.notes));
        }
        Ok(0)
    }
}
