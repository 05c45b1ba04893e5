//! Forgetting old turns.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::params;

use crate::database::{millis, scope};
use crate::{Error, Store};

/// Turns removed under one hold of the lock, and the pause in which commands that wait to record get it.
const BATCH: i64 = 5000;
const PAUSE: Duration = Duration::from_millis(5);

/// What [`Store::prune`] removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    /// Turns.
    pub turns: usize,
    /// Distinct denials.
    pub denials: usize,
    /// By how much the files shrank.
    pub bytes: u64,
}

impl Store {
    /// Removes the turns and denials of one workspace, or of all, that were last recorded up to `before`, and gives
    /// the space back. Each workspace's verdict stays.
    pub fn prune(&mut self, workspace: Option<&Path>, before: SystemTime) -> Result<Pruned, Error> {
        let size = |store: &Self| store.size_of("") + store.size_of("-wal");
        let (size_before, before, scope) = (size(self), millis(before), workspace.map(scope));
        let mut turns = 0;
        loop {
            let sql = "DELETE FROM turns WHERE id IN (SELECT id FROM turns WHERE recorded_at <= ?1 AND scope = ifnull(?2, scope) LIMIT ?3)";
            match self.write(|change| change.execute(sql, params![before, scope, BATCH]))? {
                0 => break,
                removed => turns += removed,
            }
            std::thread::sleep(PAUSE);
        }
        let sql = "DELETE FROM denials WHERE recorded_at <= ?1 AND scope = ifnull(?2, scope)";
        let denials = self.write(|change| change.execute(sql, params![before, scope]))?;
        if turns + denials > 0 {
            // Until the index is merged and the file rewritten, both still hold the removed words.
            self.write(|change| change.execute("INSERT INTO turns_fts (turns_fts) VALUES ('optimize')", []))?;
            self.run_if_unlocked(
                "PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY; PRAGMA wal_checkpoint(TRUNCATE)",
            );
        }
        Ok(Pruned { turns, denials, bytes: size_before.saturating_sub(size(self)) })
    }
}
