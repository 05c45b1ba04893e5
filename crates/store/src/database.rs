//! Opening the file, and what every read and write goes through.
//!
//! Most writers are processes that record one turn and exit. A commit is a write to the log, which outlives SIGKILL
//! without an fsync, and closing leaves the log in place. The next process must scan that log, so the writer that
//! takes it past [`LOG_LIMIT`] folds it into the database.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior, ffi};

use crate::content::Excludes;
use crate::{Error, FORMAT_VERSION, schema};

const LOG_LIMIT: u64 = 1024 * 1024;
/// A writer polls for the lock, for about three seconds in all.
const RETRY_DELAY: Duration = Duration::from_millis(2);
const MAX_RETRIES: i32 = 1500;

/// One connection to a history database. Any number of processes may have it open.
#[derive(Debug)]
pub struct Store {
    db: Connection,
    path: PathBuf,
    pub(crate) excludes: Excludes,
}

impl Store {
    /// Opens the database, creating it and its folder, private to the user, if need be.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        create_private(&path).map_err(|cause| Error::io(&path, cause))?;
        let opened = connect(&path, false).or_else(|error| match lacks_shared_memory(&error) {
            true => connect(&path, true),
            false => Err(error),
        });
        match opened.map_err(|cause| Error::sqlite(&path, cause))? {
            (db, FORMAT_VERSION) => Ok(Self { db, path, excludes: Excludes::default() }),
            (_, 0) => Err(Error::Damaged(path)),
            (_, found) => Err(Error::Newer { path, found }),
        }
    }

    /// The database file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs queries that all see the same state.
    pub(crate) fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        self.db.unchecked_transaction().and_then(|view| work(&view)).map_err(|cause| Error::sqlite(&self.path, cause))
    }

    /// Makes a change, whole or not at all.
    pub(crate) fn write<T>(&mut self, work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T, Error> {
        let done = self.db.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|change| {
            // A later release may have migrated the file since a long-lived process opened it.
            match schema::version(&change)? {
                FORMAT_VERSION => work(&change).and_then(|value| change.commit().map(|()| Ok(value))),
                found => Ok(Err(Error::Newer { path: self.path.clone(), found })),
            }
        });
        let value = done.map_err(|cause| Error::sqlite(&self.path, cause))??;
        if self.size_of("-wal") > LOG_LIMIT {
            self.run_if_unlocked("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        Ok(value)
    }

    /// Runs maintenance with no busy handler. What it cannot do now loses nothing, and a later writer does it.
    pub(crate) fn run_if_unlocked(&mut self, sql: &str) {
        let _ = self.db.busy_handler(None::<fn(i32) -> bool>).and_then(|()| self.db.execute_batch(sql));
        let _ = self.db.busy_handler(Some(on_busy));
    }

    pub(crate) fn size_of(&self, suffix: &str) -> u64 {
        let mut name = self.path.clone().into_os_string();
        name.push(suffix);
        std::fs::metadata(name).map_or(0, |file| file.len())
    }
}

/// SQLite would create the file readable by all; its side files take this one's mode.
fn create_private(path: &Path) -> io::Result<()> {
    // Closing a descriptor of the file drops this process's locks on it, so no thread may use it until that is done.
    static CREATING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _guard = CREATING.lock();
    if path.exists() {
        return Ok(());
    }
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// The connection and the file's version. A file of another program or a later release is only read.
fn connect(path: &Path, leave_wal: bool) -> rusqlite::Result<(Connection, u32)> {
    let mut db =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_handler(Some(on_busy))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if leave_wal {
        // Under an exclusive lock, SQLite reads the log without shared memory.
        db.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    let found = schema::version(&db)?;
    if found > FORMAT_VERSION || found == 0 && schema::is_foreign(&db)? {
        return Ok((db, found));
    }
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA temp_store = MEMORY")?;
    if leave_wal {
        db.execute_batch("PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL")?;
    } else if found == 0 && !is_remote(path) {
        enter_wal(&db)?;
    }
    let version = if found < FORMAT_VERSION || leave_wal { schema::migrate(&mut db)? } else { found };
    Ok((db, version))
}

/// SQLite does not wait for the lock that this change needs.
fn enter_wal(db: &Connection) -> rusqlite::Result<()> {
    let started = std::time::Instant::now();
    loop {
        match db.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                if started.elapsed() > RETRY_DELAY * MAX_RETRIES.unsigned_abs() {
                    return Err(error);
                }
                std::thread::sleep(RETRY_DELAY);
            }
            done => return done,
        }
    }
}

fn on_busy(retries: i32) -> bool {
    std::thread::sleep(RETRY_DELAY);
    retries < MAX_RETRIES
}

fn lacks_shared_memory(error: &rusqlite::Error) -> bool {
    use ffi::{SQLITE_CANTOPEN, SQLITE_IOERR_SHMLOCK, SQLITE_IOERR_SHMMAP, SQLITE_IOERR_SHMOPEN};
    let code = error.sqlite_error().map(|error| error.extended_code.get());
    matches!(code, Some(SQLITE_CANTOPEN | SQLITE_IOERR_SHMLOCK | SQLITE_IOERR_SHMMAP | SQLITE_IOERR_SHMOPEN))
}

/// On a network file system the log's shared memory seems to work, but other machines do not see it.
#[cfg(target_os = "linux")]
fn is_remote(path: &Path) -> bool {
    // NFS, SMB, CIFS, SMB2, AFS, kAFS, Ceph, 9P, Lustre, GPFS.
    const REMOTE: [u32; 10] = [
        0x6969,
        0x517b,
        0xff53_4d42,
        0xfe53_4d42,
        0x5346_414f,
        0x6b41_4653,
        0x00c3_6400,
        0x0102_1997,
        0x0bd0_0bd0,
        0x4750_4653,
    ];
    rustix::fs::statfs(path).is_ok_and(|system| REMOTE.contains(&(system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_remote(_: &Path) -> bool {
    false
}

/// A workspace as one short word: a key that any path has, UTF-8 or not, and that the text index can hold.
pub(crate) fn scope(workspace: &Path) -> String {
    let normal: PathBuf = workspace.components().collect();
    format!("w{}", &blake3::hash(normal.as_os_str().as_bytes()).to_hex()[..20])
}

/// Milliseconds since 1970. Times serve filters and pruning, never order.
pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Turn;

    #[test]
    fn a_full_store_says_so_and_keeps_what_it_had() {
        let state = tempfile::tempdir().unwrap();
        let mut store = Store::open(state.path().join("history.db")).unwrap();
        store.record(Path::new("/w"), &[Turn::new("kept")], &[]).unwrap();
        store.db.execute_batch("PRAGMA max_page_count = 1").unwrap();
        let turns = [Turn::new("small"), Turn::new("large").with_user("word ".repeat(100_000))];
        assert!(matches!(store.record(Path::new("/w"), &turns, &[]), Err(Error::Full(_))));
        assert_eq!(store.db.query_row("SELECT count(*) FROM turns", [], |row| row.get(0)), Ok(1));
    }
}
