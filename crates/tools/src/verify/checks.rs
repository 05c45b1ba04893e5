//! Runs the commands in order, and writes the transcript.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use capture::Keep;
use envelope_types::Denial;
use leash::Command;

use super::transcript::{Step, Verdict, defuse};
use super::{DEFAULT_MAX_TAIL, DEFAULT_TIMEOUT, OnVerdict, VerifyWitness, ambient};
use crate::{Error, ExecutionContext, Runner, Session, render};

/// The code of a check that leash itself could not run.
const NOT_RUN: i32 = 125;

#[derive(Debug)]
pub(super) struct Checks {
    workspace: Option<PathBuf>,
    commands: Vec<String>,
    pub(super) timeout: Duration,
    pub(super) max_tail: usize,
    /// Only for `sandbox = true`.
    runner: Option<Runner>,
    notes: Vec<String>,
    witness: Option<Arc<dyn VerifyWitness>>,
}

/// What the checks have given so far.
#[derive(Debug, Default)]
pub(super) struct Report {
    pub(super) transcript: String,
    pub(super) denials: Vec<Denial>,
    pub(super) verdict: Option<Verdict>,
}

impl Checks {
    pub(super) fn new(workspace: Option<PathBuf>, mut commands: Vec<String>) -> Self {
        // An empty command would pass, having checked nothing.
        commands.retain(|command| !command.trim().is_empty());
        Self {
            workspace,
            commands,
            timeout: DEFAULT_TIMEOUT,
            max_tail: DEFAULT_MAX_TAIL,
            runner: None,
            notes: Vec::new(),
            witness: None,
        }
    }

    pub(super) fn configured(session: &Session) -> Result<Self, Error> {
        let settings = session.settings()?;
        let table = settings.config.verify;
        Ok(Self {
            timeout: table.timeout.unwrap_or(DEFAULT_TIMEOUT),
            max_tail: table.max_tail.map_or(DEFAULT_MAX_TAIL, |bytes| usize::try_from(bytes).unwrap_or(usize::MAX)),
            runner: (table.sandbox == Some(true)).then(|| session.runner()).transpose()?,
            notes: settings.notes,
            witness: session.witness(),
            ..Self::new(settings.workspace, table.commands)
        })
    }

    pub(super) fn is_confined(&self) -> bool {
        self.runner.as_ref().is_some_and(|runner| runner.sandbox().backend().is_some())
    }

    pub(super) async fn run(&self, context: &ExecutionContext, report: &Mutex<Report>) {
        let notes: String = self.notes.iter().map(|note| format!("note: {note}\n")).collect();
        Report::lock(report).transcript += &defuse(&notes);
        let (Some(workspace), Some(last)) = (&self.workspace, self.commands.last()) else {
            let mut report = Report::lock(report);
            report.transcript +=
                "Nothing was checked. The operator lists a workspace's checks under [verify] in its leash.toml.\n";
            return report.conclude("(none)", NOT_RUN);
        };
        let on_verdict = self.tell_witness(workspace).await;
        let mut deciding = (last, 0);
        for command in &self.commands {
            context.report_progress(&crate::text::excerpt(command));
            let (step, denials) = self.step(workspace, command).await;
            let mut report = Report::lock(report);
            if report.verdict.is_some() {
                return;
            }
            report.transcript += &step.block(command);
            report.denials.extend(denials);
            if step.exit_code != 0 {
                deciding = (command, step.exit_code);
                break;
            }
        }
        let (command, exit_code) = deciding;
        if let Some(on_verdict) = on_verdict {
            let notes = tokio::task::spawn_blocking(move || on_verdict(exit_code == 0)).await.unwrap_or_default();
            let notes: String = notes.iter().map(|note| format!("note: {note}\n")).collect();
            Report::lock(report).transcript += &defuse(&notes);
        }
        Report::lock(report).conclude(command, exit_code);
    }

    async fn tell_witness(&self, workspace: &Path) -> Option<OnVerdict> {
        let (witness, workspace, commands) = (self.witness.clone()?, workspace.to_owned(), self.commands.clone());
        tokio::task::spawn_blocking(move || witness.begin(&workspace, &commands)).await.ok()
    }

    async fn step(&self, workspace: &Path, command: &str) -> (Step, Vec<Denial>) {
        let Some(runner) = &self.runner else {
            return (ambient::run(workspace, command, self.timeout, self.max_tail).await, Vec::new());
        };
        let runner = Runner::new(runner.sandbox().clone()).with_cap(self.max_tail, Keep::Tail);
        let bash =
            Command::new("bash").args(["-o", "pipefail", "-c", "--", command]).merge_stderr().timeout(self.timeout);
        match runner.run(bash).await {
            Ok(envelope) => {
                let timed_out = if envelope.timed_out == Some(true) { "timed out\n" } else { "" };
                let limit = envelope.limit.map(|limit| format!("reached the limit on {limit}\n")).unwrap_or_default();
                let step = Step {
                    remarks: format!("{timed_out}{limit}{}", render::remarks(&envelope)),
                    exit_code: envelope.exit_code.unwrap_or(NOT_RUN),
                    cut_from: envelope.stdout_bytes.filter(|_| envelope.stdout_truncated),
                    tail: envelope.stdout.unwrap_or_default(),
                };
                (step, envelope.denials)
            }
            Err(error) => (Step { exit_code: NOT_RUN, remarks: error.to_string(), ..Step::default() }, Vec::new()),
        }
    }
}

impl Report {
    pub(super) fn lock(report: &Mutex<Self>) -> MutexGuard<'_, Self> {
        report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The report, with the transcript since the last time.
    pub(super) fn take(report: &Mutex<Self>) -> Self {
        let mut report = Self::lock(report);
        Self {
            transcript: std::mem::take(&mut report.transcript),
            denials: report.denials.clone(),
            verdict: report.verdict.clone(),
        }
    }

    /// Writes the verdict, unless there is one.
    pub(super) fn conclude(&mut self, command: &str, exit_code: i32) {
        if self.verdict.is_none() {
            self.transcript += &format!("{}\n", self.verdict.insert(Verdict::new(command, exit_code)));
        }
    }

    /// 0 for a pass and 1 for a failure. A check's own code could be mistaken for the code of a spill.
    pub(super) fn exit_code(&self) -> Option<i32> {
        self.verdict.as_ref().map(|verdict| i32::from(!verdict.passed))
    }
}
