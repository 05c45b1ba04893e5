//! Makes tool calls, and records each in history, whether it came from `run`, `call`, `verify` or MCP.

use std::sync::{Arc, OnceLock};

use envelope_types::{Denial, ToolEvent};
use serde_json::{Value, json};
use store::Outcome;
use tokio::sync::mpsc::unbounded_channel;
use tools::agents::Step;
use tools::control::Identity;
use tools::{ExecutionContext, FinishedCall, Session, Toolbox, VerifyCommandTool};

use crate::history::gate::Verdicts;
use crate::history::recall::RecallTool;
use crate::history::record::{Recorder, outcome_in, outcome_of};
use crate::options::SessionOptions;

/// The calls of one process, which are one conversation.
pub(crate) struct Calls {
    pub(crate) session: Arc<Session>,
    toolbox: OnceLock<Toolbox>,
    for_harness: OnceLock<Toolbox>,
    recorder: Option<Arc<Recorder>>,
}

impl Calls {
    pub(crate) fn new(options: &SessionOptions) -> Self {
        Self::of(options, options.session())
    }

    pub(crate) fn with_owner(options: &SessionOptions, owner: impl leash::Owner + 'static) -> Self {
        Self::of(options, options.session().with_owner(owner))
    }

    /// With no tool but the owner's own `verify`.
    pub(crate) fn for_owners_checks(options: &SessionOptions) -> Self {
        let calls = Self::new(options);
        _ = calls.toolbox.set(Toolbox::new().with(VerifyCommandTool::configured(calls.session.clone())));
        calls
    }

    fn of(options: &SessionOptions, session: Session) -> Self {
        let sources = options.common.sources();
        let (recorder, (denials, mut met)) = (Arc::new(Recorder::new(sources.clone())), unbounded_channel());
        let (conversation, denials) = (recorder.conversation.clone(), (!options.no_record).then_some(denials));
        let identity = Identity { title: options.title.clone().unwrap_or("run".into()), conversation, denials };
        let session = Arc::new(session.with_verify_observer(Verdicts(sources.host)).with_control(identity));
        let (weak, early) = (Arc::downgrade(&session), recorder.clone());
        tokio::spawn(async move {
            let mut denials = Vec::new();
            while met.recv_many(&mut denials, usize::MAX).await > 0
                && let Some(session) = weak.upgrade()
            {
                let (recorder, denials) = (early.clone(), std::mem::take(&mut denials));
                _ = tokio::task::spawn_blocking(move || recorder.record_early(&session, denials)).await;
            }
        });
        Self {
            recorder: (!options.no_record).then_some(recorder),
            session,
            toolbox: OnceLock::new(),
            for_harness: OnceLock::new(),
        }
    }

    /// Opens the history on another processor, while the command runs.
    pub(crate) fn warm_up(&self) {
        if let Some(recorder) = self.recorder.clone() {
            _ = std::thread::Builder::new().spawn(move || recorder.open_existing());
        }
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        self.toolbox.get_or_init(|| Toolbox::standard(&self.session).with(RecallTool(self.session.clone())))
    }

    /// The toolbox in which a harness's own call looks for this tool.
    pub(crate) fn harness_toolbox(&self, tool: &str) -> &Toolbox {
        let own = self.for_harness.get_or_init(|| Toolbox::for_harness(&self.session));
        if own.get(tool).is_some() { own } else { self.toolbox() }
    }

    /// Makes a tool call, which ends early if `cancelled` completes.
    pub(crate) async fn call(
        &self,
        context: &ExecutionContext,
        tool: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> FinishedCall {
        self.call_in(self.toolbox(), context, tool, arguments, cancelled).await
    }

    pub(crate) async fn call_in(
        &self,
        toolbox: &Toolbox,
        context: &ExecutionContext,
        tool: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> FinishedCall {
        let line = |words: &Vec<Value>| {
            Vec::from_iter(words.iter().filter_map(Value::as_str).map(leash::shell_word)).join(" ")
        };
        let command =
            arguments["command"].as_str().map(String::from).or_else(|| arguments["argv"].as_array().map(line));
        let mut call = toolbox.call_until(context, tool, arguments, cancelled).await;
        let Some(recorder) = self.recorder.clone() else { return call };
        // Waiting for a locked store must not hold up the other calls.
        let (session, event, denials) = (self.session.clone(), call.event.clone(), call.denials.clone());
        let mut outcome = outcome_of(&call);
        outcome.command = command;
        let record = move || recorder.record(&session, Some((event, outcome)), &denials);
        if let Ok(Some(note)) = tokio::task::spawn_blocking(record).await {
            call.disclose(note);
        }
        call
    }

    /// Records a call that did not go through the toolbox. It gives a note if the result has something to disclose about its record.
    pub(crate) fn finished(&self, event: ToolEvent, outcome: Outcome, denials: &[Denial]) -> Option<String> {
        self.recorder.as_ref()?.record(&self.session, Some((event, outcome)), denials)
    }

    /// The same for one step of an agent.
    pub(crate) fn stepped(&self, Step { tool, command, envelope }: Step) -> Option<String> {
        let ok = envelope.exit_code.is_none_or(|code| code == 0) && !envelope.denied;
        let event = ToolEvent::from_call(tool, &json!({ "command": command }), ok, envelope.duration_ms);
        self.finished(event, Outcome { command, ..outcome_in(&envelope) }, &envelope.denials)
    }

    /// Ends every job, and records the denials that no result has listed.
    pub(crate) async fn end_jobs(&self) {
        self.session.end_jobs().await;
        self.session.close_control();
        let denials = self.session.take_unseen_denials();
        if let Some(recorder) = self.recorder.as_ref().filter(|_| !denials.is_empty()) {
            crate::output::eprint(&crate::output::notes(recorder.record(&self.session, None, &denials).as_slice()));
        }
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.session.close_control();
    }
}
