//! Loopback names and addresses, when a client asks the proxy for them.

use envelope_types::DenialKind::Net;

use super::open;
use crate::fixture::http::{Server, pong};
use crate::fixture::{Envelope, on_both_backends};

/// Defines `each URL`, which fetches it by each of the proxy's protocols.
const EACH: &str = r#"each() { for how in '' -p "-x socks5h://${http_proxy#*//}"; do curl -sf --noproxy '' $how $1; done; }
"#;

#[test]
#[ignore = "needs curl and python3"]
fn the_proxy_leads_back_to_the_sandboxs_own_servers() {
    on_both_backends(|t| {
        t.put("page", "x");
        t.put(
            "serve.py",
            "import http.server as h, socketserver, sys\n\
             s = socketserver.TCPServer((sys.argv[1], 0), h.SimpleHTTPRequestHandler)\n\
             print(s.server_address[1], flush=True); s.serve_forever()",
        );
        let script = format!(
            "{EACH} read port < <(python3 serve.py 127.0.0.2); each 127.0.0.2:$port/page
             each 127.0.0.3:$port/page
             read port < <(python3 serve.py 127.0.0.1)
             for host in $HOSTNAME 0.0.0.0 localhost app.localhost; do each $host:$port/page; done"
        );
        let e = t.run(&script, &[]);
        assert_eq!((e.out(), e.denied), (&*"x".repeat(15), false), "{e:?}");
    });
}

#[test]
#[ignore = "needs curl"]
fn it_never_leads_to_the_hosts() {
    on_both_backends(|t| {
        let server = Server::new(pong);
        for host in ["127.0.0.1", "0.0.0.0", "localhost", "app.localhost", "$HOSTNAME"] {
            let e = t.run(&format!("{EACH} each {host}:{}", server.port), &[]);
            assert_eq!((e.out(), e.denials.iter().map(|denial| denial.count).sum()), ("", 3), "{e:?}");
        }
        assert!(server.seen().is_empty());
    });
}

#[test]
#[ignore = "needs curl"]
fn an_address_that_stands_for_a_name_is_judged_as_that_name() {
    on_both_backends(|t| {
        let (server, other) = (Server::new(pong), Server::new(pong));
        let (flag, host) = open(t, &server);
        let socks = "curl -s -x socks5://${http_proxy#*//}";
        let address = "$(awk '/open.test/ { print $1 }' /etc/hosts)";
        let e = t.run(&format!("{EACH} {socks} {host}; each {address}:{}", server.port), &[&flag]);
        assert_eq!((e.out(), e.denied), (&*"pong ".repeat(4), false), "{e:?}");

        let shut = format!("open.test:{}", other.port);
        let e = t.run(&format!("{socks} {shut}"), &[&flag]);
        assert_eq!(e.denial(Net, &shut).remedy, Some(format!("--allow-host {shut}")));
        assert!(other.seen().is_empty());
    });
}
