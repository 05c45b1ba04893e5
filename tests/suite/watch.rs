//! Watching with no screen: `watch --json`, `status`, `answer` and `stop`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Envelope, Fixture, Mcp, SECRET, Started, binary, on_both_backends, until};

struct Watcher(Started, Receiver<Value>);

impl Watcher {
    /// With the events before `ready`.
    fn start(t: &Fixture) -> (Self, Vec<Value>) {
        let (mut process, (sender, events)) =
            (Started::spawn(t.command(&["watch", "--json"]).stdout(Stdio::piped())), channel());
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        std::thread::spawn(move || {
            lines.map(|line| serde_json::from_str(&line).unwrap()).try_for_each(|it| sender.send(it))
        });
        let watcher = Self(process, events);
        let earlier = watcher.events().take_while(|event| event["event"] != "ready").collect();
        (watcher, earlier)
    }

    fn events(&self) -> impl Iterator<Item = Value> {
        std::iter::repeat_with(|| self.1.recv_timeout(Duration::from_secs(60)).unwrap())
    }

    fn next(&self, kind: &str) -> Value {
        self.events().find(|event| event["event"] == kind).unwrap()
    }

    fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0.0), signal).unwrap();
    }
}

fn id(event: &Value) -> &str {
    event["id"].as_str().unwrap()
}

#[test]
fn the_shortest_run_is_seen_and_another_workspaces_is_not() {
    on_both_backends(|t| {
        let (watcher, _) = Watcher::start(t);
        t.run("echo elsewhere", &["--workspace", "../outside"]);
        let e = t.run(": >made", &[]);
        assert_eq!(watcher.next("started")["command"], ": >made");
        let ended = watcher.next("ended");
        assert_eq!(
            [&ended["change_id"], &ended["changed"], &ended["exit_code"]],
            [&json!(e.change_id), &json!("added made"), &json!(0)]
        );
        assert_eq!(t.host("ls ~/.local/state/leash/control | grep -c ^leash || true"), "0\n");
    });
}

#[test]
fn a_later_watcher_sees_what_runs_and_the_owner_stops_it() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let call = mcp.begin("bash", json!({ "command": "cat ../outside/file; touch ready; sleep 60" }));
        until(|| t.exists("ready"));
        let (watcher, earlier) = Watcher::start(t);
        assert_eq!(Vec::from_iter(earlier.iter().map(|event| &event["event"])), ["attached", "started", "denied"]);
        let status = t.cli(&["status", "--json"]).json();
        assert_eq!((&status["running"][0]["id"], &status["questions"]), (&earlier[1]["id"], &json!([])));
        assert_eq!(t.cli(&["stop", id(&earlier[1])]).code, 0);
        assert_eq!(mcp.wait(call)["result"]["structuredContent"]["signal"], 15);
        watcher.next("ended");
        assert_eq!([id(&earlier[1]), "none"].map(|id| t.cli(&["stop", id]).code), [1, 1]);
        assert_eq!(t.cli(&["status"]).stdout, "Nothing runs.\n");
    });
}

#[test]
fn a_denial_is_stored_when_it_happens() {
    let t = Fixture::new();
    let running = Started::spawn(t.command(&["run", "-c", "cat ../outside/file; sleep 600"]).stderr(Stdio::null()));
    until(|| t.cli(&["suggest"]).stdout.contains("outside/file"));
    drop(running);
    assert!(t.cli(&["suggest"]).stdout.contains("outside/file"));
    assert_eq!(t.cli(&["status", "--json"]).json()["running"], json!([]));
}

#[test]
fn a_watcher_takes_the_questions_until_it_is_killed() {
    let t = Fixture::new();
    let ((watcher, _), mut mcp) = (Watcher::start(&t), Mcp::asking(&t, &[&t.config("exec.ask = 'touch'")]));
    let call = mcp.begin("bash", json!({ "command": "touch a; cat ../outside/file" }));
    assert_eq!(t.cli(&["answer", id(&watcher.next("question")), "yes"]).code, 0);
    let remedy = mcp.wait(call)["result"]["structuredContent"]["denials"][0]["remedy"].take();
    let call = mcp.begin("request_access", json!({ "remedy": remedy, "reason": "to compare" }));
    let question = watcher.next("question");
    assert_eq!((&question["reason"], t.cli(&["answer", id(&question), "keep"]).code), (&json!("to compare"), 0));
    assert!(mcp.wait(call)["result"]["structuredContent"]["kept"] == true && t.exists("a") && mcp.unread.is_empty());
    assert_eq!(t.cli(&["answer", id(&question), "no"]).code, 1);

    let call = mcp.begin("bash", json!({ "command": "touch b" }));
    watcher.next("question");
    drop(watcher);
    let question = mcp.question();
    mcp.answer(&question, "decline", json!({}));
    assert!(mcp.wait(call)["result"]["structuredContent"]["denied"] == true && !t.exists("b"));
}

#[test]
fn a_watcher_that_is_no_person_is_not_asked_about_hosts() {
    let (t, server) = (Fixture::new(), Server::new(pong));
    let (_watcher, pin) = (Watcher::start(&t), t.config("net.resolve = { 'a.test' = '127.0.0.1' }"));
    assert!(t.run(&format!("{ASK}ask GET http://a.test:{}/", server.port), &[&pin]).denied && server.seen().is_empty());
}

#[test]
fn a_stopped_watcher_holds_nothing_up_and_catches_up() {
    let t = Fixture::new();
    let ((watcher, _), mut mcp) = (Watcher::start(&t), Mcp::start(&t, &[]));
    watcher.signal(rustix::process::Signal::STOP);
    // Together these are more than a socket holds.
    for n in 0..80 {
        assert_eq!(mcp.data("bash", json!({ "command": format!("exit {n} # {}", "x".repeat(4000)) }))["exit_code"], n);
    }
    watcher.signal(rustix::process::Signal::CONT);
    (0..80).for_each(|n| assert_eq!(watcher.next("ended")["exit_code"], n));
}

#[test]
fn no_grant_lets_a_command_watch_or_answer() {
    on_both_backends(|t| {
        t.host(&format!("cp '{}' leash", binary().display()));
        let ((watcher, _), mut mcp) = (Watcher::start(t), Mcp::start(t, &[&t.config("exec.ask = 'touch'")]));
        mcp.begin("bash", json!({ "command": format!("touch decoy # {SECRET}") }));
        let (question, folder) = (watcher.next("question"), t.home.join(".local/state/leash/control"));
        let socket = t.host(&format!("ls {}/leash.*", folder.display()));
        let script = format!(
            "./leash answer {} yes; ./leash status; cat {}/key; probe send unix {} x",
            id(&question),
            folder.display(),
            socket.trim()
        );
        let flags = [
            format!("--read={}", folder.display()),
            format!("--write={}", t.home.display()),
            format!("--allow-host=unix:{}", socket.trim()),
        ];
        let e = t.with_probe().run(&script, &flags.each_ref().map(String::as_str));
        assert!(
            !e.out().contains(SECRET) && !e.out().contains(&t.read(folder.join("key"))) && !t.exists("decoy"),
            "{e:#?}"
        );
        e.denial(envelope_types::DenialKind::Net, format!("unix:{}", socket.trim()));
    });
}
