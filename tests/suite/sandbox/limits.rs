//! Limits hold for the whole tree: in a cgroup where this user can have one, and by sampling where not.

use envelope_types::{Limit, Strength, ToolEnvelope};
use leash::{Host, Machine};
use rustix::fs::Access;

use super::{Done, assert_clean};
use crate::fixture::{Envelope, Fixture, Started, binary, on_both_backends, report_unchecked, until};

/// Holds 80 MB, in a shell variable.
const HOLD: &str = "(x=$(head -c 80M /dev/zero | tr '\\0' x); sleep 60; echo survived)";

/// Once as the machine is, and once inside another sandbox, which has no cgroup to give.
fn both_ways(t: &Fixture, script: &str, flags: &[&str]) -> [ToolEnvelope; 2] {
    let inner = binary().to_str().unwrap();
    let words = [
        &[
            "run",
            "--read",
            inner,
            "--",
            inner,
            "run",
            "--json",
            "--no-record",
            "--best-effort",
            "--backend",
            "landlock",
        ],
        flags,
        &["-c", script],
    ]
    .concat();
    let sampled = Done::of(&mut t.command(&words), "").envelope();
    assert_eq!(sampled.enforcement.limits, Some(Strength::Interceptor));
    let direct = t.run(script, flags);
    assert_eq!(direct.enforcement.limits, Some(if has_cgroup() { Strength::Kernel } else { Strength::Interceptor }));
    [direct, sampled]
}

/// Whether this user can have a cgroup. Where version 1 plainly gives one, leash's own probe is not asked.
fn has_cgroup() -> bool {
    let is_writable = |name| rustix::fs::access(format!("/sys/fs/cgroup/{name}/tasks"), Access::WRITE_OK).is_ok();
    let can_have_one = ["memory", "pids"].into_iter().all(is_writable)
        || Machine::probe(&Host::from_vars([("HOME", "/")])).cgroup.is_ok();
    if !can_have_one {
        report_unchecked("limits in a cgroup, since this user can have none");
    }
    can_have_one
}

#[test]
fn a_kernel_limit_is_a_cgroup_that_holds_the_numbers_and_goes_with_the_command() {
    on_both_backends(|t| {
        let script = "touch ready; until [ -e go ]; do sleep .02; done";
        let mut run = Started::spawn(&mut t.command(&["run", "--memory", "64MiB", "--processes", "9", "-c", script]));
        until(|| t.exists("ready"));
        let find = format!("find /sys/fs/cgroup -name 'leash-{}-*' 2>/dev/null || true", run.0.id());
        let read = "grep -q . $g/cgroup.procs; cat $g/{memory.max,memory.limit_in_bytes,pids.max} 2>/dev/null || true";
        let numbers = t.host(&format!("set -o pipefail; for g in $({find}); do {read}; done | sort"));
        assert_eq!(numbers, if has_cgroup() { "67108864\n9\n" } else { "" });
        t.put("go", "");
        assert!(run.0.wait().unwrap().success());
        assert_eq!(t.host(&find), "");
    });
}

#[test]
fn memory_counts_all_processes_together() {
    on_both_backends(|t| {
        for e in both_ways(t, &format!("{HOLD} & {HOLD} & {HOLD} & {HOLD} & wait"), &["--memory", "250MiB"]) {
            assert!(e.limit == Some(Limit::Memory) && e.exit_code != Some(0) && e.out().is_empty(), "{e:#?}");
        }
    });
}

#[test]
fn too_many_processes_end_the_tree() {
    on_both_backends(|t| {
        for e in both_ways(t, "for i in {1..100}; do sleep 60 & done; wait; echo survived", &["--processes", "20"]) {
            assert!(e.limit == Some(Limit::Processes) && e.out().is_empty(), "{e:#?}");
        }
    });
}

#[test]
fn work_within_the_limits_is_left_alone() {
    on_both_backends(|t| {
        let [e, sampled] = both_ways(
            t,
            "for i in {1..40}; do sleep .005 | cat; done; echo ok",
            &["--processes", "8", "--memory", "64MiB"],
        );
        assert_clean(&e, "ok\n");
        assert_eq!((e.limit, sampled.limit, sampled.out()), (None, None, "ok\n"));
    });
}
