//! Taking back only the mistake, and seeing all that was lost.

use serde_json::json;

use crate::fixture::{Fixture, Mcp, SECRET, on_both_backends, text};

#[test]
fn a_path_goes_back_and_the_rest_still_stands() {
    let t = Fixture::new();
    let before = t.project();
    t.change("rm -r notes data; echo good >src/new");
    t.change("echo later >run");
    let (changed, done) = (t.tree(), t.succeeds(&["undo", "--dry-run", "--", "notes"]));
    assert!(done.stdout.starts_with("Would take back") && done.stdout.contains("restored notes"), "{done:?}");
    t.assert_tree(&changed, "a dry run");
    t.host(&format!("cd src; '{}' undo -- ../notes ../data", crate::fixture::binary().display()));
    assert_eq!(t.host("cat notes data/db src/new run"), "draft\nrows\ngood\nlater\n");
    assert!(t.succeeds(&["log"]).stdout.contains("(partly undone)"));
    assert_eq!(t.cli(&["undo", "--", "notes"]).code, 1);
    (0..2).for_each(|_| _ = t.succeeds(&["undo"]));
    t.assert_tree(&before, "the rest");
}

#[test]
fn a_part_that_cannot_come_back_whole_still_stands() {
    let t = Fixture::new();
    let before = t.project();
    t.change("rm -r notes data; echo good >src/new");
    t.host("mkdir data; echo mine >data/db");
    let changed = t.tree();
    assert_eq!(t.cli(&["undo", "--", "notes", "data"]).code, 1);
    t.assert_tree(&changed, "half a part");
    t.host("rm -r data");
    t.succeeds(&["undo"]);
    t.assert_tree(&before, "the whole");
}

#[test]
fn the_owners_edit_to_other_lines_is_merged_and_an_overlap_stops_it() {
    let t = Fixture::new();
    t.host("seq 40 >long");
    t.change("sed -i s/^3$/agent/ long");
    t.host("sed -i s/^35$/owner/ long");
    assert!(t.succeeds(&["undo"]).stderr.contains("Merged"));
    t.host("seq 40 | sed s/^35$/owner/ | cmp - long");
    t.change("sed -i s/^3$/agent/ long");
    t.host("sed -i s/agent/both/ long");
    assert_eq!([&["undo"][..], &["undo", "--dry-run"]].map(|words| t.cli(words).code), [1, 1]);
    assert!(t.read("long").contains("both"));
}

#[test]
fn lost_ignored_files_and_references_are_named() {
    on_both_backends(|t| {
        t.project();
        t.host(
            "git branch idea; git stash -q; echo node_modules >>.gitignore; mkdir node_modules; echo x >node_modules/x",
        );
        let script =
            "rm -r data node_modules; git branch -qD idea; git stash clear; git commit -q --allow-empty -m two";
        let told = t.succeeds(&["run", "-c", script]).stderr;
        assert!(told.contains("removed ignored data; removed branch idea") && told.contains("the stash"), "{told}");
        assert!(t.succeeds(&["diff"]).stderr.contains("moved branch main from"));
        assert!(t.succeeds(&["diff", "--all", "--", "data"]).stdout.contains("-rows\n"));
        t.succeeds(&["undo"]);
        let e = t.run(script, &[]);
        assert_eq!(json!(e.changes_ignored), json!([{ "path": "data", "kind": "removed", "files": 1 }]));
        let refs = Vec::from_iter(e.changes_refs.iter().map(|it| format!("{} {}", it.kind, it.name)));
        assert_eq!(refs, ["removed refs/heads/idea", "removed refs/stash", "moved refs/heads/main"]);
    });
}

#[test]
fn undo_and_redo_have_rows_in_the_log() {
    let t = Fixture::new();
    t.project();
    let id = t.change("rm notes");
    t.succeeds(&["undo"]);
    assert_eq!(t.succeeds(&["redo"]).stdout, format!("Redid {id}: removed notes.\n"));
    let rows = t.succeeds(&["log", "--json"]).stdout;
    let rows = Vec::from_iter(rows.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["tool"])), ["run", "undo", "redo"]);
    assert_eq!((&rows[0]["programs"], &rows[1]["change_state"]), (&json!(["rm"]), &json!("undone")));
}

#[test]
fn the_agent_sees_and_takes_back_a_part_and_no_secret() {
    on_both_backends(|t| {
        t.project();
        t.put("later.txt", SECRET);
        let mut mcp = Mcp::start(t, &[]);
        let first = mcp.data("bash", json!({ "command": "rm notes later.txt" }))["change_id"].clone();
        mcp.call("bash", json!({ "command": "echo x >>src/a; seq 9000 >long" }));
        t.put("leash.toml", "fs.hide = 'later.txt'");
        let shown = mcp.call("diff", json!({ "since": first }));
        assert!(text(&shown).contains("-draft") && !shown.to_string().contains(SECRET), "{shown}");
        let saved = json!({ "id": shown["structuredContent"]["output_id"], "grep": "+4500" });
        assert!(text(&mcp.call("read_output", saved)).contains(":+4500"));
        mcp.data("undo", json!({ "since": first, "paths": ["notes", "long"] }));
        assert!(t.exists("notes") && !t.exists("long") && t.read("src/a").ends_with("x\n"));
        assert_eq!(mcp.call("undo", json!({ "paths": ["run"] }))["structuredContent"]["error"]["code"], "no_change");
    });
}

#[test]
fn a_renamed_project_keeps_its_changes() {
    let mut t = Fixture::new();
    let before = t.project();
    t.change("rm -r src");
    t.host("mv ../ws ../renamed");
    t.ws.set_file_name("renamed");
    t.succeeds(&["undo"]);
    t.assert_tree(&before, "a rename");
}
