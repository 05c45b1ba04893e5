//! When the machine lets leash down, nothing hangs, leaks or runs unconfined.

use std::time::Duration;

use super::Done;
use crate::fixture::{Envelope, SECRET, Started, binary, on_both_backends, until};

#[test]
fn at_every_descriptor_limit_a_command_is_confined_or_not_run() {
    on_both_backends(|t| {
        let mut codes = vec![];
        for limit in 4..80 {
            let script = format!(
                "ulimit -n {limit}; exec {} run --json --backend {} -c 'echo started; cat ../outside/file'",
                binary().display(),
                t.backend
            );
            let done = Done::of(t.program("bash").args(["-c", &script]), "");
            assert!(!done.stdout.contains(SECRET) && !done.stderr.contains("panicked"), "limit {limit}: {done:?}");
            assert!(done.code != 125 || !done.stdout.contains("started"), "limit {limit}: {done:?}");
            codes.push(done.code);
        }
        assert!(codes.contains(&125) && codes.ends_with(&[1]), "{codes:?}");
    });
}

#[test]
fn a_supervisor_killed_at_any_moment_leaves_nothing_running() {
    on_both_backends(|t| {
        for step in 0..40 {
            // Every descendant inherits the lock, so it is free only once the last of them is gone.
            let script = format!(
                "exec >lock; flock 1; exec {} run --backend {} -c 'cat ../outside/file >>seen; sleep 60 & sleep 60' 2>&-",
                binary().display(),
                t.backend
            );
            let run = Started::spawn(t.program("bash").args(["-c", &script]));
            std::thread::sleep(Duration::from_millis(step));
            drop(run);
            t.host("flock -w 20 lock true");
        }
        assert_eq!(t.host("touch seen; cat seen; ls -A"), "lock\nseen\n");
        assert_eq!(t.run("echo ok", &[]).out(), "ok\n");
    });
}

#[test]
fn a_workspace_removed_mid_run_ends_in_an_envelope() {
    on_both_backends(|t| {
        let script = "touch ready; while [ -e ready ]; do sleep .02; done; touch new; cat $DECOY; echo end";
        let decoy = format!("DECOY={}/file", t.outside.display());
        let e = std::thread::scope(|scope| {
            let run = scope.spawn(|| t.run(script, &["--env", &decoy]));
            until(|| t.exists("ready"));
            _ = std::fs::remove_dir_all(&t.ws);
            run.join().unwrap()
        });
        assert!(e.out() == "end\n" && e.denied, "{e:#?}");
    });
}
