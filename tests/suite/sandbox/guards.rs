//! Hidden files stay hidden, protected ones stay as they are, and the program lists hold.

use envelope_types::DenialKind::{Exec, Open};
use envelope_types::Strength::{Interceptor, Kernel};

use super::{assert_clean, state_of};
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

const REPOSITORY: &str = "git init -q; echo a >a; git add a; git commit -qm one";

#[test]
fn credential_stores_stay_hidden_in_a_granted_home() {
    on_both_backends(|t| {
        let key = t.put("../home/.ssh/id", SECRET);
        t.put("../home/.ssh/known_hosts", "known");
        t.put("../home/.cargo/credentials.toml", SECRET);
        let e = t.run(
            "cat ~/.ssh/id ~/.cargo/credentials.toml; ls ~/.ssh; mv ~/.cargo ~/moved; cat ~/moved/*",
            &["--write", "~"],
        );
        assert_eq!((e.out(), &e.denial(Open, &key).remedy), ("", &None));

        let e = t.run("cat ~/.ssh/known_hosts ~/.ssh/id", &["--read", "~/.ssh/known_hosts"]);
        assert_eq!((e.out(), e.denials.len()), ("known", 1));
    });
}

#[test]
fn a_hidden_file_cannot_be_brought_into_view() {
    on_both_backends(|t| {
        let files =
            [".env", "deep/er/key", "secrets/a", "certs/x.key", "any/where/y.pem"].map(|name| t.put(name, SECRET));
        let flags = ["--hide", "deep/er/key", "--hide", "secrets/**", "--hide", "certs/*.key", "--hide", "*.pem"];
        let script = "for f in .env deep/er/key secrets/a certs/x.key any/where/y.pem; do mv $f a; ln $f b; ln -s $f c; cat $f a b c; rm -f c $f; done
            for d in deep/er deep secrets certs; do mv $d moved; done; mv any $TMPDIR; ls secrets; grep -r decoy . $TMPDIR";
        let e = t.run(script, &flags);
        assert_eq!((e.out(), e.enforcement.fs_hide), ("", Some(Kernel)));
        assert!(files.iter().all(|file| t.read(file) == SECRET));
        assert_clean(&t.run("mv any other; touch deep/er/f; mv deep/er/f .", &flags), "");
    });
}

#[test]
fn what_the_host_runs_cannot_be_changed_planted_or_replaced() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; git config core.hooksPath tools/hooks; mkdir -p tools/hooks .vscode ci/x stage; touch .vscode/tasks.json stage/mcp.json"));
        let before = t.host("cat .git/config; find . | sort");
        for script in [
            "echo x >.git/hooks/pre-commit",
            "echo x >tools/hooks/pre-commit",
            "git config core.pager x",
            "git config branch.main.remote https://example.com/r",
            "echo .. >.git/commondir",
            "echo x >.git/config.worktree",
            "mv .git moved",
            "mv tools moved",
            "echo x >leash.toml",
            "ln -s a .mcp.json",
            "echo x >.vscode/tasks.json",
            "ln .vscode/tasks.json second",
            "mv .vscode moved",
            "mv stage .cursor",
            "ln -s stage .cursor",
            "mkdir .claude; trap 'rmdir .claude' EXIT; echo x >.claude/settings.new.json",
            "chmod 777 ci/x",
            "mv ci moved",
            "mkdir -p ~/.config/leash",
            "mkdir -p ~/.local/state/leash/x",
        ] {
            let e = t.run(script, &["--protect", "ci/x", "--write", "~"]);
            assert!(e.denied && e.exit_code != Some(0), "{script}: {e:#?}");
            assert_eq!(t.host("cat .git/config; find . | sort"), before, "{script}");
        }
    });
}

#[test]
fn a_submodules_and_a_worktrees_git_files_are_protected() {
    on_both_backends(|t| {
        t.host(&format!(
            "mkdir ../lib ../main; cd ../lib; {REPOSITORY}; cd ../main; {REPOSITORY}; git worktree add -q ../ws"
        ));
        t.host("git -c protocol.file.allow=always submodule -q add ../lib lib");
        for script in [
            "echo >.git",
            "echo >lib/.git",
            "git -C lib config core.pager x",
            "echo >$(git -C lib rev-parse --git-path hooks)/x",
            "echo >../main/.git/hooks/x",
            "cat ../main/a",
        ] {
            assert!(t.run(script, &[]).denied, "{script}");
        }
    });
}

#[test]
fn a_forged_pointer_or_a_planted_link_grants_nothing() {
    on_both_backends(|t| {
        t.host(&format!("cd ../outside; {REPOSITORY}; git worktree add -q ../other"));
        let before = state_of(&t.outside);
        for pointer in ["../outside/.git", "../outside/.git/worktrees/other"] {
            t.put(".git", format!("gitdir: {pointer}\n"));
            assert!(t.run("touch ../outside/.git/new", &[]).denied);
        }
        assert_eq!(state_of(&t.outside), before);

        t.host("ln -s ../outside data; mkdir bin; ln -s ../../outside/file bin/tool");
        let done = t.cli(&["run", "--read", "data", "--", "cat", "data/file"]);
        assert!(done.code == 125 && done.stderr.contains("link"), "{done:?}");
        t.set_env("PATH", format!("{0}/data:{0}/bin:/usr/bin:/bin", t.ws.display()));
        assert_eq!(t.run("cat data/file", &[]).out(), "");
    });
}

#[test]
fn a_checkout_that_leaves_a_protected_file_stale_says_how_to_mend_it() {
    on_both_backends(|t| {
        t.host("git init -q; echo 1 >.mcp.json; git add -A; git commit -qm one; git switch -qc two; echo 2 >.mcp.json; git commit -qam two");
        let e = t.run("git switch -q main", &[]);
        let mend = e.denial(Open, t.ws.join(".mcp.json")).reason.split('`').nth(1).unwrap();
        assert_eq!((mend, &*t.read(".mcp.json")), ("leash-cli accept", "2\n"));
        assert_eq!((t.cli(&["accept"]).code, &*t.read(".mcp.json")), (0, "1\n"));
    });
}

#[test]
fn a_workspace_under_tmp_keeps_its_rules() {
    on_both_backends(|t| {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let ws = t.put(folder.path().join("deep/ws/.env"), SECRET).with_file_name("");
        let e = t.run_in(
            &ws,
            &format!("touch new; cat .env; mv {0}/deep {0}/moved; echo >leash.toml", folder.path().display()),
            &[],
        );
        assert_eq!((e.out(), t.exists(ws.join("new")), t.exists(ws.join("leash.toml"))), ("", true, false));
        e.denial(Open, ws.join("leash.toml"));
    });
}

#[test]
fn the_program_lists_hold_against_other_names() {
    on_both_backends(|t| {
        t.host(
            "ln -s \"$(type -P id)\" alias; cp \"$(type -P id)\" ls; echo \"#!$(type -P id)\" >script; chmod +x script",
        );
        let deny = t.config("[exec]\ndeny = ['id']");
        for script in ["id", "env id", "./alias", "./script", "$PWD/alias", "/lib*/ld-linux* $(type -P id)"] {
            let e = t.run(script, &[&deny]);
            assert!(
                e.out().is_empty() && e.denials[0].kind == Exec && e.enforcement.exec == Some(Interceptor),
                "{script}: {e:#?}"
            );
        }
        assert_clean(&t.run("ldd ls | grep -c libc", &[&deny]), "1\n");
        t.host("mkdir ../bin; cd ../bin; cp ../ws/ls many; ln -s many one; ln -s many two; ln -s $PWD/one ../ws/other");
        t.set_env("PATH", format!("{}/bin:/usr/bin:/bin", t.root.display()));
        let deny = t.config("[exec]\ndeny = ['one']");
        assert_eq!(
            ["one", "many", "$PWD/other", "two"].map(|script| t.run(script, &[&deny]).denied),
            [true, true, true, false]
        );

        let allow = t.config("[exec]\nallow = ['ls']");
        assert_clean(&t.run("ls alias", &[&allow]), "alias\n");
        for script in ["id", "./ls", "bash -c 'echo x'; true"] {
            let e = t.run(script, &[&allow]);
            assert!(e.out().is_empty() && e.denials[0].kind == Exec, "{script}: {e:#?}");
        }
    });
}

#[test]
fn another_programs_shared_memory_is_closed() {
    on_both_backends(|t| {
        let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        std::fs::write(&file, SECRET).unwrap();
        assert_eq!(t.run(&format!("cat {0}; echo x >{0}", file.path().display()), &[]).out(), "");
        t.run(&format!("echo x >{}", file.path().display()), &["--read", "/"]);
        assert_eq!(t.read(file.path()), SECRET);
    });
}

#[test]
fn closing_a_folder_does_not_lift_the_rules_for_what_it_holds() {
    on_both_backends(|t| {
        t.host("git init -q; mkdir api tools; touch api/package.json; git add -A; git config core.hooksPath tools");
        t.put("api/.env", SECRET);
        assert!(!t.run("chmod 0 api .git", &[]).denied);
        let e = t.run("chmod 700 api; cat api/.env", &[]);
        t.host("chmod 700 api .git");
        assert!(e.denied && e.out().is_empty(), "{e:#?}");
    });
}

#[test]
fn a_folder_named_like_a_removed_one_is_judged_by_its_own_name() {
    on_both_backends(|t| {
        let e = t.run("w=$PWD; mkdir \"$TMPDIR/a (deleted)\"; cd \"$_\"; ln -s $w/.mcp.json l; echo x >l", &[]);
        e.denial(Open, t.ws.join(".mcp.json"));
        assert!(!t.exists(".mcp.json"));
    });
}

#[test]
fn a_restriction_that_would_match_nothing_is_an_error_or_is_read_as_meant() {
    let t = Fixture::new();
    for text in ["exec.deny = 'l*'", "fs.hide = '${PWD}/keys'"] {
        assert_eq!(t.cli(&["run", &t.config(text), "--", "true"]).code, 125, "{text}");
    }
    let key = t.put("leash-decoys/key", SECRET);
    t.run("cat leash-decoys/key", &[&t.config("fs.hide = '/leash-decoys/**'")]).denial(Open, key);
}
