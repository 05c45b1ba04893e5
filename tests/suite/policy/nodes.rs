//! Each node type, on trial.

use serde_json::{Value, json};

use super::{body, status, way};
use crate::fixture::http::{Server, reply};
use crate::fixture::{Fixture, SECRET, on_both_backends};

#[test]
fn allow_judges_the_method_the_normalized_path_and_the_host() {
    let (t, config) = (Fixture::new(), json!({ "methods": ["get"], "paths": ["/a/**", "/b/*"], "hosts": ["*.test"] }));
    for (method, host, path, expected) in [
        ("GET", "x.test:81", "/a/1/2", 200),
        ("GET", "X.test", "//b/%31", 200),
        ("PUT", "x.test", "/a/1", 403),
        ("GET", "x.test", "/b/1/2", 403),
        ("GET", "x.test", "/a/%2e%2e/c", 403),
        ("GET", "example.com", "/a/1", 403),
    ] {
        let data = t.try_node("allow", config.clone(), json!({ "method": method, "host": host, "path": path }));
        assert_eq!(status(&data), expected, "{data}");
    }
}

#[test]
fn condition_goes_on_only_if_every_clause_holds() {
    let t = Fixture::new();
    let context = json!({ "uri": "/a/b?n=7&r=1&r=2", "body": { "k": [{ "v": 2 }] }, "message": { "who": "ann" } });
    let holding = json!([
        ["request.method", "==", "GET"],
        ["request.headers.x", "!=", "1"],
        ["request.query_params.n", ">", 6],
        ["request.query_params.n", "<=", "7"],
        ["request.query_params.r", "in", [1, 2]],
        ["message.who", "not_in", ["bo"]],
        ["request.path", "starts_with", "/a"],
        ["request.path", "ends_with", "/b"],
        ["request.path", "contains", "a/b"],
        ["request.path", "matches", "^/\\w/\\w$"],
        ["request.body.k.0.v", ">=", 2],
        ["message.who", "exists"],
        ["message.other", "absent"],
        ["message.who", "==", "{{message.who}}"],
    ]);
    let data = t.try_node("condition", json!({ "conditions": holding }), context.clone());
    assert_eq!((way(&data).as_str(), status(&data)), ("condition-0:true client:terminal", 200));
    for failing in
        [json!(["request.query_params.r", "==", 1]), json!(["message.who", "<", 1]), json!(["message.x", "==", ""])]
    {
        let data = t.try_node("condition", json!({ "conditions": [holding[0], failing] }), context.clone());
        assert_eq!((way(&data).as_str(), status(&data)), ("condition-0:false client:terminal", 403));
    }
}

#[test]
fn key_auth_takes_a_key_from_its_header_or_its_parameter_and_shows_none() {
    let (t, config) = (Fixture::new(), json!({ "keys": [SECRET], "header_name": "X-Door", "query_param": "door" }));
    for (context, expected) in [
        (json!({ "headers": { "x-door": SECRET } }), 200),
        (json!({ "query": { "door": SECRET } }), 200),
        (json!({ "headers": { "x-door": "wrong" } }), 401),
        (json!({}), 401),
    ] {
        let data = t.try_node("key-auth", config.clone(), context);
        assert!(status(&data) == expected && !data.to_string().contains(SECRET), "{data}");
    }
}

#[test]
fn request_validation_checks_the_body_and_the_headers_and_reads_no_file() {
    let t = Fixture::new();
    let config = json!({
        "body_schema": {
            "required": ["n"], "properties": { "n": { "$ref": "#/$defs/n" } },
            "$defs": { "n": { "maximum": 5 } },
        },
        "header_schema": { "required": ["x-id"] },
    });
    for (sent, header, expected) in [
        (r#"{"n":5}"#, "X-Id", ""),
        (r#"{"n":6}"#, "x-id", "at /n, `maximum` is not met"),
        (r#"{"n":9,"n":5}"#, "x-id", "a key is repeated"),
        ("n=5", "x-id", "not usable JSON"),
        (r#"{"n":5}"#, "other", "x-id"),
    ] {
        let data = t.try_node("request-validation", config.clone(), json!({ "body": sent, "headers": { header: 1 } }));
        assert!(
            body(&data).contains(expected) && status(&data) == if expected.is_empty() { 200 } else { 400 },
            "{data}"
        );
    }
    let remote =
        json!({ "body_schema": { "$ref": format!("file://{}", t.put("../outside/schema.json", "{}").display()) } });
    let result = t.call("run_sandbox", json!({ "nodes": [{ "type": "request-validation", "config": remote }] }), &[]);
    assert!(result.stderr.contains("remote references are not followed"), "{result:?}");
}

#[test]
fn set_vars_feeds_the_templates_of_a_mock() {
    let vars = json!({ "who": "{{request.headers.x-who}}", "n": "request.body.n", "fixed": [1] });
    let mock = json!({
        "response_status": 201, "response_example": { "hello": "{{message.who}}" },
        "response_headers": { "X-N": "{{message.n}}" },
    });
    let nodes = json!([{ "type": "set-vars", "config": { "vars": vars } }, { "type": "mocking", "config": mock }]);
    let who = "a\"{{request.method}}";
    let context = json!({ "headers": { "x-who": who }, "body": { "n": 4 } });
    let data = Fixture::new().trial(json!({ "nodes": nodes, "context": context }), &[]);
    assert_eq!(data["trace"]["steps"][0]["changes"][1], json!({ "path": "message.n", "kind": "added", "after": 4 }));
    assert_eq!((status(&data), serde_json::from_str::<Value>(body(&data)).unwrap()), (201, json!({ "hello": who })));
    assert_eq!(data["response"]["headers"], json!({ "content-type": ["application/json"], "x-n": ["4"] }));
}

#[test]
fn proxy_rewrite_changes_whole_segments_and_headers() {
    let t = Fixture::new();
    let config = json!({
        "strip_path_prefix": "/api/", "add_path_prefix": "/{{request.headers.v}}",
        "add_headers": { "A": 2 }, "remove_headers": "B",
    });
    let changes = |path: &str, version: &str| {
        let context = json!({ "path": path, "headers": { "a": 1, "b": 1, "v": version } });
        t.try_node("proxy-rewrite", config.clone(), context)["trace"]["steps"][0].take()
    };
    let expected = json!([
        { "path": "request.path", "kind": "modified", "before": "/api/x", "after": "/v2/x" },
        { "path": "request.headers.a", "kind": "modified", "before": ["1"], "after": ["2"] },
        { "path": "request.headers.b", "kind": "removed", "before": ["1"] },
    ]);
    assert_eq!(changes("/api/x", "v2")["changes"], expected);
    assert_eq!(changes("/apiary", "v2")["changes"][0]["after"], "/v2/apiary");
    assert_eq!(changes("/api/x", "v2/%2E%2E")["outcome"]["code"], "invalid_path");
}

#[test]
fn response_rewrite_changes_the_status_the_headers_and_the_body() {
    let t = Fixture::new();
    let context = json!({ "response": { "headers": { "a": 1, "b": 1, "c": 1 }, "body": "id=12 id=3" }, "message": { "m": "$0" } });
    let headers = json!({ "add": { "a": 2 }, "set": { "b": 2 }, "remove": ["c"] });
    let filters = json!([{ "regex": "(id)=\\d+", "replace": "${1}:{{message.m}}" }]);
    let config = json!({ "status_code": 202, "headers": headers, "filters": filters });
    let data = t.try_node("response-rewrite", config, context.clone());
    assert_eq!((status(&data), body(&data)), (202, "id:$0 id:$0"));
    assert_eq!(data["response"]["headers"], json!({ "a": ["1", "2"], "b": ["2"] }));
    assert_eq!(
        body(&t.try_node("response-rewrite", json!({ "body": "<{{response.body}}>" }), context)),
        "<id=12 id=3>"
    );
}

#[test]
fn upstream_sends_to_allowed_hosts_only_and_hands_a_redirect_back() {
    let (t, server) = (Fixture::new(), Server::new(|request: &_| reply(302, "location: /next\r\n", &request.body)));
    let host = format!("127.0.0.1:{}", server.port);
    let context = json!({ "method": "POST", "host": host, "uri": "/a/../b?q=1", "body": "sent" });
    let arguments = json!({ "nodes": [{ "id": "send", "type": "upstream" }], "context": context });

    let refused = t.trial(arguments.clone(), &[]);
    assert_eq!((way(&refused).as_str(), status(&refused)), ("send:denied client:terminal", 403));
    assert_eq!(refused["trace"]["steps"][0]["denial"]["remedy"], format!("--allow-host {host}"));
    assert!(server.seen().is_empty());

    let data = t.trial(arguments, &["--allow-host", &host]);
    assert_eq!((status(&data), body(&data), server.lines()), (302, "sent", vec!["POST /b?q=1".to_owned()]));
}

#[test]
fn an_error_handler_answers_for_a_server_that_stays_silent() {
    let (t, silent) = (Fixture::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (host, flag) =
        (silent.local_addr().unwrap().to_string(), t.config(&super::documented("friendly").replace("5000", "50")));
    let data = t.trial(json!({ "policy": "friendly", "context": { "host": host } }), &[&flag, "--allow-host", &host]);
    assert_eq!(way(&data), "send:error sorry:success client:terminal");
    assert_eq!((status(&data), body(&data), &data["policy"]), (503, "down: timeout", &json!("friendly")));
}

#[test]
fn a_command_is_confined_gets_variables_and_passes_bytes_unchanged() {
    on_both_backends(|t| {
        let script = "cat; echo \" $REQUEST_METHOD $REQUEST_PATH $REQUEST_HEADER_X_A {{request.path}}\"";
        let context = json!({ "path": "/p", "headers": { "x-a": "$(touch made)" }, "body": "a\r\u{1b}[1m" });
        let data = t.try_node("command", json!({ "command": script }), context);
        assert_eq!((body(&data), t.exists("made")), ("a\r\u{1b}[1m GET /p $(touch made) {{request.path}}\n", false));

        let data = t.try_node("command", json!({ "command": "cat ../outside/file" }), json!({}));
        assert_eq!(data["trace"]["steps"][0]["envelope"]["denials"][0]["target"], json!(t.outside.join("file")));
        assert!(status(&data) == 500 && !data.to_string().contains(SECRET));

        for (config, code) in [
            (json!({ "command": "sleep 60", "timeout_ms": 50 }), "timeout"),
            (json!({ "command": "yes" }), "body_too_large"),
        ] {
            assert_eq!(t.try_node("command", config, json!({}))["trace"]["steps"][0]["outcome"]["code"], code);
        }
    });
}

#[test]
fn a_path_is_matched_however_it_is_spelled_or_else_is_a_fault() {
    let t = Fixture::new();
    for (path, expected) in [("/a b/é", 200), ("/a%20b/%c3%a9", 200), ("/~x/1", 200), ("/a b/e", 403)] {
        let data = t.try_node("allow", json!({ "paths": ["/a b/é", "/%7ex/*"] }), json!({ "path": path }));
        assert_eq!(status(&data), expected, "{data}");
    }
    for node in [
        json!({ "type": "allow", "config": { "paths": ["/a//b"] } }),
        json!({ "type": "condition", "config": { "conditions": [["request.path", "!=", "/a b"]] } }),
    ] {
        assert!(t.call("run_sandbox", json!({ "nodes": [node] }), &[]).stderr.contains("a normalized path"));
    }
}

#[test]
fn a_header_schema_names_headers_in_any_case() {
    let t = Fixture::new();
    let safe = json!({ "const": "Safe" });
    for (schema, passing) in [
        (json!({ "properties": { "X-Mode": safe } }), json!({ "x-mode": "Safe" })),
        (json!({ "required": ["X-Id"] }), json!({ "x-id": "1" })),
        (json!({ "patternProperties": { "^X-": safe } }), json!({ "x-mode": "Safe" })),
        (json!({ "dependentRequired": { "X-Mode": ["X-Id"] } }), json!({ "x-mode": "1", "x-id": "1" })),
        (json!({ "propertyNames": { "not": { "enum": ["X-Mode"] } } }), json!({ "x-id": "1" })),
        (json!({ "$ref": "#/$defs/No", "$defs": { "No": { "not": { "required": ["X-Mode"] } } } }), json!({})),
    ] {
        let try_with = |headers| {
            status(&t.try_node("request-validation", json!({ "header_schema": schema }), json!({ "headers": headers })))
        };
        assert_eq!((try_with(passing), try_with(json!({ "X-Mode": "safe" }))), (200, 400), "{schema}");
    }
    let twice = json!({ "header_schema": { "properties": { "X-A": true, "x-a": false } } });
    let result = t.call("run_sandbox", json!({ "nodes": [{ "type": "request-validation", "config": twice }] }), &[]);
    assert!(result.stderr.contains("twice"), "{result:?}");
}

#[test]
fn a_mock_has_one_content_type() {
    let config = json!({ "content_type": "text/csv", "response_headers": { "Content-Type": "text/html" } });
    let data = Fixture::new().try_node("mocking", config, json!({}));
    assert_eq!(data["response"]["headers"]["content-type"], json!(["text/csv"]));
}

#[test]
fn set_vars_fills_templates_at_any_depth() {
    let vars = json!({ "v": { "at": "{{request.path}}", "all": [1, "is {{request.method}}", "request.path"] } });
    let data = Fixture::new().try_node("set-vars", json!({ "vars": vars }), json!({ "path": "/a" }));
    let expected = json!({ "at": "/a", "all": [1, "is GET", "request.path"] });
    assert_eq!(data["trace"]["steps"][0]["changes"][0]["after"], expected);
}
