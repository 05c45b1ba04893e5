//! The work that goes on between calls.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use envelope_types::ToolEnvelope;
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::{excerpt, millis};
use crate::{Error, Running};

/// Finished jobs are forgotten beyond this many: first those whose end has been seen, oldest first.
const MAX_JOBS: usize = 256;

/// Something that runs as a job. Dropping it ends it.
pub(crate) trait Work: Send + Sync {
    fn ended(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>>;
    /// `None` while it runs.
    fn exit_code(&self) -> Option<i32>;
    fn kill(&self);
    /// How it stands, with the output since the last look.
    fn look(&self) -> Result<ToolEnvelope, Error>;
}

impl Work for Running {
    fn ended(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(self.ended())
    }

    fn exit_code(&self) -> Option<i32> {
        self.exit_code()
    }

    fn kill(&self) {
        self.kill();
    }

    fn look(&self) -> Result<ToolEnvelope, Error> {
        self.look()
    }
}

#[derive(Default)]
pub(crate) struct Jobs(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_number: u64,
    jobs: BTreeMap<u64, Job>,
}

struct Job {
    work: Arc<dyn Work>,
    command: String,
    listed_since: Instant,
    end_seen: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Summary {
    pub(super) job_id: String,
    /// The start of its command.
    pub(super) command: String,
    /// Absent while it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) exit_code: Option<i32>,
    /// Milliseconds since it became a job.
    pub(super) age_ms: u64,
}

impl Jobs {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes `work` a job, and takes the first look at it.
    pub(crate) fn adopt(&self, command: &str, work: impl Work + 'static) -> Result<ToolEnvelope, Error> {
        let job =
            Job { work: Arc::new(work), command: excerpt(command), listed_since: Instant::now(), end_seen: false };
        let mut table = self.table();
        if table.jobs.len() >= MAX_JOBS {
            let finished = table.jobs.iter().filter(|(_, job)| job.work.exit_code().is_some());
            if let Some((&number, _)) = finished.min_by_key(|(_, job)| !job.end_seen) {
                table.jobs.remove(&number);
            }
        }
        table.last_number += 1;
        let number = table.last_number;
        table.jobs.insert(number, job);
        drop(table);
        self.look(&id(number))
    }

    pub(super) fn get(&self, id: &str) -> Result<Arc<dyn Work>, Error> {
        let table = self.table();
        number(id).and_then(|number| table.jobs.get(&number)).map(|job| job.work.clone()).ok_or_else(|| {
            Error::NotFound(format!("there is no job `{}`; list the jobs with {{\"action\": \"list\"}}", excerpt(id)))
        })
    }

    pub(super) fn look(&self, given: &str) -> Result<ToolEnvelope, Error> {
        let mut envelope = self.get(given)?.look()?;
        envelope.job_id = number(given).map(id);
        let mut table = self.table();
        if let Some(job) = number(given).and_then(|number| table.jobs.get_mut(&number)) {
            job.end_seen = envelope.exit_code.is_some();
        }
        Ok(envelope)
    }

    pub(super) fn list(&self) -> Vec<Summary> {
        let summary = |(&number, job): (_, &Job)| Summary {
            job_id: id(number),
            command: job.command.clone(),
            exit_code: job.work.exit_code(),
            age_ms: millis(job.listed_since.elapsed()),
        };
        self.table().jobs.iter().map(summary).collect()
    }

    /// Ends every job, and waits until their processes are gone.
    pub(crate) async fn end_all(&self) {
        let jobs = std::mem::take(&mut self.table().jobs);
        jobs.values().for_each(|job| job.work.kill());
        for job in jobs.into_values() {
            job.work.ended().await;
        }
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.table().jobs.keys()).finish()
    }
}

fn id(number: u64) -> String {
    format!("job-{number}")
}

fn number(id: &str) -> Option<u64> {
    id.trim().trim_start_matches("job-").parse().ok()
}
