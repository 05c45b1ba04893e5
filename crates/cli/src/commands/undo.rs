//! `leash-cli undo` and `leash-cli redo`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use envelope_types::ToolEvent;
use leash::{ChangeLog, Selection, UndoError, UndoOptions, Undone, Which};
use serde_json::json;
use tools::{Session, Settings, Sources, UndoReport};

use crate::history::record::{self, Recorder};
use crate::options::CommonOptions;
use crate::output;

// Which changes a command is about.
#[derive(clap::Args)]
pub(crate) struct ChangeSelection {
    /// A result's change_id, or an agent's run [default: the latest change that still stands]
    id: Option<String>,
    /// This change and all later ones
    #[arg(long, value_name = "ID", conflicts_with = "id")]
    since: Option<String>,
    /// Only these files and folders; with no ID, from the latest change to each
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl ChangeSelection {
    pub(super) fn selection(self) -> Result<Selection> {
        let which = self.id.map(Which::One).or(self.since.map(Which::Since)).unwrap_or_default();
        let paths = self.paths.iter().map(|path| tools::real_name(path)).collect::<Result<_, _>>()?;
        Ok(Selection { which, among: None, paths })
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
    /// Only say what would be done, and exit as that would
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    common: CommonOptions,
}

/// A broken config must not stand between the owner and their files.
pub(crate) fn change_log(sources: &Sources) -> Result<ChangeLog> {
    let workspace = sources.find_workspace()?;
    Ok(sources.load().unwrap_or_else(|_| Settings::new(sources.host.clone(), workspace)).change_log())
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

/// Makes an undo or a redo, and gives it a row in history if it has changed anything.
pub(crate) fn recorded(
    sources: Sources,
    tool: &str,
    take_back: impl FnOnce(ChangeLog) -> Result<Undone, UndoError>,
) -> Result<Result<UndoReport, UndoError>> {
    let (began, log) = (Instant::now(), change_log(&sources)?);
    Ok(take_back(log).map(UndoReport::from).map(|mut report| {
        if let Some(id) = &report.change_id {
            let mut outcome = record::outcome(Some(i64::from(!report.whole)), false, None);
            record::add_changes(&mut outcome, Some(id), report.changes.len() as u64 + report.changes_dropped);
            let took = began.elapsed().as_millis().try_into().ok();
            let event = ToolEvent::from_call(tool, &json!({ "ids": report.undone }), report.whole, took);
            let session = Session::new(sources.clone());
            report.notes.extend(Recorder::new(sources).record(&session, Some((event, outcome)), &[]));
        }
        report
    }))
}

impl Redo {
    /// `verbs` say that it did, and that it would.
    fn carry_out(
        self,
        tool: &str,
        verbs: [&str; 2],
        take_back: impl FnOnce(ChangeLog, UndoOptions) -> Result<Undone, UndoError>,
    ) -> Result<u8> {
        let Self { force, dry_run, common } = self;
        let report =
            match recorded(common.sources(), tool, |log| take_back(log, UndoOptions { force, dry_run, within: None }))?
            {
                Ok(report) => report,
                Err(error) => return refuse(&error, &common),
            };
        output::print_either(common.json, &report, &(report.sentence(verbs[usize::from(dry_run)]) + "\n"))?;
        if !common.json {
            output::eprint(&output::notes(&report.notes));
        }
        Ok(u8::from(!report.whole))
    }

    pub(crate) fn execute(self) -> Result<u8> {
        self.carry_out("redo", ["Redid", "Would redo"], |log, options| log.redo(options))
    }
}

impl Undo {
    pub(crate) fn execute(self) -> Result<u8> {
        let selection = self.which.selection()?;
        self.how.carry_out("undo", ["Took back", "Would take back"], |log, options| log.undo(&selection, options))
    }
}
