//! Signals that arrive while a call waits for the interceptor, and one that kills the keeper.

use std::process::Stdio;

use envelope_types::ToolEnvelope;
use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{Envelope, HOLD_LOCK, on_both_backends, until};

#[test]
fn a_shell_expands_every_glob_while_its_jobs_end() {
    on_both_backends(|t| {
        t.host("mkdir src; touch src/a src/b");
        let script =
            r#"for i in $(seq 300); do for f in src/*; do cat "$f" & [ -e "$f" ] || echo "$f"; done; done; wait"#;
        t.put("script", script);
        t.assert_works("sh script; bash script", "");
    });
}

#[test]
fn a_call_that_a_timer_interrupts_is_noted() {
    on_both_backends(|t| {
        let e = t.with_probe().run("probe interrupted", &["--timeout", "2m"]);
        assert!(e.out() == "EINTR\n" && e.has_note("probably in probe"), "{e:#?}");
    });
}

fn children(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

#[test]
fn a_killed_keeper_leaves_no_process_and_no_cgroup() {
    on_both_backends(|t| {
        let script = format!("cat /proc/self/cgroup >groups; {HOLD_LOCK}; touch ~/refused started; wait");
        let supervisor =
            t.command(&["run", "--json", "--processes", "50", "-c", &script]).stdout(Stdio::piped()).spawn().unwrap();
        until(|| t.exists("started"));
        let keeper = children(supervisor.id()).into_iter().find(|&child| !children(child).is_empty()).unwrap();
        kill_process(Pid::from_raw(keeper as i32).unwrap(), Signal::KILL).unwrap();

        let e: ToolEnvelope = serde_json::from_slice(&supervisor.wait_with_output().unwrap().stdout).unwrap();
        assert!(e.exit_code == Some(137) && e.denied && e.has_note("was killed"), "{e:#?}");
        t.host("flock -n lock true");
        for line in t.read("groups").lines().filter(|line| line.contains("/leash-")) {
            let (controllers, path) = line.split_once(':').unwrap().1.split_once(':').unwrap();
            assert!(!t.exists(format!("/sys/fs/cgroup/{controllers}{path}")), "{line}");
        }
    });
}
