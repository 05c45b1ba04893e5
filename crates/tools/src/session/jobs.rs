//! The work that goes on between calls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use envelope_types::{Denial, ToolEnvelope};

use crate::results::JobSummary;
use crate::runner::Work;
use crate::text::{excerpt, millis};
use crate::{Error, lock};

/// Finished jobs are forgotten beyond this many: first those whose end has been seen, oldest first.
const MAX_JOBS: usize = 256;

#[derive(Default)]
pub(crate) struct Jobs(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_number: u64,
    jobs: BTreeMap<u64, Job>,
    /// The unseen denials of jobs that are no longer listed.
    unseen: Vec<Denial>,
}

struct Job {
    work: Arc<dyn Work>,
    command: String,
    listed_since: Instant,
    end_seen: bool,
    /// The denials of the latest look.
    shown: Vec<Denial>,
}

impl Job {
    /// The denials that no look has shown.
    fn unseen_denials(&self) -> Vec<Denial> {
        let is_shown = |denial: &Denial| self.shown.iter().any(|it| it.identity() == denial.identity());
        let mut denials = self.work.look().map(|envelope| envelope.denials).unwrap_or_default();
        denials.retain(|denial| !is_shown(denial));
        denials
    }
}

impl Jobs {
    /// Makes `work` a job, and takes the first look at it.
    pub(crate) fn adopt(&self, command: &str, work: impl Work + 'static) -> Result<ToolEnvelope, Error> {
        let job = Job {
            work: Arc::new(work),
            command: excerpt(command),
            listed_since: Instant::now(),
            end_seen: false,
            shown: Vec::new(),
        };
        let mut table = lock(&self.0);
        if table.jobs.len() >= MAX_JOBS {
            let finished = table.jobs.iter().filter(|(_, job)| job.work.exit_code().is_some());
            if let Some((&number, _)) = finished.min_by_key(|(_, job)| !job.end_seen) {
                let forgotten = table.jobs.remove(&number);
                table.unseen.extend(forgotten.iter().flat_map(Job::unseen_denials));
            }
        }
        table.last_number += 1;
        let number = table.last_number;
        table.jobs.insert(number, job);
        drop(table);
        self.look(&id(number))
    }

    pub(crate) fn get(&self, id: &str) -> Result<Arc<dyn Work>, Error> {
        let table = lock(&self.0);
        number(id).and_then(|number| table.jobs.get(&number)).map(|job| job.work.clone()).ok_or_else(|| {
            Error::NotFound(format!("there is no job `{}`; list the jobs with {{\"action\": \"list\"}}", excerpt(id)))
        })
    }

    pub(crate) fn look(&self, given: &str) -> Result<ToolEnvelope, Error> {
        let mut envelope = self.get(given)?.look()?;
        envelope.job_id = number(given).map(id);
        let mut table = lock(&self.0);
        if let Some(job) = number(given).and_then(|number| table.jobs.get_mut(&number)) {
            job.end_seen = envelope.exit_code.is_some();
            job.shown.clone_from(&envelope.denials);
        }
        Ok(envelope)
    }

    pub(crate) fn list(&self) -> Vec<JobSummary> {
        let summary = |(&number, job): (_, &Job)| JobSummary {
            job_id: id(number),
            command: job.command.clone(),
            exit_code: job.work.exit_code(),
            age_ms: millis(job.listed_since.elapsed()),
        };
        lock(&self.0).jobs.iter().map(summary).collect()
    }

    /// How many there have been, which is the latest's number.
    pub(crate) fn count(&self) -> u64 {
        lock(&self.0).last_number
    }

    /// Those that have not ended, with their numbers.
    pub(crate) fn running(&self) -> Vec<(u64, Arc<dyn Work>)> {
        let table = lock(&self.0);
        let running = table.jobs.iter().filter(|(_, job)| job.work.exit_code().is_none());
        running.map(|(&number, job)| (number, job.work.clone())).collect()
    }

    /// Ends every job, and waits until their processes are gone.
    pub(crate) async fn end_all(&self) {
        let jobs = std::mem::take(&mut lock(&self.0).jobs);
        jobs.values().for_each(|job| job.work.kill());
        for job in jobs.into_values() {
            job.work.ended().await;
            let unseen = job.unseen_denials();
            lock(&self.0).unseen.extend(unseen);
        }
    }

    pub(crate) fn take_unseen_denials(&self) -> Vec<Denial> {
        std::mem::take(&mut lock(&self.0).unseen)
    }
}

fn id(number: u64) -> String {
    format!("job-{number}")
}

fn number(id: &str) -> Option<u64> {
    id.trim().trim_start_matches("job-").parse().ok()
}
