//! The examples of `docs/integration.md` and `docs/rust.md`, run as they are written.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::fixture::{Done, Fixture, Mcp, SECRET, binary, example_binary, on_both_backends};

const PAGE: &str = include_str!("../../docs/integration.md");

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/examples").join(name)
}

/// The page's line of code that has this in it.
fn line_with(part: &str) -> &'static str {
    PAGE.lines().find(|line| line.starts_with("leash-cli ") && line.contains(part)).unwrap()
}

/// Puts `leash-cli` on `PATH`, on the fixture's backend, and a script under another name.
fn install(t: &mut Fixture, name: &str, script: &str) {
    let wrapper = format!("what=$1; shift; exec '{}' \"$what\" --backend {} \"$@\"", binary().display(), t.backend);
    for (name, script) in [("leash-cli", wrapper.as_str()), (name, script)] {
        // A file that this process wrote could still be open in another test's child when it is run.
        t.put("../draft", format!("#!/bin/sh\n{script}\n"));
        t.host(&format!("install -D ../draft ../bin/{name}"));
    }
    let path = [t.root.join("bin")].into_iter().chain(std::env::split_paths(&t.env["PATH"]));
    t.set_env("PATH", std::env::join_paths(path).unwrap());
}

fn sh(t: &Fixture, script: &str) -> Done {
    Done::of(t.program("sh").args(["-c", script]), "")
}

#[test]
fn a_whole_agent_gets_its_key_and_its_folder_and_nothing_else() {
    on_both_backends(|t| {
        install(t, "my-agent", "echo $MY_AGENT_KEY $OTHER_KEY | tee ~/.my-agent/log edited; cat ../outside/file");
        t.put("../home/.my-agent/log", "");
        t.set_env("MY_AGENT_KEY", "key");
        t.set_env("OTHER_KEY", SECRET);
        let done = sh(t, line_with("-- my-agent"));
        assert!(done.stdout == "key\n" && done.stderr.contains("denied: read"), "{done:?}");
        assert_eq!(t.read("../home/.my-agent/log") + &t.read("edited"), "key\nkey\n");
    });
}

#[test]
fn another_mcp_server_talks_through_plain_run() {
    on_both_backends(|t| {
        let server = r#"while read -r line; do
            case $line in *'"id":'*) id=${line##*:} ;; *) continue ;; esac
            printf '{"jsonrpc":"2.0","result":{"read":"%s"},"id":%s\n' "$(cat ~/notes/* ../outside/file 2>&-)" "$id"
        done"#;
        install(t, "notes-server", server);
        t.put("../home/notes/one", "a note");
        let mut mcp = Mcp::connect(t.program("bash").args(["-c", &format!("exec {}", line_with("-- notes-server"))]));
        assert_eq!(mcp.call("read", json!({})), json!({ "read": "a note" }));
    });
}

fn checked_project(agent: &str) -> Fixture {
    let mut t = Fixture::new();
    install(&mut t, "my-agent", agent);
    t.put("leash.toml", "[verify]\ncommands = ['grep -q good state']\n");
    t.host("git init -q; echo bad >state; git add -A; git commit -qm One");
    assert_eq!(t.cli(&["trust", "--yes"]).code, 0);
    t
}

#[test]
fn the_hook_lets_out_only_what_was_verified() {
    let t = checked_project("");
    t.host(&format!(
        "git init -q --bare ../remote; install -D '{}' .git/hooks/pre-push",
        example("pre-push.sh").display()
    ));
    let pushes = |after: &str, what: &str| sh(&t, &format!("{after}; git push ../remote {what}")).code == 0;
    assert!(!pushes("true", "main") && !pushes("leash-cli verify", "main"));
    assert!(!pushes("echo good >state; leash-cli verify", "main"), "the fix is not in the commit");
    assert!(!pushes("git commit -qam Two", "main~:refs/heads/old"), "another commit was verified");
    assert!(pushes("true", "main"));
    assert!(!pushes("echo more >>state; git commit -qam Three", "main"), "the verdict is stale");
}

#[test]
fn the_loop_ends_when_the_checks_pass_and_fails_when_they_never_do() {
    for (needed, turns, code) in [(2, 2, 0), (9, 5, 1)] {
        let agent = format!("grep FAIL >>../turns; [ $(wc -l <../turns) != {needed} ] || echo good >state");
        let t = checked_project(&agent);
        let done = Done::of(t.program("sh").arg(example("loop.sh")).arg("my-agent"), "");
        assert_eq!((done.code, t.read("../turns").lines().count()), (code, turns), "{done:?}");
    }
}

#[test]
fn each_crates_example_runs() {
    let t = Fixture::new();
    let refused = t.home.join("x").display().to_string();
    let envelope = t.cli(&["run", "--json", "-c", "touch ~/x"]).stdout;
    for (name, argument, input, expected) in [
        ("read_envelope", None, envelope.as_str(), refused.as_str()),
        ("confine", Some("touch ~/x"), "", &refused),
        ("head_and_tail", None, "\x1b[1m10%\r100%\x1b[0m\n", "100%\n"),
        ("embed", None, "", &refused),
        ("own_tool", None, "", "words: 3"),
        ("remember", Some("flaky"), "", "[flaky]"),
    ] {
        assert!(include_str!("../../docs/rust.md").contains(&format!("/examples/{name}.rs")), "{name}");
        let done = Done::of(t.program(example_binary(name)).args(argument), input);
        assert!(done.code == 0 && done.stdout.contains(expected), "{name}: {done:?}");
    }
    assert!(!t.exists(refused));
}
