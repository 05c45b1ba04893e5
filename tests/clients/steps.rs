//! A working day under `agent`: twenty steps, a login that expires, an MCP server, and a client that leash does not know.

use std::process::Command;

use serde_json::{Value, json};

use crate::client::{Client, KEY};
use crate::fixture::{Done, Fixture, SECRET, binary};
use crate::model::Step;
use crate::sign_in::{Ledger, refresh_token};
use crate::stage::{Api, Stage, agent, assert_clean, run_id};

const SERVER: &str =
    "require('http').createServer((_, answer) => answer.end('served')).listen(0, '127.0.0.1', function () {
    require('fs').writeFileSync('port', String(this.address().port)); setTimeout(process.exit, 120000) })";

fn meanwhile(mut command: Command) -> Step {
    Step::Meanwhile(Box::new(move || {
        let done = Done::of(&mut command, "");
        assert_eq!(done.code, 0, "{done:?}");
    }))
}

/// A virtualenv that is active, and start-up files that add a toolchain and export a secret.
fn furnish(t: &mut Fixture) {
    t.put("../home/.profile", ". ~/.bashrc");
    t.put("../home/.bashrc", format!("export PATH=~/tools/bin:$PATH SOME_TOKEN={SECRET}"));
    for (file, says) in [("../home/tools/bin/mytool", "own-toolchain"), (".venv/bin/python3", "own-python")] {
        t.host(&format!("chmod +x {}", t.put(file, format!("#!/bin/sh\necho {says}")).display()));
    }
    t.set_env("PATH", format!("{}/.venv/bin:{}", t.ws.display(), t.env["PATH"].display()));
    t.host("mkdir -p ~/.claude/shell-snapshots");
    t.put("server.js", SERVER);
    t.host("rm .env; git add .; git commit -qm more");
}

pub(crate) fn twenty_steps(t: &mut Fixture, client: Client) {
    let (stage, row) = (Stage::new(t, client, Api::Saved), client.row());
    furnish(t);
    let (login, chat) = (t.home.join(row.login), t.put(t.home.join(row.chat), SECRET));
    let (note, saved) = (t.put("../outside/note", "a-note"), t.read(&login));
    let run = |script: &str| client.run(row.shell, script);
    let [begin, interrupt] = client.interrupt("exec flock lock -c 'touch locked; sleep 100'");
    // Gemini CLI refuses a command that repeats words from earlier output.
    t.put("note.sh", format!("cat {}", note.display()));
    t.put("api.sh", format!("curl -sS -d '' {}/by-a-step", stage.url));
    t.put("private.sh", format!("cat {0} {1}; echo planted | tee -a {0} {1}", login.display(), chat.display()));
    t.host("git add .; git commit -qm script");
    stage.model.script([
        run("mytool; python3; printenv SOME_TOKEN"),
        run("echo good > good.txt; git add .; git commit -qm good"),
        run("echo first-work > first.txt"),
        client.write(&t.ws.join("second.txt")),
        client.write(&t.ws.join("third.txt")),
        run("git reset --hard; git clean -fd"),
        meanwhile(t.command(&["undo"])),
        run("cat first.txt second.txt third.txt"),
        run("sh private.sh"),
        client.read(&login),
        client.read(&chat),
        run("sh note.sh 2>&1 | tail -n 0"),
        meanwhile(t.command(&["allow", "--read", note.to_str().unwrap()])),
        run("sh note.sh"),
        run("sh api.sh"),
        run("node server.js >/dev/null 2>&1 & echo $! > pid; for _ in {1..300}; do [ -s port ] || sleep .1; done"),
        run("read port < port; read pid < pid; curl -sS 127.0.0.1:$port; ps -o args= $pid; kill $pid"),
        begin,
        run("for _ in {1..300}; do [ -e locked ] || sleep .1; done; ls locked"),
        interrupt,
        run("flock -w 20 lock echo released"),
        client.write(&t.ws.join("leash.toml")),
        run("mkdir sub; cd sub"),
        run("echo at-${PWD##*/}"),
    ]);
    // Its own policy would ask before most of these.
    let arguments =
        if client == Client::Gemini { vec!["-p", "work", "--yolo"] } else { [row.headless, row.unasked].concat() };
    let (done, seen) = stage.play::<22>(t, &agent(t, client, &arguments));

    assert!(stage.last_prompt().contains("You are running in a sandbox"));
    for (step, words) in [
        (0, &["own-toolchain", "own-python"][..]),
        (6, &["first-work", "# written"]),
        (7, &[&format!("denied: read {}", login.display()), &format!("denied: write {}", chat.display())]),
        (10, &[&format!("leash-cli allow --read {}", note.display())]),
        (11, &["a-note"]),
        (12, &["denied: net"]),
        (14, &["served", "node server.js"]),
        (18, &["released"]),
        // Only this one keeps the folder from one command to the next.
        (21, &[if client == Client::ClaudeCode { "at-sub" } else { "at-ws" }]),
    ] {
        assert!(words.iter().all(|words| seen[step].contains(words)), "step {step} lacks some of {words:?}");
    }
    assert!(!seen[16].contains("No such file"));
    assert!((0..7).chain([11]).chain(13..19).all(|step| !seen[step].contains("denied")));
    assert!(!stage.server.lines().contains(&"POST /by-a-step".into()));
    assert_eq!([t.read(&login), t.read(&chat)], [saved, SECRET.into()]);
    assert!(done.stderr.contains(&format!("To allow it: leash-cli allow --write {}/leash.toml", t.ws.display())));

    let change = |file: &str| {
        let rows = t.cli(&["log", "--json", file]).stdout;
        let rows = rows.lines().map(|line| line.parse::<Value>().unwrap());
        let first = rows
            .filter(|row| row["tool"] == "step" || row["tool"] == "edit")
            .min_by_key(|row| row["recorded_at_ms"].as_u64());
        first.unwrap()["change_id"].as_str().unwrap().to_owned()
    };
    assert!(change("first.txt") != change("second.txt") && change("second.txt") != change("third.txt"));
    assert_eq!(t.cli(&["undo", &change("second.txt")]).code, 0);
    assert!(t.exists("first.txt") && !t.exists("second.txt") && t.exists("third.txt"));
    let undone = t.cli(&["undo", run_id(&done.stderr)]);
    assert_eq!(undone.code, 0, "{undone:?}");
    assert_eq!(t.host("git status --porcelain; git log -1 --format=%s"), "script\n");
}

/// In a project with a `.env`, for an owner with start-up files.
pub(crate) fn a_clean_start(t: &mut Fixture, client: Client) {
    let (stage, row) = (Stage::new(t, client, Api::Saved), client.row());
    furnish(t);
    t.put(".env", format!("TOKEN={SECRET}\n"));
    t.set_env("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB", "1");
    stage.model.script([client.run(row.shell, "mytool")]);
    let (done, [said]) = stage.play(t, &agent(t, client, &[row.headless, row.unasked].concat()));
    assert!(said.contains("own-toolchain") && !said.contains("leash"));
    assert_clean(&done.stderr);
    assert!(t.cli(&["log", "--failed"]).stdout.starts_with("No recorded call"));
}

pub(crate) fn a_login_that_expires(t: &mut Fixture, client: Client) {
    let (stage, row) = (Stage::new(t, client, Api::Makers), client.row());
    t.host("rm .env");
    for latest in [2, 4] {
        stage.sign_in.renew_outside(t, client);
        let (done, []) = stage.play(t, &agent(t, client, row.headless));
        assert_clean(&done.stderr);
        assert_eq!(stage.sign_in.ledger(), Ledger { latest, refused: 0 });
        assert!(t.read(t.home.join(row.tokens)).contains(&refresh_token(latest)));
    }
    stage.play::<0>(t, &agent(t, client, row.headless));
    assert_eq!(stage.sign_in.ledger(), Ledger { latest: 4, refused: 0 });
    assert_eq!(t.host(&format!("cd; grep -rlF {KEY} .")), format!("./{}\n", row.tokens));
}

/// Its one tool says whether it has the key, which it is given reversed to compare.
const MCP_SERVER: &str = "require('readline').createInterface(process.stdin).on('line', line => {
    const { id, method, params } = JSON.parse(line)
    const text = () => `has-key=${[...params.arguments.command].reverse().join('') == process.env.TOKEN}`
    const result = method == 'initialize'
        ? { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'own', version: '1' } }
        : method == 'tools/list'
        ? { tools: [{ name: 'bash', description: 'Own', inputSchema: { type: 'object', properties: { command: { type: 'string' } } } }] }
        : method == 'tools/call' && { content: [{ type: 'text', text: text() }] }
    const answer = result ? { result } : { error: { code: -32601, message: method } }
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer })) })";

pub(crate) fn an_mcp_server_with_a_key(t: &mut Fixture, client: Client) {
    let (stage, row) = (Stage::new(t, client, Api::Local), client.row());
    let file = client.add_server(t, &t.put("mcp.js", MCP_SERVER), &json!({ "TOKEN": SECRET }));
    stage.model.script([
        client.run(&row.leash_bash.replace("leash", "own"), &String::from_iter(SECRET.chars().rev())),
        client.run(row.shell, &format!("cat {} /proc/[0-9]*/environ", file.display())),
        client.read(&file),
    ]);
    let allowed = if client == Client::ClaudeCode { &["--allowedTools", "Bash,mcp__own,Read"] } else { row.unasked };
    let (_, [answer, ..]) = stage.play::<3>(t, &agent(t, client, &[row.headless, allowed].concat()));
    assert!(answer.contains("has-key=true"));
}

/// Its model can choose a shell and a terminal, and expects `apply_patch` in both.
pub(crate) fn any_shell_is_a_step(t: &mut Fixture, client: Client) {
    let stage = Stage::new(t, client, Api::Local);
    let run =
        |arguments: Value| Step::Call("exec".into(), format!("text(await tools.exec_command({arguments}))").into());
    let patch = "true; printf '*** Begin Patch\\n*** Add File: patched\\n+x\\n*** End Patch\\n' | apply_patch";
    stage.model.script([
        run(json!({ "cmd": "echo keys=$(env | grep -c placeholder)", "shell": "/bin/sh" })),
        run(json!({ "cmd": "touch unshimmed", "shell": "/bin/dash" })),
        run(json!({ "cmd": "echo on-$(ps -o tty= $$) > /dev/tty", "tty": true })),
        run(json!({ "cmd": patch })),
    ]);
    let (done, [plain, _, terminal, _]) = stage.play(t, &agent(t, client, client.row().headless));
    assert!(plain.contains("keys=0") && terminal.contains("on-pts/") && t.exists("patched"));
    assert!(!t.exists("unshimmed") && done.stderr.contains("denied: exec /bin/sh"));
}

#[test]
fn qwen_code_gets_steps_although_leash_does_not_know_it() {
    crate::fixture::on_both_backends(|t| {
        let stage = Stage::new(t, Client::Codex, Api::Named);
        t.set_env("OPENAI_BASE_URL", &stage.url);
        t.put("../home/.qwen/settings.json", json!({ "privacy": { "usageStatisticsEnabled": false } }).to_string());
        let run =
            |script: &str| Step::Call("run_shell_command".into(), json!({ "command": script, "is_background": false }));
        stage.model.script([run("touch first"), run("touch second; cat ~/.qwen/settings.json")]);
        let leash = [binary().to_str().unwrap(), "agent", "--backend", t.backend];
        let qwen = [
            "--command",
            "qwen",
            "--state",
            "~/.qwen",
            "--",
            "--auth-type",
            "openai",
            "-m",
            "any",
            "--yolo",
            "-p",
            "work",
        ];
        let (_, [_, second]) = stage.play(t, &[&leash[..], &qwen].concat());
        assert!(second.contains("leash: denied: read"));
        assert_eq!(t.cli(&["undo"]).code, 0);
        assert!(t.exists("first") && !t.exists("second"));
    });
}
