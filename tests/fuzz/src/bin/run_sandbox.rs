//! Any arguments give a trace or a tool error that says they do not fit.

#![no_main]

use std::sync::{Arc, LazyLock};

use leash_fuzz::{ROOT, block_on, host};
use serde_json::{Value, json};
use tools::{ExecutionContext, Session, Sources, Toolbox};

static TOOLBOX: LazyLock<Toolbox> = LazyLock::new(|| {
    let mut sources = Sources::new(host());
    sources.workspace = Some(ROOT.join("ws"));
    Toolbox::standard(&Arc::new(Session::new(sources)))
});

/// Random bytes are seldom JSON, so the input is a list of changes to one of these.
fn arguments(choice: u8) -> Value {
    let nodes = [
        ("allow", json!({ "methods": ["GET"], "paths": ["/a/**"], "hosts": ["*.test"] })),
        ("condition", json!({ "conditions": [["request.path", "==", "/a/b"]] })),
        ("key-auth", json!({ "keys": ["k"], "header_name": "x", "query_param": "q" })),
        ("request-validation", json!({ "body_schema": { "type": "object", "$ref": "#/a", "a": {} } })),
        ("rate-limit", json!({ "requests_per_second": 1.5, "burst": 2 })),
        ("set-vars", json!({ "vars": { "v": "{{request.headers.x}}" } })),
        (
            "proxy-rewrite",
            json!({ "strip_path_prefix": "/a", "add_path_prefix": "/b", "add_headers": { "y": "{{message.k}}" } }),
        ),
        ("response-rewrite", json!({ "status_code": 201, "filters": [{ "regex": "(a)", "replace": "$1" }] })),
        ("mocking", json!({ "response_status": 200, "response_example": "{{request.path}}", "content_type": "a/b" })),
        ("error-handler", json!({ "status_code": 500, "body_template": "{{error.message}}" })),
    ];
    let (kind, config) = &nodes[usize::from(choice) % nodes.len()];
    let context = json!({
        "method": "GET", "uri": "/a/b?q=1", "host": "api.test", "headers": { "x": ["k"] }, "body": "{}",
        "remote_addr": "127.0.0.1", "message": { "k": 1 }, "response": { "status": 200, "body": "a" },
    });
    json!({ "nodes": [{ "id": "n", "type": kind, "config": config }], "context": context })
}

/// Replaces the value at this place in a walk through the tree.
fn replace(value: &mut Value, place: &mut u8, new: &Value) {
    *place = place.wrapping_sub(1);
    match value {
        _ if *place == u8::MAX => *value = new.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, place, new)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, place, new)),
        _ => {}
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, &str)| {
    let mut arguments = arguments(input.0);
    for change in input.1.split('\n') {
        let mut letters = change.chars();
        let Some(place) = letters.next() else { continue };
        let new = serde_json::from_str(letters.as_str()).unwrap_or_else(|_| letters.as_str().into());
        replace(&mut arguments, &mut (place as u8 % 40), &new);
    }
    // These two act for real.
    let text = arguments.to_string().to_lowercase();
    if text.contains("command") || text.contains("upstream") {
        return;
    }
    let tool = TOOLBOX.get("run_sandbox").expect("it is a standard tool");
    match block_on(tool.execute(&ExecutionContext::default(), arguments)) {
        Ok(output) => assert!(!output.content.is_empty()),
        Err(error) => assert!(["invalid_input", "not_found"].contains(&error.code()), "{error}: {text}"),
    }
});
