//! What `run_sandbox` takes, forgives and refuses, and what it shows.

use std::fs::File;
use std::io::Read;

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use super::{body, status, way};
use crate::fixture::{Fixture, Mcp, SECRET, text};

fn initial(t: &Fixture, context: Value) -> Value {
    t.try_node("mocking", json!({}), context)["trace"]["initial"].take()
}

#[track_caller]
fn refusal(t: &Fixture, arguments: Value) -> String {
    let result = t.call("run_sandbox", arguments, &[]);
    assert_eq!(result.data.unwrap()["error"]["code"], "invalid_input");
    result.stderr
}

#[test]
fn an_empty_context_is_get_slash() {
    let empty = json!({ "len": 0, "text": "" });
    let request = json!({
        "method": "GET", "path": "/", "host": "sandbox.local", "scheme": "http",
        "headers": {}, "query_params": {}, "body": empty,
    });
    let response = json!({ "status_code": 200, "headers": {}, "body": empty });
    let t = Fixture::new();
    assert_eq!(initial(&t, json!({})), json!({ "request": request, "response": response, "message": {} }));
    assert_eq!(initial(&t, json!({ "host": "api.test:443" }))["request"]["scheme"], "https");
}

#[test]
fn each_forgiven_variant_reads_as_the_plain_form() {
    let t = Fixture::new();
    let nulls = ["method", "path", "host", "scheme", "headers", "query_params", "body", "body_base64", "message"];
    for (variant, plain) in [
        (json!({ "uri": "/x?a=1&a=b+c" }), json!({ "path": "/x", "query_params": { "a": ["1", "b c"] } })),
        (
            json!({ "query": { "n": 2, "on": [true, 1.5] } }),
            json!({ "query_params": { "n": "2", "on": ["true", "1.5"] } }),
        ),
        (
            json!({ "response": { "status": 201, "body": [1] } }),
            json!({ "response": { "status_code": 201, "body": "[1]" } }),
        ),
        (json!({ "body": { "len": 1, "text": "k" } }), json!({ "body": r#"{"len":1,"text":"k"}"# })),
        (json!({ "body": [1, "a"] }), json!({ "body": r#"[1,"a"]"# })),
        (json!({ "body_base64": "aGk=" }), json!({ "body": "hi" })),
        (json!({ "headers": { "X-N": 3, "x-On": [false] } }), json!({ "headers": { "x-n": "3", "x-on": "false" } })),
        (json!({ "method": "post", "path": "a/../b" }), json!({ "method": "POST", "path": "/b" })),
        (nulls.into_iter().map(|name| (name, Value::Null)).collect(), json!({})),
        (json!({ "response": { "status": null, "headers": null, "body": null } }), Value::Null),
    ] {
        assert_eq!(initial(&t, variant.clone()), initial(&t, plain), "{variant}");
    }
    let nodes = json!([{ "id": null, "type": "mocking", "config": null }]);
    let data = t.trial(json!({ "nodes": nodes, "policy": null, "on_error": null, "context": null }), &[]);
    assert_eq!(way(&data), "mocking-0:success client:terminal");
}

#[test]
fn a_snapshot_replays_as_itself() {
    let t = Fixture::new();
    let first = initial(
        &t,
        json!({
            "method": "PUT", "host": "api.test:8443", "scheme": "https", "uri": "/é?q=%26",
            "headers": { "a": ["1", "2"] },
            "body": { "k": 1 }, "message": { "m": [null] },
            "response": { "status": 404, "headers": { "b": 1 }, "body": "no" },
        }),
    );
    assert_eq!(initial(&t, first.clone()), first);
}

#[test]
fn every_problem_is_listed_with_its_place_and_the_right_shape() {
    let t = Fixture::new();
    let nodes = json!([
        { "type": "mokcing" }, { "id": "a", "type": "allow", "config": { "method": [], "paths": ["x"] } },
        { "id": "a", "type": "rate-limit" }, { "config": {} }, { "type": "credential" },
        { "type": "mocking", "config": { "response_status": 7, "response_example": "{{env.HOME}}" } },
    ]);
    let context = json!({ "hedaers": {}, "method": [], "headers": { "a b": 1, "c": {} }, "body_base64": "*" });
    let error = refusal(&t, json!({ "nodes": nodes, "on_error": "retry", "context": context }));
    for part in [
        "nodes[0].type: unknown type `mokcing` (did you mean `mocking`?)",
        "nodes[1].config.method: unknown key (did you mean `methods`?)",
        "nodes[1].config.paths: `x` can match no path",
        "nodes[2].id: duplicate id",
        "nodes[2].config.requests_per_second: is missing",
        "nodes[3].type: is missing",
        "nodes[4].config: a `credential` node is refused",
        "nodes[5].config.response_status: must be an integer from 200 to 599",
        "nodes[5].config.response_example: a template cannot read the environment",
        "on_error: must be one of",
        "context.hedaers: unknown key (did you mean `headers`?)",
        "context.method: must be a string",
        "context.headers.a b: is not",
        "context.headers.c: must be",
        "context.body_base64: is not base64",
        "The arguments are: {\"nodes\"",
    ] {
        assert!(error.contains(part), "{part} is not in {error}");
    }
    assert!(refusal(&t, json!({})).contains("exactly one"));
    assert!(refusal(&t, json!({ "policy": "p", "on_error": "client" })).contains("for `nodes` only"));
    assert_eq!(t.call("run_sandbox", json!({ "policy": "p" }), &[]).data.unwrap()["error"]["code"], "not_found");
}

#[test]
fn limits_are_named_and_a_long_body_is_shown_in_part() {
    let (t, mock) = (Fixture::new(), json!({ "type": "mocking" }));
    assert_eq!(status(&t.trial(json!({ "nodes": vec![&mock; 200] }), &[])), 200);
    assert!(refusal(&t, json!({ "nodes": vec![&mock; 201] })).contains("limit of 200"));
    let over = json!({ "nodes": [mock], "context": { "body": "x".repeat((1 << 20) + 1) } });
    assert!(refusal(&t, over).contains("limit of 1 MiB"));
    let data = t.try_node("command", json!({ "command": "cat" }), json!({ "body": "x".repeat(1 << 20) }));
    assert_eq!((&data["response"]["body"]["len"], body(&data).len()), (&json!(1 << 20), 8 << 10));

    let doubling = json!({ "type": "set-vars", "config": { "vars": { "a": "x{{message.a}}{{message.a}}" } } });
    assert!(body(&t.trial(json!({ "nodes": vec![doubling; 60] }), &[])).contains("over the limit"));
}

#[test]
fn on_error_decides_where_a_failure_leads() {
    let (t, nodes) = (Fixture::new(), json!([{ "id": "a", "type": "command", "config": { "command": "exit 3" } }]));
    let stopped = t.trial(json!({ "nodes": nodes }), &[]);
    assert_eq!((way(&stopped).as_str(), status(&stopped)), ("a:unhandled", 500));
    assert_eq!(stopped["trace"]["steps"][0]["outcome"]["code"], "command_failed");
    assert_eq!(way(&t.trial(json!({ "nodes": nodes, "on_error": "client" }), &[])), "a:error client:terminal");
}

#[test]
fn secrets_are_redacted_wherever_they_are_copied() {
    let nodes = json!([
        { "type": "set-vars", "config": { "vars": { "copy": "request.headers.authorization" } } },
        { "type": "command", "config": { "command": "echo $REQUEST_QUERY $REQUEST_MESSAGE" } },
    ]);
    let context =
        json!({ "headers": { "Authorization": format!("Bearer {SECRET}") }, "query": { "token": "t0k3n", "page": 2 } });
    let result = Fixture::new().call("run_sandbox", json!({ "nodes": nodes, "context": context }), &[]);
    let all = serde_json::to_string(&result).unwrap();
    assert!(!all.contains(SECRET) && !all.contains("t0k3n"), "{all}");
    assert_eq!(body(&result.data.unwrap()), "page=2&token=<redacted> {\"copy\":\"<redacted>\"}\n");
}

#[test]
fn both_tools_are_served_over_mcp_with_every_field_described() {
    fn assert_described(schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{name}");
            assert_described(field);
            assert_described(&field["items"]);
        }
    }
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let tool = mcp.tools().into_iter().find(|tool| tool["name"] == "run_sandbox").unwrap();
    assert_described(&tool["inputSchema"]);
    let types = mcp.data("describe_policies", json!({}))["node_types"].as_array().unwrap().clone();
    assert_eq!(types.len(), 13);
    for kind in types {
        assert_described(&kind["config_schema"]);
        assert!(
            include_str!("../../../docs/policies.md").contains(&format!("| `{}` |", kind["type"].as_str().unwrap()))
        );
    }
    let result = mcp.call("run_sandbox", json!({ "nodes": [{ "type": "allow", "config": { "methods": "PUT" } }] }));
    jsonschema::validate(&tool["outputSchema"], &result["structuredContent"]).unwrap();
    assert!(text(&result).starts_with("GET /: 403 by way of allow-0 (denied), client\n"), "{result}");
}

#[test]
fn a_terminal_gets_a_table_of_the_steps() {
    let mut master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
    unlockpt(&master).unwrap();
    let name = ptsname(&master, vec![]).unwrap().into_string().unwrap();
    let arguments =
        json!({ "nodes": [{ "id": "mock", "type": "mocking", "config": { "response_example": "hello" } }] });
    let binary = crate::fixture::binary().display();
    Fixture::new().host(&format!("NO_COLOR=1 '{binary}' call run_sandbox '{arguments}' >{name}"));
    let mut shown = Vec::new();
    // A terminal whose other end has closed ends in an error.
    _ = master.read_to_end(&mut shown);
    let shown = String::from_utf8(shown).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(shown.starts_with("node type edge next time changes mock mocking success client"), "{shown}");
    assert!(shown.ends_with("GET /: 200 by way of mock, client hello"), "{shown}");
}
