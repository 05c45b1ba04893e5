//! Recording leash's own calls, and `leash-cli record` for other harnesses' turns.

use std::sync::Mutex;

use anyhow::{Result, anyhow};
use envelope_types::{Denial, ToolEnvelope, ToolEvent};
use serde_json::json;
use store::{Outcome, Store, Turn};
use tools::{FinishedCall, Session, Sources, lock};

use crate::options::CommonOptions;
use crate::output;

/// Adds each call of one process to one conversation.
pub(crate) struct Recorder {
    sources: Sources,
    pub(crate) conversation: String,
    /// Stays open between calls, and opened afresh after a failure.
    store: Mutex<Option<Store>>,
}

impl Recorder {
    pub(crate) fn new(sources: Sources) -> Self {
        Self { sources, conversation: store::new_conversation("leash"), store: Mutex::default() }
    }

    /// The outcome's command is kept only if the owner wants that. Gives a note if the call should have been recorded and was not.
    pub(crate) fn record(
        &self,
        session: &Session,
        call: Option<(ToolEvent, Outcome)>,
        denials: &[Denial],
    ) -> Option<String> {
        let settings = session.settings();
        let command = call
            .as_ref()
            .and_then(|(_, outcome)| settings.as_ref().ok()?.command_for_history(outcome.command.as_ref()?));
        let (workspace, config) = match settings {
            Ok(settings) => (settings.workspace, settings.config.history),
            // A broken config runs nothing, so there is no denial to keep; the failed call is still worth knowing.
            Err(_) => (self.sources.find_workspace().ok().flatten(), Default::default()),
        };
        if config.record == Some(false) {
            return None;
        }
        let turn = call.map(|(event, mut outcome)| {
            outcome.denial_count = Some(denials.len()).filter(|count| *count > 0);
            outcome.command.clone_from(&command);
            // The text is what the assistant said, which `recall` searches.
            command.into_iter().fold(Turn::new(&self.conversation).with_call(event, outcome), Turn::with_assistant)
        });
        let denials = if config.denials == Some(false) { &[] } else { denials };
        let written = self.with_store(|store| store.record(&super::filed_under(workspace), turn.as_slice(), denials));
        written.err().map(|error| format!("This call was not recorded: {error}."))
    }

    /// Stores denials as they happen. Their counts follow with their call, and so does a note if this fails.
    pub(crate) fn record_early(&self, session: &Session, denials: Vec<Denial>) {
        // A name server's gives way to one that has the name that was looked up.
        let is_final = |denial: &Denial| !denial.target.parse::<std::net::SocketAddr>().is_ok_and(|to| to.port() == 53);
        self.record(
            session,
            None,
            &Vec::from_iter(denials.into_iter().filter(is_final).map(|denial| denial.with_count(0))),
        );
    }

    /// Opens the store ahead of need. A failure comes again, and is reported, when there is something to record.
    pub(crate) fn open_existing(&self) {
        let mut open = lock(&self.store);
        *open = open.take().or_else(|| super::open_existing(&self.sources.host).ok()?);
        open.iter().for_each(Store::warm_up);
    }

    fn with_store(&self, work: impl FnOnce(&mut Store) -> Result<(), store::Error>) -> Result<()> {
        let mut open = lock(&self.store);
        let mut store =
            open.take().filter(|store| store.path().exists()).map_or_else(|| super::open(&self.sources.host), Ok)?;
        work(&mut store)?;
        *open = Some(store);
        Ok(())
    }
}

/// How a command ended.
pub(crate) fn outcome(exit_code: Option<i64>, timed_out: bool, error_code: Option<&str>) -> Outcome {
    let cause = error_code.or(timed_out.then_some("timed_out")).map(String::from);
    Outcome { exit_code, cause, ..Outcome::default() }
}

pub(crate) fn outcome_in(envelope: &ToolEnvelope) -> Outcome {
    let mut outcome = outcome(envelope.exit_code.map(i64::from), envelope.timed_out == Some(true), None);
    add_changes(&mut outcome, envelope.change_id.as_deref(), envelope.changes.len() as u64 + envelope.changes_dropped);
    outcome
}

pub(crate) fn outcome_of(call: &FinishedCall) -> Outcome {
    let data = call.result.data.as_ref().unwrap_or(&serde_json::Value::Null);
    let still_runs = data["job_id"].is_string() && data["exit_code"].is_null();
    let exit_code = (!call.is_error && !still_runs).then(|| call.result.real_code());
    let mut outcome = outcome(exit_code, data["timed_out"] == true, data["error"]["code"].as_str());
    let listed = data["changes"].as_array().map_or(0, Vec::len) as u64;
    add_changes(&mut outcome, data["change_id"].as_str(), listed + data["changes_dropped"].as_u64().unwrap_or(0));
    outcome
}

pub(crate) fn add_changes(outcome: &mut Outcome, id: Option<&str>, count: u64) {
    (outcome.change_id, outcome.change_count) = (id.map(String::from), (count > 0).then_some(count));
}

pub(crate) fn execute(common: &CommonOptions) -> Result<u8> {
    let (host, workspace) = super::locate(common)?;
    let turns = store::read_turns(std::io::stdin().lock()).map_err(|error| anyhow!("nothing was recorded: {error}"))?;
    super::open(&host)?.record(&workspace, &turns, &[])?;
    if common.json {
        output::print_json(&json!({ "recorded": turns.len() }))?;
    }
    Ok(0)
}
