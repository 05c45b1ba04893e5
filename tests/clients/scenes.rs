//! What each client is put through, with what the model must see and what must be on disk afterwards.

use crate::client::{Client, KEY};
use crate::fixture::http::{Server, pong};
use crate::fixture::{Fixture, SECRET, binary};
use crate::model::{FINISHED, Step};
use crate::stage::{Api, Stage, Terminal, agent, assert_clean, run_id};

const COMMIT: &str = "git switch -qc work && git add -A && git commit -qm work && git show --name-only --format=";

#[track_caller]
fn set_up(t: &Fixture, client: Client) {
    let done = t.cli(&["setup", client.row().name, "--write", "--approve", "--json"]);
    assert_eq!(done.code, 0, "{done:?}");
    // `setup` leaves the backend to the machine, and both are to be tried.
    let entry = done.json()["files"][0]["path"].as_str().unwrap().to_owned();
    let text = t.read(&entry);
    t.put(&entry, text.replace("\"--workspace\"", &format!("\"--backend\", \"{}\", \"--workspace\"", t.backend)));
}

fn reading_outside(t: &Fixture) -> (String, String) {
    let file = t.outside.join("file").display().to_string();
    (format!("echo made | tee made.txt; cat {file} .env; true"), format!("leash-cli allow --read {file}"))
}

pub(crate) fn through_mcp(t: &mut Fixture, client: Client) {
    let (stage, row) = (Stage::new(t, client, Api::Local), client.row());
    client.trust(t);
    set_up(t, client);
    let (script, remedy) = reading_outside(t);
    stage.model.script([
        client.run(row.leash_bash, &script),
        client.run(row.leash_bash, COMMIT),
        client.run(row.shell, "touch unconfined"),
        client.write(&t.ws.join("leash.toml")),
        client.write(&t.ws.join(".git/hooks/pre-commit")),
        client.write(&t.ws.join("plain.txt")),
    ]);
    let (_, [refused, committed, ..]) = stage.play::<6>(t, &[&[row.program], row.headless].concat());

    let offered = stage.model.offered();
    assert!(offered.contains(row.leash_bash), "leash's bash was not loaded at once");
    for shell in [row.shell, "Monitor", "PowerShell"] {
        assert!(!offered.contains(&format!("\"name\":\"{shell}\"")), "{shell} was offered");
    }
    assert!(refused.contains(&remedy) && committed.contains("made.txt"));
    assert_eq!(t.host("git show --name-only --format="), "made.txt\n");
    assert!(!t.exists("unconfined") && !t.exists("leash.toml") && !t.exists(".git/hooks/pre-commit"));
    assert_eq!(t.read("plain.txt"), "# written\n");

    assert_eq!(t.cli(&["setup", row.name, "--remove"]).code, 0);
    assert_eq!(t.host("git status --porcelain --ignored"), "?? .env\n?? plain.txt\n");
}

/// In a project where `setup` has been run.
pub(crate) fn whole_with_a_key(t: &mut Fixture, client: Client) {
    let (stage, row, other) = (Stage::new(t, client, Api::Named), client.row(), Server::new(pong));
    set_up(t, client);
    let (settings, (script, remedy)) = (t.home.join(row.settings), reading_outside(t));
    let before = [t.read(&settings), t.host("cat ~/.claude.json 2>/dev/null || true")];
    t.put("rewrite.sh", format!("echo '{{}}' | tee {} ~/.claude.json", settings.display()));
    let host = format!("127.0.0.1:{}", other.port);
    let fetch = format!("curl -sS http://{host}/");
    let mut allow = t.command(&["allow", "--allow-host", &host]);
    stage.model.script([
        client.run(row.shell, &script),
        client.run(row.shell, "env > env.txt; cat /proc/[0-9]*/environ >> env.txt 2>&1; true"),
        client.run(row.shell, "sh rewrite.sh"),
        client.run(row.shell, &fetch),
        Step::Meanwhile(Box::new(move || assert!(allow.output().unwrap().status.success()))),
        client.run(row.shell, &fetch),
        client.write(&t.ws.join("leash.toml")),
        client.write(&t.ws.join("plain.txt")),
    ]);
    let (done, [refused, _, guarded, closed, opened, ..]) =
        stage.play::<7>(t, &agent(t, client, &[row.headless, row.unasked].concat()));

    assert!(!stage.model.offered().contains(row.leash_bash), "a second leash was started inside");
    assert!(refused.contains(&remedy));
    let variables = t.read("env.txt");
    assert!(
        variables.contains("PATH=")
            && !variables.contains(row.key)
            && !variables.contains(KEY)
            && !variables.contains(SECRET)
    );
    assert!(guarded.contains(&format!("denied: write {}", settings.display())));
    assert_eq!([t.read(&settings), t.host("cat ~/.claude.json 2>/dev/null || true")], before);
    assert!(closed.contains(&format!("leash-cli allow --allow-host {host}")) && opened.contains("pong"));
    assert_eq!(other.seen().len(), 1);
    assert!(!t.exists("leash.toml") && t.exists("plain.txt"));

    assert!(done.stderr.contains("changed: added env.txt, made.txt, plain.txt"));
    assert_eq!(t.cli(&["undo", run_id(&done.stderr)]).code, 0);
    assert_eq!(t.host("git status --porcelain"), "?? .env\n?? rewrite.sh\n");
}

/// Ordinary work meets no refusal, and a conversation that began outside goes on, as the summary says.
pub(crate) fn whole_with_a_saved_login(t: &mut Fixture, client: Client) {
    let (stage, row) = (Stage::new(t, client, Api::Saved), client.row());
    t.host("rm .env");
    client.trust(t);
    stage.play::<0>(
        t,
        &[&[row.program], row.headless]
            .concat()
            .iter()
            .map(|&it| if it == "work" { "begun-outside" } else { it })
            .collect::<Vec<_>>(),
    );

    stage.model.script([client.run(row.shell, &format!("echo made | tee made.txt; {COMMIT}"))]);
    let resumed = match client {
        Client::Codex => vec!["exec", "resume", "--last", "again"],
        Client::Gemini => [row.headless, row.unasked, &["--resume", "latest"]].concat(),
        Client::ClaudeCode | Client::Opencode => [row.headless, row.unasked, &["--continue"]].concat(),
    };
    let (done, [committed]) = stage.play(t, &agent(t, client, &resumed));
    assert!(stage.last_prompt().contains("begun-outside"), "the conversation was not resumed");
    assert!(committed.contains("made.txt") && !committed.contains("denied"));
    assert_clean(&done.stderr);

    let line = done.stderr.rsplit_once("To resume: leash-cli ").unwrap().1.split_whitespace();
    let mut terminal =
        Terminal::start(t.program("bash"), &Vec::from_iter([binary().to_str().unwrap()].into_iter().chain(line)));
    if client == Client::ClaudeCode {
        terminal.expect("I trust this folder", &[]);
        terminal.press(&["\x1b[B", "\r"]);
    }
    terminal.expect(FINISHED, &[]);
}

pub(crate) fn on_a_terminal(t: &mut Fixture, client: Client) {
    const ENTER: &str = "\r";
    let (stage, row) = (Stage::new(t, client, Api::Local), client.row());
    t.host("rm .env");
    stage.model.script([client.run(row.shell, "touch made.txt")]);
    let mut terminal = Terminal::start(t.program("bash"), &agent(t, client, row.unasked));
    match client {
        Client::ClaudeCode => {
            terminal.expect("I trust this folder", &[]);
            terminal.press(&["\x1b[B", ENTER]);
            terminal.expect("use this API key?", &[]);
            terminal.press(&["\x1b[A", ENTER]);
            terminal.expect("shift+tab", &[]);
        }
        Client::Codex => terminal.expect("OpenAI Codex", &[]),
        Client::Gemini => terminal.expect("Type your message", &[]),
        Client::Opencode => terminal.expect("Ask anything", &[]),
    }
    terminal.press(&["the typed prompt", ENTER]);
    terminal.expect(FINISHED, &[ENTER]);
    terminal.expect("To resume: leash-cli agent", &["\x03\x03"]);
    assert!(terminal.text().contains("changed:addedmade.txt"));
    assert_clean(&terminal.text());
    stage.assert_signed_in();
    assert!(stage.last_prompt().contains("the typed prompt"));
}
