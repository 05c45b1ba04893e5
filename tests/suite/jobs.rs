//! Commands that go on between calls.

use serde_json::{Value, json};

use crate::fixture::{Fixture, HOLD_LOCK, Mcp, on_both_backends, text, until};

const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep .02; done";

fn start(mcp: &mut Mcp, command: &str) -> Value {
    let mut started = mcp.data("bash", json!({ "command": command, "background": "true" }));
    assert_eq!(started.get("exit_code"), None);
    started["job_id"].take()
}

#[test]
fn each_look_gives_the_output_since_the_last() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let id = start(&mut mcp, &format!("cat ../outside/file; printf one; {WAIT_FOR_GO}; echo two; exit 6"));
        let mut look = Value::Null;
        until(|| {
            look = mcp.data("job", json!({ "id": id, "wait_secs": 0 }));
            look["stdout"] == "one"
        });
        assert_eq!((look.get("exit_code"), &look["denied"]), (None, &json!(true)));

        t.put("go", "");
        let end = mcp.data("job", json!({ "id": id }));
        assert_eq!((&end["stdout"], &end["exit_code"], &end["job_id"]), (&json!("two\n"), &json!(6), &id));
        let again = mcp.data("job", json!({ "id": id }));
        assert_eq!((&again["stdout"], &again["exit_code"]), (&json!(""), &json!(6)));
    });
}

#[test]
fn a_jobs_flood_is_saved_whole() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let id = start(&mut mcp, &format!("{WAIT_FOR_GO}; seq 100000"));
    t.put("go", "");
    let output = mcp.data("job", json!({ "id": id }))["output_id"].take();
    assert_eq!(mcp.data("read_output", json!({ "id": output, "lines": 1 }))["total_lines"], 100_000);
}

#[test]
fn kill_ends_the_whole_tree_and_the_list_shows_it() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let id = start(&mut mcp, &format!("{HOLD_LOCK}; sleep 60"));
        until(|| t.exists("ready"));
        assert_eq!(mcp.data("job", json!({ "action": "list" }))["jobs"][0].get("exit_code"), None);
        let code = mcp.data("job", json!({ "id": id, "action": "kill" }))["exit_code"].take();
        t.assert_lock_is_released();
        let listed = &mcp.data("job", json!({ "action": "list" }))["jobs"][0];
        assert!(code.as_i64() > Some(128) && listed["exit_code"] == code && listed["job_id"] == id, "{listed}");
    });
}

#[test]
fn a_server_started_by_one_call_is_reachable_from_the_next() {
    on_both_backends(|t| {
        t.put(
            "serve.py",
            "import socket\ns = socket.create_server(('127.0.0.1', 0)); s.settimeout(60)\n\
             open('port', 'w').write(str(s.getsockname()[1]))\ns.accept()[0].send(b'hello')\n",
        );
        let mut mcp = Mcp::start(t, &[]);
        start(&mut mcp, "python3 serve.py");
        until(|| t.exists("port") && !t.read("port").is_empty());
        assert_eq!(mcp.data("bash", json!({ "command": "cat </dev/tcp/127.0.0.1/$(cat port)" }))["stdout"], "hello");
    });
}

#[test]
fn a_command_that_runs_long_comes_back_as_a_job_and_loses_no_output() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[&t.config("mcp.job_after = '300ms'")]);
        let mut look = mcp.data("bash", json!({ "command": format!("echo one; {WAIT_FOR_GO}; echo two") }));
        let mut output = look["stdout"].as_str().unwrap().to_owned();
        assert_eq!(look.get("exit_code"), None);
        t.put("go", "");
        until(|| {
            look = mcp.data("job", json!({ "id": look["job_id"] }));
            output += look["stdout"].as_str().unwrap();
            look["exit_code"] == 0
        });
        assert_eq!(output, "one\ntwo\n");
    });
}

#[test]
fn the_sixty_fifth_command_is_refused_until_one_ends() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let ids: Vec<Value> = (0..64).map(|_| start(&mut mcp, "exec sleep 60")).collect();
    let refused = mcp.call("bash", json!({ "command": "touch ran" }));
    assert!(refused["isError"] == true && text(&refused).contains("64") && !t.exists("ran"), "{refused}");
    mcp.data("job", json!({ "id": ids[0], "action": "kill" }));
    assert_eq!(mcp.data("bash", json!({ "command": "true" }))["exit_code"], 0);
}
