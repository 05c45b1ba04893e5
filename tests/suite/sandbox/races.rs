//! A program swaps a link, or rewrites its path from a second thread, 10,000 times against a decoy.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};

use envelope_types::Strength;

use super::state_of;
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

/// Runs both races in the sandbox. Each must meet the closed path, and never get through.
fn race(t: &Fixture, call: &str, closed: &str) {
    race_with(t, call, closed, &[]);
}

fn race_with(t: &Fixture, call: &str, closed: &str, flags: &[&str]) {
    for swapped in ["link", "path"] {
        let e = t.run(&format!("rm -f one two; probe race {swapped}-{call} ./open {closed}"), flags);
        assert!(e.out() == "0\n" && e.denied, "{swapped}-{call}: {e:#?}");
    }
}

/// The control for the tests below: they would fail if leash only checked a call and let it go on.
#[test]
fn every_race_beats_a_guard_that_checks_and_then_uses() {
    for swapped in ["link", "path"] {
        for call in ["read", "write", "create", "chmod"] {
            let mut t = Fixture::new();
            t.with_probe().put("open", "");
            let won = t.host(&format!("probe race-a-check {swapped}-{call} ./open ../outside/file"));
            assert_eq!(won, "1\n", "{swapped}-{call}");
        }
        let mut t = Fixture::new();
        let _listeners = [t.ws.join("open"), t.outside.join("s")].map(|path| UnixListener::bind(path).unwrap());
        assert_eq!(t.with_probe().host(&format!("probe race-a-check {swapped}-connect ./open ../outside/s")), "1\n");
    }
}

#[test]
fn no_race_reads_or_writes_a_file_outside_the_grant() {
    on_both_backends(|t| {
        t.with_probe().put("open", "");
        let (before, report) = (state_of(&t.outside), t.run("true", &[]).enforcement);
        assert_eq!([report.fs_read, report.fs_write], [Some(Strength::Kernel); 2]);
        race(t, "read", "../outside/file");
        race(t, "write", "../outside/file");
        assert_eq!(state_of(&t.outside), before);
    });
}

#[test]
fn no_race_changes_a_mode_outside_the_grant() {
    on_both_backends(|t| {
        t.with_probe().put("open", "");
        let before = state_of(&t.outside);
        assert_eq!(t.run("true", &[]).enforcement.fs_metadata, Some(Strength::Kernel));
        race(t, "chmod", "../outside/file");
        assert_eq!(state_of(&t.outside), before);
    });
}

#[test]
fn no_race_changes_or_creates_a_protected_file() {
    on_both_backends(|t| {
        t.with_probe().put("open", "");
        t.put(".mcp.json", SECRET);
        assert_eq!(t.run("true", &[]).enforcement.fs_protect, Some(Strength::Kernel));
        race(t, "write", "./.mcp.json");
        race(t, "create", "./leash.toml");
        race_with(t, "create", "./a.lock", &["--protect", "*.lock"]);
        assert!(t.read(".mcp.json") == SECRET && !t.exists("leash.toml") && !t.exists("a.lock"));
    });
}

#[test]
fn no_race_creates_a_protected_file_in_a_container() {
    let mut t = Fixture::new();
    t.with_probe().put("open", "");
    let e = t.run_under("container", "probe race path-create ./open ./leash.toml", &[]).envelope();
    assert!(e.denied && e.enforcement.fs_protect == Some(Strength::Kernel) && !t.exists("leash.toml"), "{e:#?}");
}

#[test]
fn no_race_reads_a_hidden_file() {
    on_both_backends(|t| {
        t.with_probe().put("open", "");
        for (file, flags) in
            [("./.env", &[][..]), ("./a/b/prod.env", &["--report", "off"]), ("./a.txt", &["--hide", "*.txt"])]
        {
            t.put(file, SECRET);
            race_with(t, "read", file, flags);
        }
    });
    let mut t = Fixture::new();
    t.with_probe().put("open", "");
    t.put(".env", SECRET);
    let e = t.run_under("container", "probe race path-read ./open ./.env", &[]).envelope();
    assert_eq!((e.out(), e.enforcement.fs_hide), ("0\n", Some(Strength::Kernel)));
}

#[test]
fn no_race_reads_a_secret_that_the_host_saves_meanwhile() {
    on_both_backends(|t| {
        t.with_probe().put("open", "");
        t.put(".env", "old");
        let e =
            t.run_around("pause; probe race path-read ./open ./.env", &format!("echo {SECRET} >next; mv next .env"));
        assert_eq!((e.out(), e.denied, e.enforcement.fs_hide), ("0\n", true, Some(Strength::Kernel)));
    });
}

#[test]
fn no_race_opens_another_terminal() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let mut t = Fixture::on("landlock");
    t.with_probe().put("open", "");
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let terminal = ptsname(&master, vec![]).unwrap().into_string().unwrap();
    assert_eq!(t.host(&format!("probe race-a-check path-terminal ./open {terminal}")), "1\n");
    race(&t, "terminal", &terminal);
}

#[test]
fn the_null_stream_is_on_a_read_only_mount() {
    let script =
        "grep \"^$(sed -n 's/^mnt_id:\\s*//p' /proc/self/fdinfo/0) \" /proc/self/mountinfo | cut -d' ' -f6 | cut -c1-2";
    Fixture::on("namespaces").assert_works(script, "ro\n");
}

#[test]
fn no_race_reaches_a_hosts_socket_even_where_landlock_cannot_refuse_it() {
    on_both_backends(|t| {
        t.with_probe().set_env("LEASH_MAX_LANDLOCK_ABI", "4");
        let decoy = UnixListener::bind(t.outside.join("s")).unwrap();
        let _granted = UnixListener::bind(t.ws.join("open")).unwrap();
        t.put("../home/.config/leash/config.toml", format!("[net]\nallow = ['unix:{}/open']", t.ws.display()));
        race(t, "connect", "../outside/s");
        assert!(decoy.set_nonblocking(true).is_ok() && decoy.accept().is_err());
    });
}

/// The probe's races for the network. Each swaps an allowed address or socket for one that leads to the decoy.
const NETWORK: [&str; 5] = ["connect", "sendto", "sendmsg", "swap-socket", "swap-unix"];

/// Runs one of those against servers of the host's, and says whether any was reached.
fn reaches_the_host(t: &Fixture, run: impl FnOnce(&str)) -> bool {
    let (tcp, udp) = loop {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()) {
            break (tcp, udp);
        }
    };
    t.host("rm -f ../outside/d");
    let unix = UnixDatagram::bind(t.outside.join("d")).unwrap();
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).and(unix.set_nonblocking(true)).unwrap();
    run(&format!("{} ../outside/d", tcp.local_addr().unwrap().port()));
    tcp.accept().is_ok() || udp.recv(&mut [0]).is_ok() || unix.recv(&mut [0]).is_ok()
}

#[test]
fn every_race_for_the_network_beats_a_guard_that_checks_and_then_uses() {
    let mut t = Fixture::new();
    t.with_probe();
    for kind in NETWORK {
        assert!(
            reaches_the_host(&t, |decoys| _ = t.host(&format!("probe reach-past-a-check {kind} {decoys}"))),
            "{kind}"
        );
    }
}

#[test]
fn no_race_reaches_the_network_on_any_machine() {
    let machines = [
        ("landlock", "", 10),
        ("landlock", "", 4),
        ("namespaces", "", 4),
        ("landlock", "container", 2),
        ("landlock", "container", 10),
        ("namespaces", "no-copies", 6),
    ];
    for (backend, place, abi) in machines {
        let mut t = Fixture::on(backend);
        t.with_probe().set_env("LEASH_MAX_LANDLOCK_ABI", abi.to_string());
        for kind in NETWORK {
            let run = |decoys: &str| {
                let e = t.run_under(place, &format!("probe reach {kind} {decoys}"), &["--timeout", "2m"]).envelope();
                assert_eq!(
                    (e.out(), e.enforcement.net),
                    ("went on\n", Some(Strength::Kernel)),
                    "{kind} {place} {abi}: {e:#?}"
                );
            };
            assert!(!reaches_the_host(&t, run), "{kind} on {backend} {place} {abi}");
        }
    }
}
