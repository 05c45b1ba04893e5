//! `leash-cli undo` and `leash-cli redo`.

use anyhow::Result;
use leash::{ChangeLog, Selection, UndoError, Undone};
use serde_json::json;
use tools::{Settings, UndoReport};

use crate::options::CommonOptions;
use crate::output;

// Which changes a command is about.
#[derive(clap::Args)]
pub(crate) struct ChangeSelection {
    /// A result's change_id [default: the latest change that still stands]
    id: Option<String>,
    /// This change and all later ones
    #[arg(long, value_name = "ID", conflicts_with = "id")]
    since: Option<String>,
}

impl ChangeSelection {
    pub(super) fn selection(self) -> Selection {
        self.id.map(Selection::One).or(self.since.map(Selection::Since)).unwrap_or_default()
    }
}

#[derive(clap::Args)]
pub(crate) struct Undo {
    #[command(flatten)]
    which: ChangeSelection,
    #[command(flatten)]
    how: Redo,
}

#[derive(clap::Args)]
pub(crate) struct Redo {
    /// Also replace what has changed since; that is kept, and can be brought back in turn
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    common: CommonOptions,
}

/// A broken config must not stand between the owner and their files.
pub(super) fn change_log(common: &CommonOptions) -> Result<ChangeLog> {
    let sources = common.sources();
    let workspace = sources.find_workspace()?;
    Ok(sources.load().unwrap_or_else(|_| Settings::new(sources.host, workspace)).change_log())
}

/// Tells why nothing was done, and gives the exit code.
pub(super) fn refuse(error: &UndoError, common: &CommonOptions) -> Result<u8> {
    let way = if matches!(error, UndoError::Conflict(_)) {
        ". --force replaces it, and keeps it for the way back"
    } else {
        ""
    };
    if common.json {
        let mut answer = if let UndoError::Conflict(paths) = error { json!({ "conflicts": paths }) } else { json!({}) };
        answer["error"] = json!({ "code": error.code(), "message": error.to_string() });
        output::print_json(&answer)?;
    } else {
        output::eprint(&output::message(output::BAD, "error", format_args!("{error}{way}")));
    }
    Ok(1)
}

fn report(outcome: Result<Undone, UndoError>, common: &CommonOptions) -> Result<u8> {
    let report = match outcome {
        Ok(undone) => UndoReport::from(undone),
        Err(error) => return refuse(&error, common),
    };
    if common.json {
        output::print_json(&report)?;
    } else {
        output::print(&format!("{report}\n"))?;
        output::eprint(&output::notes(&report.notes));
    }
    Ok(u8::from(!report.whole))
}

impl Undo {
    pub(crate) fn execute(self) -> Result<u8> {
        let Redo { force, common } = self.how;
        report(change_log(&common)?.undo(&self.which.selection(), force), &common)
    }
}

impl Redo {
    pub(crate) fn execute(self) -> Result<u8> {
        report(change_log(&self.common)?.redo(self.force), &self.common)
    }
}
