//! Recording leash's own calls, and `leash-cli record` for other harnesses' turns.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, anyhow};
use envelope_types::{Denial, ToolEvent};
use leash::Host;
use serde_json::json;
use store::{Store, Turn};
use tools::{Session, Sources};

use crate::options::Place;
use crate::output;

/// Adds each call of one process to one conversation.
pub(crate) struct Recorder {
    sources: Sources,
    conversation: String,
    /// Kept open between calls, and opened afresh after a failure.
    store: Mutex<Option<Store>>,
}

impl Recorder {
    pub(crate) fn new(sources: Sources) -> Self {
        Self { sources, conversation: store::new_conversation("leash"), store: Mutex::default() }
    }

    /// Gives a note if the call should have been recorded and was not.
    pub(crate) fn record(&self, session: &Session, event: &ToolEvent, denials: &[Denial]) -> Option<String> {
        let (workspace, config) = match session.settings() {
            Ok(settings) => (settings.workspace, settings.config.history),
            // A broken config runs nothing, so there is no denial to keep; the failed call is still worth knowing.
            Err(_) => (self.sources.find_workspace().ok().flatten(), Default::default()),
        };
        if config.record == Some(false) {
            return None;
        }
        let denials = if config.denials == Some(false) { &[] } else { denials };
        let turn = Turn::new(&self.conversation).with_event(event.clone());
        let written =
            self.with_store(&self.sources.host, |store| store.record(&super::filed_under(workspace), &[turn], denials));
        written.err().map(|error| format!("This call was not recorded: {error}."))
    }

    /// Opens the store ahead of need. A failure comes again, and is reported, when there is something to record.
    pub(crate) fn open_existing(&self) {
        let mut kept = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        *kept = kept.take().or_else(|| super::open_existing(&self.sources.host).ok()?);
        kept.iter().for_each(Store::warm_up);
    }

    fn with_store(&self, host: &Host, work: impl FnOnce(&mut Store) -> Result<(), store::Error>) -> Result<()> {
        let mut kept = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        let mut store = kept.take().filter(|store| store.path().exists()).map_or_else(|| super::open(host), Ok)?;
        work(&mut store)?;
        *kept = Some(store);
        Ok(())
    }
}

pub(crate) fn execute(place: &Place) -> Result<u8> {
    let (host, workspace) = super::locate(place)?;
    let turns = store::read_turns(std::io::stdin().lock()).map_err(|error| anyhow!("nothing was recorded: {error}"))?;
    super::open(&host)?.record(&workspace, &turns, &[])?;
    if place.json {
        output::print_json(&json!({ "recorded": turns.len() }))?;
    }
    Ok(0)
}
