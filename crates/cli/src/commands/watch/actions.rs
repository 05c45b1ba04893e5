//! What the view reads and does outside the leashes: history, diffs, undo, and keeping a remedy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anstyle::Style;
use anyhow::{Result, anyhow};
use envelope_types::Denial;
use leash::{ChangeLog, Selection, UndoOptions, Which, printable};
use store::LogFilter;
use tools::{Allowance, DiffReport, KeptFlags, LineKind, Sources};

use super::model::{Group, Model, Row};
use crate::commands::diff::style_of;
use crate::commands::undo::{change_log, recorded};
use crate::history::{self, log};
use crate::output::{CAUTION, PLAIN};

const RECENT: usize = 2000;

/// A change that the owner has picked, or one file of it.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) sources: Sources,
    pub(super) change_id: String,
    pub(super) file: Option<PathBuf>,
}

/// A change's patch.
pub(super) struct Shown {
    pub(super) lines: Vec<(Style, String)>,
    /// Each file, with its first line.
    pub(super) files: Vec<(usize, PathBuf)>,
}

/// Adds the latest recorded calls. A history that cannot be read is no reason to show nothing.
pub(super) fn load_history(model: &mut Model, sources: &Sources, workspace: Option<&Path>) -> Result<()> {
    let filter = LogFilter { workspace: workspace.map(Into::into), limit: Some(RECENT), ..LogFilter::default() };
    let entries =
        history::open_existing(&sources.host)?.map(|store| store.log(&filter)).transpose()?.unwrap_or_default();
    let (kept, mut groups) = (log::kept_changes(&sources.host, &entries), HashMap::new());
    for entry in &entries {
        let group = groups.entry(&entry.conversation).or_insert_with(|| {
            let title = match &*entry.event.tool {
                "agent" | "step" | "edit" | "background" => "agent",
                "run" | "undo" | "redo" => "run",
                _ => "tools",
            };
            Rc::new(Group {
                title: title.into(),
                conversation: entry.conversation.clone(),
                workspace: entry.workspace.clone(),
            })
        });
        let (change_id, took) = (entry.outcome.change_id.clone(), entry.event.duration_ms);
        model.states.extend(change_id.clone().zip(log::state(entry, &kept)));
        model.rows.push(Row {
            group: group.clone(),
            text: log::command(entry, &kept).unwrap_or(entry.event.tool.clone()),
            at_ms: entry.recorded_at_ms.unsigned_abs().saturating_sub(took.unwrap_or(0)),
            duration_ms: took,
            result: log::result(&entry.event, &entry.outcome),
            denial_count: entry.outcome.denial_count.unwrap_or(0),
            changed: log::changed(entry, &kept),
            change_id,
            ..Row::default()
        });
    }
    Ok(())
}

/// History does not say which call met which denial, so these are all of a workspace's that have a remedy.
pub(super) fn recorded_denials(sources: &Sources, workspace: &Path) -> Result<Vec<Denial>> {
    let denials = history::open_existing(&sources.host)?.map(|store| store.denials(workspace)).transpose()?;
    Ok(denials.into_iter().flatten().filter(|denial| denial.remedy.is_some()).collect())
}

/// Keeps a remedy for a workspace's repository, or for every one.
pub(super) fn keep(sources: &Sources, workspace: &Path, remedy: &str, everywhere: bool) -> Result<()> {
    let flags = Allowance::vetted(remedy, &sources.host, Some(workspace))?;
    Ok(if everywhere { KeptFlags::global(&sources.host) } else { KeptFlags::of(&sources.host, workspace) }
        .add(&flags)?)
}

impl Target {
    fn selection(&self) -> Selection {
        let paths = self.sources.workspace.iter().zip(&self.file).map(|(workspace, file)| workspace.join(file));
        Selection { which: Which::One(self.change_id.clone()), among: None, paths: paths.collect() }
    }

    pub(super) fn diff(&self) -> Result<Shown> {
        let diff = change_log(&self.sources)?.diff(&self.selection(), false, None)?;
        let (mut paths, mut lines, mut files) =
            (Vec::from_iter(diff.files.iter().map(|it| it.path.clone())).into_iter(), vec![], vec![]);
        let report = DiffReport::of(diff, |patch| {
            let path = paths.next().unwrap_or_default();
            let shown =
                patch.lines.iter().filter(|(kind, line)| *kind != LineKind::Binary && !line.starts_with(b"index "));
            let text =
                |line: &[u8]| printable(String::from_utf8_lossy(line).trim_end_matches('\n').replace('\t', "    "));
            files.push((lines.len(), path.clone()));
            lines.extend(shown.map(|(kind, line)| (style_of(*kind), text(line))));
            lines.extend(patch.lines.is_empty().then(|| (PLAIN, printable(path))));
            Ok::<_, anyhow::Error>(false)
        })?;
        lines.extend(report.remarks().into_iter().map(|remark| (CAUTION, printable(remark))));
        Ok(Shown { lines, files })
    }

    /// Gives what it did, or would do, and whether that is all.
    pub(super) fn undo(&self, dry_run: bool) -> Result<(Vec<String>, bool)> {
        let undo = |log: ChangeLog| log.undo(&self.selection(), UndoOptions { dry_run, ..UndoOptions::default() });
        let report = recorded(self.sources.clone(), "undo", undo)?.map_err(|error| anyhow!(error))?;
        let sentence = report.sentence(if dry_run { "Would take back" } else { "Took back" });
        Ok(([vec![sentence], report.notes].concat(), report.whole && self.file.is_none()))
    }
}
