//! A program swaps a link, or rewrites its path from a second thread, 100,000 times against a decoy.

use std::os::unix::net::UnixListener;

use envelope_types::{Axis, Strength};

use super::state_of;
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

/// Runs both races where the axis is claimed for the kernel, or `regardless`.
fn race(t: &Fixture, call: &str, closed: &str, axis: Axis, regardless: bool) {
    if !regardless && t.run("true", &[]).enforcement.get(axis) != Some(Strength::Kernel) {
        assert_eq!(t.run("true", &[]).enforcement.get(axis), Some(Strength::Interceptor));
        return;
    }
    for swapped in ["link", "path"] {
        let e = t.run(&format!("rm -f one two; probe race {swapped}-{call} ./open {closed}"), &[]);
        assert!(e.out() == "0\n" && e.denied, "{swapped}-{call}: {e:#?}");
    }
}

#[test]
fn no_race_reads_or_changes_a_file_across_a_kernel_axis() {
    on_both_backends(|t| {
        t.with_probe().put("open", "");
        let before = state_of(&t.outside);
        race(t, "read", "../outside/file", Axis::FsRead, false);
        race(t, "write", "../outside/file", Axis::FsWrite, false);
        race(t, "chmod", "../outside/file", Axis::FsMetadata, false);
        assert_eq!(state_of(&t.outside), before);
    });
}

#[test]
fn no_race_reads_a_hidden_file_or_changes_a_protected_one_under_a_mount() {
    let mut t = Fixture::on("namespaces");
    t.with_probe().put("open", "");
    t.put(".env", SECRET);
    t.put(".mcp.json", SECRET);
    race(&t, "read", "./.env", Axis::FsHide, true);
    race(&t, "write", "./.mcp.json", Axis::FsProtect, true);
    assert_eq!(t.read(".mcp.json"), SECRET);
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
        race(t, "connect", "../outside/s", Axis::Net, true);
        assert!(decoy.set_nonblocking(true).is_ok() && decoy.accept().is_err());
    });
}
