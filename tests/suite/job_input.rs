//! A job's terminal and input, and waiting for a pattern.

use serde_json::{Value, json};

use crate::fixture::{Fixture, Mcp, on_both_backends};

fn start(mcp: &mut Mcp, command: &str, tty: bool) -> Value {
    let mut started = mcp.data("bash", json!({ "command": command, "background": true, "tty": tty }));
    assert!(started["running"] == true && started["advice"][0].as_str().unwrap().contains("still running"));
    started["job_id"].take()
}

/// Sends the input, if there is any, and gives the output up to a match.
#[track_caller]
fn expect(mcp: &mut Mcp, job: &Value, input: &str, until: &str) -> String {
    let data = mcp.data("job", json!({ "id": job, "input": input, "until": until }));
    assert_eq!(data["matched"], true, "{data}");
    data["stdout"].as_str().unwrap().into()
}

#[test]
fn a_shell_on_a_terminal_has_job_control() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let job = start(&mut mcp, "PS1='ready> ' exec env --default-signal bash --norc", true);
        expect(&mut mcp, &job, "", "ready> $");
        let shown =
            expect(&mut mcp, &job, "stty size >/dev/tty; echo x$((1+1)) >$(tty); cat ../outside/file\n", "denied");
        assert!(shown.contains("\n50 200\nx2\n"), "{shown:?}");
        expect(&mut mcp, &job, "sh -c 'echo up$((1+1)); exec sleep 60'\n", "^up2$");
        expect(&mut mcp, &job, "\u{3}", "ready> $");
        let data = mcp.data("job", json!({ "id": job, "action": "send", "eof": true, "wait_secs": 30 }));
        assert_eq!((&data["exit_code"], data["denials"].as_array().unwrap().len()), (&json!(130), 1), "{data}");
    });
}

#[test]
#[ignore = "needs python3"]
fn a_repl_answers() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let job = start(&mut mcp, "python3 -q", true);
        expect(&mut mcp, &job, "", ">>> ");
        expect(&mut mcp, &job, "print(6 * 7)\n", "^42$");
        assert_eq!(mcp.data("job", json!({ "id": job, "input": "exit(3)\n", "wait_secs": 30 }))["exit_code"], 3);
    });
}

#[test]
fn git_stages_the_hunks_that_are_chosen() {
    on_both_backends(|t| {
        t.host("git init -q; seq 30 >f; git add f; git commit -qm one; sed -i '1s/.*/first/;30s/.*/last/' f");
        let mut mcp = Mcp::start(t, &[]);
        let job = start(&mut mcp, "git add -p", true);
        assert!(expect(&mut mcp, &job, "", r"Stage this hunk.*\? ").contains("+first\n"));
        expect(&mut mcp, &job, "n\n", r"\+last\n.*Stage this hunk");
        assert_eq!(mcp.data("job", json!({ "id": job, "input": "y\n", "wait_secs": 30 }))["exit_code"], 0);
        assert_eq!(t.host("git show :f | sed -n '1p;$p'"), "1\nlast\n");
    });
}

#[test]
fn a_pipe_takes_input_until_its_end() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let job = start(&mut mcp, "wc -c; sleep 60", false);
        let more = json!({ "id": job, "action": "send", "input": "é".repeat(500_000), "wait_secs": 0 });
        mcp.data("job", more.clone());
        assert_eq!(
            mcp.data("job", json!({ "id": job, "input": "x", "eof": true, "until": r"\d\n" }))["stdout"],
            "1000001\n"
        );
        assert_eq!(mcp.call("job", more)["isError"], true);
    });
}

#[test]
fn a_terminal_takes_whole_lines_or_nothing() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let data = mcp.data("bash", json!({ "command": "test -t 0 && wc -c >count", "tty": true, "stdin": "a\nb" }));
    assert_eq!((&data["exit_code"], t.read("count").trim()), (&json!(0), "3"));
    let job = start(&mut mcp, "cat", true);
    for wrong in [json!({ "input": "x".repeat(5000) }), json!({ "until": "(" }), json!({ "action": "send" })] {
        let mut arguments = wrong;
        arguments["id"] = job.clone();
        assert_eq!(mcp.call("job", arguments)["structuredContent"]["error"]["code"], "invalid_input");
    }
}

#[test]
fn a_wait_finds_a_line_that_the_cap_leaves_out_and_finds_it_once() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let job =
            start(&mut mcp, r"seq 20000; printf 'listening \e[1mon\e[0m 1\n'; seq 20000; touch done; read", false);
        crate::fixture::until(|| t.exists("done"));
        assert!(!expect(&mut mcp, &job, "", "^listening on").contains("listening"));
        let data = mcp.data("job", json!({ "id": job, "until": "listening", "input": "\n" }));
        assert_eq!((&data["matched"], &data["exit_code"]), (&json!(false), &json!(0)));
    });
}

#[test]
fn progress_carries_the_latest_output() {
    let command = r#"echo one; printf "\e[32m10%%\r55%%"; until [ -e go ]; do sleep .02; done"#;
    for (tool, arguments) in [("bash", json!({ "command": command })), ("verify", json!({}))] {
        let t = Fixture::new();
        let mut mcp = Mcp::start(&t, &[&t.config(&format!("verify.commands = '{command}'"))]);
        let id =
            mcp.send("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": 7 } }));
        mcp.receive(|message| message["params"]["message"].as_str().is_some_and(|text| text.starts_with("55% (")));
        t.put("go", "");
        assert_eq!(mcp.wait(id)["result"]["structuredContent"]["exit_code"], 0);
    }
}
