//! The supervisor makes each change in the command's place, and an ordinary program cannot tell.

use super::assert_clean;
use crate::fixture::{Envelope, Fixture, SECRET, binary, on_both_backends};

/// The first line that differs says more than both logs whole.
#[track_caller]
fn assert_same(inside: &str, outside: &str, what: &str) {
    let difference = inside.lines().zip(outside.lines()).enumerate().find(|(_, (inside, outside))| inside != outside);
    assert!(difference.is_none() && inside.len() == outside.len(), "{what}, inside and outside: {difference:#?}");
}

#[test]
fn random_file_calls_give_the_same_errors_and_the_same_tree() {
    on_both_backends(|t| {
        t.with_probe().put(".env", SECRET);
        for seed in 0..8 {
            // A path may climb, and stays inside all the same.
            let script = |name| format!("mkdir -p {name}{seed}/1/2/3; cd {name}{seed}/1/2/3; probe files {seed}");
            let flags = ["--max-output", "1MiB"];
            let e = match seed {
                6.. if t.backend == "landlock" => t.run_under("container", &script("in"), &flags).envelope(),
                _ => t.run(&script("in"), &flags),
            };
            assert!(e.exit_code == Some(0) && !e.denied, "seed {seed}: {:#?} {:?}", e.denials, e.stderr);
            assert_same(e.out(), &t.host(&script("out")), &format!("seed {seed}"));
        }
    });
}

#[test]
fn a_fifo_waits_for_its_other_end_without_stalling_others_or_a_signal() {
    on_both_backends(|t| {
        t.put(".env", SECRET);
        let script = "mkfifo f g; echo one >f & cat f; (read x <f; echo $x) & echo two >f; wait
            (trap 'echo interrupted; exit' USR1; touch waits; echo >g) 2>/dev/null &
            until [ -e waits ]; do sleep .02; done; while kill -USR1 $! 2>/dev/null; do sleep .1; done";
        assert_clean(&t.run(script, &["--timeout", "1m"]), "one\ntwo\ninterrupted\n");
    });
}

#[test]
fn a_program_can_be_run_as_soon_as_it_is_written_and_a_lock_ends_with_its_holder() {
    on_both_backends(|t| {
        let script = "for i in $(seq 100); do cp /bin/true t; ./t; flock -n lock true; done; echo done";
        t.assert_works(script, "done\n");
    });
}

#[test]
fn a_commands_own_landlock_rules_hold_for_the_calls_that_are_performed() {
    on_both_backends(|t| {
        t.host(&format!("mkdir inner; cp {} leash-cli", binary().display()));
        let inner = "cd inner; HOME=$TMPDIR ../leash-cli run --no-record --best-effort --backend landlock -c 'touch here ../there'";
        t.run(&format!("({inner}); touch after"), &[]);
        assert_eq!(["inner/here", "there", "after"].map(|path| t.exists(path)), [true, false, true]);
    });
}

#[test]
fn a_call_that_a_signal_restarts_is_performed_once_on_the_oldest_kernels() {
    let mut t = Fixture::on("landlock");
    t.with_probe().set_env("LEASH_MAX_LANDLOCK_ABI", "1");
    let e = t.run("probe restarted", &[]);
    // Hundreds are interrupted. The kernel drops an answer that meets a signal, and tells the supervisor that it arrived.
    assert!(e.out().trim().parse::<u32>().unwrap() < 10 && !e.denied, "{e:#?}");
}

#[test]
fn performed_reads_open_no_other_process_and_still_find_the_commands_own() {
    on_both_backends(|t| {
        t.put(".env", "A=1");
        t.set_env("NOT_PASSED", SECRET);
        let script = "for p in $PPID $(cut -d' ' -f4 /proc/$PPID/stat); do
                cat /proc/$p/environ /proc/$p/task/$p/environ /proc/$p/maps; ls /proc/$p/root/; true </proc/$p/mem && echo mem
            done 2>/dev/null; grep -c ^Name /proc/self/status; echo piped | cat /dev/stdin; cat <(echo substituted)";
        let e = t.run(script, &[]);
        assert_eq!(e.out(), "1\npiped\nsubstituted\n", "{e:#?}");
    });
}

#[test]
fn a_private_proc_shows_none_of_the_supervisors_arguments() {
    let script = "cat /proc/1/cmdline /proc/1/task/1/cmdline; echo end";
    assert_clean(&Fixture::on("namespaces").run(script, &["--protect", SECRET]), "end\n");
}

#[test]
fn calls_that_queue_up_are_each_answered_refused_and_recorded() {
    on_both_backends(|t| {
        t.put(".env", SECRET);
        t.put("plain", "x\n");
        t.host("git init -q");
        let script = r#"for job in $(seq 16); do (
                umask 0$((job % 8))0
                for n in $(seq 200); do read -r line <plain && echo "$line" >>"seen$job"; done
                { read -r line <.env; echo "$line" >".git/hooks/h$job"; } 2>/dev/null
            ) & done; wait; for job in $(seq 16); do stat -c '%s %a' "seen$job"; done"#;
        let e = t.run(script, &[]);
        let expected: String = (1..=16).map(|job| format!("400 {:o}\n", 0o666 & !((job % 8) << 3))).collect();
        assert_eq!(e.out(), expected);
        let is_named = |end: &str| e.denials.iter().any(|denial| denial.target.ends_with(end));
        assert!(is_named("/.env") && (1..=16).all(|job| is_named(&format!("/hooks/h{job}"))), "{:#?}", e.denials);
        assert_eq!(e.changes.len(), 16);
    });
}

#[test]
fn handing_a_descriptor_over_leaves_a_program_its_processors() {
    on_both_backends(|t| {
        let script =
            "for n in $(seq 20); do for m in {1..200}; do : >made; done; grep Cpus_allowed: /proc/$$/status; done";
        t.put(".env", SECRET);
        assert_eq!(t.run(script, &[]).out(), t.host(script));
    });
}

#[test]
fn a_programs_name_cannot_pass_for_its_umask() {
    on_both_backends(|t| {
        let script = r"umask 027; for name in 'Umask:\t0000' '\nUmask:\t0000' '\377\n\n\n\n\n\n\n\n\n\n\n\n\n\n'; do
                printf $name >/proc/$$/comm; : >made; stat -c %a made; rm made
            done";
        assert_clean(&t.run(script, &[]), "640\n640\n640\n");
    });
}

#[test]
fn making_a_name_that_is_taken_fails_as_on_the_host() {
    on_both_backends(|t| {
        t.host("mkdir folder; touch file; ln -s nowhere link");
        let script = "for name in folder folder/ folder/. folder/.. file file/ link link/; do
                mkdir $name || mkfifo $name || ln -sT x $name || true
            done 2>&1 | grep -o '[^:]*$'";
        let e = t.run(script, &[]);
        assert_clean(&e, &t.host(script));
        assert!(e.out().lines().count() == 24 && e.changes.is_empty(), "{e:#?}");
    });
}
