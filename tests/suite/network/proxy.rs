//! HTTP, CONNECT and SOCKS5, through the binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Barrier;

use envelope_types::DenialKind::Net;
use serde_json::json;

use super::{PINS, open};
use crate::fixture::http::{ASK, Seen, Server, pong, reply};
use crate::fixture::{Envelope, Mcp, SECRET, Started, on_both_backends, until};

/// Sends a request down descriptor 3, and prints all that comes back.
const GET: &str = r"get() { printf 'GET /%s HTTP/1.1\r\nconnection: close\r\n\r\n' $1 >&3; cat <&3; }";

/// The script defines `fetch NAME PORT`.
fn reaches_only_the_allowed_host(script: &str) {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let ((flag, _), port) = (open(t, &server), server.port);
        let e = t.run(&format!("{ASK}{GET}\n{script}\nfetch open.test {port}"), &[&flag]);
        assert!(e.out().contains("pong") && !e.denied, "{e:?}");

        let e = t.run(&format!("{ASK}{GET}\n{script}\nfetch shut.test {port}"), &[&flag]);
        let denial = e.denial(Net, format!("shut.test:{port}"));
        assert_eq!(denial.remedy, Some(format!("--allow-host shut.test:{port}")));
        assert_eq!(server.lines(), ["GET /open.test"]);
    });
}

#[test]
fn plain_http_reaches_only_the_allowed_host() {
    reaches_only_the_allowed_host("fetch() { ask GET http://$1:$2/$1; }");
}

#[test]
fn a_tunnel_reaches_only_the_allowed_host() {
    reaches_only_the_allowed_host(
        r"fetch() { dial; printf 'CONNECT %s HTTP/1.1\r\n\r\n' $1:$2 >&3; read -r _ code _ <&3
          [ $code = 200 ] && get $1; }",
    );
}

#[test]
fn socks_reaches_only_the_allowed_host() {
    reaches_only_the_allowed_host(
        r#"fetch() { dial; printf '\5\1\0' >&3; head -c2 <&3 >/dev/null
           printf "\5\1\0\3\11$1$(printf '\\x%x\\x%x' $(($2 >> 8)) $(($2 & 255)))" >&3
           [ "$(head -c10 <&3 | od -An -tx1 -N2)" = ' 05 00' ] && get $1; }"#,
    );
}

#[test]
fn a_denial_lands_in_the_call_that_caused_it() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t, &[&t.config(PINS)]);
        let begin = |port| {
            let all_began =
                format!("touch began-{port}; until [ -e began-1 -a -e began-2 -a -e began-3 ]; do sleep .01; done");
            mcp.begin("bash", json!({ "command": format!("{ASK}{all_began}; ask GET http://shut.test:{port}/") }))
        };
        for (id, port) in [1, 2, 3].map(begin).into_iter().zip(1..) {
            let denials = mcp.wait(id)["result"]["structuredContent"]["denials"].take();
            assert_eq!((&denials[0]["target"], denials.get(1)), (&json!(format!("shut.test:{port}")), None));
        }
    });
}

#[test]
fn a_bad_request_is_refused_and_harms_no_other() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        let (flag, host) = open(t, &server);
        let script = format!(
            r"{ASK} dial; exec 4<&3; dial; printf 'no such thing\r\n\r\n' >&3; head -1 <&3
              ask GET http://{host}/big x:$(printf %70000s | tr ' ' x) | head -1; ask GET http://{host}/"
        );
        let e = t.run(&script, &[&flag]);
        assert!([" 400 ", " 431 ", "pong"].iter().all(|part| e.out().contains(part)), "{e:?}");
        assert_eq!(server.lines(), ["GET /"]);
    });
}

#[test]
fn five_hundred_connections_are_served_at_once() {
    on_both_backends(|t| {
        let all_here = Barrier::new(500);
        let server = Server::new(move |request: &Seen| {
            all_here.wait();
            pong(request)
        });
        let (flag, host) = open(t, &server);
        let script = format!(
            r#"for _ in {{1..500}}; do exec {{fd}}<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; all+=($fd)
                 printf 'GET http://{host}/ HTTP/1.0\r\n\r\n' >&$fd; done
               for fd in ${{all[@]}}; do read -r line <&$fd; echo "$line"; done | grep -c ' 200 '"#
        );
        assert_eq!(t.run(&script, &[&flag, "--timeout=2m"]).out(), "500\n");
    });
}

#[test]
fn the_owners_proxy_is_used_and_never_shown() {
    on_both_backends(|t| {
        let (corporate, server) = (Server::new(|_: &_| reply(200, "", "relayed")), Server::new(pong));
        t.set_env("HTTP_PROXY", format!("http://me:{SECRET}@127.0.0.1:{}", corporate.port));
        t.set_env("NO_PROXY", "near.test");
        let ((flag, host), port) = (open(t, &server), server.port);
        let script =
            format!("env >seen; {ASK} for name in open near shut; do ask GET http://$name.test:{port}/$name; done");
        let e = t.run(&script, &[&flag, &format!("--allow-host=near.test:{port}")]);

        assert_eq!(
            (corporate.lines(), server.lines()),
            (vec![format!("GET http://{host}/open")], vec!["GET /near".into()])
        );
        assert_eq!(corporate.seen()[0].header("proxy-authorization"), "Basic bWU6ZGVjb3ktNGJlMWQwN2M5Mw==");
        assert!(e.out().contains("relayed") && e.denials.len() == 1, "{e:?}");
        let shown = t.read("seen");
        assert!(
            ![SECRET, "near.test", &format!(":{}\n", corporate.port)].iter().any(|part| shown.contains(part)),
            "{shown}"
        );
    });
}

#[test]
fn a_refused_host_is_suggested_and_can_be_kept() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        t.put("../home/.config/leash/config.toml", PINS);
        let script = format!("{ASK} ask GET http://shut.test:{}/", server.port);
        let remedy = t.run(&script, &[]).denials[0].remedy.clone().unwrap();
        assert!(t.run(&script, &[&t.config(&t.cli(&["suggest"]).stdout)]).out().contains("pong"));
        assert_eq!(t.cli(&["allow"].into_iter().chain(remedy.split(' ')).collect::<Vec<_>>()).code, 0);
        assert!(t.run(&script, &[]).out().contains("pong"));
    });
}

#[test]
fn a_host_named_unix_is_not_taken_for_a_socket() {
    on_both_backends(|t| {
        let e = t.run(&format!("{ASK} ask GET http://unix:81/"), &[]);
        assert_eq!(e.denial(Net, "unix:81").remedy.as_deref(), Some("--allow-host unix:81"));
        let suggested = t.config(&t.cli(&["suggest"]).stdout);
        for (flag, code) in [("--json", 1), ("--allow-host=unix:81", 0), (&suggested, 0)] {
            assert_eq!(t.cli(&["check", flag, "net", "unix:81"]).code, code, "{flag}");
        }
    });
}

#[test]
#[ignore = "needs python3"]
fn a_websocket_passes_a_published_port() {
    on_both_backends(|t| {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        t.put(
            "serve.py",
            r"import socket, sys
server = socket.create_server(('127.0.0.1', int(sys.argv[1])))
open('ready', 'w').close()
peer = server.accept()[0].makefile('rwb', 0)
assert b'upgrade: websocket\r\n' in list(iter(peer.readline, b'\r\n'))
peer.write(b'HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: upgrade\r\n\r\n')
while frame := peer.read(8):
    peer.write(b'\x81\x02' + bytes(a ^ b for a, b in zip(frame[6:], frame[2:6])).upper())",
        );
        let _run = Started::spawn(&mut t.command(&["run", "--publish", &port, "--", "python3", "serve.py", &port]));
        until(|| t.exists("ready"));
        let mut stream = BufReader::new(TcpStream::connect(format!("127.0.0.1:{port}")).unwrap());
        stream.get_mut().write_all(b"GET / HTTP/1.1\r\nupgrade: websocket\r\nconnection: upgrade\r\n\r\n").unwrap();
        let head: Vec<_> = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert!(head[0].contains(" 101 "));
        for _ in 0..2 {
            let mut frame = [0; 4];
            stream.get_mut().write_all(b"\x81\x82\0\0\0\0hi").and_then(|()| stream.read_exact(&mut frame)).unwrap();
            assert_eq!(&frame, b"\x81\x02HI");
        }
    });
}

#[test]
fn the_owners_no_proxy_counts_in_each_form() {
    on_both_backends(|t| {
        let (corporate, server) = (Server::new(|_: &_| reply(200, "", "relayed")), Server::new(pong));
        t.set_env("HTTP_PROXY", format!("http://127.0.0.1:{}", corporate.port));
        let (flag, host) = open(t, &server);
        for (list, answer) in [
            (&*host, "pong"),
            ("*.test", "pong"),
            ("open.test.", "pong"),
            ("a.test open.test", "pong"),
            ("open.test:1", "relayed"),
        ] {
            t.set_env("NO_PROXY", list);
            assert!(t.run(&format!("{ASK} ask GET http://{host}/"), &[&flag]).out().contains(answer), "{list}");
        }
    });
}

#[test]
fn the_owners_proxy_variables_cannot_be_passed_on() {
    on_both_backends(|t| {
        let corporate = Server::new(|_: &_| reply(200, "", "relayed"));
        let names = ["http_proxy", "HTTPS_PROXY", "All_Proxy", "no_proxy"];
        names.iter().for_each(|name| t.set_env(name, format!("http://me:{SECRET}@127.0.0.1:{}", corporate.port)));
        let (flag, host) = open(t, &corporate);
        let passes = names.map(|name| format!("--env={name}"));
        let flags: Vec<&str> = passes.iter().chain([&flag]).map(String::as_str).collect();
        let e = t.run(&format!("env; {ASK} ask GET http://{host}/"), &flags);
        assert!(e.out().contains("relayed") && !e.out().contains(SECRET), "{e:?}");
        assert!(names.iter().all(|name| e.has_note(&format!("{name} is not passed on"))), "{e:?}");
    });
}
