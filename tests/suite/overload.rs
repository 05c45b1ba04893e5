//! A full disk, a client that stops reading, and many calls at once: nothing hangs, is lost or runs unconfined.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use envelope_types::{DenialKind, ToolEnvelope};
use serde_json::{Value, json};

use crate::fixture::{Done, Envelope, Fixture, HOLD_LOCK, Mcp, SECRET, Started, binary, on_both_backends, until};

/// Runs a script whose home, temporary folder and workspace lie on one small disk, with `leash` and `fill` at hand.
fn on_a_small_disk(t: &Fixture, script: &str) -> Vec<Value> {
    let start = r#"mkdir ../disk; mount -t tmpfs -o size=2m disk ../disk; cd ../disk
        mkdir home tmp ws; export HOME=$PWD/home TMPDIR=$PWD/tmp; cd ws
        leash() { "$0" "$1" --json --backend "$BACKEND" "${@:2}" || true; }
        fill() { cat /dev/zero >../ballast 2>/dev/null || true; }"#;
    let mut command = t.program("unshare");
    command.args(["--map-root-user", "--mount", "bash", "-ec", &format!("{start}\n{script}")]).arg(binary());
    let done = Done::of(command.env("BACKEND", t.backend), "");
    assert!(done.code == 0 && !done.stdout.contains(SECRET), "{done:?}");
    done.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_full_disk_costs_the_record_and_the_spill_and_says_so() {
    on_both_backends(|t| {
        let script = r#"leash run -- true; fill; leash run -c 'seq 100000; cat ../../outside/file'
            rm ../ballast; leash run -- true; "$0" log --json"#;
        let answers = on_a_small_disk(t, script);
        let [_, full, after] = [0, 1, 2].map(|at| serde_json::from_value::<ToolEnvelope>(answers[at].clone()).unwrap());
        full.denial(DenialKind::Open, t.outside.join("file"));
        assert!(
            full.out().ends_with("100000\n") && full.stdout_truncated && full.has_note("not recorded"),
            "{full:#?}"
        );
        assert!(full.has_note("No space left"), "{full:#?}");
        assert!(after.exit_code == Some(0) && after.disclosure.is_empty(), "{after:#?}");
        assert_eq!(answers[3..].len(), 2, "the calls before and after are both in history: {answers:?}");
    });
}

#[test]
fn a_disk_that_is_full_from_the_start_runs_nothing_unconfined() {
    on_both_backends(|t| {
        let answer = on_a_small_disk(t, "fill; leash run -c 'cat ../../outside/file'").remove(0);
        let explained = answer["error"]["message"].as_str().is_some_and(|message| message.contains("No space left"));
        assert!(explained || answer["denied"] == true, "{answer}");
    });
}

fn call(id: usize, command: &str) -> Value {
    let params = json!({ "name": "bash", "arguments": { "command": command } });
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
}

/// A server whose output nobody reads, after twenty calls whose results are far more than a pipe holds.
fn stalled(t: &Fixture) -> Started {
    let mut server = Started::spawn(t.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let client = json!({ "name": "suite", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let opening = [
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
    ];
    for message in opening.into_iter().chain((1..=20).map(|id| call(id, "seq 3000"))) {
        writeln!(server.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }
    until(|| t.cli(&["log", "--json", "--limit", "100"]).stdout.lines().count() == 20);
    server
}

#[test]
fn a_client_that_stops_reading_loses_nothing_when_it_reads_again() {
    on_both_backends(|t| {
        let mut server = stalled(t);
        let lines = BufReader::new(server.0.stdout.take().unwrap()).lines().skip(1).take(20);
        let results = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let whole = |answer: &Value| answer["result"]["structuredContent"]["stdout"] == t.host("seq 3000");
        let mut ids: Vec<_> = results.filter(whole).map(|answer| answer["id"].as_u64().unwrap()).collect();
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter(1..=20));
    });
}

#[test]
fn a_client_that_never_reads_again_can_still_end_the_server() {
    on_both_backends(|t| {
        let mut server = stalled(t);
        writeln!(server.0.stdin.as_mut().unwrap(), "{}", call(21, &format!("{HOLD_LOCK}; sleep 60"))).unwrap();
        until(|| t.exists("ready"));
        drop(server.0.stdin.take());
        until(|| server.0.try_wait().unwrap().is_some());
        t.assert_lock_is_released();
    });
}

/// Waits until all 64 are running, and then tries a file of its own outside.
fn one_of_many(t: &Fixture, n: usize) -> String {
    t.put(format!("../outside/{n}"), SECRET);
    format!("touch started{n}; until set -- started*; [ $# = 64 ]; do sleep .5; done; echo {n}; cat ../outside/{n}")
}

#[track_caller]
fn assert_each_has_its_own(t: &Fixture, envelopes: &[ToolEnvelope]) {
    for (n, e) in envelopes.iter().enumerate() {
        e.denial(DenialKind::Open, t.outside.join(n.to_string()));
        assert!(e.out() == format!("{n}\n") && e.denials.len() == 1 && e.disclosure.is_empty(), "{e:#?}");
    }
    assert_eq!(t.cli(&["log", "--json", "--limit", "100"]).stdout.lines().count(), 64);
}

#[test]
fn sixty_four_calls_at_once_each_get_their_own_result_and_record() {
    on_both_backends(|t| {
        // The usual limit on descriptors.
        let server = format!("ulimit -Sn 1024; exec \"$0\" mcp --backend {}", t.backend);
        let job_after = t.config("[mcp]\njob_after = '10m'");
        let mut mcp = Mcp::connect(t.program("bash").args(["-c", &format!("{server} {job_after}")]).arg(binary()));
        let ids: Vec<_> = (0..64).map(|n| mcp.begin("bash", json!({ "command": one_of_many(t, n) }))).collect();
        let results = ids.into_iter().map(|id| mcp.wait(id)["result"]["structuredContent"].take());
        assert_each_has_its_own(t, &results.map(|data| serde_json::from_value(data).unwrap()).collect::<Vec<_>>());
    });
}

#[test]
fn sixty_four_processes_at_once_each_get_their_own_result_and_record() {
    on_both_backends(|t| {
        let t = &*t;
        let envelopes: Vec<_> = std::thread::scope(|scope| {
            let runs: Vec<_> =
                (0..64).map(|n| scope.spawn(move || t.run(&one_of_many(t, n), &["--timeout=2m"]))).collect();
            runs.into_iter().map(|run| run.join().unwrap()).collect()
        });
        assert_each_has_its_own(t, &envelopes);
    });
}
