//! Recording, recall, the log and pruning.

use std::path::Path;
use std::time::{Duration, SystemTime};

use envelope_types::{Access, Denial, DenialKind, ToolEvent};
use serde_json::json;
use store::{LogFilter, MAX_LINE, Recall, Store, Turn, read_turns};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn fresh() -> Outcome<(tempfile::TempDir, Store)> {
    let state = tempfile::tempdir()?;
    let store = Store::open(state.path().join("leash/history.db"))?;
    Ok((state, store))
}

fn here() -> &'static Path {
    Path::new("/w")
}

fn call(tool: &str, ok: bool) -> ToolEvent {
    ToolEvent::from_call(tool, &json!({"path": "a.txt", "content": "hi\n"}), ok, Some(1))
}

fn found(store: &Store, query: &str) -> Outcome<Vec<String>> {
    Ok(store.recall(&Recall::new(query).within(here()))?.into_iter().map(|hit| hit.conversation).collect())
}

#[test]
fn queries_are_words_as_people_type_them() -> Outcome {
    let (_state, mut store) = fresh()?;
    let turn = Turn::new("c1").with_user("why does the café test flake?").with_assistant("a race in src/foo-bar.rs");
    store.record(here(), &[turn.with_event(call("read_file", true)), Turn::new("c2").with_user("other")], &[])?;
    for query in
        ["read_file", "foo-bar.rs", "CAFE", "\"flake", "race AND", "NEAR(race café)", "fla*", "^race -", "race\0"]
    {
        assert_eq!(found(&store, query)?, ["c1"], "{query}");
    }
    assert_eq!(found(&store, "absent OR race")?, ["c1"]);
    for query in ["absent", "race absent", "", "\"", "* ( :", "AND", "w*x", "path b3:0000000000000000"] {
        assert!(found(&store, query)?.is_empty(), "{query}");
    }
    assert!(store.recall(&Recall::new("cafe"))?[0].snippet.contains("the [café] test"));
    Ok(())
}

#[test]
fn recall_ranks_and_stays_within_the_workspace() -> Outcome {
    let (_state, mut store) = fresh()?;
    let turns =
        [Turn::new("best").with_user("race race"), Turn::new("worst").with_user("a race among many other words")];
    store.record(here(), &turns, &[])?;
    store.record(Path::new("/w/inner"), &[Turn::new("elsewhere").with_user("race")], &[])?;
    assert_eq!(found(&store, "race")?, ["best", "worst"]);
    assert_eq!(store.recall(&Recall::new("race"))?.len(), 3);
    Ok(())
}

#[test]
fn a_digest_finds_every_identical_call() -> Outcome {
    let (_state, mut store) = fresh()?;
    store.record(here(), &vec![Turn::new("c").with_event(call("write", true)); 30], &[])?;
    assert_eq!(found(&store, "content path b3:28f264eee9b7c2c9")?.len(), 30);
    assert_eq!(found(&store, "write")?.len(), 10);
    let sql =
        "SELECT count(*) FROM turns_fts WHERE turns_fts MATCH 'tool_args_digest: 28f264eee9b7c2c9 tool_names: write'";
    assert_eq!(rusqlite::Connection::open(store.path())?.query_row(sql, [], |row| row.get(0)), Ok(30));
    Ok(())
}

#[test]
fn the_log_keeps_its_order_and_filters() -> Outcome {
    let (_state, mut store) = fresh()?;
    store.record(here(), &[Turn::new("a").with_event(call("one", true)).with_event(call("two", false))], &[])?;
    store.record(here(), &["b", "a"].map(|name| Turn::new(name).with_event(call("one", true))), &[])?;
    let list = |change: fn(&mut LogFilter)| -> Outcome<String> {
        let mut filter = LogFilter { workspace: Some(here().into()), ..LogFilter::default() };
        change(&mut filter);
        Ok(store.log(&filter)?.iter().map(|e| format!("{}{}:{} ", e.conversation, e.position, e.event.tool)).collect())
    };
    assert_eq!(list(|_| ())?, "a0:one a0:two b0:one a1:one ");
    assert_eq!(list(|filter| filter.failed = true)?, "a0:two ");
    assert_eq!(list(|filter| filter.tool = Some("two".into()))?, "a0:two ");
    assert_eq!(list(|filter| filter.conversation = Some("a".into()))?, "a0:one a0:two a1:one ");
    assert_eq!(list(|filter| filter.limit = Some(3))?, "a0:two b0:one a1:one ");
    assert_eq!(list(|filter| filter.since = Some(SystemTime::now() + Duration::from_secs(3600)))?, "");
    assert_eq!(list(|filter| filter.workspace = Some("/other".into()))?, "");
    Ok(())
}

#[test]
fn denials_add_up_by_target() -> Outcome {
    let (_state, mut store) = fresh()?;
    let denial =
        Denial::new(DenialKind::Open, "/srv/a", "Closed.").with_access(Access::Read).with_remedy("--read /srv/a");
    store.record(here(), &[], &[denial.clone(), denial.clone().with_count(2)])?;
    assert_eq!(store.denials(here())?, [denial.with_count(3)]);
    assert_eq!(store.denials(Path::new("/other"))?, []);
    Ok(())
}

#[test]
fn pruning_frees_space_and_leaves_no_trace() -> Outcome {
    let (state, mut store) = fresh()?;
    store.record(here(), &vec![Turn::new("c").with_user("forgettable ".repeat(1000)); 50], &[])?;
    assert_eq!(store.prune(None, SystemTime::UNIX_EPOCH)?.turns, 0);
    let pruned = store.prune(None, SystemTime::now() + Duration::from_secs(3600))?;
    assert!(pruned.turns == 50 && pruned.bytes > 500_000, "{pruned:?}");
    assert!(found(&store, "forgettable")?.is_empty());
    for file in ["history.db", "history.db-wal"] {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(state.path().join("leash").join(file))?).contains("forgettable")
        );
    }
    Ok(())
}

#[test]
fn lines_may_be_untidy_but_a_bad_one_is_named() -> Outcome {
    let good = r#"{"conversation": "c", "events": [{"tool": "t", "later": 1}]}"#;
    assert_eq!(read_turns(format!("\u{feff}{good}\r\n\r\n  \n{good}").as_bytes())?.len(), 2);
    let long = format!(r#"{{"conversation": "{}"}}"#, "x".repeat(MAX_LINE));
    for bad in ["{", "{}", r#"["c"]"#, r#"{"conversation": "c", "events": [{}]}"#, &long] {
        assert_eq!(read_turns(format!("{good}\n\n{bad}\n{good}").as_bytes()).unwrap_err().line, 3);
    }
    Ok(())
}
