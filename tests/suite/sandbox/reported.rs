//! Ordinary work that users have seen fail in sandboxes.

use envelope_types::DenialKind::Open;

use crate::fixture::{Envelope, on_both_backends};

const REPOSITORY: &str = "git init -q; echo a >a; git add a; git commit -qm one";

#[test]
fn a_stash_passes_untracked_protected_files_by() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; mkdir .claude; echo '{{}}' | tee .mcp.json >.claude/settings.local.json; echo b >a; touch n .claude/plan"));
        let kept = "?? .claude/settings.local.json\n?? .mcp.json\n";
        let script = "git stash -qu; git status -suall; git stash pop -q; git status -suall | wc -l";
        t.assert_works(script, &format!("{kept}5\n"));
    });
}

#[test]
fn a_new_worktree_and_lfs_settings_bring_no_warning() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; printf '#!/bin/sh\\n' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push"));
        t.assert_works("git worktree add -q wt; git config lfs.https://example.com/a.git/info/lfs.access basic", "");
        assert!(t.read(".git/config").contains("access = basic"));
    });
}

#[test]
fn one_remedy_opens_a_tree_of_packages() {
    on_both_backends(|t| {
        t.put("../outside/.venv/pyvenv.cfg", "");
        for (tree, file) in [("node_modules", "a/node_modules/b/index.js"), (".venv", "lib/site-packages/a.py")] {
            let file = t.put(t.outside.join(tree).join(file), "");
            let e = t.run(&format!("cat {}", file.display()), &[]);
            assert_eq!(e.denial(Open, &file).remedy, Some(format!("--read {}", t.outside.join(tree).display())));
        }
    });
}

#[test]
fn the_runtime_folder_is_private_as_programs_demand_and_never_the_hosts() {
    on_both_backends(|t| {
        t.set_env("XDG_RUNTIME_DIR", t.outside.clone());
        t.assert_works("cd $XDG_RUNTIME_DIR; mkdir locks; test -O . -a ! -e file; stat -c %a .", "700\n");
    });
}

#[test]
#[ignore = "needs tmux"]
fn tmux_has_a_server_of_its_own() {
    on_both_backends(|t| {
        t.put("../home/.tmux.conf", "");
        t.assert_works("tmux new -d 'touch up; sleep 60'; until [ -e up ]; do sleep .02; done; tmux ls -F '#{session_windows}'
            pid=$(tmux display -p '#{pid}'); tmux kill-server; while kill -0 $pid; do sleep .02; done 2>/dev/null; sleep .2", "1\n");
    });
}

#[test]
#[ignore = "needs direnv"]
fn direnv_loads_a_tracked_file_that_the_owner_has_allowed() {
    on_both_backends(|t| {
        t.put("../home/.config/direnv/direnv.toml", "[global]\nwarn_timeout = '9s'\n");
        t.host("git init -q; echo 'export WORD=hi' >.envrc; git add .envrc; git commit -qm one; direnv allow");
        t.assert_works("direnv exec . printenv WORD 2>/dev/null", "hi\n");
    });
}

#[test]
fn listening_for_devices_is_refused_quietly() {
    on_both_backends(|t| {
        let call = format!(
            "probe call {} {} {} {}",
            libc::SYS_socket,
            libc::AF_NETLINK,
            libc::SOCK_RAW,
            libc::NETLINK_KOBJECT_UEVENT
        );
        let e = t.with_probe().run(&call, &[]);
        assert_eq!((e.exit_code, e.denied, e.denials_quiet), (Some(1), false, 1));
    });
}

#[test]
#[ignore = "needs perl"]
fn an_open_with_no_descriptor_left_creates_and_truncates_nothing() {
    on_both_backends(|t| {
        t.put("old", "kept");
        let program =
            r#"1 while open $all[@all], "<", "old"; print open(F, ">", $_) ? "opened" : $!{EMFILE} for qw(new old)"#;
        t.assert_works(&format!("ulimit -n 20; perl -MErrno -e '{program}'"), "2424");
        assert!(!t.exists("new") && t.read("old") == "kept");
    });
}
