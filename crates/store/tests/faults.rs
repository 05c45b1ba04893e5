//! Crowds, crashes, and files that are not what they should be.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rusqlite::Connection;
use store::{Error, FORMAT_VERSION, LogFilter, Recall, Store, Turn};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn record(database: &Path) -> Result<(), Error> {
    Store::open(database)?.record(Path::new("/w"), &[Turn::new("c").with_user("word")], &[])
}

fn sound_count(database: &Path) -> Outcome<u32> {
    let db = Connection::open(database)?;
    assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))?, "ok");
    let count = |table| db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0));
    assert_eq!(count("turns"), count("turns_fts"));
    Ok(count("turns")?)
}

/// Runs one test of this program again, as a process that records so many turns and reports each.
fn writer(test: &str, database: &Path, turns: u32) -> Outcome<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["--exact", test, "--nocapture"])
        .env("WRITER_DATABASE", database)
        .env("WRITER_TURNS", turns.to_string());
    Ok(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?)
}

fn act_as_writer() -> Option<Outcome> {
    let (database, turns) = (std::env::var_os("WRITER_DATABASE")?, std::env::var("WRITER_TURNS").ok()?.parse().ok()?);
    Some((0..turns).try_for_each(|_: u32| Ok(record(Path::new(&database)).map(|()| eprintln!("recorded"))?)))
}

#[test]
fn twenty_processes_open_a_new_database() -> Outcome {
    act_as_writer().unwrap_or_else(|| {
        let state = tempfile::tempdir()?;
        let database = state.path().join("leash/history.db");
        let writers = (0..20).map(|_| writer("twenty_processes_open_a_new_database", &database, 3));
        for child in writers.collect::<Outcome<Vec<_>>>()? {
            let output = child.wait_with_output()?;
            assert!(output.status.success(), "{output:?}");
        }
        for private in ["leash", "leash/history.db", "leash/history.db-wal"] {
            assert_eq!(state.path().join(private).metadata()?.permissions().mode() & 0o077, 0);
        }
        assert_eq!(sound_count(&database)?, 60);
        Ok(())
    })
}

#[test]
fn sigkill_loses_no_finished_turn() -> Outcome {
    act_as_writer().unwrap_or_else(|| {
        let state = tempfile::tempdir()?;
        let database = state.path().join("history.db");
        let mut finished = 0;
        for turns in [1, 17, 60] {
            let mut child = writer("sigkill_loses_no_finished_turn", &database, 5000)?;
            let mut reports = BufReader::new(child.stderr.take().ok_or("no pipe")?).lines();
            assert!(reports.by_ref().take(turns).all(|line| line.is_ok_and(|line| line == "recorded")));
            child.kill()?;
            child.wait()?;
            finished += turns + reports.count();
            assert!(sound_count(&database)? as usize >= finished);
        }
        Ok(())
    })
}

#[test]
fn a_damaged_foreign_or_newer_file_is_left_untouched() -> Outcome {
    let state = tempfile::tempdir()?;
    let [garbage, foreign, newer] = ["garbage", "foreign", "newer"].map(|name| state.path().join(name));
    fs::write(&garbage, "not a database ".repeat(100))?;
    Connection::open(&foreign)?.execute_batch("CREATE TABLE theirs (x)")?;
    record(&newer)?;
    Connection::open(&newer)?.pragma_update(None, "user_version", FORMAT_VERSION + 1)?;
    for (file, word) in [(garbage, "damaged"), (foreign, "damaged"), (newer, "upgrade")] {
        let before = fs::read(&file)?;
        assert!(record(&file).unwrap_err().to_string().contains(word));
        assert_eq!(fs::read(&file)?, before);
    }
    Ok(())
}

#[test]
fn a_locked_store_gives_up_and_works_again_later() -> Outcome {
    let state = tempfile::tempdir()?;
    let database = state.path().join("history.db");
    record(&database)?;
    let holder = Connection::open(&database)?;
    holder.execute_batch("BEGIN EXCLUSIVE")?;
    assert!(matches!(record(&database), Err(Error::Locked(_))));
    drop(holder);
    record(&database)?;
    assert_eq!(sound_count(&database)?, 2);
    Ok(())
}

#[test]
fn a_read_only_store_says_so_and_can_be_read() -> Outcome {
    let state = tempfile::tempdir()?;
    let database = state.path().join("history.db");
    let mut bytes = include_bytes!("fixtures/v1.db").to_vec();
    // A write version that SQLite does not know makes the file read-only for root as well.
    bytes[18] = 3;
    fs::write(&database, bytes)?;
    assert!(matches!(record(&database), Err(Error::ReadOnly(_))));
    assert_eq!(Store::open(&database)?.log(&LogFilter::default())?.len(), 1);
    Ok(())
}

#[test]
fn without_shared_memory_it_falls_back_and_loses_nothing() -> Outcome {
    let state = tempfile::tempdir()?;
    let (database, shared) = (state.path().join("history.db"), state.path().join("history.db-shm"));
    record(&database)?;
    fs::remove_file(&shared)?;
    symlink("absent/folder", &shared)?;
    record(&database)?;
    record(&database)?;
    assert_eq!(sound_count(&database)?, 3);
    Ok(())
}

#[test]
fn a_database_of_format_1_still_works() -> Outcome {
    let state = tempfile::tempdir()?;
    let database = state.path().join("history.db");
    fs::write(&database, include_bytes!("fixtures/v1.db"))?;
    record(&database)?;
    let hits = Store::open(&database)?.recall(&Recall::new("cafe").within("/w"))?;
    // The fixture's event has a field that no release knows.
    assert_eq!((hits[0].conversation.as_str(), hits[0].events[0].tool.as_str()), ("fixture", "read_file"));
    assert_eq!(sound_count(&database)?, 2);
    Ok(())
}

#[test]
fn damage_never_gives_a_short_log() -> Outcome {
    const TURNS: usize = 60;
    let state = tempfile::tempdir()?;
    let (database, wal) = (state.path().join("history.db"), state.path().join("history.db-wal"));
    let turn = Turn::new("c").with_user("word ".repeat(40)).with_event(envelope_types::ToolEvent::default());
    let mut store = Store::open(&database)?;
    store.record(Path::new("/w"), &vec![turn.clone(); TURNS - 3], &[])?;
    Connection::open(&database)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    (0..3).try_for_each(|_| store.record(Path::new("/w"), std::slice::from_ref(&turn), &[]))?;
    drop(store);
    let sound = [fs::read(&database)?, fs::read(&wal)?];

    let filter = LogFilter { workspace: Some("/w".into()), ..LogFilter::default() };
    // Each page's count of cells and its last cell; and the log's header and its earlier commits.
    let in_pages = (4096..sound[0].len()).step_by(4096).flat_map(|page| [(0, page + 4), (0, page + 4080)]);
    let in_wal = (0..sound[1].len() / 2).step_by(3001).map(|at| (1, at));
    for (with_wal, (file, at)) in in_pages.map(|it| (false, it)).chain(in_wal.map(|it| (true, it))) {
        let mut bytes = sound.clone();
        bytes[file][at] = bytes[file][at].wrapping_sub(1);
        fs::write(&database, &bytes[0])?;
        fs::write(&wal, if with_wal { &bytes[1][..] } else { &[] })?;
        if let Ok(entries) = Store::open(&database).and_then(|store| store.log(&filter)) {
            assert_eq!(entries.len(), if with_wal { TURNS } else { TURNS - 3 }, "byte {at} of file {file}");
        }
    }
    Ok(())
}
