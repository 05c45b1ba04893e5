//! What is kept has limits, and what was not kept is said.

use crate::fixture::{Done, Envelope, Fixture, SECRET, binary, on_both_backends, until};

fn limit(t: &Fixture, table: &str) {
    t.put("../home/.config/leash/config.toml", format!("[undo]\n{table}"));
}

fn kept_bytes(t: &Fixture) -> u64 {
    t.cli(&["doctor", "--json"]).json()["undo"]["bytes"].as_u64().unwrap()
}

#[test]
fn the_latest_change_is_kept_whole_but_for_a_large_ignored_file_which_is_named() {
    on_both_backends(|t| {
        limit(t, "max_size = '100KiB'");
        t.host("echo '*.img' >.gitignore; for f in big gone.img big.img; do head -c 200K /dev/urandom >$f; done; cp big ../was");
        let e = t.run("echo x >big; echo x >big.img; rm gone.img; touch added", &[]);
        assert!(e.exit_code == Some(0) && e.has_note("old content of big.img was not kept"), "{e:?}");
        let done = t.cli(&["undo"]);
        assert!(done.code == 1 && done.stderr.contains("big.img") && done.stdout.contains("in part"), "{done:?}");
        // What was added may hold what is missing.
        t.host("cmp big ../was; ls gone.img added");
    });
}

#[test]
fn a_rename_equal_content_and_a_hole_take_no_room() {
    let t = Fixture::new();
    t.host("mkdir d; for n in 1 2 3; do head -c 2M /dev/urandom >d/$n; done; truncate -s 1G sparse");
    t.change("mv d e; printf x >>sparse");
    assert!(kept_bytes(&t) < 100 << 10);
    t.succeeds(&["undo"]);
    t.host("[ $(stat -c %b sparse) -lt 100 -a $(stat -c %s sparse) = 1073741824 ]");
    let after_opening = |_| (t.run(": <>d/1", &[]).change_id, kept_bytes(&t));
    let [first, second] = [1, 2].map(after_opening);
    assert!(first.0.is_none() && first == second, "{first:?} {second:?}");
}

#[test]
fn one_workspace_is_pruned_alone() {
    let t = Fixture::new();
    t.host("mkdir one two; touch one/a two/a");
    for folder in ["one", "two"] {
        t.run("rm a", &["--workspace", folder]);
    }
    assert_eq!(t.succeeds(&["prune", "--json", "--older-than", "0", "--workspace", "one"]).json()["turns"], 1);
    assert_eq!(["one", "two"].map(|folder| t.cli(&["undo", "--workspace", folder]).code), [1, 0]);
}

#[test]
fn what_is_large_goes_first_and_the_log_says_so() {
    let t = Fixture::new();
    limit(&t, "max_size = '1MiB'");
    t.project();
    let first = t.change("rm notes");
    (0..8).for_each(|_| _ = t.change("head -c 400K /dev/urandom >data/out"));
    assert!(kept_bytes(&t) < 3 << 19);
    t.succeeds(&["undo", &first]);
    let ids: Vec<_> = (0..8).map(|_| t.change("head -c 300K /dev/urandom >source")).collect();
    assert!(kept_bytes(&t) < 3 << 19 && t.succeeds(&["log"]).stdout.contains("pruned)"));
    assert!(t.cli(&["undo", "--dry-run", "--since", &ids[1]]).stderr.contains("pruned"));
    t.succeeds(&["undo", "--since", &ids[6]]);
    assert!(
        t.succeeds(&["prune", "--json", "--older-than", "0"]).json()["bytes"]["changes"].as_u64() > Some(300 << 10)
    );
    assert_eq!(kept_bytes(&t), 0);
}

#[test]
fn a_change_expires() {
    let t = Fixture::new();
    limit(&t, "keep_for = '1ms'");
    let first = t.change("touch a");
    t.change("sleep .01; touch b");
    assert!(t.cli(&["undo", &first]).stderr.contains("pruned"));
}

#[test]
fn with_no_record_changes_are_listed_and_nothing_is_kept() {
    on_both_backends(|t| {
        t.host("echo a >a; echo b >b; echo c >c; echo same >same");
        let by_config = t.config("history.record = false");
        for (file, flag) in [("a", "--no-record"), ("b", &by_config)] {
            let e = t.run(&format!("rm {file}; echo same >same"), &[flag]);
            assert_eq!((super::listed(&e), e.change_id), (vec![format!("removed {file}")], None));
        }
        assert!(!t.kept().exists());
        t.put("leash.toml", "undo.enabled = false");
        assert!(t.run("rm c", &[]).change_id.is_some(), "a file that is not trusted switched undo off");
    });
}

#[test]
fn an_unbridled_run_says_that_it_cannot_be_undone() {
    let t = Fixture::new();
    t.project();
    let first = t.change("rm notes");
    assert!(t.run("rm run", &["--unbridled"]).has_note("cannot be undone"));
    let done = t.cli(&["undo"]);
    assert!(done.code == 1 && done.stderr.contains("--unbridled") && !t.exists("notes"), "{done:?}");
    t.succeeds(&["undo", &first]);
}

#[test]
fn no_grant_lets_a_command_read_kept_content() {
    on_both_backends(|t| {
        t.put("secret", SECRET);
        t.change("rm secret");
        assert!(t.host(&format!("cat {}/*/kept/*", t.kept().display())).contains(SECRET));
        for granted in [t.home.clone(), t.kept().join(".."), t.kept()] {
            let e = t.run(&format!("grep -rh . {}", t.kept().display()), &["--read", granted.to_str().unwrap()]);
            assert!(!e.out().contains(SECRET) && e.denied, "{e:?}");
        }
    });
}

/// The state folder is a small file system of its own, which the script can fill.
#[test]
fn another_file_system_works_and_what_it_has_no_room_for_is_not_destroyed() {
    on_both_backends(|t| {
        t.host("echo a >a; head -c 3M /dev/urandom >big; mkdir ../state");
        t.set_env("XDG_STATE_HOME", t.root.join("state"));
        let script = r#"mount -t tmpfs -o size=2M none ../state; run() { "$0" run --backend "$B" -c "$1"; }; B=$1
            run 'rm a'; "$0" undo; cat a
            run 'rm big' || wc -c <big
            run 'echo b >a'; cat /dev/zero >../state/filler || true
            "$0" undo || cat a; run 'echo c >a' || cat a
            rm ../state/filler; "$0" undo --since $("$0" log --json a | tail -1 | grep -o 'change_id":"[^"]*' | cut -c13-) || true; cat a"#;
        let done = Done::of(t.program("unshare").args(["-rm", "bash", "-ec", script]).arg(binary()).arg(t.backend), "");
        let printed: Vec<_> = done.stdout.lines().filter(|line| !line.contains(' ')).collect();
        assert_eq!(printed, ["a", "3145728", "b", "b", "a"], "{done:?}");
        assert!(done.stderr.contains("cannot keep it for undo") && done.stderr.contains("--no-record"), "{done:?}");
    });
}

#[test]
fn a_lost_file_is_not_taken_from_the_copy_of_a_command_that_ran_beside() {
    let t = Fixture::new();
    t.host("git init -q; echo 'big*' >.gitignore; head -c 2000000 /dev/zero >big; touch -d 2020-01-01 big");
    let flag = t.config("undo.max_size = '100KB'");
    let script =
        "exec 3<>big; printf XXXX >&3; touch -d 2020-01-01 big; touch up; until [ -e big2 ]; do sleep .02; done";
    let first = std::thread::scope(|scope| {
        let first = scope.spawn(|| t.run(script, &[&flag]));
        until(|| t.exists("up"));
        t.run("mv big big2", &[&flag]);
        first.join().unwrap()
    });
    let done = t.cli(&["undo", "--since", &first.change_id.unwrap()]);
    assert_eq!(done.code, 1, "{done:?}");
}
