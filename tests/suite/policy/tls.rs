//! HTTPS to routed hosts with real clients, and the manual's two examples.

use serde_json::json;

use super::{body, documented, status};
use crate::fixture::http::{Seen, Server, git_backend, pong, reply};
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

/// The flag for an example of the manual, with its host moved to the server, and that host's URL.
fn example(t: &mut Fixture, policy: &str, name: &str, server: &Server) -> (String, String) {
    t.set_env("API_TOKEN", SECRET);
    let text = documented(policy).replace(".example.com", ".test").replace(":443", &format!(":{}", server.port));
    let authority = t.put("../outside/ca.pem", &server.authority);
    let net = format!("[net]\nresolve = {{ '{name}' = '127.0.0.1' }}\nca = '{}'", authority.display());
    (t.config(&(text + &net)), format!("https://{name}:{}", server.port))
}

/// The script fetches `$URL`.
fn fetches(script: &str) {
    on_both_backends(|t| {
        let server = Server::with_tls("api.test", pong);
        let (flag, url) = example(t, "read-only-api", "api.test", &server);
        let e = t.run(&format!("export URL={url}/repos/app\n{script}"), &[&flag]);
        assert_eq!((e.out().trim(), e.denied), ("pong Bearer <redacted>", false), "{e:?}");
        assert_eq!(server.seen()[0].header("authorization"), format!("Bearer {SECRET}"));
    });
}

#[test]
fn the_read_only_example_on_trial_verifies_the_server() {
    let (mut t, server) = (Fixture::new(), Server::with_tls("api.test", pong));
    let (flag, url) = example(&mut t, "read-only-api", "api.test", &server);
    let trial = |method: &str| {
        let context =
            json!({ "method": method, "host": url.strip_prefix("https://"), "scheme": "https", "path": "/repos/app" });
        t.trial(json!({ "policy": "read-only-api", "context": context }), &[&flag])
    };
    let refused = trial("DELETE");
    let words = body(&refused).replace(&url["https://".len()..], "api.example.com:443");
    assert!(status(&refused) == 403 && include_str!("../../../docs/policies.md").contains(&words), "{words}");
    assert_eq!(body(&trial("GET")), "pong Bearer <redacted>");

    t.put("../outside/ca.pem", &Server::with_tls("api.test", pong).authority);
    assert!(body(&trial("GET")).contains("certificate"));
    assert_eq!(server.lines(), ["GET /repos/app"]);
}

#[test]
#[ignore = "needs curl"]
fn the_read_only_example_serves_curl() {
    fetches("curl -sS --compressed $URL");
}

#[test]
#[ignore = "needs wget"]
fn wget_trusts_the_sandboxs_authority() {
    fetches("wget --no-hsts --no-netrc -qO- $URL");
}

#[test]
#[ignore = "needs python3"]
fn python_trusts_the_sandboxs_authority() {
    fetches("python3 -c 'import os, urllib.request as r; print(r.urlopen(os.environ[\"URL\"]).read().decode())'");
}

#[test]
#[ignore = "needs node"]
fn node_trusts_the_sandboxs_authority() {
    // Older releases heed no proxy variable, so the script opens the tunnel as their libraries do.
    fetches(
        "node -e 'const url = new URL(process.env.URL), proxy = new URL(process.env.https_proxy);
         require(`net`).connect(proxy.port, proxy.hostname, function () {
           this.write(`CONNECT ${url.host} HTTP/1.1\\r\\nhost: ${url.host}\\r\\n\\r\\n`);
           this.once(`data`, () => require(`https`).get(url,
             { createConnection: () => require(`tls`).connect({ socket: this, servername: url.hostname }) },
             response => response.pipe(process.stdout))) })'",
    );
}

#[test]
#[ignore = "needs curl"]
fn a_host_that_is_only_allowed_keeps_its_own_certificate() {
    on_both_backends(|t| {
        let (routed, server) = (Server::with_tls("api.test", pong), Server::with_tls("localhost", pong));
        let (flag, _) = example(t, "read-only-api", "api.test", &routed);
        t.put("own.pem", &server.authority);
        let curl = format!("curl -s --noproxy '' https://localhost:{}", server.port);
        let allowed = format!("--allow-host=localhost:{}", server.port);
        assert_eq!(t.run(&format!("{curl}; echo $?; {curl} --cacert own.pem"), &[&flag, &allowed]).out(), "60\npong ");
    });
}

#[test]
fn the_push_example_reaches_one_repository_with_a_token_that_git_never_has() {
    on_both_backends(|t| {
        t.put("../home/.config/git-token", SECRET);
        t.host(
            "for name in app other; do git init -q --bare ../outside/team/$name.git; done
             git init -q; head -c 3000000 /dev/urandom >large; git add .; git commit -qm first",
        );
        let backend = git_backend(t.outside.clone());
        let server = Server::with_tls("git.test", move |request: &Seen| match &*request.header("authorization") {
            "Basic eC1hY2Nlc3MtdG9rZW46ZGVjb3ktNGJlMWQwN2M5Mw==" => backend(request),
            _ => reply(401, "www-authenticate: Basic\r\n", ""),
        });
        let (flag, url) = example(t, "one-repository", "git.test", &server);

        let e =
            t.run(&format!("git push -q {url}/team/app.git main && git clone -q {url}/team/app.git back"), &[&flag]);
        assert_eq!((e.exit_code, e.denied, t.exists("back/large")), (Some(0), false, true), "{e:?}");
        assert_eq!(t.host("git -C ../outside/team/app.git rev-parse main"), t.host("git rev-parse main"));

        let e = t.run(&format!("cat ~/.config/git-token; git push {url}/team/other.git main"), &[&flag]);
        assert!(
            e.exit_code != Some(0) && e.denials.iter().any(|denial| denial.reason.contains("one-repository")),
            "{e:?}"
        );
        assert!(!e.out().contains(SECRET) && !server.lines().concat().contains("other"));
    });
}
