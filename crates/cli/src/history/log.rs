//! `leash-cli log`.

use std::time::SystemTime;

use anyhow::Result;
use store::{LogEntry, LogFilter};

use crate::options::Place;
use crate::output::{self, BAD, GOOD, PLAIN, STRONG};

#[derive(clap::Args)]
pub(crate) struct Log {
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
    place: Place,
}

impl Log {
    pub(crate) fn execute(self) -> Result<u8> {
        let (host, workspace) = super::locate(&self.place)?;
        let mut filter = LogFilter::default();
        filter.workspace = (!self.all).then_some(workspace);
        (filter.tool, filter.conversation) = (self.tool, self.conversation);
        (filter.failed, filter.since, filter.limit) = (self.failed, self.since, self.limit);
        let entries = super::open_existing(&host)?.map(|store| store.log(&filter)).transpose()?.unwrap_or_default();
        if self.place.json {
            for batch in entries.chunks(1024) {
                let lines = batch.iter().map(|entry| serde_json::to_string(entry).map(|line| line + "\n"));
                output::print(&lines.collect::<Result<String, _>>()?)?;
            }
        } else {
            output::print(&table(entries, self.all))?;
        }
        Ok(0)
    }
}

fn table(entries: Vec<LogEntry>, with_workspace: bool) -> String {
    if entries.is_empty() {
        return "No recorded call matches.\n".into();
    }
    let workspace = |text: String| if with_workspace { text } else { String::new() };
    let titles = ["TIME", "CONVERSATION", "TOOL", "RESULT", "TOOK", "ARGUMENTS", &workspace("WORKSPACE".into())]
        .map(|title| (STRONG, title.to_owned()));
    let rows = entries.into_iter().map(|entry| {
        [
            (PLAIN, super::timestamp(entry.recorded_at_ms)),
            (PLAIN, entry.conversation),
            (PLAIN, entry.event.tool),
            if entry.event.ok { (GOOD, "ok".into()) } else { (BAD, "failed".into()) },
            (PLAIN, entry.event.duration_ms.map(|took| format!("{took} ms")).unwrap_or_default()),
            (PLAIN, entry.event.args_digest),
            (PLAIN, workspace(entry.workspace)),
        ]
    });
    output::table(&std::iter::once(titles).chain(rows).collect::<Vec<_>>())
}
