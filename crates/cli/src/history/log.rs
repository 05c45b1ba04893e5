//! `leash-cli log`.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anstyle::Style;
use anyhow::Result;
use envelope_types::{ToolEvent, abridge};
use leash::{ChangeLog, ChangeSet, Host, Retention, printable};
use store::{LogEntry, LogFilter, Outcome};

use crate::options::CommonOptions;
use crate::output::{self, BAD, CAUTION, GOOD, PLAIN, STRONG};

const WIDTH: usize = 100;

#[derive(clap::Args)]
pub(crate) struct Log {
    /// Only calls that changed this file, or anything in this folder, as far as their changes are still kept
    path: Option<PathBuf>,
    /// Only calls of this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only calls that failed
    #[arg(long)]
    failed: bool,
    /// Only calls of this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Only calls since then: an age such as 2h, or a UTC date or time
    #[arg(long, value_name = "TIME", value_parser = super::moment)]
    since: Option<SystemTime>,
    /// Only the last so many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Every workspace's calls
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(serde::Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    entry: &'a LogEntry,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    programs: &'a [String],
    #[serde(rename = "change_state", skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
}

impl Log {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = super::locate(&self.common)?;
        let changes = ChangeLog::new(&host, self.common.sources().find_workspace()?.as_deref(), Retention::default());
        let change_ids = self.path.as_deref().map(|path| changes.touching(&tools::real_name(path)?)).transpose()?;
        let Self { tool, conversation, failed, since, limit, .. } = self;
        let workspace = (!self.all).then_some(workspace);
        let filter = LogFilter { workspace, tool, conversation, failed, since, limit, change_ids };
        let entries = super::open_existing(&host)?.map(|store| store.log(&filter)).transpose()?.unwrap_or_default();
        let kept = kept_changes(&host, &entries);
        if self.common.json {
            let line = |entry: &LogEntry| {
                let set = change_of(entry, &kept);
                let (programs, state) = (set.map_or(&[][..], |set| &set.programs), state(entry, &kept));
                serde_json::to_string(&Row { entry, programs, state }).map(|line| line + "\n")
            };
            for batch in entries.chunks(1024) {
                output::print(&batch.iter().map(line).collect::<Result<String, _>>()?)?;
            }
        } else {
            output::print(&table(&entries, &kept, self.all))?;
        }
        Ok(0)
    }
}

/// By id, the kept changes of these calls' workspaces.
pub(crate) type Kept = HashMap<String, ChangeSet>;

pub(crate) fn kept_changes(host: &Host, entries: &[LogEntry]) -> Kept {
    let with_changes = entries.iter().filter(|entry| entry.outcome.change_id.is_some());
    let workspaces = BTreeSet::from_iter(with_changes.map(|entry| Path::new(&entry.workspace)));
    let logs = workspaces.into_iter().map(Some).chain([None]).map(|it| ChangeLog::new(host, it, Retention::default()));
    logs.flat_map(|log| log.list().unwrap_or_default()).map(|set| (set.id.clone(), set)).collect()
}

fn change_of<'a>(entry: &LogEntry, kept: &'a Kept) -> Option<&'a ChangeSet> {
    kept.get(entry.outcome.change_id.as_ref()?)
}

/// What has become of a call's change. Nothing while it stands whole. An agent's run has its steps' changes.
pub(crate) fn state(entry: &LogEntry, kept: &Kept) -> Option<&'static str> {
    match change_of(entry, kept) {
        None => (entry.outcome.change_id.is_some() && entry.event.tool != "agent").then_some("pruned"),
        Some(set) if !set.stands => Some("undone"),
        Some(set) if set.is_pruned => Some("pruned"),
        Some(set) if set.lacks_content => Some("partly pruned"),
        Some(set) => (!set.stands_whole).then_some("partly undone"),
    }
}

/// Its text if that is kept, or else the programs that made its change.
pub(crate) fn command(entry: &LogEntry, kept: &Kept) -> Option<String> {
    let programs = || Some(change_of(entry, kept)?.programs.join(", ")).filter(|names| !names.is_empty());
    entry.outcome.command.clone().or_else(programs)
}

/// By name while the change is kept, and as a count after that.
pub(crate) fn changed(entry: &LogEntry, kept: &Kept) -> String {
    let count = entry.outcome.change_count.unwrap_or(0);
    match change_of(entry, kept).filter(|set| !set.changes.is_empty()) {
        Some(set) => tools::name_changes(&set.changes, count.saturating_sub(set.changes.len() as u64)),
        None if count > 0 => format!("{count} file{}", if count == 1 { "" } else { "s" }),
        None => String::new(),
    }
}

/// A call that succeeded in spite of a denial is not `ok`, but neither did it fail.
pub(crate) fn result(event: &ToolEvent, outcome: &Outcome) -> (Style, String) {
    match (&outcome.cause, outcome.exit_code) {
        _ if event.ok => (GOOD, "ok".into()),
        (Some(cause), _) => (BAD, cause.replace('_', " ")),
        (None, Some(code)) => (if code == 0 { CAUTION } else { BAD }, format!("exit {code}")),
        // An agent's own edits, and what its steps leave running, have no exit code.
        (None, None) if ["edit", "background"].contains(&&*event.tool) => (CAUTION, "refused".into()),
        (None, None) if outcome.denial_count.is_some() => (CAUTION, "running".into()),
        (None, None) => (BAD, "failed".into()),
    }
}

/// The last column gets what the others leave of the width.
fn table(entries: &[LogEntry], kept: &Kept, with_workspace: bool) -> String {
    if entries.is_empty() {
        return "No recorded call matches.\n".into();
    }
    let cells = |entry: &LogEntry| {
        let (style, result) = result(&entry.event, &entry.outcome);
        let denials =
            entry.outcome.denial_count.map(|count| format!(", {count} denial{}", if count == 1 { "" } else { "s" }));
        [
            (PLAIN, super::timestamp(entry.recorded_at_ms).get(5..16).unwrap_or_default().replace('T', " ")),
            (PLAIN, abridge(&printable(&entry.event.tool), 17).into_owned()),
            (style, abridge(&printable(result + &denials.unwrap_or_default()), 24).into_owned()),
            (PLAIN, entry.event.duration_ms.map(output::short_time).unwrap_or_default()),
            (PLAIN, abridge(&printable(entry.outcome.change_id.as_deref().unwrap_or_default()), 10).into_owned()),
            (PLAIN, String::new()),
        ]
    };
    let titles = ["TIME (UTC)", "TOOL", "RESULT", "TOOK", "CHANGE", "WHAT"].map(|title| (STRONG, title.to_owned()));
    let mut rows = Vec::from_iter(std::iter::once(titles).chain(entries.iter().map(cells)));
    let taken: usize = (0..5).filter_map(|column| rows.iter().map(|row| row[column].1.len() + 2).max()).sum();
    for (row, entry) in rows[1..].iter_mut().zip(entries) {
        let place = Path::new(&entry.workspace).file_name().filter(|_| with_workspace);
        let place = place.map(|name| format!("[{}] ", abridge(&printable(name), 16))).unwrap_or_default();
        let state = state(entry, kept).map(|state| format!(" ({state})")).unwrap_or_default();
        let (room, changed) = (WIDTH.saturating_sub(taken + 2 + place.len() + state.len()), changed(entry, kept));
        let most = if changed.is_empty() { room } else { room.saturating_sub((changed.len() + 2).min(room / 2)) };
        let command = command(entry, kept).map(|command| abridge(&printable(command), most).into_owned());
        let what =
            Vec::from_iter(command.into_iter().chain(Some(changed).filter(|changed| !changed.is_empty()))).join(": ");
        row[5].1 = format!("{place}{}{state}", abridge(&what, room));
    }
    output::table(&rows)
}
