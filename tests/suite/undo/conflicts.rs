//! An undo never loses what someone else has done.

use std::process::Stdio;

use super::listed;
use crate::fixture::{Fixture, SECRET, Started, on_both_backends, until};

#[track_caller]
fn assert_stops_at(t: &Fixture, words: &[&str], path: &str) {
    let (before, done) = (t.tree(), t.cli(words));
    assert!(done.code == 1 && done.stderr.contains(path), "{done:?}");
    t.assert_tree(&before, "an undo that was stopped");
}

#[test]
fn a_later_edit_stops_the_undo_and_force_keeps_it() {
    for edit in [
        "echo owner >src/a",
        "cp -p src/a ../times; echo AGENT >src/a; touch -r ../times src/a",
        "chmod +x src/a",
        "rm src/a",
    ] {
        let t = Fixture::new();
        let before = t.project();
        t.change("echo agent >src/a; rm notes");
        t.host(edit);
        let edited = t.tree();
        assert_stops_at(&t, &["undo"], "src/a");
        t.succeeds(&["undo", "--force"]);
        t.assert_tree(&before, "force");
        t.succeeds(&["redo"]);
        t.assert_tree(&edited, "redo");
    }
}

#[test]
fn an_edit_during_a_run_or_between_two_is_not_the_commands() {
    on_both_backends(|t| {
        t.project();
        let script = "echo agent >src/a; until [ -e ../saved ]; do sleep .05; done; echo again >>src/a";
        let mut running = Started::spawn(t.command(&["run", "-c", script]).stdout(Stdio::null()));
        until(|| t.host(&format!("grep -rhc after --include=journal {} || true", t.kept().display())) == "1\n");
        t.host("echo owner >>src/a; echo mine >mine; touch ../saved");
        running.0.wait().unwrap();
        assert_stops_at(t, &["undo"], "src/a");

        let first = t.change("echo 1 >>notes");
        t.host("echo owner >>notes");
        assert_eq!(listed(&t.run("echo 2 >>notes", &[])), ["modified notes"]);
        assert_stops_at(t, &["undo", "--since", &first], "notes");
        assert_stops_at(t, &["undo", &first], "notes");
    });
}

#[test]
fn background_work_does_not_stop_the_undo() {
    let t = Fixture::new();
    t.project();
    t.change("git add notes; git reset -q --hard; echo built >data/out; mkdir new; echo x >new/x; echo x >run");
    t.host("cp run ../same; mv ../same run; touch -d '1 hour ago' .gitignore; git status; echo again >data/out; echo mine >new/mine");
    let done = t.succeeds(&["undo"]);
    assert!(done.stderr.contains("since: data/out.") && done.stderr.contains("files: new."), "{done:?}");
    assert_eq!(t.host("cat notes data/out new/*; git status --short src run"), "draft\nagain\nmine\n M src/a\n");
}

#[test]
fn a_later_commit_keeps_its_objects_and_its_repository() {
    let t = Fixture::new();
    t.project();
    t.change("git add notes");
    t.host("sleep .05; git commit -qm mine");
    t.succeeds(&["undo"]);
    assert_eq!(t.host("git fsck --no-dangling; git show HEAD:notes"), "draft\n");
    t.change("git add src");
    t.host("git add notes");
    assert_stops_at(&t, &["undo"], ".git/index");

    let t = Fixture::new();
    t.change("git init -q; echo x >a; git add a");
    t.host("sleep .05; git commit -qm mine");
    assert_stops_at(&t, &["undo"], ".git/refs/heads/main");
}

#[test]
fn a_branch_that_was_made_during_the_run_keeps_its_objects() {
    let t = Fixture::new();
    t.project();
    let script = "git commit -qam two; touch ready; until [ -e ../saved ]; do sleep .05; done";
    let mut running = Started::spawn(&mut t.command(&["run", "-c", script]));
    until(|| t.exists("ready"));
    t.host("sleep .05; git branch keep; touch ../saved");
    running.0.wait().unwrap();
    t.succeeds(&["undo"]);
    assert_eq!(t.host("git fsck --no-dangling; git log --format=%s keep"), "two\none\n");
}

#[test]
fn no_planted_link_is_followed() {
    on_both_backends(|t| {
        t.project();
        let first = t.change("rm src/deep/b");
        t.change(&format!("rmdir src/deep; ln -s {} src/deep", t.outside.display()));
        assert_stops_at(t, &["undo", &first], "src/deep");
        t.succeeds(&["undo", &first, "--force"]);
        assert_eq!(t.host("cat src/deep/b; ls ../outside; cat ../outside/file"), format!("two\nfile\n{SECRET}"));
    });
}
