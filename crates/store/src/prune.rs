//! Forgetting old turns.

use std::time::{Duration, SystemTime};

use rusqlite::params;

use crate::database::millis;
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
    /// Removes the turns and denials of every workspace that were last recorded up to `before`, and gives the space
    /// back. Each workspace's verdict stays.
    pub fn prune(&mut self, before: SystemTime) -> Result<Pruned, Error> {
        let size = |store: &Self| store.size_of("") + store.size_of("-wal");
        let (size_before, before) = (size(self), millis(before));
        let mut turns = 0;
        loop {
            let sql = "DELETE FROM turns WHERE id IN (SELECT id FROM turns WHERE recorded_at <= ?1 LIMIT ?2)";
            match self.write(|change| change.execute(sql, params![before, BATCH]))? {
                0 => break,
                removed => turns += removed,
            }
            std::thread::sleep(PAUSE);
        }
        let denials = self.write(|change| change.execute("DELETE FROM denials WHERE recorded_at <= ?1", [before]))?;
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
