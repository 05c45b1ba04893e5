//! What a trial's trace shows, and what it leaves out.

use serde_json::{Value, json};

use super::{AUTH, SEND, body, status, way};
use crate::fixture::http::{ASK, Server, pong, reply};
use crate::fixture::{Envelope, Fixture, on_both_backends};

const FILTER: &str = "{ type = 'response-rewrite', config = { headers.remove = ['x-internal'], \
                      filters = [{ regex = 'DECOY-[0-9-]+', replace = '***' }] } }";

fn telling_server() -> Server {
    Server::new(|_: &_| reply(200, "x-internal: DECOY-9\r\nx-public: kept\r\n", "id DECOY-123-45"))
}

fn trial(t: &mut Fixture, server: &Server, nodes: &[&str], mut context: Value) -> Value {
    let flag = t.route(server, nodes);
    context["host"] = format!("api.test:{}", server.port).into();
    let result = t.call("run_sandbox", json!({ "policy": "guard", "context": context }), &[&flag]);
    assert!(!format!("{result:?}").contains("DECOY-1"), "{result:?}");
    result.data.unwrap()
}

fn change<'a>(data: &'a Value, step: usize, path: &str) -> &'a Value {
    data["trace"]["steps"][step]["changes"].as_array().unwrap().iter().find(|change| change["path"] == path).unwrap()
}

#[test]
fn what_a_stored_policy_filters_out_is_shown_as_a_length() {
    on_both_backends(|t| {
        let data = trial(t, &telling_server(), &[AUTH, SEND, FILTER], json!({}));
        assert!(body(&data) == "id ***" && !data.to_string().contains("DECOY"), "{data}");
        let path = "response.headers.x-internal";
        assert_eq!(change(&data, 1, path), &json!({ "path": path, "kind": "added", "after_len": 7 }));
        assert_eq!(change(&data, 1, "response.headers.x-public")["after"], json!(["kept"]));
        let filtered = change(&data, 2, "response.body");
        assert_eq!((&filtered["before_len"], &filtered["after"]["text"]), (&json!(15), &json!("id ***")));
        assert!(data["disclosure"].to_string().contains("lengths only"));
    });
}

#[test]
fn nor_is_it_shown_by_way_of_a_copy_a_command_or_an_error() {
    on_both_backends(|t| {
        let copy = "{ type = 'set-vars', config.vars = { all = 'response.body', x = ['{{response.headers.x-internal}}'] } }, \
                    { type = 'proxy-rewrite', config.add_headers.x-copy = '{{message.all}}' }";
        let fail =
            "{ type = 'command', config.command = 'echo $REQUEST_MESSAGE; echo $REQUEST_HEADER_X_COPY >&2; false' }";
        for (last, expected) in [(FILTER, 200), (fail, 500)] {
            let data = trial(t, &telling_server(), &[SEND, copy, last], json!({}));
            assert!(status(&data) == expected && !data.to_string().contains("DECOY"), "{data}");
        }
    });
}

#[test]
fn a_right_guess_at_it_looks_like_a_wrong_one() {
    let (mut t, server) = (Fixture::new(), telling_server());
    let [right, wrong] = ["DECOY-9", "DECOY-8"].map(|guess| {
        let data =
            trial(&mut t, &server, &[SEND, FILTER], json!({ "response": { "headers": { "x-internal": guess } } }));
        [0, 1].map(|step| data["trace"]["steps"][step]["changes"].to_string().replace(guess, ""))
    });
    assert_eq!(right, wrong);
}

#[test]
fn a_result_is_bounded_and_says_so() {
    let t = Fixture::new();
    let trial = |node: &dyn Fn(usize) -> Value| {
        let nodes: Vec<_> = (0..200).map(node).collect();
        let data = t.trial(json!({ "nodes": nodes, "context": { "body": "x".repeat(9000) } }), &[]);
        assert!(data.to_string().len() < 256 << 10, "{}", data.to_string().len());
        assert!(data["disclosure"].to_string().contains("size limit"));
        data
    };
    let data = trial(&|n| json!({ "type": "set-vars", "config": { "vars": { format!("v{n}"): "request.body" } } }));
    assert!(change(&data, 0, "message.v0")["after"].is_string());
    assert_eq!(change(&data, 199, "message.v199")["after_len"], 9000);

    let headers = |n| (0..10).map(|at| (format!("x-{n}-{at}"), json!("y".repeat(300)))).collect::<Value>();
    let data = trial(&|n| json!({ "type": "response-rewrite", "config": { "headers": { "add": headers(n) } } }));
    assert_eq!(data["trace"]["steps"][199]["changes_omitted"], 10);
}

#[test]
fn a_mismatched_host_header_is_refused_on_trial_as_it_is_live() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let data = trial(t, &server, &[SEND], json!({ "headers": { "Host": "other.test" } }));
        assert_eq!((status(&data), &*way(&data)), (421, "client:terminal"));
        let flag = t.route(&server, &[SEND]);
        let e = t.run(&format!("{ASK} ask GET http://api.test:{}/ 'host: other.test'", server.port), &[&flag]);
        assert!(e.out().contains(" 421 ") && e.out().contains(body(&data)) && server.seen().is_empty(), "{e:?}");
        assert_eq!(status(&trial(t, &server, &[SEND], json!({ "headers": { "Host": "API.test" } }))), 200);
    });
}
