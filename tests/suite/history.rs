//! History and suggestions.

use serde_json::{Value, json};

use crate::fixture::{Done, Fixture, Mcp, SECRET};

fn log(t: &Fixture) -> Vec<Value> {
    t.cli(&["log", "--json"]).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn calls_are_recorded_without_their_values_unless_switched_off() {
    let t = Fixture::new();
    t.run(&format!("true {SECRET}"), &[]);
    t.call("made_up", json!({ "key": SECRET }), &[]);
    t.run("true", &["--no-record"]);
    t.run("true", &[&t.config("history.record = false")]);
    let calls: Vec<_> = log(&t).iter().map(|call| json!([call["tool"], call["ok"]])).collect();
    assert_eq!(json!(calls), json!([["run", true], ["made_up", false]]));
    assert_eq!(t.host(&format!("grep -rl {SECRET} ~ || true")).trim(), "");
    assert!(!t.cli(&["log", "--failed", "--since", "1h"]).stdout.contains("run"));
}

#[test]
fn a_connection_is_one_conversation_and_can_recall_its_workspace() {
    let t = Fixture::new();
    let record = |lines: &str| Done::of(&mut t.command(&["record"]), lines);
    assert!(record("{\"conversation\": \"lost\", \"user\": \"café\"}\n{").stderr.contains("line 2"));
    assert_eq!(record(r#"{"conversation": "c1", "user": "the café test"}"#).code, 0);
    let mut mcp = Mcp::start(&t, &[]);
    assert_eq!(mcp.data("recall", json!({ "query": "CAFE" }))["turns"][0]["conversation"], "c1");
    assert_eq!(mcp.data("recall", json!({ "query": "cafe" }))["turns"].as_array().unwrap().len(), 1);
    let calls = log(&t);
    assert_eq!((&calls[0]["conversation"], &calls[1]["position"]), (&calls[1]["conversation"], &json!(1)));
    let elsewhere = ["recall", "cafe", "--workspace", t.outside.to_str().unwrap(), "--all"];
    assert!(!t.cli(&elsewhere[..4]).stdout.contains("c1") && t.cli(&elsewhere).stdout.contains("c1"));
}

#[test]
fn a_damaged_history_is_disclosed_and_kept() {
    let t = Fixture::new();
    let file = t.put(t.home.join(".local/state/leash/history.db"), "not a database ".repeat(100));
    let envelope = t.run("echo ok", &[]);
    assert_eq!(envelope.stdout.as_deref(), Some("ok\n"));
    assert!(envelope.disclosure.notes.iter().any(|note| note.contains("not recorded")));
    assert_eq!(t.read(file), "not a database ".repeat(100));
}

#[test]
fn a_suggestion_works_and_leaves_out_what_is_guarded() {
    let t = Fixture::new();
    t.put(t.home.join(".ssh/id_test"), SECRET);
    t.put(t.home.join(".config/gh/hosts.yml"), SECRET);
    t.put("leash.toml", "");
    let read = format!("cat {}/file", t.outside.display());
    t.run(&read, &[&t.config("history.denials = false")]);
    assert!(t.cli(&["suggest"]).stdout.contains("Nothing to suggest"));
    t.run(&format!("{read}; cat ~/.ssh/id_test; touch ~/new ~/.config/new; echo >> leash.toml"), &[]);
    let suggested = t.cli(&["suggest", "--json"]).json();
    assert_eq!((&suggested["write"], suggested["read"].as_object().unwrap().len()), (&json!({}), 1), "{suggested}");
    let config = t.config(&t.cli(&["suggest"]).stdout);
    assert!(!t.run(&read, &[&config]).denied);
    assert!(t.cli(&["suggest", &config]).stdout.contains("Nothing to suggest"));
}

#[test]
fn pruning_removes_only_what_is_old_and_follows_no_link() {
    let t = Fixture::new();
    t.run(
        &format!("seq 100000; mkdir $TMPDIR/d; ln -s {} $TMPDIR/d/link; chmod 500 $TMPDIR/d", t.outside.display()),
        &[],
    );
    assert_eq!(t.cli(&["prune", "--json"]).json()["freed_bytes"], 0);
    let freed = t.cli(&["prune", "--json", "--older-than", "0"]).json();
    assert!(freed["turns"] == 1 && freed["bytes"]["output"].as_u64() > Some(100_000), "{freed}");
    assert!(log(&t).is_empty() && t.outside.join("file").exists());
    assert_eq!(t.run("ls $TMPDIR/d", &[]).exit_code, Some(2));
}

#[test]
fn the_log_fits_100_columns_and_says_what_happened() {
    let t = Fixture::new();
    t.run(&format!("touch {}; cat ../outside/file", "long-name-".repeat(20)), &[]);
    t.call("describe_policies", json!({}), &[]);
    let shown = t.cli(&["log", "--all"]).stdout;
    assert!(shown.lines().all(|line| line.chars().count() <= 100), "{shown}");
    // How much of the last column is left depends on the width of the duration.
    assert!(shown.contains("exit 1, 1 denial") && shown.contains("touch: ad") && !shown.contains("b3:"), "{shown}");
}
