//! The sandbox's own servers are reachable, and the host's are not unless they are granted.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use envelope_types::DenialKind::Net;
use serde_json::json;

use super::{PROBE, assert_clean};
use crate::fixture::{Envelope, Fixture, Mcp, Started, on_both_backends, until};

/// Each kind of server, where it listens, and what a client calls it.
pub(super) fn own_servers(t: &Fixture) -> Vec<(&'static str, String, &'static str)> {
    let found = "$(cat address)";
    let name = format!("@{}", t.root.display());
    let fixed = [
        ("tcp", "127.0.0.1:0", found),
        ("tcp", "[::]:0", "localhost:$(sed 's/.*://' address)"),
        ("udp", "127.0.0.1:0", found),
        ("unix", "$TMPDIR/s$RANDOM", found),
        ("unix", "s$RANDOM", found),
        ("unix", &*name, found),
    ];
    fixed.map(|(kind, address, client)| (kind, address.to_owned(), client)).into()
}

pub(super) fn round_trip(kind: &str, address: &str, client: &str) -> String {
    format!(
        "rm -f address; probe serve {kind} {address} & until [ -e address ]; do sleep .01; done; probe send {kind} {client} hi && wait"
    )
}

/// An echo server on the host, and its address.
pub(super) fn host_server(t: &Fixture, kind: &str, address: &str) -> (Started, String) {
    _ = std::fs::remove_file(t.outside.join("address"));
    let server = Started::spawn(t.program(PROBE).args(["serve", kind, address]).current_dir(&t.outside));
    until(|| t.exists("../outside/address"));
    (server, t.read("../outside/address"))
}

#[test]
fn a_command_reaches_its_own_servers() {
    on_both_backends(|t| {
        for (kind, address, client) in own_servers(t.with_probe()) {
            t.assert_works(&round_trip(kind, &address, client), "HI");
        }
    });
}

#[test]
fn a_command_reaches_the_servers_of_an_earlier_one() {
    on_both_backends(|t| {
        let mut mcp = Mcp::start(t.with_probe(), &[]);
        for (kind, address, client) in own_servers(t) {
            t.host("rm -f address");
            mcp.call("bash", json!({ "command": format!("probe serve {kind} {address}"), "background": true }));
            until(|| t.exists("address"));
            let result = mcp.call("bash", json!({ "command": format!("probe send {kind} {client} hi") }));
            assert_clean(&serde_json::from_value(result["structuredContent"].clone()).unwrap(), "HI");
        }
    });
}

#[test]
fn the_hosts_sockets_are_refused_and_named() {
    on_both_backends(|t| {
        t.with_probe();
        let (tcp, tcp6, udp) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            TcpListener::bind("[::1]:0").unwrap(),
            UdpSocket::bind("127.0.0.1:0").unwrap(),
        );
        let name = t.root.display().to_string();
        let unix = [t.outside.join("s"), t.ws.join("s")].map(|path| UnixListener::bind(path).unwrap());
        let named = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let datagram = UnixDatagram::bind(t.outside.join("d")).unwrap();
        let [v4, v6, udp_address] =
            [tcp.local_addr(), tcp6.local_addr(), udp.local_addr()].map(|address| address.unwrap());
        for (kind, address, target) in [
            ("tcp", v4.to_string(), v4.to_string()),
            ("tcp", format!("0.0.0.0:{}", v4.port()), v4.to_string()),
            ("tcp", format!("[::ffff:127.0.0.1]:{}", v4.port()), v4.to_string()),
            ("tcp", v6.to_string(), v6.to_string()),
            ("udp", udp_address.to_string(), udp_address.to_string()),
            ("unix", "../outside/s".into(), format!("unix:{name}/outside/s")),
            ("unix", "s".into(), format!("unix:{name}/ws/s")),
            ("unix", format!("@{name}"), format!("unix:@{name}")),
            ("datagram", "../outside/d".into(), format!("unix:{name}/outside/d")),
        ] {
            let e = t.run(&format!("probe send {kind} '{address}' hi"), &["--timeout", "5m"]);
            assert_eq!((e.out(), e.denial(Net, &target).program.as_deref()), ("PermissionDenied\n", Some("probe")));
        }
        assert!(
            [tcp, tcp6].iter().all(|listener| listener.set_nonblocking(true).is_ok() && listener.accept().is_err())
        );
        assert!(
            unix.iter()
                .chain([&named])
                .all(|listener| listener.set_nonblocking(true).is_ok() && listener.accept().is_err())
        );
        assert!(udp.set_nonblocking(true).is_ok() && udp.recv(&mut [0]).is_err());
        assert!(datagram.set_nonblocking(true).is_ok() && datagram.recv(&mut [0]).is_err());
    });
}

#[test]
fn a_port_or_a_socket_with_no_listener_is_no_denial() {
    on_both_backends(|t| {
        // Bound, so that no other test can take the port, and not listening.
        let bound = tokio::net::TcpSocket::new_v4().unwrap();
        bound.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        drop(host_server(t, "unix", "stale"));
        let script = format!(
            "probe send tcp {} x; probe send unix ../outside/stale x; probe send unix @$PWD x",
            bound.local_addr().unwrap()
        );
        let e = t.with_probe().run(&script, &[]);
        assert_eq!((e.out(), e.denied), (&*"ConnectionRefused\n".repeat(3), false));
    });
}

#[test]
fn a_granted_address_name_or_socket_needs_no_proxy_support() {
    on_both_backends(|t| {
        let pins = t.with_probe().config("[net]\nresolve = { 'db.test' = '127.0.0.1' }");
        for (listen, rule, client) in [
            ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
            ("[::1]", "localhost", "[::1]"),
            ("127.0.0.1", "db.test", "db.test"),
        ] {
            let (_server, address) = host_server(t, "tcp", &format!("{listen}:0"));
            let port = address.rsplit(':').next().unwrap();
            assert_clean(
                &t.run(
                    &format!("probe send tcp '{client}:{port}' hi"),
                    &[&pins, "--allow-host", &format!("{rule}:{port}")],
                ),
                "HI",
            );
        }
        let in_tmp = tempfile::tempdir_in("/tmp").unwrap();
        for path in [t.outside.join("s"), in_tmp.path().join("s")] {
            let (_server, address) = host_server(t, "unix", path.to_str().unwrap());
            let script = format!("probe send unix {address} hi");
            let remedy = t.run(&script, &[]).denials[0].remedy.clone().unwrap();
            assert_clean(&t.run(&script, &remedy.split(' ').collect::<Vec<_>>()), "HI");
        }
    });
}

#[test]
fn a_granted_name_opens_neither_its_address_nor_its_other_ports() {
    on_both_backends(|t| {
        let pins = t.with_probe().config("[net]\nresolve = { 'db.test' = '127.0.0.1' }");
        let [granted, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, other_port] = [&granted, &other].map(|listener| listener.local_addr().unwrap().port());
        let script = format!("probe send tcp 127.0.0.1:{port} x; probe send tcp db.test:{other_port} x");
        let e = t.run(&script, &[&pins, "--allow-host", &format!("db.test:{port}"), "--timeout", "5m"]);
        e.denial(Net, format!("127.0.0.1:{port}"));
        e.denial(Net, format!("db.test:{other_port}"));
        assert!(
            [granted, other]
                .iter()
                .all(|listener| listener.set_nonblocking(true).is_ok() && listener.accept().is_err())
        );
    });
}

#[test]
fn a_datagram_to_a_granted_name_is_refused_and_a_look_up_of_it_is_not() {
    on_both_backends(|t| {
        let pins = t.with_probe().config("[net]\nresolve = { 'db.test' = '127.0.0.1' }");
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = udp.local_addr().unwrap().port();
        let host = format!("db.test:{port}");
        let flags = [&pins, "--allow-host", &host, "--timeout", "5m"];
        let e = t.run(&format!("probe send udp {host} hi"), &flags);
        assert_eq!((e.out(), &e.denial(Net, &host).remedy), ("PermissionDenied\n", &None));

        t.run(&format!("echo hi >/dev/udp/db.test/{port}"), &flags).denial(Net, &host);
        let e = t.run("getent ahosts db.test", &flags);
        assert_eq!((e.exit_code, e.denied), (Some(0), false), "{e:?}");
        assert!(udp.set_nonblocking(true).is_ok() && udp.recv(&mut [0]).is_err());
    });
}

#[test]
fn a_published_port_is_reachable_from_the_host() {
    on_both_backends(|t| {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let script = format!("probe serve tcp 0.0.0.0:{port}; sleep 120");
        let _run = Started::spawn(&mut t.with_probe().command(&["run", "--publish", &port, "-c", &script]));
        until(|| t.exists("address"));
        let (mut stream, mut answer) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
        stream
            .write_all(b"hi")
            .and_then(|()| stream.shutdown(Shutdown::Write))
            .and_then(|()| stream.read_to_string(&mut answer))
            .unwrap();
        assert_eq!(answer, "HI");
    });
}

#[test]
fn the_proxy_serves_no_other_program() {
    let t = Fixture::on("landlock");
    let (_server, address) = host_server(&t, "tcp", "127.0.0.1:0");
    let _run = Started::spawn(&mut t.command(&[
        "run",
        "--allow-host",
        &address,
        "-c",
        "echo ${http_proxy#*//} >p; mv p proxy; sleep 120",
    ]));
    until(|| t.exists("proxy"));
    let (mut stream, mut answer) = (TcpStream::connect(t.read("proxy").trim()).unwrap(), String::new());
    _ = write!(stream, "CONNECT {address} HTTP/1.1\r\nhost: {address}\r\n\r\n")
        .and_then(|()| stream.read_to_string(&mut answer));
    assert_eq!(answer, "");
}
