//! The latest verdict of each workspace, and whether it is still true.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rusqlite::{OptionalExtension, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::content::{Change, Excludes, IgnoreRules, Snapshot};
use crate::database::{millis, scope};
use crate::withdrawal::UnverifiedMark;
use crate::{Error, Store};

/// Whether the latest verification speaks for the workspace as it is now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Gate {
    /// It passed, with these commands, on this content.
    Passed,
    /// There has been none.
    NeverRun,
    /// It failed.
    Failed,
    /// It still runs, was interrupted, or could not be recorded; or the store could not record one now.
    Unfinished,
    /// It passed, but on something else.
    Stale {
        /// The commands were others.
        commands_changed: bool,
        /// The files that changed since it began.
        changes: Vec<Change>,
    },
}

/// A verification that has begun. Give it to [`Store::finish_verify`].
#[derive(Debug)]
#[must_use]
pub struct Verification {
    id: i64,
    workspace: PathBuf,
    before: Snapshot,
}

struct Verdict {
    commands_digest: [u8; 32],
    passed: Option<bool>,
    content: Snapshot,
}

impl Store {
    /// Gives the gate the ignore rules that each workspace inherits. Without them, every file outside `.git` counts.
    #[must_use]
    pub fn with_ignore_rules(mut self, above: impl Fn(&Path) -> Arc<dyn IgnoreRules> + Send + Sync + 'static) -> Self {
        self.excludes = Excludes(Some(Box::new(above)));
        self
    }

    /// Shuts a workspace's gate until the next verification is recorded, without opening the database. Call it when one
    /// begins and the store cannot be opened, so that an earlier pass does not outlive a failure.
    pub fn withdraw_verdict(database: &Path, workspace: &Path) -> Result<(), Error> {
        UnverifiedMark::of(database, workspace).mark()
    }

    /// Notes the workspace's content, just before `commands` run. From here on, no earlier pass counts.
    pub fn begin_verify(&mut self, workspace: &Path, commands: &[String]) -> Result<Verification, Error> {
        // The database may stay locked. If the mark cannot be made, the write below may still succeed.
        _ = Self::withdraw_verdict(self.path(), workspace);
        let earlier = self.verdict(workspace)?.map(|verdict| verdict.content).unwrap_or_default();
        let id = self.write(|change| {
            let sql = "REPLACE INTO verdicts (scope, commands_digest, recorded_at, content) VALUES (?1, ?2, ?3, x'')";
            change.execute(sql, params![scope(workspace), digest(commands), millis(SystemTime::now())])?;
            Ok(change.last_insert_rowid())
        })?;
        UnverifiedMark::of(self.path(), workspace).clear();
        Ok(Verification {
            id,
            workspace: workspace.to_owned(),
            before: Snapshot::take(workspace, &self.excludes, &earlier)?,
        })
    }

    /// Keeps the verdict, unless a later verification has begun. It returns the files that changed while the commands
    /// ran; if there are any, the pass covers no state of the workspace, and the gate will say so.
    pub fn finish_verify(&mut self, verification: Verification, passed: bool) -> Result<Vec<Change>, Error> {
        let Verification { id, workspace, before } = verification;
        let (content, changes) = if passed { before.settle(&workspace, &self.excludes)? } else { (before, Vec::new()) };
        let sql = "UPDATE verdicts SET passed = ?2, content = ?3 WHERE id = ?1";
        self.write(|change| change.execute(sql, params![id, passed, content.0]))?;
        Ok(changes)
    }

    /// Compares the latest verdict with these commands and the workspace's content. It writes nothing.
    pub fn gate(&self, workspace: &Path, commands: &[String]) -> Result<Gate, Error> {
        self.check_wal()?;
        let Some(verdict) = self.verdict(workspace)? else { return Ok(Gate::NeverRun) };
        Ok(match verdict.passed {
            None => Gate::Unfinished,
            _ if UnverifiedMark::of(self.path(), workspace).is_possible() => Gate::Unfinished,
            Some(false) => Gate::Failed,
            Some(true) => {
                match (verdict.commands_digest != digest(commands), verdict.content.changes(workspace, &self.excludes)?)
                {
                    (false, changes) if changes.is_empty() => Gate::Passed,
                    (commands_changed, changes) => Gate::Stale { commands_changed, changes },
                }
            }
        })
    }

    fn verdict(&self, workspace: &Path) -> Result<Option<Verdict>, Error> {
        self.read(|db| {
            let sql = "SELECT commands_digest, passed, content FROM verdicts WHERE scope = ?1";
            db.query_row(sql, [scope(workspace)], |row| {
                Ok(Verdict { commands_digest: row.get(0)?, passed: row.get(1)?, content: Snapshot(row.get(2)?) })
            })
            .optional()
        })
    }
}

/// A command line can hold a secret, so only this is kept.
fn digest(commands: &[String]) -> [u8; 32] {
    blake3::hash(serde_json::Value::from(commands).to_string().as_bytes()).into()
}
