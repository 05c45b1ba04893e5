//! A credential reaches its host, and nothing else.

use serde_json::json;

use super::{AUTH, SEND, body, routed, status};
use crate::fixture::http::{ASK, Seen, Server, pong, reply};
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

fn get(server: &Server) -> String {
    format!("{ASK} ask GET http://api.test:{}/ 'authorization: mine'", server.port)
}

#[test]
fn each_source_reaches_the_server_and_never_the_command() {
    on_both_backends(|t| {
        t.set_env("LC_TOKEN_FOR_API", SECRET);
        t.put("token", format!("{SECRET}\n"));
        for source in ["env = 'LC_TOKEN_FOR_API'", "file = 'token'", "command = 'cat ../outside/file'"] {
            let server = Server::new(pong);
            let flag = t.config(&routed(&server, &[AUTH, SEND], &format!("{source}\nhosts = 'api.test'")));
            let (look, more) = match &source[..3] {
                "env" => ("env; cat /proc/$PPID/environ", "--env=LC_TOKEN_FOR_API"),
                "fil" => ("cat token; mv token moved; cat moved", "--read=token"),
                _ => ("cat ../outside/file", "--env=A=b"),
            };
            let e = t.run(&format!("{look}\n{}", get(&server)), &[&flag, more]);
            assert!(e.out().contains("pong Bearer <redacted>") && !format!("{e:?}").contains(SECRET), "{e:?}");
            assert_eq!(server.seen()[0].header("authorization"), format!("Bearer {SECRET}"));
        }
        assert_eq!(t.host(&format!("grep -rl {SECRET} ~ || true")), "");
    });
}

#[test]
fn one_that_cannot_be_read_fails_its_requests_and_names_its_source() {
    let (t, server) = (Fixture::new(), Server::new(pong));
    let failing = format!("command = 'echo {SECRET}; exit 4'");
    for (source, named) in [("env = 'UNSET'", "the variable UNSET"), ("file = 'gone'", "ws/gone"), (&failing, "`echo`")]
    {
        let flag = t.config(&routed(&server, &[AUTH, SEND], &format!("{source}\nhosts = 'api.test'")));
        let e = t.run(&get(&server), &[&flag]);
        assert!(e.out().contains(" 500 ") && e.denials[0].reason.contains(named), "{e:?}");
        assert!(server.seen().is_empty() && !format!("{e:?}").contains(SECRET), "{e:?}");
    }
}

#[test]
fn it_goes_to_its_own_hosts_only_and_never_in_clear_text_by_accident() {
    let mut t = Fixture::new();
    t.set_env("API_TOKEN", SECRET);
    let outcome = |more: &str, host: &str, scheme: &str| {
        let flag = t.config(&format!(
            "net.resolve = {{ 'local.test' = '127.0.0.1' }}\npolicies.p.nodes = [{AUTH}]\n\
             [credentials.api]\nenv = 'API_TOKEN'\nhosts = ['api.test', 'local.test', 'one.test:8443']\n{more}"
        ));
        let data = t.trial(json!({ "policy": "p", "context": { "host": host, "scheme": scheme } }), &[&flag]);
        data["trace"]["steps"][0]["outcome"]["code"].as_str().unwrap_or("added").to_owned()
    };
    assert_eq!(outcome("", "api.test:8443", "https"), "added");
    assert_eq!(outcome("", "local.test:8080", "http"), "added");
    assert_eq!(outcome("allow_http = true", "api.test", "http"), "added");
    for host in ["api.test", "api.test:8443", "local.test"] {
        assert_eq!(outcome("", host, "http"), "credential_in_clear");
    }
    for host in ["other.test", "one.test:9443", "api.test.example.com"] {
        assert_eq!(outcome("", host, "https"), "credential_host");
    }
}

#[test]
fn an_echo_is_removed_from_the_head_the_trailers_and_split_chunks() {
    let server = Server::new(|request: &Seen| {
        let sent = request.header("authorization");
        let chunks: String = format!("<{sent}|{SECRET}>").chars().map(|letter| format!("1\r\n{letter}\r\n")).collect();
        let head = format!("HTTP/1.1 200 {sent}\r\nx-echo: {sent}\r\n{SECRET}: 1\r\ntransfer-encoding: chunked\r\n");
        format!("{head}\r\n{chunks}0\r\nx-late: {sent}\r\n\r\n").into_bytes()
    });
    let mut t = Fixture::new();
    let flag = t.route(&server, &["{ type = 'credential', config = { name = 'api', basic_user = 'me' } }", SEND]);
    let e = t.run(&get(&server), &[&flag]);
    assert_eq!(server.seen()[0].header("authorization"), "Basic bWU6ZGVjb3ktNGJlMWQwN2M5Mw==");
    assert!(
        e.out().contains("<Basic <redacted>==|<redacted>>") && e.out().contains("x-echo: Basic <redacted>"),
        "{e:?}"
    );
    assert!(!e.out().contains(SECRET) && !e.out().contains("bWU6"), "{e:?}");
}

#[test]
fn a_response_is_asked_for_uncompressed_and_is_withheld_otherwise() {
    let (mut t, server) = (Fixture::new(), Server::new(|_: &_| reply(200, "content-encoding: gzip\r\n", "packed")));
    let flag = t.route(&server, &[AUTH, SEND]);
    let e = t.run(&format!("{ASK} ask GET http://api.test:{}/ 'accept-encoding: gzip'", server.port), &[&flag]);
    assert_eq!(server.seen()[0].header("accept-encoding"), "identity");
    assert!(e.out().contains("compressed its response") && !e.out().contains("packed") && e.denied, "{e:?}");
}

#[test]
fn later_nodes_cannot_read_it() {
    let (mut t, server) = (Fixture::new(), Server::new(pong));
    let copy = "{ type = 'proxy-rewrite', config = { add_headers.x-copy = '{{request.headers.authorization}}' } }";
    let flag =
        t.route(&server, &[AUTH, copy, SEND, "{ type = 'command', config = { command = 'env >seen; echo ran' } }"]);
    let data =
        t.trial(json!({ "policy": "guard", "context": { "host": format!("api.test:{}", server.port) } }), &[&flag]);
    assert_eq!((status(&data), body(&data), server.seen()[0].header("x-copy").as_str()), (200, "ran\n", "<redacted>"));
    assert!(!data.to_string().contains(SECRET) && !t.read("seen").contains(SECRET), "{data}");
}
