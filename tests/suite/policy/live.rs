//! A confined command's requests to a routed host.

use envelope_types::DenialKind::Net;
use serde_json::json;

use super::{SEND, status};
use crate::fixture::http::{ASK, Server, pong, reply};
use crate::fixture::{Envelope, Fixture, Mcp, on_both_backends};

const GATE: &str = "{ id = 'gate', type = 'allow', config = { methods = 'GET', paths = '/repos/**' } }";

#[test]
fn what_was_matched_is_what_is_sent_and_a_refusal_names_the_policy_and_the_node() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let (flag, host) = (t.route(&server, &[GATE, SEND]), format!("api.test:{}", server.port));
        let script = format!(
            "{ASK} u=http://{host}; ask DELETE $u/repos/x; ask GET $u/repos/../admin; ask GET $u/repos/..%2fadmin
             ask GET $u/repos/x 'host: other.test'; ask GET \"$u/x/..//repos/%78?a=%2f+b\""
        );
        let e = t.run(&script, &[&flag, "--allow-host", &host]);
        assert_eq!(server.lines(), ["GET /repos/x?a=%2f+b"]);
        let reason = &e.denial(Net, &host).reason;
        assert!(reason.starts_with("The node gate of the policy guard refused it: the method DELETE"), "{e:?}");
        assert!(e.out().contains(" 403 ") && e.out().contains(reason) && e.out().contains("pong"), "{e:?}");
    });
}

#[test]
fn a_trial_reaches_a_routed_host_only_through_its_own_policy() {
    let (mut t, server) = (Fixture::new(), Server::new(pong));
    let flag = t.route(&server, &[GATE, SEND]);
    t.put("../config.toml", t.read("../config.toml") + &format!("[policies.other]\nnodes = [{SEND}]"));
    let context = json!({ "host": format!("api.test:{}", server.port), "path": "/repos/x" });
    assert_eq!(status(&t.trial(json!({ "nodes": [{ "type": "upstream" }], "context": context }), &[&flag])), 403);
    assert_eq!(status(&t.trial(json!({ "policy": "other", "context": context }), &[&flag])), 403);
    assert!(server.seen().is_empty());
    assert_eq!(status(&t.trial(json!({ "policy": "guard", "context": context }), &[&flag])), 200);
}

#[test]
fn rate_counters_outlast_a_reload_and_are_not_a_trials() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let pace = "{ type = 'rate-limit', config = { requests_per_second = 0.00001, burst = 2 } }";
        let flag = t.route(&server, &[pace, "{ type = 'mocking' }"]);
        let mut mcp = Mcp::start(t, &[&flag]);
        let ask = json!({ "command": format!("{ASK} ask GET http://api.test:{}/", server.port) });
        assert_eq!(status(&mcp.data("run_sandbox", json!({ "policy": "guard" }))), 200);
        for _ in 0..2 {
            assert!(mcp.data("bash", ask.clone())["stdout"].to_string().contains(" 200 "));
        }
        assert_eq!(t.cli(&["allow", "--env", "RELOADED=yes"]).code, 0);
        assert_eq!(mcp.data("bash", json!({ "command": "echo $RELOADED" }))["stdout"], "yes\n");
        let limited = mcp.data("bash", ask);
        let shown = limited["stdout"].to_string();
        assert!(shown.contains(" 429 ") && shown.contains("retry-after") && limited["denied"] == true, "{limited}");
        assert_eq!(status(&mcp.data("run_sandbox", json!({ "policy": "guard" }))), 200);
    });
}

#[test]
fn a_command_node_answers_live_and_its_failure_lets_nothing_through() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let check = "{ id = 'check', type = 'command', config = { command = 'grep -q fine' } }";
        let (flag, host) = (t.route(&server, &[check, SEND]), format!("api.test:{}", server.port));
        let e = t.run(&format!("{ASK} ask PUT http://{host}/1 '' bad; ask PUT http://{host}/2 '' fine"), &[&flag]);
        assert!(e.out().contains(" 500 ") && e.denial(Net, &host).reason.contains("check of the policy guard failed"));
        assert_eq!((server.lines(), &server.seen()[0].body[..]), (vec!["PUT /2".to_owned()], &b"fine"[..]));
    });
}

#[test]
fn a_body_streams_past_the_limit_unless_a_node_reads_it() {
    let (mut t, server) = (Fixture::new(), Server::new(|_: &_| reply(200, "", vec![b'x'; 17 << 20])));
    let script = format!("{ASK} ask GET http://api.test:{}/ >got; wc -c <got; head -c 400 got", server.port);
    let flag = t.route(&server, &[super::AUTH, SEND]);
    assert!(t.run(&script, &[&flag]).out().lines().next().unwrap().parse::<u32>().unwrap() > 17 << 20);
    let filter = "{ type = 'response-rewrite', config = { filters = [{ regex = 'x', replace = 'y' }] } }";
    let flag = t.route(&server, &[SEND, filter]);
    let e = t.run(&script, &[&flag]);
    assert!(e.out().contains("limit of 16 MiB") && !e.out().contains("xxx"), "{e:?}");
}
