//! The format's version, and the path from each version to the next.

use rusqlite::{Connection, TransactionBehavior};

/// Step N takes a database from version N to N + 1. A released step never changes: add one, and a fixture for it.
const STEPS: &[&str] = &[include_str!("v1.sql")];

/// The format that this release writes, kept in SQLite's `user_version`.
pub const FORMAT_VERSION: u32 = STEPS.len() as u32;

pub(crate) fn version(db: &Connection) -> rusqlite::Result<u32> {
    db.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// Whether the file has tables but no version, and so belongs to some other program.
pub(crate) fn is_foreign(db: &Connection) -> rusqlite::Result<bool> {
    let sql = "SELECT user_version = 0 AND EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_user_version";
    db.query_row(sql, [], |row| row.get(0))
}

/// Brings the database up to date in one transaction, and returns its version then.
pub(crate) fn migrate(db: &mut Connection) -> rusqlite::Result<u32> {
    apply(db, STEPS)
}

fn apply(db: &mut Connection, steps: &[&str]) -> rusqlite::Result<u32> {
    let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read under the lock: another process may just have done the same.
    let mut version = version(&change)?;
    while let Some(step) = steps.get(version as usize) {
        version += 1;
        change.execute_batch(step)?;
        change.pragma_update(None, "user_version", version)?;
    }
    change.commit()?;
    Ok(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_step_applies_once_and_a_failed_one_changes_nothing() {
        let mut db = Connection::open_in_memory().unwrap();
        assert_eq!(migrate(&mut db).unwrap(), FORMAT_VERSION);
        let later = [STEPS, &["ALTER TABLE turns ADD COLUMN later TEXT"]].concat();
        assert!(apply(&mut db, &[&later[..], &["not SQL"]].concat()).is_err());
        assert_eq!(version(&db).unwrap(), FORMAT_VERSION);
        for _ in 0..2 {
            assert_eq!(apply(&mut db, &later).unwrap(), FORMAT_VERSION + 1);
        }
    }
}
