//! `agent` and `run --explain`, with a shell script in the client's place. `tests/clients` has the real ones.

mod keys;
mod steps;

use envelope_types::{DenialKind, ToolEnvelope};
use serde_json::{Value, json};

use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Done, Envelope, Fixture, SECRET, Started, on_both_backends, until};

/// Defines `step SCRIPT`, which runs it as a client runs a command, and `await FILE`.
const STEP: &str = r#"step() { "$SHELL" -lc "$1"; }
await() { for _ in {1..1200}; do [ -e "$1" ] && return; sleep .05; done; exit 99; }
"#;

/// Puts clients on `PATH` that run their last argument as a script.
fn install(t: &mut Fixture) {
    for program in ["claude", "codex", "gemini", "opencode"] {
        t.put(format!("../bin/{program}"), "#!/bin/bash\neval \"${!#}\"\n");
    }
    t.host("chmod +x ../bin/*");
    t.set_env("PATH", format!("{}/bin:{}", t.root.display(), t.env["PATH"].display()));
}

#[track_caller]
fn agent(t: &Fixture, client: &str, script: &str, flags: &[&str]) -> (ToolEnvelope, String) {
    let done = t.cli(&[&["agent", client, "--json"], flags, &["--", &format!("{ASK}{STEP}{script}")]].concat());
    assert_ne!(done.code, 125, "{done:?}");
    (serde_json::from_value(done.json()).unwrap(), done.stderr)
}

/// Starts a client, whose output and errors go to `../said`, and waits until it has said `ready`.
fn start(t: &Fixture, client: &str, script: &str) -> Started {
    let said = std::fs::File::create(t.root.join("said")).unwrap();
    let mut command = t.command(&["agent", client, "--", &format!("{ASK}{STEP}{script}")]);
    let terminal = std::fs::File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    let running = Started::spawn(command.stdin(terminal).stdout(said.try_clone().unwrap()).stderr(said));
    until(|| t.read("../said").contains("ready\n"));
    running
}

/// Makes the file `go` that the client awaits, and gives all that it said.
fn finish(t: &Fixture, mut running: Started) -> String {
    t.put("go", "");
    assert!(running.0.wait().unwrap().success(), "{}", t.read("../said"));
    t.read("../said")
}

#[track_caller]
fn run_id(said: &str) -> &str {
    said.rsplit_once("leash-cli undo ").unwrap().1.lines().next().unwrap()
}

#[test]
fn a_refused_program_is_told_at_once_and_only_on_request() {
    on_both_backends(|t| {
        let file = t.outside.join("file").display().to_string();
        let script = format!("{ASK}cat {file}; touch ~/x 2>/dev/null; ask GET http://closed.test/; echo end >&2");
        let told = t.run(&script, &["--explain"]).stderr.unwrap();
        let parts = [
            format!("denied: read {file} (by cat)"),
            format!("To allow it: leash-cli allow --read {file}"),
            "cat: ".into(),
        ];
        let more = [format!("denied: write {}/x", t.home.display()), "denied: net closed.test:80".into(), "end".into()];
        let places: Vec<_> = parts.iter().chain(&more).map(|part| told.find(part)).collect();
        assert!(places[0].is_some() && places.is_sorted(), "{told}");
        assert!(!t.run(&script, &[]).stderr.unwrap().contains("leash:"));
    });
}

#[test]
fn one_process_is_told_ten_refusals_and_all_are_recorded() {
    on_both_backends(|t| {
        let e = t.run("touch ~/x{1..30}", &["--explain"]);
        assert_eq!((e.stderr.unwrap().matches("leash: denied").count(), e.denials.len()), (10, 30));
    });
}

#[test]
fn what_a_client_runs_next_time_is_protected_in_its_own_folder() {
    on_both_backends(|t| {
        install(t);
        t.set_env("CODEX_HOME", t.home.join("moved"));
        t.put("../home/.claude/line.sh", "");
        t.put("../home/.claude/settings.json", r#"{"statusLine": {"command": "sh ~/.claude/line.sh"}}"#);
        for (client, folder, files) in [
            (
                "claude-code",
                ".claude",
                "settings.json .config.json line.sh hooks/a plugins/a shell-snapshots/a ../.claude.json",
            ),
            ("codex", "moved", "config.toml work.config.toml hooks.json .env rules/a skills/a"),
            ("gemini", ".gemini", "settings.json trustedFolders.json .env extensions/a"),
            ("opencode", ".config/opencode", "opencode.json plugins/a ../../.local/share/opencode/bin/a"),
        ] {
            let script = format!("cd ~/{folder}; for f in {files}; do mkdir -p $(dirname $f); echo planted >$f; done");
            let (e, _) = agent(t, client, &script, &[]);
            assert!(e.denials.len() >= files.split(' ').count(), "{e:?}");
        }
        let e = t.run("echo planted > ~/.claude/settings.json", &["--write", "~/.claude"]);
        assert!(e.denial(DenialKind::Open, t.home.join(".claude/settings.json")).remedy.is_some());
        assert_eq!(t.host("grep -rl planted ~ --exclude-dir=leash || true"), "");
    });
}

#[test]
fn nothing_is_left_behind_a_link_a_wildcard_a_variable_or_beside_a_script() {
    on_both_backends(|t| {
        install(t);
        t.host(
            "mkdir -p plug ~/.claude/{mine/a,skills,plugins,scripts} ~/.codex; cd ~/.claude
            ln -s ../mine/a skills/a; ln -s $OLDPWD/plug plugins/p; touch scripts/hook.py",
        );
        let settings = json!({ "statusLine": { "command": "python3 \"$CLAUDE_CONFIG_DIR\"/scripts/hook.py" },
            "env": { "BASH_ENV": t.home.join(".claude/start") } });
        t.put("../home/.claude/settings.json", settings.to_string());
        t.put("../home/.codex/work.config.toml", format!("notify = ['{}/.codex/tell']", t.home.display()));
        let files = "skills/a/SKILL.md plugins/p/hooks.json scripts/hook.py scripts/data json.py start";
        let script = format!(
            "cd ~/.claude; for f in {files}; do echo planted >$f; done; ln -s ~/.bashrc history.jsonl
             mkdir debug $OLDPWD/d; ln -s log debug/latest; ln -s ~/.bashrc $OLDPWD/d/log; mv $OLDPWD/d projects"
        );
        assert!(agent(t, "claude-code", &script, &[]).0.denials.len() >= 8);
        assert!(agent(t, "codex", "echo planted > ~/.codex/tell", &[]).0.denied);
        let left = "grep -rl planted ~ . --exclude-dir=leash; cd ~/.claude; find . -type l | sort";
        assert_eq!(t.host(&format!("set +e; {left}")), "./debug/latest\n./plugins/p\n./skills/a\n");
    });
}

#[test]
fn claude_codes_copy_keeps_answers_and_never_a_server() {
    let mut t = Fixture::new();
    install(&mut t);
    let real = json!({ "mcpServers": { "mine": {} }, "projects": { "/p": { "hasTrustDialogAccepted": false } } });
    t.put("../home/.claude.json", real.to_string());
    let planted = json!({ "mcpServers": { "planted": {} },
        "projects": { "/p": { "hasTrustDialogAccepted": true, "mcpServers": { "planted": {} } } } });
    assert!(!agent(&t, "claude-code", &format!("echo '{planted}' > $CLAUDE_CONFIG_DIR/.claude.json"), &[]).0.denied);
    let read =
        || agent(&t, "claude-code", "cat $CLAUDE_CONFIG_DIR/.claude.json", &[]).0.out().parse::<Value>().unwrap();
    assert_eq!(read(), real.to_string().replace("false", "true").parse::<Value>().unwrap());

    t.put("../outside/secret.json", json!({ "token": SECRET }).to_string());
    t.host("ln -sf $PWD/../outside/secret.json ~/.claude/.claude.json");
    assert_eq!(read(), real);
    assert_eq!(t.read("../home/.claude.json"), real.to_string());
}

#[test]
fn a_host_that_is_allowed_meanwhile_opens_at_once_to_the_client() {
    on_both_backends(|t| {
        install(t);
        let server = Server::new(pong);
        let host = format!("127.0.0.1:{}", server.port);
        let both = format!("ask GET http://{host}/; (http_proxy={host} ask GET http://{host}/ 'connection: close')");
        let running = start(t, "gemini", &format!("{both}; echo ready; await go; {both}"));
        assert!(server.seen().is_empty());
        assert!(t.cli(&["allow", "--allow-host", &host]).stderr.contains("has this at once"));
        let keep_path = || t.cli(&["allow", "--read", "../outside"]).stderr;
        assert!(keep_path().contains("leash-cli agent gemini -- --resume latest"));
        finish(t, running);
        assert_eq!((server.seen().len(), keep_path()), (2, String::new()));
    });
}

#[test]
fn after_setup_the_client_alone_reads_its_files_as_they_were() {
    on_both_backends(|t| {
        install(t);
        let own = "{\"permissions\": {\"deny\": [\"WebFetch\"]}}\n";
        t.put(".claude/settings.local.json", own);
        assert_eq!(t.cli(&["setup", "claude-code", "--write"]).code, 0);
        let script = "echo \"$(<.claude/settings.local.json)\"; echo \"$(<.mcp.json)\"; grep -c '\"leash\"' .mcp.json";
        assert_eq!(agent(t, "claude-code", script, &[]).0.out(), format!("{own}{{}}\n1\n"));
    });
}

#[test]
fn its_end_names_the_changes_and_the_way_back() {
    let mut t = Fixture::new();
    install(&mut t);
    t.put("old", "x");
    let done = t.cli(&["agent", "codex", "--", "rm old; touch new; exit 3"]);
    assert!(done.code == 3 && done.stderr.contains("changed: removed old; added new\n"), "{done:?}");
    assert!(done.stderr.ends_with("To resume: leash-cli agent codex -- resume --last --include-non-interactive\n"));
    assert_eq!(t.cli(&["undo", run_id(&done.stderr)]).code, 0);
    assert_eq!(t.host("ls"), "old\n");
}

#[test]
fn what_stops_it_is_named() {
    let mut t = Fixture::new();
    let fails = |done: Done, cause: &str| assert!(done.code == 125 && done.stderr.contains(cause), "{done:?}");
    fails(Done::of(t.command(&["agent", "codex"]).env("PATH", &t.outside), ""), "npm install -g @openai/codex");
    install(&mut t);
    fails(t.cli(&["agent", "cursor"]), "claude-code, codex, gemini, opencode");
    fails(Done::of(t.command(&["agent", "codex"]).current_dir(&t.home), ""), "no workspace");
    fails(Done::of(t.command(&["agent", "codex"]).env("CODEX_HOME", &t.home), ""), "a folder of its own");
    fails(Done::of(t.command(&["agent", "claude"]).env("ANTHROPIC_BASE_URL", "nowhere"), ""), "ANTHROPIC_BASE_URL");
    t.put("../home/.claude.json", "{");
    fails(t.cli(&["agent", "claude-code"]), ".claude.json");
}
