//! Changes in results, in patches and in the log.

use serde_json::json;

use super::listed;
use crate::fixture::{Fixture, Mcp, SECRET, on_both_backends, until};

#[test]
fn a_result_lists_the_net_effect() {
    on_both_backends(|t| {
        t.project();
        t.host("echo x >data/tracked; git add -f data/tracked");
        let script =
            "echo x >new; echo x >>src/a; rm notes; echo x >tmp; rm tmp; cp src/deep/b c; mv c src/deep/b; touch run
            echo x >data/db; echo y >data/tracked; rmdir empty; ln -sf run link";
        let e = t.run(script, &[]);
        assert_eq!(
            listed(&e),
            ["modified data/tracked", "modified link", "added new", "removed notes", "modified src/a"]
        );
        assert_eq!(e.changes_unlisted, 1);
        assert_eq!(listed(&t.run("echo run2 >>.git/info/exclude; touch run2", &[])), [""; 0]);
        t.put("mine", "");
        assert_eq!(listed(&t.run("echo mine >>.git/info/exclude; rm mine", &[])), ["removed mine"]);
        for idle in ["cat src/a", "touch run; git status", "mv src x; mv x src", "rm missing; mkdir src; : >>run"] {
            assert_eq!(t.run(idle, &[]).change_id, None, "{idle}");
        }
        let e = t.run(
            "mkdir out; touch out/a; touch $(seq 130); printf 'out\\nsrc\\n' >>.gitignore; rm new src/deep/b",
            &[],
        );
        assert_eq!((e.changes.len(), e.changes_dropped, e.changes_unlisted), (100, 33, 1));
    });
}

#[test]
fn a_person_is_told_of_removals_alone() {
    let t = Fixture::new();
    t.project();
    assert_eq!(t.succeeds(&["run", "-c", "echo x >>notes; touch new; echo x >data/db"]).stderr, "");
    let told = t.succeeds(&["run", "-c", "rm -r src"]).stderr;
    assert!(told.contains("removed src/a, src/deep/b. To take it back: leash-cli undo "), "{told}");
    assert!(t.succeeds(&["undo"]).stdout.ends_with(": restored src/a, src/deep/b.\n"));
    let told = t.succeeds(&["run", "-c", "mv notes old; echo x >>new"]).stderr;
    assert!(told.contains("removed notes; added old. "), "{told}");
}

#[test]
fn jobs_and_confined_checks_have_changes() {
    on_both_backends(|t| {
        let checks = t.config("[verify]\nsandbox = true\ncommands = ['touch a b', 'rm a']");
        let mut mcp = Mcp::start(t, &[&checks]);
        assert_eq!(mcp.data("verify", json!({}))["changes"], json!([{ "path": "b", "kind": "added" }]));
        let id = mcp.data("bash", json!({ "command": "rm b; sleep 30", "background": true }))["job_id"].clone();
        until(|| !t.exists("b"));
        for action in ["wait", "kill"] {
            let data = mcp.data("job", json!({ "id": id, "action": action, "wait_secs": 0 }));
            assert_eq!(data["changes"], json!([{ "path": "b", "kind": "removed" }]));
        }
    });
}

#[test]
fn git_applies_the_patch_both_ways() {
    let t = Fixture::new();
    t.project();
    t.host("seq 100 >long; printf 'a\\r\\nb' >'no end'; head -c 999 /dev/urandom >blob; printf '\\0' >>blob; : >blank; cp -a . ../copy");
    let first = t
        .change(r"sed -i '1d;50s/.*/x/;$a end' long; printf c >>'no end'; printf '\0x' >>blob; chmod -x run; rm blank");
    t.change(
        r#"rm link notes; echo file >link; ln -s run notes; : >new; printf '\xe9\n' >$'caf\xe9 "q"'; echo more >>long"#,
    );
    t.host(&format!("'{}' diff --since {first} >../patch", crate::fixture::binary().display()));
    t.host("cp -a ../copy ../first; git -C ../copy apply ../patch; diff -r --no-dereference -x .git . ../copy; [ ! -x ../copy/run ]");
    // In reverse, git makes a file of what was a link, from its own patches too.
    t.host("git -C ../copy apply -R ../patch; diff -r -x .git -x link ../first ../copy");
    assert!(t.succeeds(&["diff", &first]).stdout.contains("+end\n"));
    assert!(!t.succeeds(&["diff", &first]).stdout.contains("+more\n"));
    assert!(t.succeeds(&["diff", "--stat", &first]).stdout.contains("+2"));
    assert_eq!(t.succeeds(&["diff", "--json", &first]).json()["changes"][0]["kind"], "removed");
}

#[test]
fn the_log_shows_changes_and_finds_a_files_calls() {
    let t = Fixture::new();
    t.project();
    let (first, second) = (t.change("rm -r src; exit 3"), t.change("echo x >data/db"));
    let shown = t.succeeds(&["log"]).stdout;
    assert!(shown.contains("exit 3") && shown.contains(&format!("{first}  rm: removed src/a")), "{shown}");
    for (path, id) in [("src/deep/b", &first), ("src", &first), ("./data/db", &second)] {
        assert_eq!(t.succeeds(&["log", "--json", path]).json()["change_id"], json!(id), "{path}");
    }
}

#[test]
fn commands_are_kept_only_on_request_and_without_secrets() {
    let mut t = Fixture::new();
    t.set_env("PASSED", SECRET);
    t.put("leash.toml", "history.commands = true");
    t.run("touch unlisted-word", &[]);
    t.call(
        "bash",
        json!({ "command": format!("echo listed phrase {SECRET}") }),
        &["--env", "PASSED", &t.config("history.commands = true")],
    );
    assert!(t.succeeds(&["log"]).stdout.contains("echo listed phrase <redacted>"));
    assert!(t.succeeds(&["recall", "phrase"]).stdout.contains("echo listed"));
    t.host(&format!("! grep -e unlisted-word -e {SECRET} ~/.local/state/leash/history.db*"));
}
