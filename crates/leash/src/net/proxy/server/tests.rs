//! The proxy against loopback servers. Every name is pinned to loopback.

use std::sync::Mutex;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::*;
use crate::net::{Route, RouteFuture, RouteRequest, RouteResponse};

#[derive(Default)]
struct Records(Mutex<Vec<Denial>>);

impl Caller for Records {
    fn admit(&self, _: SocketAddr, _: SocketAddr) -> Option<Client> {
        Some(Client::default())
    }

    fn refused(&self, _: &Client, denial: Denial) {
        self.0.lock().unwrap().push(denial);
    }
}

struct Pass;

impl Route for Pass {
    fn name(&self) -> &str {
        "pass"
    }

    fn handle(&self, call: RouteRequest, upstream: Upstream) -> RouteFuture<'_> {
        Box::pin(async move { upstream.send(call.request).await.map_or_else(RouteResponse::from, RouteResponse::new) })
    }
}

async fn head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n")
        && let Ok(byte) = stream.read_u8().await
    {
        head.push(byte.into());
    }
    head
}

async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), request: &str) -> String {
    stream.write_all(request.as_bytes()).await.unwrap();
    head(stream).await
}

/// Names the request's line in its answer, switches protocols if asked to, and then echoes.
async fn echo(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<u64> {
    let request = head(&mut stream).await;
    let status = if request.contains("websocket") {
        "101 S\r\nconnection: upgrade\r\nupgrade: websocket"
    } else {
        "200 OK\r\nconnection: close"
    };
    let seen = request.replace("\r\n", "|");
    stream.write_all(format!("HTTP/1.1 {status}\r\nseen: {seen}\r\n\r\n").as_bytes()).await?;
    let (mut from, mut to) = tokio::io::split(stream);
    tokio::io::copy(&mut from, &mut to).await
}

async fn server(tls: Option<Arc<rustls::ServerConfig>>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            match tls.clone().map(tokio_rustls::TlsAcceptor::from) {
                Some(tls) => tokio::spawn(async move { echo(tls.accept(stream).await?).await }),
                None => tokio::spawn(echo(stream)),
            };
        }
    });
    port
}

fn rules() -> NetRules {
    let mut rules = NetRules::default();
    ["a.test", "b.test"].iter().for_each(|name| rules.pin(name, [127, 0, 0, 1].into()));
    rules.allow("a.test:*".parse().unwrap());
    rules
}

async fn start(proxy: impl Into<Arc<Proxy>>, rules: NetRules) -> (impl AsyncFn() -> TcpStream, Arc<Records>) {
    let (listener, records) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Records>::default());
    let address = listener.local_addr().unwrap();
    tokio::spawn(proxy.into().serve(listener, rules.into(), records.clone()));
    (async move || TcpStream::connect(address).await.unwrap(), records)
}

#[tokio::test]
async fn every_protocol_reaches_an_allowed_host_and_names_a_refused_one() {
    let (port, (connect, records)) = (server(None).await, start(Proxy::new(&[]), rules()).await);
    for (host, status, reply) in [("a.test", " 200 ", 0), ("b.test", " 403 ", 2)] {
        for line in [format!("GET http://{host}:{port}/"), format!("CONNECT {host}:{port}")] {
            assert!(ask(&mut connect().await, &format!("{line} HTTP/1.1\r\n\r\n")).await.contains(status));
        }
        let (mut socks, mut answer) = (connect().await, [0; 12]);
        socks.write_all(&[&[5, 1, 0, 5, 1, 0, 3, 6], host.as_bytes(), &port.to_be_bytes()].concat()).await.unwrap();
        socks.read_exact(&mut answer).await.unwrap();
        assert_eq!(answer[3], reply);
    }
    let targets: Vec<_> = records.0.lock().unwrap().iter().map(|denial| denial.target.clone()).collect();
    assert_eq!(targets, vec![format!("b.test:{port}"); 3]);
}

#[tokio::test]
async fn tunnels_and_upgrades_carry_bulk_and_a_half_close() {
    let (port, (connect, _)) = (server(None).await, start(Proxy::new(&[]), rules()).await);
    let (mut tunnel, mut socket) = (connect().await, connect().await);
    ask(&mut tunnel, &format!("CONNECT a.test:{port} HTTP/1.1\r\n\r\n")).await;
    ask(&mut tunnel, "hello\r\n\r\n").await;
    ask(
        &mut socket,
        &format!("GET http://a.test:{port}/ HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n"),
    )
    .await;
    for mut stream in [tunnel, socket] {
        let ((mut from, mut to), sent, mut back) = (stream.split(), b"0123456".repeat(600_000), Vec::new());
        tokio::try_join!(async { to.write_all(&sent).await.and(to.shutdown().await) }, from.read_to_end(&mut back))
            .unwrap();
        assert!(back == sent);
    }
}

#[tokio::test]
async fn bad_and_idle_clients_get_a_bounded_refusal() {
    let (connect, _) = start(Proxy::new(&[]), rules()).await;
    assert!(ask(&mut connect().await, "\0nonsense\r\n\r\n").await.contains(" 400 "));
    let large = format!("GET http://a.test:1/ HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(70_000));
    assert!(ask(&mut connect().await, &large).await.contains(" 431 "));
    let (connect, _) = start(Proxy { patience: Duration::from_millis(20), ..Proxy::new(&[]) }, rules()).await;
    assert!(head(&mut connect().await).await.contains(" 408 "));
}

#[tokio::test]
async fn the_upstream_proxy_gets_its_credentials() {
    let url = format!("http://me:pw@127.0.0.1:{}", server(None).await);
    let (connect, _) = start(Proxy::new(&[("ALL_PROXY".into(), url.into())]), rules()).await;
    let seen = ask(&mut connect().await, "GET http://a.test:1/x HTTP/1.1\r\n\r\n").await;
    assert!(seen.contains("GET http://a.test:1/x") && seen.contains("Basic bWU6cHc="), "{seen}");
    let mut tunnel = connect().await;
    assert!(!ask(&mut tunnel, "CONNECT a.test:1 HTTP/1.1\r\n\r\n").await.contains("Basic"));
    assert_eq!(ask(&mut tunnel, "ping\r\n\r\n").await, "ping\r\n\r\n");
}

#[tokio::test]
async fn a_route_ends_tls_and_verifies_the_real_server() {
    let (theirs, proxy, folder) = (Tls::new(&[]), Arc::new(Proxy::new(&[])), tempfile::tempdir().unwrap());
    let port = server(theirs.server_config(&crate::net::host::Host::Name("b.test".into())).ok()).await;
    let [their_roots, our_roots] = ["theirs", "ours"].map(|name| folder.path().join(name));
    std::fs::write(&their_roots, theirs.bundle().unwrap()).unwrap();
    for (trusted, host, expected) in
        [(true, "b.test", "GET /b "), (true, "a.test", " 421 "), (false, "b.test", " 502 ")]
    {
        let mut rules = rules();
        rules.route("b.test:*".parse().unwrap(), Arc::new(Pass));
        trusted.then(|| rules.trust_ca(their_roots.clone()));
        std::fs::write(&our_roots, proxy.trust_bundle(&rules).unwrap().unwrap()).unwrap();
        let mut tunnel = start(proxy.clone(), rules).await.0().await;
        ask(&mut tunnel, &format!("CONNECT b.test:{port} HTTP/1.1\r\n\r\n")).await;
        let client = tokio_rustls::TlsConnector::from(theirs.client_config(std::slice::from_ref(&our_roots)).unwrap());
        let mut tls = client.connect("b.test".try_into().unwrap(), tunnel).await.unwrap();
        let answer = ask(&mut tls, &format!("GET /a/../b HTTP/1.1\r\nhost: {host}:{port}\r\n\r\n")).await;
        assert!(answer.contains(expected), "{answer}");
    }
}

/// A server that gives this answer to the first request's head.
async fn answering(answer: String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        head(&mut stream).await;
        ask(&mut stream, &answer).await
    });
    port
}

#[tokio::test]
async fn unusual_messages_pass_or_are_refused_as_the_rfcs_say() {
    let mut rules = rules();
    rules.route("b.test:*".parse().unwrap(), Arc::new(Pass));
    let (connect, _) = start(Proxy::new(&[]), rules).await;
    let many: String = (0..500).map(|n| format!("x-{n}: {n}\r\n")).collect();
    let cases = [
        (&*many, format!("200 OK\r\n{many}"), "x-499: 499"),
        ("transfer-encoding: gzip, chunked\r\n", "200 OK\r\n".into(), " 501 "),
        ("", "200 OK\r\ntransfer-encoding: gzip, chunked\r\n".into(), " 502 "),
        ("name : value\r\n", "200 OK\r\n".into(), " 400 "),
        ("", "200 OK\r\nname : value\r\n".into(), "name: value"),
        ("", "200 OK\r\nname: two\r\n lines\r\n".into(), "name: two lines"),
        ("", "103 Early Hints\r\nlink: </a>\r\n\r\nHTTP/1.1 201 Made\r\n".into(), " 201 "),
        ("expect: 100-continue\r\ncontent-length: 1\r\n", "100 Continue\r\n".into(), " 100 "),
        ("expect: 100-continue\r\ncontent-length: 1\r\n", "413 Too Large\r\n".into(), " 413 "),
    ];
    for host in ["a.test", "b.test"] {
        for (headers, answer, expected) in &cases {
            let port = answering(format!("HTTP/1.1 {answer}\r\n")).await;
            let got = ask(&mut connect().await, &format!("PUT http://{host}:{port}/ HTTP/1.1\r\n{headers}\r\n")).await;
            assert!(got.contains(expected), "{host}, {expected}: {got}");
        }
    }
}

#[tokio::test]
async fn what_a_route_cannot_carry_is_named() {
    let mut rules = rules();
    rules.route("b.test:*".parse().unwrap(), Arc::new(Pass));
    let (port, (connect, records)) = (server(None).await, start(Proxy::new(&[]), rules).await);
    let named = async |cause: &str| {
        let recorded = async {
            while records.0.lock().unwrap().is_empty() {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), recorded).await.unwrap();
        let denials = std::mem::take(&mut *records.0.lock().unwrap());
        assert!(matches!(&denials[..], [only] if only.reason.contains(cause)), "{denials:?}");
    };
    for protocol in ["h2c", "websocket"] {
        let request =
            format!("GET http://b.test:{port}/ HTTP/1.1\r\nconnection: upgrade\r\nupgrade: {protocol}\r\n\r\n");
        assert!(ask(&mut connect().await, &request).await.contains(" 200 "));
    }
    named("WebSocket").await;
    for (protocol, cause) in [("h2", "HTTP/2"), ("http/1.1", "certificate authority")] {
        let mut config = rustls::ClientConfig::clone(&Tls::new(&[]).client_config(&[]).unwrap());
        config.alpn_protocols = vec![protocol.into()];
        let (client, mut tunnel) = (tokio_rustls::TlsConnector::from(Arc::new(config)), connect().await);
        ask(&mut tunnel, &format!("CONNECT b.test:{port} HTTP/1.1\r\n\r\n")).await;
        assert!(client.connect("b.test".try_into().unwrap(), tunnel).await.is_err());
        named(cause).await;
    }
}
