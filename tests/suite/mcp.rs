//! The MCP server, down to what is on the wire.

use serde_json::{Value, json};

use crate::fixture::{Done, Fixture, HOLD_LOCK, Mcp, SECRET, on_both_backends, text, until};

#[test]
fn input_schemas_are_flat_and_small_and_every_tool_is_described() {
    let t = Fixture::new();
    let tools = Mcp::start(&t, &[]).tools();
    assert!(["bash", "job", "read_output", "verify"].iter().all(|name| tools.iter().any(|tool| tool["name"] == *name)));
    for tool in tools {
        let schema = tool["inputSchema"].to_string();
        for word in ["$ref", "$defs", "anyOf", "oneOf", "allOf", "null", "format"] {
            assert!(!schema.contains(&format!("\"{word}\"")), "{word} in {schema}");
        }
        assert!(schema.len() < 4000 && tool["inputSchema"]["properties"].is_object(), "{tool}");
        assert!(tool["title"].is_string() && tool["annotations"]["readOnlyHint"].is_boolean(), "{tool}");
        assert_eq!(tool["outputSchema"]["type"], "object", "{tool}");
    }
}

#[test]
fn every_tools_errors_satisfy_its_output_schema() {
    let t = Fixture::new();
    for flags in [&[][..], &["--workspace=gone"], &["--timeout=x"]] {
        let mut mcp = Mcp::start(&t, flags);
        for tool in mcp.tools() {
            let result = mcp.call(tool["name"].as_str().unwrap(), json!({ "wrong": 1 }));
            let data = &result["structuredContent"];
            assert!(result["isError"] == true && data["error"]["code"].is_string(), "{result}");
            assert!(jsonschema::is_valid(&tool["outputSchema"], data), "{data} does not fit {tool}");
        }
    }
}

#[test]
fn with_bad_arguments_it_starts_runs_nothing_and_names_them() {
    let t = Fixture::new();
    for (flag, named) in [("--timeout=x", "--timeout"), ("--hdie=x", "--hdie")] {
        let mut mcp = Mcp::start(&t, &[flag]);
        let result = mcp.call("bash", json!({ "command": "touch ran" }));
        assert!(result["isError"] == true && text(&result).contains(named) && !t.exists("ran"), "{result}");
        assert!(mcp.hello["instructions"].to_string().contains(named));
        drop(mcp.server.0.stdin.take());
        assert_eq!(mcp.server.0.wait().unwrap().code(), Some(125));
    }
}

#[test]
fn text_and_structure_each_tell_the_whole_result() {
    on_both_backends(|t| {
        let command = "echo marker; echo oops >&2; seq 99999; { : >../outside/new; } 2>/dev/null; exit 42";
        let result = Mcp::start(t, &[]).call("bash", json!({ "command": command, "timeout_secs": "60", "cwd": null }));
        let data = &result["structuredContent"];
        assert_eq!((&result["isError"], &data["exit_code"]), (&json!(false), &json!(42)));
        let facts = [&data["output_id"], &data["denials"][0]["target"], &data["denials"][0]["remedy"]];
        for fact in facts.map(|fact| fact.as_str().unwrap()).into_iter().chain(["marker", "oops", "exit_code=42"]) {
            assert!(text(&result).contains(fact), "{fact} is not in {}", text(&result));
        }
    });
}

#[test]
fn the_instructions_tell_the_grant() {
    let t = Fixture::new();
    let instructions = Mcp::start(&t, &["--read", "../outside"]).hello["instructions"].to_string();
    assert!([&t.ws, &t.outside].iter().all(|path| instructions.contains(path.to_str().unwrap())), "{instructions}");
}

#[test]
fn calls_run_side_by_side_with_their_own_denials() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        // Each waits for all the others, so they can only end together.
        let command = |n| format!("touch {n}; until [ $(ls | wc -l) = 6 ]; do sleep .05; done; : >../outside/{n}");
        let calls: Vec<u64> = (0..6).map(|n| mcp.begin("bash", json!({ "command": command(n) }))).collect();
        for (n, id) in calls.into_iter().enumerate() {
            let denials = &mcp.wait(id)["result"]["structuredContent"]["denials"];
            assert_eq!((&denials[0]["target"], &denials[1]), (&json!(t.outside.join(n.to_string())), &Value::Null));
        }
    });
}

#[test]
fn with_a_broken_config_it_starts_runs_nothing_and_recovers() {
    let t = Fixture::new();
    t.put("leash.toml", "[fs]\nhdie = 'x'");
    let mut mcp = Mcp::start(&t, &[]);
    let result = mcp.call("bash", json!({ "command": "touch ran" }));
    assert!(result["isError"] == true && text(&result).contains("leash.toml:2") && !t.exists("ran"), "{result}");
    assert!(mcp.hello["instructions"].to_string().contains("hdie") && !mcp.tools().is_empty());
    t.put("leash.toml", "[fs]\nhide = 'x'");
    assert_eq!(mcp.data("bash", json!({ "command": "true" }))["exit_code"], 0);
}

#[test]
fn started_in_the_root_with_a_bare_environment_it_explains_itself() {
    on_both_backends(|t| {
        let mut command = t.command(&["mcp", "--env", "WANTED"]);
        command.current_dir("/").env_clear().env("TMPDIR", &t.env["TMPDIR"]);
        let result = Mcp::connect(&mut command).call("bash", json!({ "command": "echo $((6 * 7))" }));
        assert!(["42", "no workspace", "WANTED"].iter().all(|fact| text(&result).contains(fact)), "{result}");
    });
}

#[test]
fn a_missing_workspace_is_explained_in_results() {
    let t = Fixture::new();
    let result = Mcp::start(&t, &["--workspace", "gone"]).call("bash", json!({ "command": "true" }));
    assert!(result["isError"] == true && text(&result).contains("gone"), "{result}");
}

#[test]
fn a_command_cannot_move_the_workspace_away_from_its_config() {
    let t = Fixture::new();
    t.put("leash.toml", "fs.hide = 'sub/key'");
    t.put("sub/key", SECRET);
    let mut mcp = Mcp::connect(t.command(&["mcp"]).current_dir(t.ws.join("sub")));
    mcp.call("bash", json!({ "command": "mkdir sub/.git" }));
    assert!(!text(&mcp.call("bash", json!({ "command": "cat key sub/key" }))).contains(SECRET));
}

#[test]
fn a_long_call_reports_progress() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let arguments = json!({ "command": "until [ -e go ]; do sleep .05; done" });
    let id =
        mcp.send("tools/call", json!({ "name": "bash", "arguments": arguments, "_meta": { "progressToken": "p" } }));
    assert_eq!(mcp.receive(|message| message["method"] == "notifications/progress")["params"]["progressToken"], "p");
    t.put("go", "");
    assert_eq!(mcp.wait(id)["result"]["structuredContent"]["exit_code"], 0);
}

#[test]
fn cancellation_ends_the_process_tree() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let id = mcp.begin("bash", json!({ "command": format!("{HOLD_LOCK}; sleep 60") }));
        until(|| t.exists("ready"));
        mcp.notify("notifications/cancelled", json!({ "requestId": id }));
        t.assert_lock_is_released();
        assert_eq!(mcp.data("bash", json!({ "command": "true" }))["exit_code"], 0);
    });
}

#[test]
fn closed_input_ends_the_server_its_calls_and_its_jobs() {
    for background in [false, true] {
        on_both_backends(|t| {
            let mut mcp = Mcp::start(t, &[]);
            mcp.begin("bash", json!({ "command": format!("{HOLD_LOCK}; sleep 100"), "background": background }));
            until(|| t.exists("ready"));
            drop(mcp.server.0.stdin.take());
            t.assert_lock_is_released();
            assert!(mcp.server.0.wait().unwrap().success());
        });
    }
}

#[test]
fn input_that_closes_before_the_handshake_is_no_failure() {
    let done = Done::of(&mut Fixture::new().command(&["mcp"]), "");
    assert_eq!((done.code, &*done.stdout, &*done.stderr), (0, "", ""));
}

#[test]
fn bad_lines_are_answered_and_the_server_goes_on() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    for line in
        ["not json", "", "[1]", r#"{"jsonrpc":"2.0","method":"notifications/unheard-of"}"#, r#"{"id":"x","method":7}"#]
    {
        mcp.write_line(line);
    }
    assert_eq!(mcp.receive(|message| message["id"] == "x")["error"]["code"], -32600);
    mcp.receive(|message| message["error"]["code"] == -32700);

    assert_eq!(mcp.data("job", Value::Null)["jobs"], json!([]));

    let huge = mcp.begin("bash", json!({ "command": "touch ran", "stdin": "x".repeat(17 << 20) }));
    assert!(mcp.wait(huge)["error"]["message"].as_str().unwrap().contains("16 MiB") && !t.exists("ran"));
    assert_eq!(mcp.data("bash", json!({ "command": "echo on" }))["stdout"], "on\n");
}

/// `LEASH_SOAK_CALLS=10000` makes it the full run.
#[test]
fn many_calls_leave_the_server_as_it_was() {
    let calls = std::env::var("LEASH_SOAK_CALLS").map_or(300, |calls| calls.parse().unwrap());
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[]);
        let pid = mcp.server.0.id();
        let mut work = |calls: usize| {
            for n in 0..calls {
                let command = if n % 10 == 0 { "cat ../outside/file; seq 5000" } else { "true" };
                assert_eq!(mcp.data("bash", json!({ "command": command }))["exit_code"], 0);
            }
        };
        let count = |folder| std::fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().count();
        let memory_kib =
            || t.host(&format!("awk '/RssAnon/ {{ print $2 }}' /proc/{pid}/status")).trim().parse::<u32>().unwrap();

        work(100);
        let before = (count("fd"), count("task"), memory_kib());
        work(calls - 100);
        until(|| count("fd") <= before.0 && count("task") <= before.1);
        eprintln!("descriptors, threads and KiB: {before:?}, then {:?}", (count("fd"), count("task"), memory_kib()));
        assert!(memory_kib() < before.2 + 4096);
        // The last keepers are reaped by a later call.
        assert!(t.host(&format!("cat /proc/{pid}/task/*/children")).split_whitespace().count() < 10);
    });
}

#[test]
fn what_the_host_changes_between_two_calls_holds_for_the_second() {
    on_both_backends(|t| {
        t.host("git init -q; mkdir tools; echo : >tools/pre-commit");
        let mut mcp = Mcp::start(t, &["--read", t.home.to_str().unwrap()]);
        let script = json!({ "command": "cat ~/.aws/credentials deep/.env; echo : >>tools/pre-commit" });
        assert_eq!(mcp.data("bash", script.clone())["exit_code"], 0);
        t.put(t.home.join(".aws/credentials"), SECRET);
        t.put("deep/.env", SECRET);
        t.host("git config core.hooksPath tools");
        let after = mcp.data("bash", script);
        assert!(!after.to_string().contains(SECRET) && t.read("tools/pre-commit") == ":\n:\n", "{after}");
        assert_eq!(after["exit_code"], 1, "{after}");
    });
}
