//! Limits hold for the whole tree: in a cgroup where this user can have one, and by sampling where not.

use envelope_types::{Limit, Strength, ToolEnvelope};

use super::{Done, assert_clean};
use crate::fixture::{Envelope, Fixture, binary, on_both_backends};

/// Holds 80 MB, in a shell variable.
const HOLD: &str = "(x=$(head -c 80M /dev/zero | tr '\\0' x); sleep 20; echo survived)";

/// Once as the machine is, and once inside another sandbox, which has no cgroup to give.
fn both_ways(t: &Fixture, script: &str, flags: &[&str]) -> [ToolEnvelope; 2] {
    let inner = binary().to_str().unwrap();
    let words = [
        &["run", "--read", inner, "--", inner, "run", "--json", "--no-record", "--backend", "landlock"],
        flags,
        &["-c", script],
    ]
    .concat();
    let sampled = Done::of(&mut t.command(&words), "").envelope();
    assert_eq!(sampled.enforcement.limits, Some(Strength::Interceptor));
    [t.run(script, flags), sampled]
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
        for e in both_ways(t, "for i in {1..100}; do sleep 20 & done; wait; echo survived", &["--processes", "20"]) {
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
