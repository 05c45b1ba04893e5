//! `leash-cli diff`.

use std::io::IsTerminal;

use anstyle::AnsiColor;
use anyhow::Result;
use tools::{DiffReport, FileReport, LineKind, Patch};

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
    /// Show ignored files too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    common: CommonOptions,
}

pub(crate) fn style_of(kind: LineKind) -> anstyle::Style {
    match kind {
        LineKind::Header => STRONG,
        LineKind::Hunk => AnsiColor::Cyan.on_default(),
        LineKind::Added => AnsiColor::Green.on_default(),
        LineKind::Removed => AnsiColor::Red.on_default(),
        LineKind::Context | LineKind::Binary => PLAIN,
    }
}

/// A program gets the very bytes. A terminal gets colours, and none of the file's own control characters.
pub(super) fn print_patch(patch: &Patch) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        return output::print_bytes(&patch.bytes());
    }
    let painted = patch.lines.iter().filter(|(kind, _)| *kind != LineKind::Binary).map(|(kind, line)| {
        let line = String::from_utf8_lossy(line);
        let columns: Vec<_> =
            line.trim_end_matches('\n').split('\t').map(|text| paint(style_of(*kind), text)).collect();
        columns.join("\t") + "\n"
    });
    output::print(&painted.collect::<String>())
}

impl Diff {
    pub(crate) fn execute(self) -> Result<u8> {
        let Self { which, stat, all, common } = self;
        let diff = match change_log(&common.sources())?.diff(&which.selection()?, all, None) {
            Ok(diff) => diff,
            Err(error) => return refuse(&error, &common),
        };
        let report =
            DiffReport::of(
                diff,
                |patch| if common.json || stat { Ok(!stat) } else { print_patch(patch).map(|()| false) },
            )?;
        let row = |FileReport { path, kind, added, removed, binary, .. }: &FileReport| {
            let [added, removed] = match binary {
                true => [(PLAIN, "binary".into()), (PLAIN, String::new())],
                false => [(GOOD, format!("+{added}")), (BAD, format!("-{removed}"))],
            };
            [(PLAIN, kind.to_string()), (PLAIN, path.clone()), added, removed]
        };
        let rows = Vec::from_iter(report.changes.iter().filter(|_| stat).map(row));
        output::print_either(common.json, &report, &output::table(&rows))?;
        if !common.json {
            let has_more = !report.changes_ignored.is_empty();
            let hint = has_more.then(|| "--all shows ignored files.".to_owned());
            output::eprint(&output::notes(&Vec::from_iter(report.remarks().into_iter().chain(hint))));
        }
        Ok(0)
    }
}
