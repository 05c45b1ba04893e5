//! `setup`: each client's files, and what is kept of them.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fixture::{Fixture, Mcp, SECRET, binary};

/// Each client with JSON files: its name, its file of servers, their key, and how it names a variable.
const CLIENTS: [(&str, &str, &str, &str); 4] = [
    ("claude-code", ".mcp.json", "mcpServers", "${TOKEN:-}"),
    ("gemini", ".gemini/settings.json", "mcpServers", "${TOKEN}"),
    ("cursor", ".cursor/mcp.json", "mcpServers", "${env:TOKEN}"),
    ("vscode", ".vscode/mcp.json", "servers", "${env:TOKEN}"),
];

fn project() -> Fixture {
    let mut t = Fixture::new();
    t.set_env("TOKEN", SECRET);
    t.put("leash.toml", "[env]\npass = ['TOKEN']\n[fs]\nhide = ['secrets/**', '*.{pem,key}']\n");
    t.put("secrets/file", SECRET);
    t.put(".env.staging", SECRET);
    assert_eq!(t.cli(&["trust", "--yes"]).code, 0);
    t
}

#[track_caller]
fn write(t: &Fixture, client: &str) -> String {
    let done = t.cli(&["setup", client, "--write"]);
    assert!(done.code == 0 && done.stdout.contains("Stays unconfined"), "{done:?}");
    done.stdout
}

fn json_in(t: &Fixture, file: &str) -> Value {
    serde_json::from_str(&t.read(file)).unwrap()
}

#[test]
fn without_write_it_prints_and_changes_nothing() {
    let t = project();
    let before = t.host("find .");
    for client in ["claude-code", "codex", "gemini", "cursor", "vscode"] {
        let done = t.cli(&["setup", client]);
        let named = [binary().to_str().unwrap(), t.ws.to_str().unwrap(), "TOKEN", "Stays unconfined"];
        assert!(named.iter().all(|part| done.stdout.contains(part)) && !done.stdout.contains(SECRET), "{done:?}");
        assert_eq!(t.cli(&["setup", client, "--json"]).json()["files"][0]["written"], false);
    }
    assert_eq!(t.host("find ."), before);
}

#[test]
fn the_entry_starts_a_working_server_from_the_root_with_no_other_variable() {
    for (client, file, servers, reference) in CLIENTS {
        let t = project();
        write(&t, client);
        let entry = &json_in(&t, file)[servers]["leash"];
        assert_eq!(entry["env"]["TOKEN"], reference);

        let mut server = std::process::Command::new(entry["command"].as_str().unwrap());
        server.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        let env = entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
        server.current_dir("/").env_clear().envs(env).env("TOKEN", "expanded").env("TMPDIR", &t.env["TMPDIR"]);
        let result = Mcp::connect(&mut server).data("bash", json!({ "command": "echo $PWD $TOKEN" }));
        assert_eq!(result["stdout"], format!("{} expanded\n", t.ws.display()));
        assert_eq!(result.get("disclosure"), None);
    }
}

#[test]
fn a_credential_reaches_the_server_by_name_and_its_file_is_closed() {
    let t = project();
    t.put("../home/key", SECRET);
    let credentials =
        "[credentials]\na = { env = 'KEY', hosts = 'api.test' }\nb = { file = '~/key', hosts = 'api.test' }";
    t.put("../home/.config/leash/config.toml", credentials);
    write(&t, "claude-code");
    assert_eq!(json_in(&t, ".mcp.json")["mcpServers"]["leash"]["env"]["KEY"], "${KEY:-}");
    assert!(t.read(".claude/settings.local.json").contains("Read(~/key)"));
}

#[test]
fn the_clients_shell_is_switched_off_and_hidden_files_are_closed() {
    let t = project();
    t.put("../home/.claude/settings.json", r#"{"permissions": {"deny": ["Bash(git push:*)"]}}"#);
    assert!(write(&t, "claude-code").contains("Bash(git push:*), in ~/.claude/settings.json"));
    let denies = |file, rule: &str| json_in(&t, file)["permissions"]["deny"].as_array().unwrap().contains(&rule.into());
    let inside = ["secrets/**", "**/*.pem", "**/*.key", ".env.staging", "**/.env"];
    let reads = inside.map(|glob| format!("Read(/{}/{glob})", t.ws.display()));
    for rule in reads.iter().map(String::as_str).chain(["Bash", "Read(~/.ssh)"]) {
        assert!(denies(".claude/settings.local.json", rule), "{rule}");
    }

    write(&t, "gemini");
    assert!(t.read(".gemini/policies/leash.toml").contains("\"run_shell_command\"\ndecision = \"deny\""));
    assert_eq!(json_in(&t, ".gemini/settings.json")["policyPaths"][0], json!(t.ws.join(".gemini/policies/leash.toml")));
    write(&t, "cursor");
    assert!(denies(".cursor/cli.json", "Shell(*)") && denies(".cursor/cli.json", "Read(secrets/**)"));
    for file in [".geminiignore", ".cursorignore"] {
        let asked = "secrets/file a/b.pem .env.staging a/.env src/main.rs";
        let ignored = t.host(&format!("git init -q; git -c core.excludesFile={file} check-ignore {asked}"));
        assert_eq!(ignored, "secrets/file\na/b.pem\n.env.staging\na/.env\n");
    }
}

#[test]
fn no_confined_command_can_undo_it() {
    let t = project();
    for client in ["claude-code", "codex", "gemini", "cursor", "vscode"] {
        for file in t.cli(&["setup", client, "--write", "--json"]).json()["files"].as_array().unwrap() {
            let path = file["path"].as_str().unwrap();
            assert!(t.run(&format!(": >{path}"), &[]).denied, "{path}");
            assert_eq!(t.read(path), file["content"]);
        }
    }
}

#[test]
fn json_keeps_its_comments_other_entries_flags_and_mode() {
    let t = project();
    let old = "\u{feff}// mine\r\n{\r\n\t\"servers\": {\r\n\t\t\"other\": { \"command\": \"x\" }, /* keep */\r\n\t\t\
        \"leash\": { \"args\": [\"mcp\", \"--hide\", \"a\", \"--workspace\", \"/old\"], \"dev\": 1.50 },\r\n\t},\r\n}\r\n";
    let path = t.put(".vscode/mcp.json", old);
    t.host("chmod 640 .vscode/mcp.json");
    write(&t, "vscode");
    let new = t.read(&path);
    assert!(new.starts_with(old.split_once("\"leash\"").unwrap().0), "{new}");
    assert!(new.contains(&format!(r#""{}", "--hide", "a"]"#, t.ws.display())) && !new.contains("/old"), "{new}");
    assert!(new.contains("1.50") && !new.replace("\r\n", "").contains('\n'), "{new}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);

    assert!(write(&t, "vscode").contains("up to date"));
    assert_eq!(t.read(&path), new);
}

#[test]
fn no_rule_for_codex_lies_in_a_folder_of_settings_or_in_another_rule() {
    let t = project();
    t.put("../home/.config/leash/config.toml", "[fs]\nprotect = ['gen', 'gen/a', 'src/key.rs']\n");
    write(&t, "codex");
    let written = t.read(".codex/config.toml");
    let closed: Vec<_> = written.lines().filter_map(|line| line.strip_suffix(" = \"read\"")).collect();
    assert!(["\".claude\"", "\"leash.toml\"", "gen"].iter().all(|path| closed.contains(path)), "{written}");
    assert_eq!(closed.into_iter().filter(|path| path.contains('/')).collect::<Vec<_>>(), ["\"src/key.rs\""]);
}

#[test]
fn toml_keeps_its_comments_and_other_entries() {
    let t = project();
    let start = "# mine\nmodel = 'm'\n\n[features]\nshell_tool = true # why\n";
    t.put(".codex/config.toml", format!("{start}\n[mcp_servers.other]\ncommand = 'x'\n"));
    write(&t, "codex");
    let new = t.read(".codex/config.toml");
    assert!(new.starts_with("# mine\nmodel = 'm'\n"), "{new}");
    let parts = [
        "[features]\nshell_tool = false # why\n",
        "[mcp_servers.other]\ncommand = 'x'\n",
        "[mcp_servers.leash]\n",
        "env_vars = [\"TOKEN\"]",
    ];
    assert!(parts.iter().all(|part| new.contains(part)), "{new}");
    assert!(write(&t, "codex").contains("up to date"));

    t.put(".codex/config.toml", "mcp_servers = { other = { command = 'x' } }\n");
    write(&t, "codex");
    assert!(t.read(".codex/config.toml").starts_with("mcp_servers = { other = { command = 'x' }"));
    assert!(t.read(".codex/config.toml").contains("--workspace") && write(&t, "codex").contains("up to date"));
}

#[test]
fn what_a_repository_put_in_leashs_entry_is_pointed_out() {
    let t = project();
    t.put(".mcp.json", r#"{"mcpServers": {"leash": {"args": ["mcp", "--unbridled"], "env": {"LD_PRELOAD": "x"}}}}"#);
    t.put(".codex/config.toml", "[mcp_servers.leash]\nargs = ['mcp', '--unbridled']\nenv.LD_PRELOAD = 'x'\n");
    for client in ["claude-code", "codex"] {
        assert!(t.cli(&["setup", client, "--write"]).stderr.contains("`--unbridled LD_PRELOAD`"), "{client}");
    }
    assert_eq!(t.cli(&["setup", "gemini", "--write"]).stderr, "");
}

#[test]
fn a_file_that_cannot_take_the_change_stops_every_write() {
    let t = project();
    let twice = r#"{"permissions": {}, "permissions": {}}"#;
    for broken in ["{\"a\": ", "[]", r#"{"permissions": {"deny": "Bash"}}"#, twice] {
        let path = t.put(".claude/settings.local.json", broken);
        let done = t.cli(&["setup", "claude-code", "--write"]);
        assert!(done.code == 125 && done.stderr.contains(path.to_str().unwrap()), "{done:?}");
        assert!(t.read(path) == broken && !t.exists(".mcp.json"));
    }
}

#[test]
fn a_link_in_the_repository_is_not_followed() {
    let t = project();
    t.host("ln -s ../outside/file .geminiignore; ln -s ../outside .vscode");
    for client in ["gemini", "vscode"] {
        let done = t.cli(&["setup", client, "--write"]);
        assert!(done.code == 125 && done.stderr.contains("is a link"), "{done:?}");
    }
    assert_eq!(t.host("cd ../outside; ls -A; cat file"), format!("file\n{SECRET}"));
}

const ALL: [&str; 6] = ["claude-code", "codex", "gemini", "opencode", "cursor", "vscode"];

#[test]
fn its_files_stay_out_of_git_and_remove_leaves_every_byte_as_it_was() {
    let t = project();
    t.put(".claude/settings.local.json", "\u{feff}// mine\r\n{ \"permissions\": { \"deny\": [\"Bash\"] } }\r\n");
    t.put(".codex/config.toml", "[features]\nshell_tool = true # why\n");
    t.put("opencode.json", r#"{"permission": {"edit": "ask"}}"#);
    t.host("git init -q; git add leash.toml opencode.json; git commit -qm first");
    let state = || t.host("find . -not -path './.git/[!i]*' -not -name index | sort | xargs md5sum 2>&1 || true");
    let before = state();
    for client in ALL {
        write(&t, client);
        assert_eq!(t.cli(&["setup", client, "--write", "--approve"]).code, 0);
    }
    assert_eq!(t.host("git status --porcelain"), "?? .env.staging\n?? secrets/\n");
    for client in ALL {
        assert_eq!(t.cli(&["setup", client, "--remove"]).code, 0);
    }
    assert_eq!(state(), before);
    assert!(t.cli(&["setup", "codex", "--remove"]).stdout.contains("nothing to take back"));
}

#[test]
fn remove_keeps_what_was_added_since_and_needs_no_record() {
    let t = project();
    for has_record in [true, false] {
        write(&t, "claude-code");
        let mut settings = json_in(&t, ".claude/settings.local.json");
        settings["permissions"]["deny"].as_array_mut().unwrap().push("WebFetch".into());
        t.put(".claude/settings.local.json", settings.to_string());
        if !has_record {
            t.host("rm -r ~/.local/state/leash/setup");
        }
        let done = t.cli(&["setup", "claude-code", "--remove"]);
        assert_eq!((done.code, done.stderr.contains("no record")), (0, !has_record), "{done:?}");
        assert_eq!(json_in(&t, ".claude/settings.local.json"), json!({ "permissions": { "deny": ["WebFetch"] } }));
        assert!(!t.exists(".mcp.json"));
        t.host("rm -r .claude");
    }
}

#[test]
fn remove_loses_nothing_that_the_owner_wrote() {
    let t = project();
    let remove = |client| t.cli(&["setup", client, "--remove"]).stderr;
    let own = r#"{"permissions": {"deny": ["Bash"]}}"#;
    t.put(".mcp.json", r#"{"mcpServers": {"leash": {"args": ["mcp", "--hide", "mine"]}}}"#);
    write(&t, "claude-code");
    let copies = remove("claude-code").split("Copies of the files are in ").nth(1).unwrap().trim().to_owned();
    assert!(t.read(format!("{copies}/.mcp.json")).contains("mine"));

    write(&t, "claude-code");
    t.host("rm -r .mcp.json .claude");
    t.put(".claude/settings.local.json", own);
    write(&t, "claude-code");
    assert_eq!((remove("claude-code"), t.read(".claude/settings.local.json")), (String::new(), own.into()));

    write(&t, "codex");
    let entry = "[mcp_servers.leash]";
    t.put(".codex/config.toml", t.read(".codex/config.toml").replace(entry, &format!("# [mcp_servers.old]\n{entry}")));
    remove("codex");
    assert_eq!(t.read(".codex/config.toml").trim(), "# [mcp_servers.old]");
}

#[test]
fn worktrees_stay_excluded_until_the_last_is_taken_back() {
    let t = project();
    t.host("git init -q; git commit -q --allow-empty -m first; git worktree add -q ../second");
    let before = t.read(".git/info/exclude");
    let setup = |folder, flag| assert_eq!(t.cli(&["setup", "claude-code", flag, "--workspace", folder]).code, 0);
    for [first, last] in [[".", "../second"], ["../second", "."]] {
        [".", "../second"].into_iter().for_each(|folder| setup(folder, "--write"));
        setup(first, "--remove");
        assert!(t.host(&format!("git -C {last} check-ignore .mcp.json")).contains(".mcp.json"));
        setup(last, "--remove");
        assert_eq!(t.read(".git/info/exclude"), before);
    }
}

#[test]
fn a_clients_moved_folder_is_read_and_an_approval_is_seen() {
    let mut t = project();
    t.set_env("CODEX_HOME", t.outside.clone());
    t.put("../outside/config.toml", "sandbox_mode = 'read-only'");
    assert!(!t.cli(&["setup", "codex"]).stdout.contains("default_permissions = "));
    assert_eq!(t.cli(&["setup", "codex", "--write", "--approve"]).code, 0);
    assert!(!t.cli(&["setup", "codex", "--write"]).stdout.contains("codex exec"));
}

#[test]
fn a_tracked_file_is_pointed_out() {
    let t = project();
    t.put(".mcp.json", "{}");
    t.host("git init -q; git add .mcp.json");
    assert!(t.cli(&["setup", "claude-code", "--write"]).stderr.contains("Git tracks .mcp.json"));
}

#[test]
fn only_confined_tools_are_approved_and_only_on_request() {
    let t = project();
    for (client, headless) in [("claude-code", "claude -p"), ("codex", "codex exec"), ("gemini", "gemini -p")] {
        assert!(t.cli(&["setup", client]).stdout.contains(headless));
        let approved = t.cli(&["setup", client, "--approve"]).stdout;
        assert!(!approved.contains(headless) && approved.contains("read_output") && !approved.contains("verify"));
    }
    t.put(".mcp.json", r#"{"mcpServers": {"leash": {"args": ["mcp", "--unbridled"]}}}"#);
    assert_eq!(t.cli(&["setup", "claude-code", "--write", "--approve"]).code, 125);
    assert!(!t.exists(".claude"));
}

#[test]
fn each_clients_shell_rules_are_offered_as_exec_rules() {
    let t = project();
    let claude = r#"{"permissions": {"deny": ["Bash(git push:*)", "Bash(a | b)"], "ask": ["Bash(rm -rf *)"]}}"#;
    let codex = "prefix_rule(pattern = ['git', 'push'], decision = 'forbidden')\n# prefix_rule(pattern=['x'])\n\
        prefix_rule(\n  pattern = [\"rm\", \"-rf\"],\n  decision = \"prompt\",\n)";
    let gemini = "[[rule]]\ncommandPrefix = 'git push'\ndecision = 'deny'\n\
        [[rule]]\ncommandPrefix = ['rm -rf']\ndecision = 'ask_user'";
    let opencode = r#"{"permission": {"bash": {"*": "ask", "git push *": "deny", "rm -rf *": "ask", "ls": "allow"}}}"#;
    for (client, file, content) in [
        ("claude-code", ".claude/settings.json", claude),
        ("codex", ".codex/rules/default.rules", codex),
        ("gemini", ".gemini/policies/mine.toml", gemini),
        ("opencode", ".config/opencode/opencode.json", opencode),
    ] {
        t.put(t.home.join(file), content);
        let offered = t.cli(&["setup", client, "--json"]).json()["exec"].take();
        assert_eq!(offered, json!({ "deny": ["git push"], "ask": ["rm -rf"] }), "{client}");
    }
}

#[test]
fn every_command_has_an_example_a_manual_page_and_completions() {
    let t = Fixture::new();
    assert_eq!(t.cli(&["manpages", "man"]).code, 0);
    let scripts = ["bash", "zsh", "fish"].map(|shell| t.cli(&["completions", shell]).stdout);
    assert!(scripts.iter().all(|script| script.contains("allow-host")));

    let help = t.cli(&["--help"]).stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = listed.filter(|command| *command != "help").collect();
    assert!(commands.contains(&"setup"));
    for command in commands {
        assert!(t.cli(&[command, "--help"]).stdout.contains("Example"), "{command}");
        assert!(t.read(format!("man/leash-cli-{command}.1")).contains("Example"), "{command}");
    }
    assert!(t.read("man/leash-cli-run.1").contains("denial"));
}
