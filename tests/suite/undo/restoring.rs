//! Everything comes back, by whatever call it was changed.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::tree_of;
use crate::fixture::{Envelope, Fixture, Mcp, Random, Started, on_both_backends, text, until};

/// Undo gives the tree before the script, and redo the one after.
fn round_trip(t: &Fixture, script: &str) {
    let (before, e) = (t.tree(), t.run(&format!("set -e; {script}"), &[]));
    let after = t.tree();
    assert!(e.exit_code == Some(0) && e.change_id.is_some(), "{script}: {e:?}");
    for (command, wanted) in [("undo", &before), ("redo", &after), ("undo", &before)] {
        t.succeeds(&[command]);
        t.assert_tree(wanted, &format!("{command} of {script}"));
    }
}

#[test]
fn what_the_usual_programs_destroy_comes_back() {
    on_both_backends(|t| {
        t.project();
        for script in [
            "rm -rf src empty link data",
            "git reset -q --hard; git clean -qfdx",
            "rm -rf .git || true",
            "git add -A; git commit -qm two; git gc -q --prune=now",
            "git stash -qu; git switch -qc other",
            "mv src lib; echo more >>lib/a; mkdir src; echo new >src/a",
            "mv src/a x; mv notes src/a; mv x notes",
            "rm notes; mkdir notes; rm -r src; ln -s notes src",
            "sed -i s/one/1/ src/a; truncate -s 0 data/db; chmod 600 run; chmod 700 empty",
            "chmod 0 notes; chmod a-w src/deep src; mkdir -p made/in; echo x >made/in/f; chmod 0 made/in made",
            "ln notes alias; echo more >>alias; rm alias",
            "ln notes $TMPDIR/alias; echo more >>$TMPDIR/alias; rm $TMPDIR/alias",
            "mv src $TMPDIR/away; echo x >$TMPDIR/away/a; mv $TMPDIR/away back",
            "exec 3<notes; rm notes; echo overwritten >/proc/self/fd/3",
            "exec 3>>notes; rm notes; echo more >&3",
            "cp -p notes $TMPDIR/times; echo DRAFT >notes; touch -r $TMPDIR/times notes",
            "cp notes notes.bak; sed -i.bak s/draft/final/ notes",
            "mkfifo pipe; touch $'odd\\n\\xff%41' ./-n",
        ] {
            round_trip(t, script);
        }
    });
}

#[test]
#[ignore = "needs python3"]
fn rarer_calls_are_undone_too() {
    on_both_backends(|t| {
        t.project();
        for program in [
            "f = open('notes', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); time.sleep(.2); m[:1] = b'X'",
            "assert ctypes.CDLL(None).renameat2(-100, b'src', -100, b'notes', 2) == 0",
            "f = os.open('.', os.O_TMPFILE | os.O_WRONLY); os.write(f, b'x'); os.link(f'/proc/self/fd/{f}', 'new', src_dir_fd=f)",
            "os.truncate('src/a', 1); os.fchmod(os.open('run', 0), 0o600)",
            "socket.socket(socket.AF_UNIX).bind('empty/socket')",
            // While it is in flight, no process has the descriptor.
            "a, b = socket.socketpair(); f = os.open('notes', 1); socket.send_fds(a, [b'x'], [f]); os.close(f); \
             time.sleep(.2); os.write(socket.recv_fds(b, 1, 1)[1][0], b'X')",
        ] {
            round_trip(t, &format!("python3 -c \"import ctypes, mmap, os, socket, time; {program}\""));
        }
    });
}

#[test]
fn random_scripts_give_every_earlier_tree_back() {
    const PATHS: &[&str] = &["a", "b", "d", "d/a", "d/e", "d/e/a", "data", "data/a", "src", "src/a", "notes", "link"];
    const STEPS: &[&str] = &[
        "echo N >A",
        "echo N >>A",
        "rm -rf A",
        "mkdir -p A",
        "mv -T A B",
        "cp -aT A B",
        "ln -sT ../A B",
        "chmod 75M A",
        "touch A",
        "truncate -s M A",
        "ln -T A h; echo N >>h; rm h",
        "git add -A",
        "git commit -qam N",
        "git reset -q --hard",
    ];
    on_both_backends(|t| {
        let mut trees = vec![t.project()];
        for seed in 0..3 {
            let (mut random, mut ids, mut scripts) = (Random(seed), vec![], String::new());
            while ids.len() < 6 {
                let mut step = || {
                    let step = random.pick(STEPS).replace(" A", " \0").replace(">A", ">\0").replace("/A", "/\0");
                    let step = step.replace('B', random.pick(PATHS)).replace('\0', random.pick(PATHS));
                    step.replace('N', &random.below(1000).to_string()).replace('M', &random.below(8).to_string())
                };
                let script = [step(), step(), step(), step(), "git status >/dev/null; touch $RANDOM".into()].join("; ");
                ids.push(t.change(&script));
                trees.push(t.tree());
                scripts += &format!("\n{script}");
            }
            let last = trees.pop().unwrap();
            t.succeeds(&["undo", "--since", &ids[0]]);
            t.assert_tree(&trees[0], &scripts);
            t.succeeds(&["redo"]);
            t.assert_tree(&last, &scripts);
            for (step, wanted) in trees.iter().enumerate().rev() {
                let done = t.succeeds(&["undo"]);
                t.assert_tree(wanted, &format!("undoing line {step} of {scripts}\n{done:?}"));
            }
            trees.truncate(1);
        }
    });
}

#[test]
fn a_restored_file_is_newer_than_what_was_built_from_it() {
    let t = Fixture::new();
    t.host("echo old >source; touch -d '1 day ago' source");
    t.change("echo new >source");
    t.host("touch -d '1 hour ago' built");
    t.succeeds(&["undo"]);
    t.host("[ source -nt built ]");
}

#[test]
fn hard_links_come_back_as_links_and_a_descriptor_of_the_hosts_spoils_nothing() {
    on_both_backends(|t| {
        t.host("echo one >a; ln a b; echo two >c; ln c d; echo log >held; echo held >.gitignore; echo 1 >e");
        let mut held = std::fs::File::options().write(true).open(t.ws.join("held")).unwrap();
        let e = t.run("rm a b held; echo changed >c; echo 2 >e", &[]);
        assert_eq!(super::listed(&e), ["removed a", "removed b", "modified c", "modified d", "modified e"]);
        std::io::Write::write_all(&mut held, b"LOG").unwrap();
        t.host("ln e ../later");
        t.succeeds(&["undo"]);
        assert_eq!(t.host("cat a b c d held e ../later"), "one\none\ntwo\ntwo\nlog\n1\n2\n");
        assert_eq!(t.ws.join("a").metadata().unwrap().nlink(), 2);
    });
}

#[test]
fn other_writable_folders_are_covered_and_scratch_is_not() {
    on_both_backends(|t| {
        t.put("../single", "one");
        let before = tree_of(&t.outside);
        let e = t.run("rm ../outside/file; echo two >../single", &["--write", "../outside", "--write", "../single"]);
        assert_eq!((e.changes.len(), e.changes_unlisted), (0, 2));
        assert_eq!(t.run("echo x >$TMPDIR/a; echo x >$XDG_CACHE_HOME/a; echo x >/dev/null", &[]).change_id, None);
        t.succeeds(&["undo"]);
        assert_eq!((tree_of(&t.outside), t.read("../single")), (before, "one".into()));
    });
}

#[test]
fn a_granted_folder_in_shared_memory_is_covered() {
    on_both_backends(|t| {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let file = t.put(folder.path().join("file"), "kept");
        let e = t.run(&format!("rm {}", file.display()), &[&format!("--write={}", folder.path().display())]);
        assert!(e.change_id.is_some() && !file.exists(), "{e:#?}");
        t.succeeds(&["undo"]);
        assert_eq!(t.read(&file), "kept");
    });
}

#[test]
fn a_run_can_be_looked_at_and_undone_after_its_supervisor_is_killed() {
    on_both_backends(|t| {
        let before = t.project();
        let script = "mv src lib; rm notes; exec 3>run; touch ready; read -r _ <../tmp/never || sleep 30";
        let running = Started::spawn(&mut t.command(&["run", "--json", "-c", script]));
        until(|| t.exists("ready"));
        assert!(t.succeeds(&["diff"]).stdout.contains("-draft\n"));
        assert!(t.cli(&["undo"]).stderr.contains("still runs"));
        drop(running);
        assert!(t.succeeds(&["undo"]).stderr.contains("cut short"));
        t.assert_tree(&before, "a kill");
    });
}

#[test]
fn an_undo_that_is_killed_is_finished_by_the_next() {
    let t = Fixture::new();
    t.host("mkdir d; cd d; for n in $(seq 1000 2500); do echo $n >$n; done");
    let before = t.tree();
    t.change("rm d/*; echo new >d/2000");
    let (after, undo) = (t.tree(), Started::spawn(&mut t.command(&["undo"])));
    while !t.exists("d/1001") {}
    drop(undo);
    // It may have been quicker than the kill.
    t.cli(&["undo"]);
    t.assert_tree(&before, "the second undo");
    t.succeeds(&["redo"]);
    t.assert_tree(&after, "the redo");
}

#[test]
fn revert_reports_and_takes_back() {
    on_both_backends(|t| {
        let before = t.project();
        for (when, script) in [("always", "rm notes"), ("on-failure", "rm notes; exit 3")] {
            let e = t.run(script, &["--revert", when]);
            assert!(e.changes[0].path == "notes" && e.has_note("taken back"), "{e:?}");
            t.assert_tree(&before, when);
        }
        assert_eq!(t.cli(&["run", "--revert", "always", "--no-record", "-c", "rm notes"]).code, 125);
        t.assert_tree(&before, "a run that could not be reverted");
        t.run("rm notes", &["--revert", "on-failure"]);
        assert!(!t.exists("notes"));
    });
}

#[test]
fn the_agent_undoes_its_own_changes_within_the_grant() {
    on_both_backends(|t| {
        t.project();
        let (theirs, before) = (t.change("rm run"), t.tree());
        let mut mcp = Mcp::start(t, &[]);
        assert!(
            text(&mcp.call("bash", json!({ "command": "rm -r src" }))).contains("changed: removed src/a, src/deep/b")
        );
        assert_eq!(mcp.data("undo", json!({}))["changes"][0], json!({ "path": "src/a", "kind": "added" }));
        t.assert_tree(&before, "the agent's undo");
        for arguments in [json!({}), json!({ "id": theirs })] {
            assert_eq!(mcp.call("undo", arguments)["isError"], true);
        }
        mcp.call("bash", json!({ "command": "echo x >notes" }));
        t.put("leash.toml", "fs.protect = 'notes'");
        assert!(text(&mcp.call("undo", json!({}))).contains("does not allow changing notes"));
        assert_eq!(t.read("notes"), "x\n");
    });
}

#[test]
fn more_removed_files_than_one_folder_of_the_store_holds_come_back() {
    on_both_backends(|t| {
        t.host("mkdir many; for n in $(seq 200); do echo $n >many/$n; done; seq 20000 >long");
        let before = t.tree();
        t.change("rm -r many; echo short >long");
        t.succeeds(&["undo"]);
        t.assert_tree(&before, "undo");
    });
}
