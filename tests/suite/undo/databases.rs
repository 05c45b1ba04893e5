//! Files that belong together come back together, and none is replaced under a process that uses it.

use crate::fixture::{Fixture, Started, until};

#[test]
#[ignore = "needs python3"]
fn no_old_log_is_put_beside_a_newer_database() {
    let t = Fixture::new();
    let sql = |script: &str, end: &str| {
        format!(
            "python3 -c \"import os, sqlite3; db = sqlite3.connect('dev.db'); db.executescript('{script}'); {end}\""
        )
    };
    t.host("echo 'dev.db*' >.gitignore");
    t.host(&sql("pragma journal_mode=wal; create table t(x); insert into t values(0)", "os._exit(0)"));
    t.change(&format!("touch app; {}", sql("select * from t", "db.close()")));
    t.host(&sql("insert into t values(1), (2)", "db.close()"));
    assert_eq!((t.cli(&["undo"]).code, t.exists("dev.db-wal")), (1, false));
    assert_eq!(t.host(&sql("", "print(*db.execute('select count(*) from t'))")), "(3,)\n");
}

#[test]
fn a_process_that_writes_or_locks_a_file_stops_the_undo_and_is_named() {
    for hold in ["exec 3>>db", "exec 3<db; flock 3"] {
        let t = Fixture::new();
        t.put("db", "old");
        t.change("echo new >db");
        let holder = Started::spawn(t.program("bash").args(["-c", &format!("{hold}; touch ../held; exec sleep 60")]));
        until(|| t.exists("../held"));
        let done = t.cli(&["undo", "--force"]);
        assert!(done.code == 1 && done.stderr.contains(&format!("(process {})", holder.0.id())), "{done:?}");
        assert_eq!(t.read("db"), "new\n");
        drop(holder);
        t.succeeds(&["undo"]);
        assert_eq!(t.read("db"), "old");
    }
}

#[test]
fn references_go_back_one_by_one_after_they_have_been_packed() {
    for format in ["", "--ref-format=reftable"] {
        let t = Fixture::new();
        if t.host(&format!("git init -q {format} 2>/dev/null || echo old")) == "old\n" {
            return crate::fixture::report_unchecked("reftable, which this git lacks");
        }
        t.host("git commit -q --allow-empty -m one; git branch kept");
        t.change("git commit -q --allow-empty -m agent; git branch -qD kept");
        t.host("git update-ref refs/remotes/origin/main HEAD~; git branch later HEAD~; git pack-refs --all");
        t.succeeds(&["undo"]);
        let refs = t.host("git fsck --no-dangling; git for-each-ref --format='%(refname:short) %(subject)'");
        assert_eq!(refs, "kept one\nlater one\nmain one\norigin/main one\n", "{format}");
    }
}
