//! Policies in the configuration.

use serde_json::json;

use super::{SEND, routed, way};
use crate::fixture::http::{ASK, Server, pong};
use crate::fixture::{Fixture, SECRET};

#[test]
fn every_fault_is_reported_at_once_with_its_line() {
    let t = Fixture::new();
    let flag = t.config(
        "[[routes]]
        host = 'api.test'
        policy = 'gaurd'
        [credentials.api]
        hosts = '*'
        [policies.guard]
        nodes = [
          { id = 'a', type = 'allow', config = { path = '/x' } },
          { id = 'b', type = 'credential', config = { name = 'apy' } },
          { id = 'c', type = 'mocking' },
        ]
        edges = [
          { from = 'listener.out', to = 'a.in' },
          { from = 'a.out', to = 'b.in' },
          { from = 'a.success', to = 'client.in' },
          { from = 'b.out', to = 'a.in' },
          { from = 'b.denied', to = 'nowhere.in' },
        ]",
    );
    let done = t.cli(&["run", &flag, "-c", "touch ran"]);
    assert_eq!((done.code, t.exists("ran")), (125, false));
    for part in [
        ":1: routes: there is no policy `gaurd` (did you mean `guard`?)",
        ":4: credentials.api: give exactly one",
        ":4: credentials.api: `hosts` must name",
        ":8: policies.guard.nodes[0].config.path: unknown key",
        ":8: policies.guard.nodes[0]: `a.denied` is unwired",
        ":8: policies.guard.nodes[0]: `a` is part of a cycle",
        ":9: policies.guard.nodes[1].config.name: there is no credential `apy`",
        ":10: policies.guard.nodes[2]: `c` is unreachable",
        ":15: policies.guard.edges[2].from: doubled edge",
        ":17: policies.guard.edges[4].from: unknown port `denied`",
        ":17: policies.guard.edges[4].to: dangling edge",
    ] {
        assert!(done.stderr.contains(&format!("config.toml{part}")), "{part} is not in {}", done.stderr);
    }
}

#[test]
fn an_untrusted_file_routes_nothing_and_its_credential_stays_hidden() {
    let (t, server) = (Fixture::new(), Server::new(pong));
    t.put("token", SECRET);
    t.put("leash.toml", routed(&server, &[SEND], "file = 'token'\nhosts = 'api.test'"));
    let script = format!("{ASK} cat token; ask GET http://api.test:{}/", server.port);
    let e = t.run(&script, &[]);
    assert!(e.denied && server.seen().is_empty() && !format!("{e:?}").contains(SECRET), "{e:?}");
    assert!(t.call("run_sandbox", json!({ "policy": "guard" }), &[]).stderr.contains("leash-cli trust"));
    assert_eq!(t.cli(&["trust"]).code, 0);
    t.run(&script, &[]);
    assert_eq!(server.lines(), ["GET /"]);
}

#[test]
fn edges_branch_and_a_routed_host_defaults_to_https() {
    let t = Fixture::new();
    let flag = t.config(
        "routes = [{ host = 'api.test', policy = 'fork' }]
        [policies.fork]
        nodes = [
          { id = 'if', type = 'condition', config = { conditions = [['request.scheme', '==', 'https']] } },
          { id = 'yes', type = 'mocking' }, { id = 'no', type = 'mocking' },
        ]
        edges = [
          { from = 'listener.out', to = 'if.in' }, { from = 'if.true', to = 'yes.in' },
          { from = 'if.false', to = 'no.in' },
          { from = 'yes.out', to = 'client.in' }, { from = 'no.success', to = 'client.in' },
        ]",
    );
    let way_of = |host: &str| way(&t.trial(json!({ "policy": "fork", "context": { "host": host } }), &[&flag]));
    assert_eq!(way_of("api.test"), "if:true yes:success client:terminal");
    assert_eq!(way_of("other.test"), "if:false no:success client:terminal");
}

#[test]
fn a_description_holds_nothing_secret() {
    let (mut t, server) = (Fixture::new(), Server::new(pong));
    let nodes = [
        "{ type = 'key-auth', config = { keys = ['KEY'] } }",
        "{ type = 'condition', config = { conditions = [['request.headers.cookie', '==', 'KEY']] } }",
        "{ type = 'proxy-rewrite', config = { add_headers = { Authorization = 'KEY', accept = 'shown' } } }",
        "{ type = 'response-rewrite', config = { filters = [{ regex = 'KEY', replace = '' }] } }",
        "{ type = 'command', config = { command = 'echo KEY' } }",
        super::AUTH,
    ];
    let flag = t.route(&server, &[&nodes.join(", ").replace("KEY", SECRET)]);
    let result = t.call("describe_policies", json!({}), &[&flag]);
    assert!(!format!("{result:?}").contains(SECRET), "{result:?}");
    let policy = result.data.unwrap()["policies"][0].take();
    assert_eq!((&policy["name"], &policy["routes"]), (&json!("guard"), &json!([format!("api.test:{}", server.port)])));
    assert_eq!(
        policy["nodes"][2]["config"]["add_headers"],
        json!({ "Authorization": "<redacted>", "accept": "shown" })
    );
}
