//! Package managers against small registries, with nothing allowed but the registry's host.

use serde_json::json;

use super::open;
use crate::fixture::http::{Seen, Server, git_backend, reply};
use crate::fixture::{Envelope, Fixture, Screen, on_both_backends};

/// Serves the files under `outside/site`.
pub(super) fn site(t: &Fixture) -> Server {
    let root = t.outside.join("site");
    Server::new(move |request: &Seen| {
        let path = root.join(request.target.trim_start_matches('/'));
        match std::fs::read(if path.is_dir() { path.join("index.html") } else { path }) {
            Ok(content) => reply(200, "content-type: text/html\r\n", content),
            Err(_) => reply(404, "", ""),
        }
    })
}

/// The script prints 42 with no denial, and leaves the home folder as it was, but for leash's own folders.
#[track_caller]
fn installs(t: &Fixture, server: &Server, script: &str) {
    let listing = "cd; find . -name leash -prune -o -type f -print | sort";
    let ((flag, host), before) = (open(t, server), t.host(listing));
    let e = t.run(&format!("set -e; URL=http://{host}\n{script}"), &[&flag, "--timeout=5m"]);
    assert_eq!((e.out(), e.exit_code, e.denied), ("42\n", Some(0), false), "{e:#?}");
    assert!(!server.seen().is_empty());
    assert_eq!(t.host(listing), before);
}

/// With no config, on a terminal, the script prints 42 after one answer.
#[track_caller]
fn installs_with_one_answer(t: &Fixture, script: &str) {
    let mut screen = Screen::open(t, &t.command(&["run", "-c", &format!("set -e; {script}; echo end$?")]));
    screen.expect("", "[y/a/N]");
    screen.expect("y\r", "42\nend0");
    assert!(screen.process.0.wait().unwrap().success() && !screen.text().contains("denied"));
}

/// Puts a Python package on the site, whose `N` is 42.
pub(super) fn publish_wheel(t: &Fixture, name: &str) {
    let (wheel, info) = (format!("{name}-1.0-py3-none-any.whl"), format!("{name}-1.0.dist-info"));
    t.put(format!("../outside/{name}.py"), "N = 42");
    t.put(format!("../outside/{info}/METADATA"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"));
    t.put(format!("../outside/{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    t.put(
        format!("../outside/{info}/RECORD"),
        format!("{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"),
    );
    t.put(
        format!("../outside/site/simple/{name}/index.html"),
        format!("<!DOCTYPE html><a href='/{wheel}'>{wheel}</a>"),
    );
    t.host(&format!("cd ../outside; python3 -m zipfile -c site/{wheel} {name}.py {info}"));
}

/// Puts a Node package on the site at `url`, which exports 42.
pub(super) fn publish_package(t: &Fixture, url: &str, name: &str) {
    let mut manifest = json!({ "name": name, "version": "1.0.0" });
    t.put("../outside/package/package.json", manifest.to_string());
    t.put("../outside/package/index.js", "module.exports = 42");
    manifest["dist"] = json!({ "tarball": format!("{url}/{name}.tgz") });
    let entry = json!({ "name": name, "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": manifest } });
    t.put(format!("../outside/site/{name}"), entry.to_string());
    t.host(&format!("cd ../outside; tar czf site/{name}.tgz package"));
}

#[test]
fn cargo_adds_and_builds_a_dependency() {
    on_both_backends(|t| {
        let server = site(t);
        t.set_env("CARGO_HOME", t.home.join(".cargo"));
        let url = format!("http://open.test:{}", server.port);
        t.put("../outside/tiny/Cargo.toml", "[package]\nname = 'tiny'\nversion = '1.0.0'\nedition = '2021'");
        t.put("../outside/tiny/src/lib.rs", "pub const N: u8 = 42;");
        t.put("../outside/site/config.json", json!({ "dl": format!("{url}/{{crate}}-{{version}}.crate") }).to_string());
        let sum = t.host(
            "cd ../outside/tiny; cargo package -q --no-verify --offline
             cp target/package/tiny-1.0.0.crate ../site; sha256sum <../site/tiny-1.0.0.crate",
        );
        let entry = json!({ "name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64] });
        t.put("../outside/site/ti/ny/tiny", entry.to_string());
        t.put("../home/.cargo/config.toml", format!("registries.own.index = 'sparse+{url}/'"));
        t.put("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'");
        t.put("src/main.rs", "fn main() { println!(\"{}\", tiny::N) }");
        installs(t, &server, "cargo add -q --registry own tiny; cargo run -q");

        t.host("rm -r target Cargo.lock ~/.cache/leash");
        let url = format!("http://127.0.0.1:{}", server.port);
        t.put("../outside/site/config.json", json!({ "dl": format!("{url}/{{crate}}-{{version}}.crate") }).to_string());
        t.put("../home/.cargo/config.toml", format!("registries.own.index = 'sparse+{url}/'"));
        installs_with_one_answer(t, "cargo run -q");
    });
}

#[test]
#[ignore = "needs python3"]
fn pip_installs_into_a_virtualenv() {
    on_both_backends(|t| {
        let server = site(t);
        publish_wheel(t, "tiny");
        let script = "python3 -m venv v; v/bin/pip --isolated --disable-pip-version-check install -q \
                      --trusted-host open.test -i $URL/simple tiny; v/bin/python -c 'import tiny; print(tiny.N)'";
        installs(t, &server, script);

        // With `ask` in place of `allow`, it takes one call and one answer.
        let (flag, host) = crate::asking::asking_for(t, &server);
        let mut mcp = crate::fixture::Mcp::asking(t, &[&flag]);
        let install = format!(
            "v/bin/pip --isolated install -q --target asked --trusted-host a.test -i http://{host}/simple tiny"
        );
        let id = mcp.begin("bash", json!({ "command": install }));
        let question = mcp.question();
        mcp.answer(&question, "accept", json!({ "allow": true }));
        let result = mcp.wait(id);
        assert!(t.exists("asked/tiny.py") && mcp.unread.is_empty(), "{result}");

        t.put("requirements.txt", format!("--index-url http://localhost:{}/simple\ntiny", server.port));
        let install = "v/bin/pip --isolated --disable-pip-version-check install -q --target new -r requirements.txt";
        installs_with_one_answer(t, &format!("{install}; cd new; python3 -c 'import tiny; print(tiny.N)'"));
    });
}

#[test]
#[ignore = "needs node and npm"]
fn npm_installs_a_package() {
    on_both_backends(|t| {
        let server = site(t);
        publish_package(t, &format!("http://open.test:{}", server.port), "tiny");
        t.put("package.json", "{}");
        installs(t, &server, "npm install -s --registry $URL tiny; node -p 'require(\"tiny\")'");
    });
}

#[test]
#[ignore = "needs node and npm"]
fn one_yes_covers_the_hosts_that_the_lock_file_names_with_a_registry() {
    on_both_backends(|t| {
        let (registry, files) = (site(t), site(t));
        let [index, store] = [&registry, &files].map(|server| format!("http://127.0.0.1:{}", server.port));
        ["first", "tiny"].into_iter().for_each(|name| publish_package(t, &store, name));
        t.put("package.json", "{}");
        t.put(".npmrc", format!("registry={index}\nupdate-notifier=false\naudit=false\nprogress=false"));
        t.host("npm install -s --package-lock-only first");
        installs_with_one_answer(t, "npm install -s tiny; node -p 'require(\"tiny\") + \"\"'");
        assert!(t.exists("node_modules/first") && !files.seen().is_empty());
    });
}

#[test]
fn git_clones_over_http() {
    on_both_backends(|t| {
        t.host("git init -q ../outside/app; cd ../outside/app; echo 42 >n; git add n; git commit -qm first");
        installs(t, &Server::new(git_backend(t.outside.clone())), "git clone -q $URL/app; cat app/n");
    });
}
