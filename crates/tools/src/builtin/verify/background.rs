//! Checks that run longer than `job_after` go on as a job.

use std::pin::Pin;
use std::sync::{Arc, Mutex};

use envelope_types::{Disclosure, SandboxKind, ToolEnvelope};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::AbortHandle;

use super::checks::{Checks, Report};
use crate::runner::Work;
use crate::{Error, ExecutionContext, lock};

pub(super) struct Background {
    pub(super) report: Arc<Mutex<Report>>,
    task: AbortHandle,
    /// Closes when the task is over.
    alive: watch::Receiver<()>,
    is_confined: bool,
}

impl Background {
    pub(super) fn start(checks: Checks, context: ExecutionContext, slot: OwnedSemaphorePermit) -> Self {
        let (sender, alive) = watch::channel(());
        let (report, is_confined) = (Report::tracked(&context), checks.is_confined());
        let shared = report.clone();
        let task = tokio::spawn(async move {
            let _held = (sender, slot);
            checks.run(&context, &shared).await;
        });
        Self { report, task: task.abort_handle(), alive, is_confined }
    }
}

impl Work for Background {
    fn ended(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async { _ = self.alive.clone().changed().await })
    }

    fn exit_code(&self) -> Option<i32> {
        lock(&self.report).exit_code()
    }

    fn kill(&self) {
        self.task.abort();
        lock(&self.report).kill();
    }

    fn look(&self) -> Result<ToolEnvelope, Error> {
        let report = Report::take(&self.report);
        let mut envelope = if self.is_confined {
            ToolEnvelope::new(SandboxKind::Landlock)
        } else {
            ToolEnvelope::new(SandboxKind::None).with_disclosure(Disclosure::unbridled())
        };
        crate::changes::add_changes(&mut envelope, &report.changed);
        envelope.exit_code = report.exit_code();
        Ok(envelope.with_stdout(report.transcript).with_denials(report.denials))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.task.abort();
    }
}
