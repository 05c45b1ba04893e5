//! Large and contrived input is refused at a stated limit, and the server goes on.

use std::fs;

use serde_json::{Map, Value, json};

use crate::fixture::{Fixture, Mcp, text, until};

fn validate(mcp: &mut Mcp, schema: Value, body: &Value) -> String {
    let nodes = json!([{ "type": "request-validation", "config": { "body_schema": schema } }, { "type": "mocking" }]);
    let context = json!({ "method": "POST", "body": body.to_string() });
    text(&mcp.call("run_sandbox", json!({ "nodes": nodes, "context": context }))).to_owned()
}

/// Definitions that each lead to the next, as `link` says.
fn chain(len: usize, link: impl Fn(usize) -> Value) -> Value {
    let mut definitions: Map<_, _> = (0..len).map(|at| (format!("d{at}"), link(at))).collect();
    definitions.insert(format!("d{len}"), json!({ "type": "object" }));
    json!({ "$defs": definitions, "$ref": "#/$defs/d0" })
}

#[test]
fn a_schema_cannot_ask_for_endless_work() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let next = |at: usize| json!({ "$ref": format!("#/$defs/d{}", at + 1) });
    let twice = |to: Value| json!([to, to]);
    let by_anchor = |at: usize| json!({ "$anchor": format!("a{at}"), "allOf": twice(json!({ "$ref": format!("#a{}", (at + 1).min(39)) })) });
    let by_id = |at: usize| json!({ "$id": format!("s{at}"), "allOf": twice(json!({ "$ref": format!("./s{}", (at + 1).min(39)) })) });
    let nested = (0..60).fold(json!([]), |inner, _| json!([inner]));
    for (schema, body, limit) in [
        (chain(40, |at| json!({ "allOf": twice(next(at)) })), json!({}), "steps"),
        (chain(40, by_anchor), json!({}), "steps"),
        (chain(40, by_id), json!({}), "steps"),
        (json!({ "items": { "$ref": "#" }, "contains": { "$ref": "#" } }), nested, "steps"),
        (chain(1500, next), json!({}), "1000 schemas"),
        (json!({ "allOf": vec![json!({}); 21_000] }), json!({}), "20000 objects"),
        (json!({ "allOf": vec![json!({ "pattern": "a{40000}" }); 100] }), json!({}), "128 MiB"),
    ] {
        let answer = validate(&mut mcp, schema, &body);
        assert!(answer.contains("limit") && answer.contains(limit), "{limit}: {answer}");
    }
}

#[test]
fn deep_and_large_schemas_of_the_usual_kind_still_decide() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let case = |op| json!({ "if": { "properties": { "op": { "const": op } } }, "then": { "properties": { "of": { "$ref": "#" } } } });
    let expression = json!({ "type": "object", "allOf": (["a", "b", "c"].map(case)) });
    let tree = |leaf| (0..50).fold(leaf, |of, _| json!({ "op": "a", "of": of }));
    let list = json!({ "items": { "allOf": vec![json!({ "type": "integer" }); 20] } });
    let numbers = |last| Value::from_iter((0..20_000).map(Value::from).chain([last]));
    let long = chain(900, |at| json!({ "$ref": format!("#/$defs/d{}", at + 1) }));
    for (schema, good, bad) in [
        (expression, tree(json!({ "op": "b" })), tree(json!(1))),
        (list, numbers(json!(1)), numbers(json!("x"))),
        (long, json!({}), json!(1)),
    ] {
        assert!(validate(&mut mcp, schema.clone(), &good).starts_with("POST /: 200"));
        assert!(validate(&mut mcp, schema, &bad).contains("does not fit the schema"));
    }
}

#[test]
fn a_message_of_too_many_values_is_refused_unparsed() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let many = Value::from(vec![json!({ "a": 0 }); 300_000]);
    assert!(text(&mcp.call("bash", json!({ "command": many }))).contains("100000 values"));
    assert_eq!(mcp.call("bash", json!({ "command": "true", "env": many.to_string() }))["isError"], true);
    let status = fs::read_to_string(format!("/proc/{}/status", mcp.server.0.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap();
    assert!(peak.parse::<u64>().unwrap() < 100 << 10, "{peak} KiB");
    // Punctuation within a string is no value.
    assert_eq!(mcp.data("bash", json!({ "command": "wc -c", "stdin": "\",".repeat(200_000) }))["stdout"], "400000\n");
}

#[test]
fn a_finished_job_holds_no_descriptor_and_keeps_its_output() {
    let t = Fixture::new();
    let mut mcp = Mcp::start(&t, &[]);
    let script = "until [ -e go ]; do sleep .02; done; seq 10000; seq 10000 >&2";
    let job = mcp.data("bash", json!({ "command": script, "background": true }))["job_id"].take();
    t.put("go", "");
    until(|| mcp.data("job", json!({ "action": "list" }))["jobs"][0]["exit_code"] == 0);
    let open = fs::read_dir(format!("/proc/{}/fd", mcp.server.0.id())).unwrap();
    let open: Vec<_> = open.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok()).collect();
    assert!(!open.iter().any(|file| file.starts_with(t.home.join(".local/state/leash/output"))), "{open:?}");
    let id = mcp.data("job", json!({ "id": job }))["output_id"].take();
    assert_eq!(mcp.data("read_output", json!({ "id": id }))["total_lines"], 10_000);
}

#[test]
fn long_names_are_cut_wherever_they_are_stored_or_shown() {
    let (t, long) = (Fixture::new(), "k".repeat(70_000));
    let mut mcp = Mcp::start(&t, &[]);
    let id = mcp.send(&long, json!({}));
    let mut shown = vec![mcp.wait(id), mcp.call(&long, json!({})), mcp.call("bash", json!({ &long: 1 }))];
    shown.push(mcp.call("bash", json!({ "command": "true", "cwd": long })));
    for config in [format!("{long} = 1"), format!("limits.timeout = '{long}'"), format!("fs.hide = '[{long}'")] {
        t.put("leash.toml", config);
        shown.extend([mcp.call("bash", json!({ "command": "true" })), Mcp::start(&t, &[]).hello]);
    }
    for words in [&["log"][..], &["log", "--json"], &["recall", "bash", "--json"]] {
        let done = t.cli(words);
        assert_eq!(done.code, 0, "{done:?}");
        shown.push(done.stdout.into());
    }
    for (at, shown) in shown.iter().enumerate() {
        assert!(shown.to_string().len() < 10_000, "answer {at}");
    }
}
