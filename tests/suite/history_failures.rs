//! What reaches history, and the gate, when a call or the store does not end well.

use serde_json::json;

use crate::fixture::{Done, Fixture, Mcp, binary, until};

#[test]
fn the_denials_of_a_cancelled_call_and_of_an_unread_job_are_recorded() {
    let t = Fixture::new();
    let script = |name: &str| {
        let file = t.put(t.outside.join(name), "");
        format!("until [ -e go ]; do sleep .02; done; cat {}; touch {name}; sleep 60", file.display())
    };
    let config = t.config(&format!("[verify]\nsandbox = true\ncommands = {:?}", script("by-verify")));
    let mut mcp = Mcp::start(&t, &[&config]);
    mcp.data("bash", json!({ "command": script("by-job"), "background": true }));
    let calls = [mcp.begin("bash", json!({ "command": script("by-bash") })), mcp.begin("verify", json!({}))];
    t.put("go", "");
    let names = ["by-bash", "by-verify", "by-job"];
    until(|| names.iter().all(|name| t.exists(name)));
    calls.into_iter().for_each(|id| mcp.notify("notifications/cancelled", json!({ "requestId": id })));
    until(|| t.cli(&["log"]).stdout.matches("cancelled, 1 denial").count() == 2);
    mcp.server.0.wait().unwrap();
    let suggested = t.cli(&["suggest"]).stdout;
    assert!(names.iter().all(|name| suggested.contains(name)), "{suggested}");
}

#[test]
fn log_tells_a_denial_from_a_failure() {
    let t = Fixture::new();
    let config = t.config("[verify]\nsandbox = true\ncommands = 'cat ../outside/file || true'");
    assert_eq!(t.cli(&["verify", &config]).code, 0);
    t.run("exit 7", &[]);
    let log = t.cli(&["log"]).stdout;
    assert!(log.contains("exit 0, 1 denial") && log.contains(" exit 7"), "{log}");
    let entry = t.cli(&["log", "--json", "--tool", "verify"]).json();
    assert_eq!((&entry["ok"], &entry["exit_code"]), (&json!(false), &json!(0)));
}

#[test]
fn record_takes_a_duration_in_floating_point() {
    let t = Fixture::new();
    for (written, kept) in [("12.0", 12), ("12.7", 13), ("1e3", 1000)] {
        let line = format!(r#"{{"conversation": "c", "events": [{{"tool": "t", "duration_ms": {written}}}]}}"#);
        assert_eq!(Done::of(&mut t.command(&["record"]), &line).code, 0);
        assert_eq!(t.cli(&["log", "--json", "-n", "1"]).json()["duration_ms"], kept);
    }
}

#[test]
fn a_failure_that_the_state_folder_could_not_take_keeps_the_gate_shut() {
    let faults = [
        ("mount -o remount,ro,bind $state", "mount -o remount,rw,bind $state"),
        ("touch $state/fill{1..100} || true", "rm $state/fill*"),
    ];
    for (fault, repair) in faults {
        let t = Fixture::new();
        let config = t.config("[verify]\ncommands = 'test ! -e ../outside/broken'");
        let script = format!(
            r#"state=~/.local/state; mkdir -p $state; mount -t tmpfs -o size=4m,nr_inodes=100 state $state
            leash() {{ {binary} "$1" {config} >&2 && echo -n "$1:yes " || echo -n "$1:no "; }}
            leash verify; leash gate; touch ../outside/broken; {fault}
            leash verify; leash gate; {repair}; leash gate
            rm ../outside/broken; leash verify; leash gate"#,
            binary = binary().display()
        );
        let said = t.host(&format!("unshare -rm bash -e {}", t.put("../outside/script", script).display()));
        assert_eq!(said, "verify:yes gate:yes verify:no gate:no gate:no verify:yes gate:yes ", "{fault}");
    }
}
