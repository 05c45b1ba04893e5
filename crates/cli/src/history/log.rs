//! `leash-cli log`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::SystemTime;

use anstyle::Style;
use anyhow::Result;
use envelope_types::{ToolEvent, abridge};
use leash::{ChangeLog, ChangeSet, Retention};
use store::{LogEntry, LogFilter, Outcome};

use crate::options::CommonOptions;
use crate::output::{self, BAD, CAUTION, GOOD, PLAIN, STRONG};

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
        let kept: HashMap<_, _> = changes.list()?.into_iter().map(|set| (set.id.clone(), set)).collect();
        if self.common.json {
            let line = |entry: &LogEntry| {
                let set = entry.outcome.change_id.as_ref().and_then(|id| kept.get(id));
                let (programs, state) = (set.map_or(&[][..], |set| &set.programs), state(entry, &kept, self.all));
                serde_json::to_string(&Row { entry, programs, state }).map(|line| line + "\n")
            };
            for batch in entries.chunks(1024) {
                output::print(&batch.iter().map(line).collect::<Result<String, _>>()?)?;
            }
        } else {
            output::print(&table(entries, &kept, self.all))?;
        }
        Ok(0)
    }
}

/// What has become of a call's change. Nothing while it stands whole, or may be another workspace's.
fn state(entry: &LogEntry, kept: &HashMap<String, ChangeSet>, of_all: bool) -> Option<&'static str> {
    match kept.get(entry.outcome.change_id.as_ref()?) {
        // A run has no change of its own. Its steps have rows.
        None => (!of_all && entry.event.tool != "agent").then_some("pruned"),
        Some(set) if !set.stands => Some("undone"),
        Some(set) if set.is_pruned => Some("pruned"),
        Some(set) if set.lacks_content => Some("partly pruned"),
        Some(set) => (!set.stands_whole).then_some("partly undone"),
    }
}

/// By name while the change is kept, and as a count after that.
fn changed(outcome: &Outcome, kept: &HashMap<String, ChangeSet>, state: Option<&str>) -> String {
    let (count, id) = (outcome.change_count.unwrap_or(0), outcome.change_id.as_deref().unwrap_or_default());
    let what = match kept.get(id).filter(|set| !set.changes.is_empty()) {
        Some(set) => {
            abridge(&tools::name_changes(&set.changes, count.saturating_sub(set.changes.len() as u64)), 80).into_owned()
        }
        None if count > 0 => format!("{count} file{}", if count == 1 { "" } else { "s" }),
        None => String::new(),
    };
    let state = state.map(|state| format!("({state})")).unwrap_or_default();
    [id, &what, &state].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A call that succeeded in spite of a denial is not `ok`, but neither did it fail.
fn result(event: &ToolEvent, outcome: &Outcome) -> (Style, String) {
    let denials = outcome.denial_count.map(|count| format!(", {count} denial{}", if count == 1 { "" } else { "s" }));
    let (style, words) = match (&outcome.cause, outcome.exit_code) {
        _ if event.ok => (GOOD, "ok".into()),
        (Some(cause), _) => (BAD, format!("failed: {}", cause.replace('_', " "))),
        (None, Some(0)) => (CAUTION, "passed".into()),
        (None, Some(code)) => (BAD, format!("failed: exit {code}")),
        // An agent's own edits, and what its steps leave running, have no exit code.
        (None, None) if ["edit", "background"].contains(&&*event.tool) => (CAUTION, "refused".into()),
        (None, None) if denials.is_some() => (CAUTION, "running".into()),
        (None, None) => (BAD, "failed".into()),
    };
    (style, words + &denials.unwrap_or_default())
}

fn table(entries: Vec<LogEntry>, kept: &HashMap<String, ChangeSet>, with_workspace: bool) -> String {
    if entries.is_empty() {
        return "No recorded call matches.\n".into();
    }
    let workspace = |text: String| if with_workspace { text } else { String::new() };
    let titles =
        ["TIME", "CONVERSATION", "TOOL", "RESULT", "TOOK", "CHANGES", "ARGUMENTS", &workspace("WORKSPACE".into())]
            .map(|title| (STRONG, title.to_owned()));
    let rows = entries.into_iter().map(|entry| {
        let state = state(&entry, kept, with_workspace);
        [
            (PLAIN, super::timestamp(entry.recorded_at_ms)),
            (PLAIN, abridge(&entry.conversation, 256).into_owned()),
            (PLAIN, entry.event.tool.clone()),
            result(&entry.event, &entry.outcome),
            (PLAIN, entry.event.duration_ms.map(|took| format!("{took} ms")).unwrap_or_default()),
            (PLAIN, changed(&entry.outcome, kept, state)),
            (
                PLAIN,
                entry.outcome.command.map_or(entry.event.args_digest, |command| abridge(&command, 200).into_owned()),
            ),
            (PLAIN, workspace(entry.workspace)),
        ]
    });
    output::table(&std::iter::once(titles).chain(rows).collect::<Vec<_>>())
}
