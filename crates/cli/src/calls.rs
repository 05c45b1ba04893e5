//! The one way out for every finished call, whether it came from `run`, `call`, `verify` or MCP.

use std::sync::{Arc, OnceLock};

use envelope_types::{Denial, ToolEvent};
use serde_json::Value;
use tools::{ExecutionContext, FinishedCall, Session, Toolbox};

use crate::options::SessionOptions;

/// The calls of one process, which are one conversation.
pub(crate) struct Calls {
    session: Arc<Session>,
    toolbox: OnceLock<Toolbox>,
    records: bool,
}

impl Calls {
    pub(crate) fn new(options: &SessionOptions) -> Self {
        Self { records: !options.no_record, session: Arc::new(options.session()), toolbox: OnceLock::new() }
    }

    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        self.toolbox.get_or_init(|| Toolbox::standard(&self.session))
    }

    /// Makes a tool call, which ends early if `cancelled` completes.
    pub(crate) async fn call(
        &self,
        context: &ExecutionContext,
        tool: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> FinishedCall {
        let mut call = self.toolbox().call_until(context, tool, arguments, cancelled).await;
        if let Some(note) = self.finished(&call.event, &call.denials) {
            call.disclose(note);
        }
        call
    }

    /// Sees every call when it has ended. It gives a note if the result has something to disclose about its record.
    pub(crate) fn finished(&self, event: &ToolEvent, denials: &[Denial]) -> Option<String> {
        let _ = (self.records, event, denials);
        None
    }
}
