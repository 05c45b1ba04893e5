//! Runs the commands in order, and writes the transcript.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use capture::Keep;
use envelope_types::{Denial, ToolEnvelope};
use leash::{Command, Grant, Host, Sandbox};

use super::progress::{RunningCheck, SecretFilter};
use super::transcript::{Verdict, escape_sentinel};
use super::{DEFAULT_MAX_TAIL, DEFAULT_TIMEOUT};
use crate::changes::add_changes;
use crate::policy::{Scrubber, known_secrets};
use crate::runner::{Running, StartOptions, Work};
use crate::{Error, ExecutionContext, OnVerdict, Runner, Session, VerifyObserver, lock};

/// The code of a check that leash itself could not run.
const NOT_RUN: i32 = 125;
/// A shell's code for a command that SIGKILL ended.
const KILLED: i32 = 137;

#[derive(Debug, Default)]
pub(super) struct Checks {
    workspace: Option<PathBuf>,
    commands: Vec<String>,
    pub(super) timeout: Duration,
    pub(super) max_tail: usize,
    /// Only for confined checks.
    runner: Option<Runner>,
    notes: Vec<String>,
    secrets: Arc<Scrubber>,
    observer: Option<Arc<dyn VerifyObserver>>,
}

/// What the checks have given so far.
#[derive(Debug, Default)]
pub(super) struct Report {
    pub(super) transcript: String,
    pub(super) denials: Vec<Denial>,
    /// With the confined checks' changes, and nothing else.
    pub(super) changed: ToolEnvelope,
    pub(super) verdict: Option<Verdict>,
    /// The command that has no block yet.
    running: Option<RunningCheck>,
}

impl Checks {
    pub(super) fn new(workspace: Option<PathBuf>, mut commands: Vec<String>) -> Self {
        // An empty command would pass, having checked nothing.
        commands.retain(|command| !command.trim().is_empty());
        Self { workspace, commands, timeout: DEFAULT_TIMEOUT, max_tail: DEFAULT_MAX_TAIL, ..Self::default() }
    }

    pub(super) fn configured(session: &Session, confines_by_default: bool) -> Result<Self, Error> {
        let mut settings = session.settings()?;
        let is_confined = settings.config.verify.sandbox.unwrap_or(confines_by_default);
        if !is_confined {
            let untrue = settings.notes_on_withheld_variables();
            settings.notes.retain(|note| !untrue.contains(note));
        }
        let secrets = Arc::new(known_secrets(&settings));
        let table = settings.config.verify;
        Ok(Self {
            timeout: table.timeout.unwrap_or(DEFAULT_TIMEOUT),
            max_tail: table.max_tail.map_or(DEFAULT_MAX_TAIL, |bytes| usize::try_from(bytes).unwrap_or(usize::MAX)),
            runner: is_confined.then(|| session.runner()).transpose()?,
            notes: settings.notes,
            secrets,
            observer: session.observer.clone(),
            ..Self::new(settings.workspace, table.commands)
        })
    }

    pub(super) fn is_confined(&self) -> bool {
        self.runner.as_ref().is_some_and(|runner| runner.sandbox().backend().is_some())
    }

    pub(super) async fn run(&self, context: &ExecutionContext, report: &Mutex<Report>) {
        let notes: String = self.notes.iter().map(|note| format!("note: {note}\n")).collect();
        lock(report).transcript += &escape_sentinel(&notes);
        let (Some(workspace), Some(last)) = (&self.workspace, self.commands.last()) else {
            let mut report = lock(report);
            report.transcript +=
                "Nothing was checked. The owner lists a workspace's checks under [verify] in its leash.toml.\n";
            return report.conclude("(none)", NOT_RUN);
        };
        let on_verdict = self.notify_observer(workspace).await;
        let mut deciding = (last, 0);
        for command in &self.commands {
            context.report_progress(&crate::text::excerpt(command));
            let progress = RunningCheck::new(command, self.max_tail, self.secrets.clone(), self.runner.is_some());
            if !lock(report).begin(progress) {
                return;
            }
            let remarks = match self.start(workspace, command, context).await.map(Arc::new) {
                Ok(running) => {
                    lock(report).running.iter_mut().for_each(|it| it.running = Some(running.clone()));
                    context.showing(|| Some(self.secrets.text(&running.last_line()?)), running.ended()).await;
                    String::new()
                }
                Err(error) => error.to_string(),
            };
            let Some((_, exit_code)) = lock(report).end(NOT_RUN, &remarks) else { return };
            if exit_code != 0 {
                deciding = (command, exit_code);
                break;
            }
        }
        let (command, exit_code) = deciding;
        if let Some(on_verdict) = on_verdict {
            let notes = tokio::task::spawn_blocking(move || on_verdict(exit_code == 0)).await.unwrap_or_default();
            let notes: String = notes.iter().map(|note| format!("note: {note}\n")).collect();
            lock(report).transcript += &escape_sentinel(&notes);
        }
        lock(report).conclude(command, exit_code);
    }

    async fn notify_observer(&self, workspace: &Path) -> Option<OnVerdict> {
        let (observer, workspace, commands) = (self.observer.clone()?, workspace.to_owned(), self.commands.clone());
        tokio::task::spawn_blocking(move || observer.begin(&workspace, &commands)).await.ok()
    }

    async fn start(&self, workspace: &Path, command: &str, context: &ExecutionContext) -> Result<Running, Error> {
        let runner = self.runner.as_ref().map_or_else(unconfined, |runner| Ok(runner.plain()))?;
        let bash =
            Command::new("bash").own_program().args(["-o", "pipefail", "-c", "--", command]).current_dir(workspace);
        let redactor = SecretFilter { secrets: self.secrets.clone(), held_back: Bytes::new() };
        let options = StartOptions {
            sender: context.output.clone(),
            filter: Some(Box::new(redactor)),
            ..StartOptions::default()
        };
        runner.with_cap(self.max_tail, Keep::Tail).start(bash.merge_stderr().timeout(self.timeout), options).await
    }
}

/// Runs commands with the owner's own authority and environment, as CI does, and with none of the config's limits.
fn unconfined() -> Result<Runner, Error> {
    let host = Host::current();
    // The sandbox would answer with 127, which reads as the check's own exit code.
    if host.var("PATH").is_some_and(|path| std::env::split_paths(path).all(|folder| !folder.join("bash").is_file())) {
        return Err(Error::failed("cannot run bash: it is not on PATH"));
    }
    Ok(Runner::new(Sandbox::builder(Grant::builder(host).build()?).unbridled(true).build()?))
}

impl Report {
    /// An empty report, whose denials the call keeps even if it is cancelled.
    pub(super) fn tracked(context: &ExecutionContext) -> Arc<Mutex<Self>> {
        let report = Arc::<Mutex<Self>>::default();
        let tracked = report.clone();
        context.track_denials(move || Self::take(&tracked).denials);
        report
    }

    /// The report, with the transcript since the last time.
    pub(super) fn take(report: &Mutex<Self>) -> Self {
        let mut report = lock(report);
        let (mut transcript, mut denials) = (std::mem::take(&mut report.transcript), report.denials.clone());
        let mut changed = report.changed.clone();
        if let Some(progress) = &mut report.running {
            transcript += &progress.look().block_so_far(&progress.command);
            add_changes(&mut changed, &progress.envelope);
            denials.extend_from_slice(&progress.envelope.denials);
        }
        Self { transcript, denials, changed, verdict: report.verdict.clone(), running: None }
    }

    /// False if the checks were killed.
    fn begin(&mut self, progress: RunningCheck) -> bool {
        self.running = self.verdict.is_none().then_some(progress);
        self.running.is_some()
    }

    /// Writes the running command's block, and gives that command and its exit code.
    fn end(&mut self, exit_code: i32, remarks: &str) -> Option<(String, i32)> {
        let mut progress = self.running.take()?;
        let step = progress.end(exit_code, remarks);
        self.transcript += &step.block(&progress.command);
        add_changes(&mut self.changed, &progress.envelope);
        self.denials.extend(progress.envelope.denials);
        Some((progress.command, step.exit_code))
    }

    /// Ends in a FAIL, even if the running command has only just passed.
    pub(super) fn kill(&mut self) {
        let ended = self.end(KILLED, "killed");
        self.conclude(ended.as_ref().map_or("(killed)", |(command, _)| command), KILLED);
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
