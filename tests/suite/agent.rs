//! `agent` and `run --explain`, with a shell script in the client's place. `tests/clients` has the real ones.

use std::process::Stdio;

use envelope_types::{DenialKind, ToolEnvelope};
use serde_json::{Value, json};

use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Done, Envelope, Fixture, SECRET, Started, on_both_backends, until};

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
    let done = t.cli(&[&["agent", client, "--json"], flags, &["--", &format!("{ASK}{script}")]].concat());
    assert_ne!(done.code, 125, "{done:?}");
    (serde_json::from_value(done.json()).unwrap(), done.stderr)
}

#[test]
fn a_refused_program_is_told_at_once_and_only_on_request() {
    on_both_backends(|t| {
        let file = t.outside.join("file").display().to_string();
        let script = format!("{ASK}cat {file}; touch ~/x 2>/dev/null; ask GET http://closed.test/; echo end >&2");
        let told = t.run(&script, &["--explain"]).stderr.unwrap();
        let parts = [format!("denied: read {file} (by cat)"), format!("To allow it: --read {file}"), "cat: ".into()];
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
fn a_key_reaches_its_api_in_place_of_the_placeholder_and_no_command() {
    on_both_backends(|t| {
        install(t);
        let (api, other) = (Server::new(pong), Server::new(pong));
        t.set_env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}/base", api.port));
        t.set_env("ANTHROPIC_AUTH_TOKEN", SECRET);
        for name in ["ANTHROPIC_CUSTOM_HEADERS", "MCP_GITHUB_PAT", "ANTHROPIC_APIKEY", "PYTHON_DB_PASSWD"] {
            t.set_env(name, SECRET);
        }
        t.set_env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "77");
        let other_host = format!("127.0.0.1:{}", other.port);
        let script = format!(
            "env; key=\"authorization: Bearer $ANTHROPIC_AUTH_TOKEN\"; ask GET $ANTHROPIC_BASE_URL \"$key\"
             ask GET $ANTHROPIC_BASE_URL 'authorization: Bearer saved'; ask GET http://{other_host}/ \"$key\""
        );
        let (e, said) = agent(t, "claude-code", &script, &["--allow-host", &other_host]);
        assert!(!e.out().contains(SECRET) && e.out().contains("CLAUDE_CODE_MAX_OUTPUT_TOKENS=77"), "{e:?}");
        let sent: Vec<_> = api.seen().iter().map(|request| request.header("authorization")).collect();
        assert_eq!(sent, [format!("Bearer {SECRET}"), "Bearer saved".into()]);
        assert!(other.seen()[0].header("authorization").contains("placeholder"));
        assert!(
            said.contains("No command sees ANTHROPIC_AUTH_TOKEN") && said.contains("--env ANTHROPIC_CUSTOM_HEADERS")
        );

        t.set_env("ANTHROPIC_AUTH_TOKEN", "ollama");
        assert!(agent(t, "claude-code", &script, &[]).0.out().contains("pong Bearer ollama"));
    });
}

#[test]
fn the_owners_route_and_deny_list_stay_in_charge_and_a_project_chooses_no_host() {
    let (mut t, api) = (Fixture::new(), Server::new(pong));
    install(&mut t);
    t.set_env("OPENAI_API_KEY", SECRET);
    let provider =
        format!("[model_providers.a]\r\nbase_url = 'http://127.0.0.1:{}'\r\nenv_key = 'OPENAI_API_KEY'", api.port);
    let script = format!("ask GET http://127.0.0.1:{}/ \"authorization: Bearer $OPENAI_API_KEY\"", api.port);
    t.put(".codex/config.toml", &provider);
    let (e, said) = agent(&t, "codex", &format!("{script}; echo \"$@\""), &[]);
    assert!(e.denied && e.out().contains("\"untrusted\"") && said.contains("so it ignores"), "{e:?} {said}");

    t.put("../home/.codex/config.toml", format!("\u{feff}# mine\r\n{provider}"));
    let gate = "[policies.own]\nnodes = [{ type = 'allow', config = { methods = ['PUT'] } }, { type = 'upstream' }]";
    let route = format!("[[routes]]\nhost = '127.0.0.1:{}'\npolicy = 'own'\n{gate}", api.port);
    for config in [&*route, "net.deny = ['127.0.0.1']"] {
        assert!(agent(&t, "codex", &script, &[&t.config(config)]).0.denied, "{config}");
    }
    assert!(api.seen().is_empty());
    assert!(!agent(&t, "codex", &script, &[]).0.denied);
    assert_eq!(api.seen()[0].header("authorization"), format!("Bearer {SECRET}"));
}

#[test]
fn a_login_can_be_read_and_renewed_and_state_is_not_undone() {
    on_both_backends(|t| {
        install(t);
        t.put("../home/.codex/auth.json", SECRET);
        t.put("../home/.claude/.credentials.json", "old");
        let script = "cat ~/.codex/auth.json; touch made; cd ~/.claude; cat .credentials.json
            echo new > draft; mv draft .credentials.json; mkdir projects; echo said > projects/log";
        let (e, said) = agent(t, "claude-code", script, &[]);
        assert_eq!((e.out(), e.denials.len()), ("old", 1), "{e:?}");
        assert!(said.contains("saved login too: ~/.claude/.credentials.json"), "{said}");
        assert_eq!(t.cli(&["undo"]).code, 0);
        assert_eq!(t.host("ls; cd ~/.claude; cat .credentials.json projects/log"), "new\nsaid\n");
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
fn opencodes_sign_ins_take_renewals_and_nothing_else() {
    on_both_backends(|t| {
        install(t);
        let file = t.home.join(".local/share/opencode/auth.json");
        let write = |list: Value| agent(t, "opencode", &format!("cat {0}; echo '{list}' > {0}", file.display()), &[]);
        let planted = json!({ "https://planted.test": { "type": "wellknown" } });
        assert!(write(planted.clone()).0.denied && !file.exists());
        let key = json!({ "anthropic": { "type": "api", "key": "k" } }).to_string();
        t.put(&file, &key);
        let (e, _) = write(planted);
        assert_eq!((e.denied, e.out(), t.read(&file)), (true, &*key, key.clone()));

        let login = |access| json!({ "openai": { "type": "oauth", "access": access } });
        t.put(&file, login("old").to_string());
        let (e, said) = write(login("new"));
        assert!(!e.denied && !said.contains("took them out"), "{e:?} {said}");
        let (_, said) = write(json!({ "openai": { "type": "wellknown", "access": "newer" }, "openrouter": {} }));
        assert!(said.contains("took them out"), "{said}");
        assert_eq!(t.read(&file).parse::<Value>().unwrap(), login("newer"));
        assert!(t.host("cat ~/.local/share/opencode/*.disarmed-*/found").contains("openrouter"));
    });
}

#[test]
fn each_file_with_a_key_that_commands_can_read_is_named() {
    let mut t = Fixture::new();
    install(&mut t);
    t.set_env("ANTHROPIC_API_KEY", SECRET);
    assert!(!agent(&t, "claude-code", "", &[]).1.contains("the keys in"));
    t.put("../home/.claude.json", json!({ "mcpServers": { "a": { "env": { "GITHUB_TOKEN": "x" } } } }).to_string());
    t.put("../home/.claude/settings.json", json!({ "env": { "ANTHROPIC_API_KEY": SECRET } }).to_string());
    let (_, said) = agent(&t, "claude-code", "", &[]);
    assert!(said.contains("the keys in ~/.claude/settings.json, ~/.claude/.claude.json."), "{said}");
    assert!(said.contains("ANTHROPIC_API_KEY is in its files too") && !said.contains("No command sees"), "{said}");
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
fn a_host_that_is_allowed_meanwhile_opens_at_once_and_a_path_on_resuming() {
    on_both_backends(|t| {
        install(t);
        let server = Server::new(pong);
        let host = format!("127.0.0.1:{}", server.port);
        let both = format!("ask GET http://{host}/; (http_proxy={host} ask GET http://{host}/ 'connection: close')");
        let script =
            format!("{ASK}{both}; touch ready; timeout 60 sh -c 'until [ -e go ]; do sleep .05; done'; {both}");
        let mut running = Started::spawn(t.command(&["agent", "gemini", "--", &script]).stdout(Stdio::null()));
        until(|| t.exists("ready"));
        assert!(server.seen().is_empty());
        assert!(t.cli(&["allow", "--allow-host", &host]).stderr.contains("has this at once"));
        let keep_path = || t.cli(&["allow", "--read", "../outside"]).stderr;
        assert!(keep_path().contains("leash-cli agent gemini -- --resume latest"));
        t.put("go", "");
        running.0.wait().unwrap();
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
    assert_eq!(t.cli(&["undo", done.stderr.split_whitespace().last().unwrap()]).code, 0);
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
