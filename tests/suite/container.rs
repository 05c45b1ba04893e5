//! What a container brings: no namespaces, its seccomp filter, a read-only root, no home folder, and being PID 1.

use std::process::{Command, Stdio};

use envelope_types::{DenialKind, Strength, ToolEnvelope};
use serde_json::json;

use crate::fixture::{Done, Envelope, Fixture, HOLD_LOCK, Mcp, SECRET, Started, binary, until};

/// Leaves only the workspace and a new `/tmp` writable, and becomes `leash-cli` as a user with no privilege.
const RUNTIME: &str = r#"
    mount --bind .. ..; cd "$PWD"; mount --bind . .; touch ../leash-cli ../probe
    mount --bind "$1" ../leash-cli; mount --bind "$2" ../probe; shift 2
    mount -t tmpfs tmp /tmp
    mount -o remount,bind,ro /; mount -o remount,bind,ro "${PWD%/*}"; cd "$PWD"
    exec unshare --map-user=65534 --map-group=65534 ../probe under container ../leash-cli "$@"
"#;

/// The binary as the example's image starts it.
fn container(t: &Fixture, words: &[&str]) -> Command {
    let mut command = t.program("unshare");
    command.args(["--map-root-user", "--pid", "--kill-child", "--mount-proc", "bash", "-ec", RUNTIME, "runtime"]);
    command.arg(binary()).arg(env!("CARGO_BIN_EXE_probe")).args(words).env_clear().env("PATH", "/usr/bin:/bin");
    let image = include_str!("../../docs/examples/Containerfile");
    command.envs(image.lines().filter_map(|line| line.strip_prefix("ENV ")?.split_once('=')));
    command
}

#[track_caller]
fn envelope(command: &mut Command) -> ToolEnvelope {
    let done = Done::of(command, "");
    assert_ne!(done.code, 125, "{done:?}");
    serde_json::from_value(done.json()).unwrap()
}

/// Sends SIGTERM to the container's first process, as an engine does to stop it.
fn stop(t: &Fixture, runtime: &mut Started) {
    t.host(&format!("kill $(cat /proc/{0}/task/{0}/children)", runtime.0.id()));
    until(|| runtime.0.try_wait().unwrap().is_some());
}

#[test]
fn the_example_job_runs_with_nothing_to_disclose() {
    let t = Fixture::new();
    let job = include_str!("../../docs/examples/job.yaml");
    let args = job.lines().find_map(|line| line.trim().strip_prefix("args: ")).unwrap();
    let e = envelope(container(&t, &serde_json::from_str::<Vec<&str>>(args).unwrap()).env("HOME", "/nonexistent"));
    assert!(e.exit_code == Some(0) && e.out() == "stamp\n" && !e.denied && e.disclosure.is_empty(), "{e:#?}");
}

#[test]
fn with_no_home_folder_a_command_is_still_confined() {
    for home in [None, Some("/"), Some("/nonexistent")] {
        let t = Fixture::new();
        let mut command = container(&t, &["run", "--json", "-c", "echo ok >$TMPDIR/f; cat $TMPDIR/f ../outside/file"]);
        let e = envelope(command.env_remove("XDG_STATE_HOME").envs(home.map(|home| ("HOME", home))));
        e.denial(DenialKind::Open, t.outside.join("file"));
        assert!(e.out() == "ok\n" && !e.out().contains(SECRET) && e.has_note("not recorded"), "{home:?}: {e:#?}");
        let report = e.enforcement;
        assert_eq!((report.fs_read, report.net), (Some(Strength::Kernel), Some(Strength::Kernel)));
    }
}

#[test]
fn as_the_first_process_it_leaves_no_zombies_and_stops_when_told() {
    let t = Fixture::new();
    let mut mcp = Mcp::connect(&mut container(&t, &["mcp"]));
    assert_eq!(mcp.data("bash", json!({ "command": HOLD_LOCK }))["exit_code"], 0);
    t.assert_lock_is_released();
    let children = format!(
        "read first _ </proc/{0}/task/{0}/children || true; cat /proc/$first/task/*/children",
        mcp.server.0.id()
    );
    until(|| t.host(&children).is_empty());
    stop(&t, &mut mcp.server);
}

#[test]
fn stopping_the_container_reaches_the_command() {
    let t = Fixture::new();
    let mut command = container(&t, &["run", "-c", "trap 'touch told; exit 7' TERM; touch ready; sleep 600 & wait"]);
    let mut runtime = Started::spawn(command.stdin(Stdio::null()));
    until(|| t.exists("ready"));
    stop(&t, &mut runtime);
    assert!(t.exists("told") && runtime.0.wait().unwrap().code() == Some(7));
}

#[test]
fn a_process_group_that_began_outside_the_container_is_no_fault() {
    let t = Fixture::new();
    let mut command = container(&t, &["run", "--json", "-c", "trap '' TERM; kill 0 && cat /dev/null && echo on"]);
    assert_eq!(envelope(command.env("LEASH_MAX_LANDLOCK_ABI", "4")).out(), "on\n");
}
