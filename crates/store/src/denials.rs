//! Denial targets. They have a table of their own, since a path says more than a digest.

use std::path::Path;

use envelope_types::{Access, Denial};
use rusqlite::{Connection, params};

use crate::database::scope;
use crate::{Error, Store};

pub(crate) fn count(db: &Connection, scope: &str, denial: &Denial, now: i64) -> rusqlite::Result<()> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO denials (scope, kind, access, target, reason, remedy, count, recorded_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
         ON CONFLICT DO UPDATE SET reason = ?5, remedy = ?6, count = count + ?7, recorded_at = ?8",
    )?;
    let Denial { kind, target, reason, remedy, .. } = denial;
    let (access, count) = (denial.access.map_or("", Access::as_str), u32::try_from(denial.count).unwrap_or(u32::MAX));
    upsert.execute(params![scope, kind.as_str(), access, target, reason, remedy, count, now]).map(drop)
}

impl Store {
    /// The workspace's denials by target, each with its total count and its latest reason and remedy.
    ///
    /// One may be recorded with a count of 0 when it happens, and with its count when its command has ended.
    pub fn denials(&self, workspace: &Path) -> Result<Vec<Denial>, Error> {
        self.check_wal()?;
        self.read(|db| {
            let sql =
                "SELECT kind, target, reason, access, remedy, count FROM denials WHERE scope = ?1 ORDER BY target";
            let mut select = db.prepare(sql)?;
            let rows = select.query_map([scope(workspace)], |row| {
                let Ok(kind) = row.get_ref(0)?.as_str()?.parse() else { return Ok(None) };
                let mut denial = Denial::new(kind, row.get::<_, String>(1)?, row.get::<_, String>(2)?);
                (denial.access, denial.remedy) = (row.get_ref(3)?.as_str()?.parse().ok(), row.get(4)?);
                Ok(Some(denial.with_count(row.get::<_, i64>(5)?.unsigned_abs().max(1))))
            })?;
            rows.filter_map(Result::transpose).collect()
        })
    }
}
