//! Nothing outlives its command.

use envelope_types::Strength;
use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{Envelope, HOLD_LOCK, Started, on_both_backends, until};

#[test]
fn a_leftover_is_ended_and_noted() {
    on_both_backends(|t| {
        let e = t.run(&format!("{HOLD_LOCK}; echo done"), &[]);
        assert!(e.out() == "done\n" && e.exit_code == Some(0) && e.has_note("still running"), "{e:#?}");
        t.host("flock -n lock true");
    });
}

#[test]
fn a_timeout_ends_a_tree_that_ignores_signals() {
    on_both_backends(|t| {
        let e = t.timed_out_when_ready(|limit| {
            t.run(&format!("trap '' TERM; {HOLD_LOCK}; sleep 60"), &["--timeout", limit])
        });
        assert_eq!((e.exit_code, e.timed_out), (Some(124), Some(true)));
        assert_eq!(
            e.enforcement.limits,
            Some(if t.backend == "namespaces" { Strength::Kernel } else { Strength::Interceptor })
        );
        t.host("flock -n lock true");
    });
}

#[test]
fn a_process_that_keeps_changing_its_id_is_caught() {
    on_both_backends(|t| {
        t.put("hop", "touch ready; [ $1 -gt 0 ] && { setsid sh hop $(($1 - 1)) & }; [ $1 = 0 ] && touch finished");
        t.run("flock lock sh hop 100000", &[]);
        t.host("flock -n lock true");
        assert!(t.exists("ready") && !t.exists("finished"));
    });
}

#[test]
fn a_killed_supervisor_leaves_no_process_and_no_file() {
    on_both_backends(|t| {
        t.put(".env", "x");
        let run =
            Started::spawn(&mut t.command(&["run", "--memory", "1GiB", "-c", &format!("{HOLD_LOCK}; wait; sleep 60")]));
        until(|| t.exists("ready"));
        drop(run);
        t.assert_lock_is_released();
        assert_eq!(t.host("ls -A"), ".env\nlock\nready\n");
    });
}

#[test]
fn a_signal_to_the_supervisor_goes_to_the_command() {
    on_both_backends(|t| {
        let mut run = Started::spawn(&mut t.command(&[
            "run",
            "-c",
            "trap 'exit 42' TERM; touch ready; while :; do sleep .05; done 2>/dev/null",
        ]));
        until(|| t.exists("ready"));
        kill_process(Pid::from_child(&run.0), Signal::TERM).unwrap();
        assert_eq!(run.0.wait().unwrap().code(), Some(42));
    });
}

#[test]
fn a_command_cannot_starve_its_keeper() {
    on_both_backends(|t| {
        let starve = format!("probe call {} $PPID {} [1,1] 0", libc::SYS_prlimit64, libc::RLIMIT_NOFILE);
        t.with_probe();
        let e = t.timed_out_when_ready(|limit| {
            t.run(&format!("{starve}; (true &); touch ready; sleep 60"), &["--timeout", limit])
        });
        assert_eq!((e.exit_code, e.out(), &*e.denials[0].target), (Some(124), "PermissionDenied\n", "prlimit"));
    });
}
