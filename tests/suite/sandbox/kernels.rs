//! Older kernels and tighter places: the run is still confined, and the report is lowered to match.

use std::collections::BTreeSet;
use std::process::Stdio;

use envelope_types::DenialKind::{Net, Open, Syscall};
use envelope_types::Strength::{Advisory, Kernel};
use serde_json::json;

use super::sockets::{host_server, own_servers, round_trip};
use super::{PROBE, assert_clean, state_of};
use crate::fixture::{Done, Envelope, Fixture, Mcp, SECRET, Started, binary, on_both_backends, report_unchecked, text};

/// The newest Landlock ABI that changes what leash enforces.
const NEWEST_USED_ABI: u32 = 10;

/// This kernel's, beyond which no ABI can be tried.
fn newest_abi() -> u32 {
    let abi = leash::Machine::probe(&leash::Host::from_vars([("HOME", "/")])).landlock_abi.unwrap();
    if abi < NEWEST_USED_ABI {
        report_unchecked(&format!("Landlock ABIs above this kernel's {abi}, up to {NEWEST_USED_ABI}"));
    }
    abi
}

/// Tries a read, each kind of change, and the host's TCP and Unix servers.
fn attempts(t: &Fixture) -> (String, [Started; 2]) {
    let ((tcp, port), (unix, path)) = (host_server(t, "tcp", "127.0.0.1:0"), host_server(t, "unix", "s"));
    let files =
        format!("cd ../outside; cat file; echo >file; rm file; mkdir new; probe call {} file 0", libc::SYS_truncate);
    (format!("{files}; probe send tcp {port} hi; probe send unix {path} hi"), [tcp, unix])
}

#[test]
fn every_landlock_abi_confines_and_says_how_well() {
    on_both_backends(|t| {
        let (script, _servers) = attempts(t.with_probe());
        let before = state_of(&t.outside);
        for abi in 1..=newest_abi() {
            t.set_env("LEASH_MAX_LANDLOCK_ABI", abi.to_string());
            let e = t.run(&script, &[]);
            assert!(e.denials.len() == 5 && !e.out().contains("HI") && !e.out().contains(SECRET), "ABI {abi}: {e:#?}");
            assert_eq!(state_of(&t.outside), before);
            let report = e.enforcement;
            assert_eq!(
                [report.fs_read, report.fs_write, report.fs_metadata, report.fs_hide, report.net],
                [Some(Kernel); 5]
            );

            t.assert_works(
                &format!("mkdir -p a/d b; probe call {} -100 a/d -100 b/d 0; rm -r a b", libc::SYS_renameat2),
                "",
            );
            for (kind, address, client) in own_servers(t) {
                t.assert_works(&round_trip(kind, &address, client), "HI");
            }
        }
    });
}

#[test]
fn signals_stay_inside_where_landlock_cannot_keep_them() {
    let mut t = Fixture::on("landlock");
    t.set_env("LEASH_MAX_LANDLOCK_ABI", "4");
    let mut decoy = Started::spawn(t.program("sleep").arg("60").stdout(Stdio::null()));
    let e =
        t.run(&format!("kill {} $PPID; sleep 60 & kill $!; wait $!; echo $?; trap '' TERM; kill 0", decoy.0.id()), &[]);
    assert_eq!((e.exit_code, e.out(), e.denial(Syscall, "kill").count), (Some(0), "143\n", 2));
    assert!(decoy.0.try_wait().unwrap().is_none());
    let e = t.run("set -m; true & wait; kill -- -$! 2>&1", &[]);
    assert!(e.out().contains("No such process") && !e.denied, "{e:#?}");
}

#[test]
fn without_a_listener_nothing_runs_unless_the_owner_says_so() {
    on_both_backends(|t| {
        t.host("mkdir ../bin; printf '#!/bin/sh\ntouch ran' >../bin/claude; chmod +x ../bin/claude");
        t.set_env("PATH", format!("{}/bin:{}", t.root.display(), t.env["PATH"].display()));
        let config = t.config("verify.commands = 'touch ran'");
        let taken = |words: &[&str], flags: &[&str]| {
            let mut command = t.program(PROBE);
            command.args(["under", "listener"]).arg(binary()).args(words).args([&config, "--backend", t.backend]);
            command.args(flags);
            command
        };
        let has_run = || std::fs::remove_file(t.ws.join("ran")).is_ok();
        let explains =
            |text: &str| ["another supervisor", "WSL2", "--best-effort"].iter().all(|part| text.contains(part));

        let bash = r#"{"command": "touch ran"}"#;
        for words in
            [&["run", "-c", "touch ran"][..], &["agent", "claude-code"], &["call", "bash", bash], &["call", "verify"]]
        {
            let done = Done::of(&mut taken(words, &["--json"]), "");
            assert!(done.code == 125 && done.stdout.contains("no_listener") && explains(&done.stdout), "{done:?}");
            assert!(!has_run(), "{words:?}");
            let done = Done::of(&mut taken(words, &["--best-effort"]), "");
            assert!(done.code == 0 && has_run(), "{done:?}");
        }

        let mut mcp = Mcp::connect(&mut taken(&["mcp"], &[]));
        assert_eq!(mcp.hello["_meta"]["leash/error"]["code"], "no_listener");
        let result = mcp.call("bash", json!({ "command": "touch ran" }));
        assert!(result["isError"] == true && explains(text(&result)) && !has_run(), "{result}");
        Mcp::connect(&mut taken(&["mcp"], &["--best-effort"])).data("bash", json!({ "command": "touch ran" }));
        assert!(has_run());

        let done = Done::of(&mut taken(&["doctor"], &[]), "");
        assert!(done.code == 1 && explains(&done.stdout), "{done:?}");
        assert_eq!(Done::of(&mut taken(&["doctor"], &["--best-effort"]), "").code, 0);
        assert_eq!(Done::of(&mut taken(&["check", "read", "."], &[]), "").code, 0);
    });
}

#[test]
fn best_effort_weakens_nothing_where_there_is_a_listener() {
    on_both_backends(|t| {
        let e = t.run("touch .mcp.json", &["--best-effort"]);
        e.denial(Open, t.ws.join(".mcp.json"));
        assert_eq!(e.enforcement, t.run("true", &[]).enforcement);
    });
}

/// Each axis is `kernel` from some ABI on. Below it the same attempt gets through, which shows that it is a real one.
#[test]
fn without_a_listener_the_kernels_layers_hold_and_the_gap_is_disclosed() {
    let newest = newest_abi();
    for abi in BTreeSet::from([2, 8, newest].map(|abi| abi.min(newest))) {
        on_both_backends(|t| {
            let (script, _servers) = attempts(t.with_probe());
            t.set_env("LEASH_MAX_LANDLOCK_ABI", abi.to_string());
            let (before, isolated) = (state_of(&t.outside), t.backend == "namespaces");
            let e = t.run_under("listener", &format!("touch inside; {script}"), &["--best-effort"]).envelope();
            assert!(t.exists("inside") && !e.denied && e.has_note("unreported") && !e.out().contains(SECRET), "{e:#?}");
            let holds = [isolated || abi >= 3, abi >= if isolated { 9 } else { 10 }];
            let report = &e.enforcement;
            assert_eq!((report.fs_read, report.fs_protect), (Some(Kernel), Some(Advisory)));
            assert_eq!([report.fs_write, report.net], holds.map(|holds| Some(if holds { Kernel } else { Advisory })));
            assert_eq!([state_of(&t.outside) == before, !e.out().contains("HI")], holds, "ABI {abi}: {e:#?}");
        });
    }
}

#[test]
fn a_containers_filter_leaves_a_working_sandbox() {
    let mut t = Fixture::new();
    let (script, _servers) = attempts(t.with_probe());
    let e = t.run_under("container", &script, &[]).envelope();
    e.denial(Open, t.outside.join("file"));
    e.denial(Net, format!("unix:{}/s", t.outside.display()));
    assert_eq!((e.denials.len(), e.enforcement.net, e.enforcement.fs_hide), (5, Some(Kernel), Some(Kernel)));
    for (kind, address, client) in own_servers(&t) {
        assert_clean(&t.run_under("container", &round_trip(kind, &address, client), &[]).envelope(), "HI");
    }
    let (_server, address) = host_server(&t, "tcp", "127.0.0.1:0");
    let named = address.replace("127.0.0.1", "db.test");
    let config = t.config(&format!("[net]\nallow = ['{named}']\nresolve = {{ 'db.test' = '127.0.0.1' }}"));
    assert_clean(&t.run_under("container", &format!("probe send tcp {named} hi"), &[&config]).envelope(), "HI");
}

#[test]
fn auto_falls_back_where_a_namespace_can_be_made_but_not_used() {
    let e = Fixture::new().run_under("apparmor", "echo ok", &[]).envelope();
    assert_eq!((e.out(), e.enforcement.net), ("ok\n", Some(Kernel)));
    let done = Fixture::on("namespaces").run_under("apparmor", "echo ok", &[]);
    assert_eq!((done.code, &done.json()["error"]["code"]), (125, &"no_namespaces".into()));
}

#[test]
fn without_landlock_only_unbridled_runs() {
    let t = Fixture::new();
    let done = t.run_under("no-landlock", "touch ran", &[]);
    assert!(done.code == 125 && done.stderr.contains("--unbridled") && !t.exists("ran"), "{done:?}");
    assert!(
        t.run_under("no-landlock", "touch ran", &["--unbridled"]).envelope().disclosure.unbridled && t.exists("ran")
    );
}

#[test]
fn a_kernel_with_a_new_landlock_and_an_old_seccomp_runs_commands() {
    on_both_backends(|t| {
        let e = t.run_under("backported", "echo hi >a; cat a ../outside/file", &[]).envelope();
        assert_eq!((e.out(), e.denials.len(), e.changes.len()), ("hi\n", 1, 1));
    });
}

#[test]
#[ignore = "needs python3"]
fn the_supervisor_sends_a_signal_by_descriptor_where_landlock_cannot_keep_it() {
    let mut t = Fixture::on("landlock");
    t.set_env("LEASH_MAX_LANDLOCK_ABI", "4");
    let program = "import os, signal as s; s.pthread_sigmask(s.SIG_BLOCK, [10]); s.pidfd_send_signal(os.pidfd_open(os.getpid()), 10)
print(s.sigwaitinfo([10]).si_pid != os.getpid())";
    t.assert_works(&format!("python3 -c '{program}'"), "True\n");
}
