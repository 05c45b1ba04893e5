//! `bash`, spilled output and `read_output`, through `leash-cli call`.

use envelope_types::ToolResult;
use serde_json::{Value, json};

use crate::fixture::{Fixture, SECRET, on_both_backends};

fn data(result: &ToolResult) -> &Value {
    result.data.as_ref().unwrap()
}

#[test]
fn bash_gives_its_streams_its_envelope_and_the_baggage() {
    on_both_backends(|t| {
        t.put("sub/name", "x");
        let arguments =
            json!({ "command": "cat name -; echo $A >&2; exit 4", "cwd": "sub", "stdin": "y", "env": { "A": 1 } });
        let result = t.call("bash", arguments, &["--baggage", "trace=a=b"]);
        assert_eq!((result.code, &*result.stdout, &*result.stderr), (4, "xy", "1\n"));
        assert_eq!((&data(&result)["exit_code"], &*result.baggage["trace"]), (&json!(4), "a=b"));
    });
}

#[test]
fn a_script_may_be_longer_than_an_argument_and_keeps_its_input() {
    on_both_backends(|t| {
        let command = format!("wc -c <<'END'\n{}\nEND\nwc -c", "é".repeat(1_500_000));
        assert_eq!(
            t.call("bash", json!({ "command": command, "stdin": "x".repeat(300_000) }), &[]).stdout,
            "3000001\n300000\n"
        );
    });
}

#[test]
fn input_that_is_never_read_does_not_hang_the_call() {
    let result = Fixture::new().call("bash", json!({ "command": "echo done", "stdin": "x".repeat(2 << 20) }), &[]);
    assert_eq!(result.stdout, "done\n");
}

#[test]
fn no_argument_widens_the_grant() {
    on_both_backends(|t| {
        let path = format!("{}:{}", t.outside.display(), env!("PATH"));
        let env = json!({ "HOME": t.outside, "TMPDIR": t.outside, "PATH": path });
        let result = t.call("bash", json!({ "command": "cat file; touch new", "cwd": t.outside, "env": env }), &[]);
        assert!(!result.ok() && !result.stdout.contains(SECRET) && !t.exists("../outside/new"), "{result:?}");

        let result = t.call("bash", json!({ "command": "sleep 60", "timeout_secs": 1e300 }), &["--timeout", "200ms"]);
        assert!(result.code == 124 && data(&result)["disclosure"].to_string().contains("200ms"), "{result:?}");
    });
}

#[test]
fn a_call_that_cannot_be_made_ends_in_a_result_that_teaches() {
    let t = Fixture::new();
    let cases = [
        ("nope", json!({}), "unknown_tool", "bash, job"),
        ("bash", json!({ "cmd": "ls" }), "invalid_input", "{\"command\": string"),
        ("bash", json!(["ls"]), "invalid_input", "JSON object"),
        ("bash", json!({ "command": "ls", "timeout_secs": "soon" }), "invalid_input", "`timeout_secs` must be"),
        ("bash", json!({ "command": "a\0b" }), "invalid_input", "NUL"),
        ("bash", json!({ "command": "ls", "cwd": "missing" }), "invalid_path", "missing"),
        ("job", json!({ "id": "job-9" }), "not_found", "list"),
        ("job", json!({ "id": "x", "action": "stop" }), "invalid_input", "\"kill\""),
        ("verify", json!({ "commands": ["true"] }), "invalid_input", "unknown argument"),
        ("read_output", json!({ "id": "../../../../outside/file" }), "invalid_input", "output_id"),
    ];
    for (tool, arguments, code, lesson) in cases {
        let result = t.call(tool, arguments, &["--baggage", "a=b"]);
        assert!(!result.ok() && result.stderr.contains(lesson) && result.baggage["a"] == "b", "{result:?}");
        assert_eq!(data(&result)["error"]["code"], code, "{result:?}");
    }
    assert_eq!(t.cli(&["call", "bash", "{not json"]).json()["code"], 2);
}

#[test]
fn a_spill_remaps_the_code_and_keeps_everything() {
    on_both_backends(|t| {
        let result = t.call("bash", json!({ "command": "seq 100000; seq 7 90000 >&2; exit 5" }), &[]);
        assert_eq!((result.code, result.original_code, result.did_spill), (3, Some(5), true));
        assert!(data(&result)["disclosure"].to_string().contains("read_output"));
        let id = &data(&result)["output_id"];
        let page = |arguments| t.call("read_output", arguments, &[]).stdout;
        assert_eq!(page(json!({ "id": id, "line": "50000", "lines": 2, "grep": null })), "50000\n50001\n");
        assert_eq!(page(json!({ "id": id, "stream": "stderr", "grep": "^7777$" })), "7771:7777\n");

        let file = format!("~/.local/state/leash/output/{}.stdout", id.as_str().unwrap());
        assert_eq!(t.host(&format!("seq 100000 | cmp - {file}; stat -c %a {file}")), "600\n");
    });
}

#[test]
fn a_real_code_of_three_has_no_original() {
    let result = Fixture::new().call("bash", json!({ "command": "seq 100000; exit 3" }), &[]);
    assert_eq!((result.code, result.original_code, result.did_spill), (3, None, true));
}

#[test]
fn one_huge_line_is_paged_within_the_cap() {
    let t = Fixture::new();
    let result = t.call("bash", json!({ "command": "seq -s, 9000" }), &[]);
    let (mut arguments, mut whole) = (json!({ "id": data(&result)["output_id"], "line": 1 }), String::new());
    while !arguments["line"].is_null() {
        let page = t.call("read_output", arguments.clone(), &[]);
        assert!(page.ok() && page.stdout.len() + page.stderr.len() <= 16 << 10);
        whole += &page.stdout;
        arguments["line"] = data(&page)["next_line"].clone();
        arguments["offset"] = data(&page)["next_offset"].clone();
    }
    assert_eq!(whole, t.host("seq -s, 9000"));
}

#[test]
fn output_that_cannot_be_saved_is_still_capped_and_says_so() {
    let t = Fixture::new();
    t.put("../home/.local/state/leash/output", "a file where the folder belongs");
    let result = t.call("bash", json!({ "command": "seq 100000" }), &[]);
    assert_eq!((result.code, result.original_code, data(&result).get("output_id")), (3, Some(0), None));
    assert!(
        result.stdout.ends_with("100000\n") && data(&result)["disclosure"].to_string().contains("could not be saved")
    );
}

#[test]
fn captured_output_is_clean_text() {
    let result = Fixture::new().call(
        "bash",
        json!({ "command": r"printf '\r\033[32m%s\033[0m' {1..9999}; printf '\na\0'" }),
        &[],
    );
    assert_eq!((result.code, &*result.stdout), (0, "9999\na\\x00"));
}
