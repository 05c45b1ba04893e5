//! The crate as a harness uses it: no binary, and no hook in `main`.

#![cfg(test)]

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use leash::{Backend, Command, Grant, Host, Narrowing, Request, Sandbox};
use tempfile::TempDir;

fn grant() -> (TempDir, PathBuf, Grant) {
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let root = folder.path().canonicalize().unwrap();
    ["ws", "home"].iter().for_each(|name| std::fs::create_dir(root.join(name)).unwrap());
    let home = root.join("home");
    let host = Host::from_vars([
        ("HOME", home.clone().into()),
        ("TMPDIR", home.into()),
        ("PATH", std::env::var_os("PATH").unwrap()),
    ]);
    let grant =
        Grant::builder(host).workspace(root.join("ws")).narrow(Narrowing::new().timeout(Duration::from_secs(60)));
    (folder, root, grant.build().unwrap())
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn narrowing_takes_away_and_never_gives() {
    let (_folder, root, wide) = grant();
    let narrow = wide
        .narrow(&Narrowing::new().protect("src").deny_exec(["sh"]).timeout(Duration::from_secs(600)).memory(1 << 30))
        .unwrap();
    for request in [Request::Write(root.join("ws/src/new")), Request::Exec("sh".into())] {
        assert_eq!([&wide, &narrow].map(|grant| grant.check(&request).unwrap().allowed), [true, false], "{request:?}");
    }
    assert_eq!((narrow.limits().timeout, narrow.limits().memory), (Some(Duration::from_secs(60)), Some(1 << 30)));

    let both = wide
        .narrow(&Narrowing::new().allow_exec(["ls"]))
        .unwrap()
        .narrow(&Narrowing::new().allow_exec(["ls", "cat"]))
        .unwrap();
    assert_eq!(["ls", "cat"].map(|name| both.check(&Request::Exec(name.into())).unwrap().allowed), [true, false]);
}

#[test]
fn threads_share_a_sandbox_and_each_command_keeps_its_own_denials() {
    for backend in [Backend::Landlock, Backend::Namespaces] {
        let (_folder, root, grant) = grant();
        let sandbox = Sandbox::builder(grant).backend(backend).build().unwrap();
        let work = |thread: u32| {
            for target in (0..10).map(|round| format!("{}/{thread}-{round}", root.display())) {
                let envelope =
                    runtime().block_on(async { sandbox.spawn(Command::new("touch").args([&target]))?.wait().await });
                assert_eq!(Vec::from_iter(envelope.unwrap().denials.into_iter().map(|denial| denial.target)), [target]);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || work(thread))));
    }
}

#[test]
fn a_command_outlives_the_thread_that_started_it_and_not_its_child_value() {
    for backend in [Backend::Landlock, Backend::Namespaces] {
        let (_folder, _, grant) = grant();
        let (sandbox, runtime) = (Sandbox::builder(grant).backend(backend).build().unwrap(), runtime());
        let start = || {
            runtime.block_on(async {
                sandbox.spawn(Command::shell("sleep .2; printf a; setsid sleep 30; printf b")).unwrap()
            })
        };
        let mut child = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        let (mut output, mut text) = (std::fs::File::from(child.stdout.take().unwrap()), vec![0]);
        output.read_exact(&mut text).unwrap();
        drop(child);
        output.read_to_end(&mut text).unwrap();
        assert_eq!(text, b"a");
    }
}

#[tokio::test]
async fn nothing_is_written_until_a_command_starts() {
    let [workspace, home, temporary] = [(); 3].map(|()| tempfile::tempdir_in("/tmp").unwrap());
    let is_empty = |folder: &TempDir| std::fs::read_dir(folder).unwrap().next().is_none();
    let dotenv = workspace.path().join(".env");
    std::fs::write(&dotenv, "TOKEN=decoy").unwrap();
    let host = Host::from_vars([("HOME", home.path()), ("TMPDIR", temporary.path())]);

    let grant = Grant::builder(host).workspace(workspace.path()).build().unwrap();
    assert!(!grant.check(&Request::Read(dotenv)).unwrap().allowed);
    let sandbox = Sandbox::new(grant.clone()).unwrap();
    sandbox.forecast().unwrap();
    assert!(is_empty(&home) && is_empty(&temporary));

    assert_eq!(sandbox.spawn(Command::shell("touch $TMPDIR/x")).unwrap().wait().await.unwrap().exit_code, Some(0));
    assert!(!is_empty(&home));
    std::fs::remove_dir_all(grant.scratch_dir()).unwrap();
    assert!(grant.scratch_dir().is_dir() && !is_empty(&temporary));
}

#[tokio::test]
async fn named_hosts_are_reached_with_or_without_the_proxy() {
    let (_folder, root, closed) = grant();
    let servers = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [open, other] = servers.each_ref().map(|server| server.local_addr().unwrap().port());
    let allowing = |rule: &str| {
        let mut rules = leash::net::NetRules::default();
        rules.pin("db.test", [127, 0, 0, 1].into());
        rules.allow(rule.parse().unwrap());
        Grant::builder(closed.host().clone()).workspace(root.join("ws")).net(rules).build()
    };
    assert_eq!(allowing("*.test").is_ok(), cfg!(feature = "proxy"));

    for (backend, host) in
        [Backend::Landlock, Backend::Namespaces].into_iter().flat_map(|it| [(it, "db.test"), (it, "127.0.0.1")])
    {
        let sandbox = Sandbox::builder(allowing(&format!("{host}:{open}")).unwrap()).backend(backend).build().unwrap();
        let script = format!("echo >/dev/tcp/{host}/{open} && ! echo 2>/dev/null >/dev/tcp/{host}/{other}");
        let envelope = sandbox.spawn(Command::shell(script)).unwrap().wait().await.unwrap();
        assert_eq!((envelope.exit_code, envelope.denials.len()), (Some(0), 1), "{backend:?} {envelope:?}");
    }
}
