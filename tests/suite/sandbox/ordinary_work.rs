//! Ordinary work gives its usual output, with no configuration and no denial.

use super::assert_clean;
use crate::fixture::{Envelope, Fixture, binary, on_both_backends};

const REPOSITORY: &str = "git init -q; echo a >a; git add a; git commit -qm one";

fn works(setup: &str, script: &str, output: &str) {
    on_both_backends(|t| {
        t.host(&format!(
            "cd ~; touch .bashrc .profile .inputrc .curlrc .npmrc .netrc; mkdir .ssh; cd - >/dev/null; {setup}"
        ));
        t.assert_works(script, output);
    });
}

#[test]
fn git_makes_and_tends_a_repository() {
    works("", &format!("{REPOSITORY}; git log --format=%s"), "one\n");
    let script = "git init -q; git switch -qc x; echo b >b; git add -A; git commit -qm two; echo c >>b; git stash -q; git switch -q main
        git commit -q --allow-empty -m three; git rebase -q main x; git stash pop -q; git gc -q; git config user.name N; git log --format=%s";
    works(REPOSITORY, script, "two\nthree\none\n");
}

#[test]
fn git_tracks_branches_although_its_config_is_protected() {
    let script = "git switch -qc x; git push -qu origin x; git branch -m y; git rev-parse --abbrev-ref @{u}
        git switch -q main; git branch -qD y; git config --get-regexp ^branch || ls .git/config*";
    works(
        &format!("{REPOSITORY}; git init -q --bare remote.git; git remote add origin ./remote.git"),
        script,
        "origin/x\n.git/config\n",
    );
}

#[test]
fn git_works_in_a_linked_worktree_a_submodule_and_a_subfolder() {
    let commit = "echo b >b; git add b; git commit -qm two; git log --format=%s";
    works(&format!("mkdir ../main; cd ../main; {REPOSITORY}; git worktree add -q ../ws"), commit, "two\none\n");
    on_both_backends(|t| {
        t.host(&format!("git config --global protocol.file.allow always; mkdir ../lib; cd ../lib; {REPOSITORY}"));
        t.host(&format!("{REPOSITORY}; git submodule -q add ../lib lib; git commit -qm lib; mkdir sub"));
        t.assert_works("git submodule -q update --init; git -C lib switch -qc x; git status --short", "");
        assert_clean(&t.run_in("lib", commit, &[]), "two\none\n");
        assert_clean(&t.run_in("sub", commit, &[]), "two\nlib\none\n");
    });
}

#[test]
fn git_follows_the_users_includes_and_does_not_try_to_sign() {
    let setup =
        "printf '[user]\\nname=Included\\n[commit]\\ngpgsign=true' >~/more; git config --global include.path '~/more'";
    works(setup, &format!("{REPOSITORY}; git log --format=%an"), "Included\n");
}

#[test]
fn cargo_and_the_c_compiler_build() {
    works("", "cargo init -q --name x --vcs none; cargo run -q --offline", "Hello, world!\n");
    works(
        "",
        "echo 'int main(void){return 0;}' >m.c; cc -o m m.c; ./m; tar cf a.tar m m.c; mkdir d; tar xf a.tar -C d; ls d",
        "m\nm.c\n",
    );
}

#[test]
fn devices_and_a_processs_own_entries_work() {
    let script = "head -c8 /dev/urandom >/dev/null; echo e >/dev/stderr; cat <(echo sub) /dev/stdin <<<here >/dev/stdout
        head -1 /proc/self/maps | wc -l; printf named >/proc/self/comm; cat /proc/$$/comm; f=$(mktemp -p /dev/shm); rm $f";
    works("", script, "sub\nhere\n1\nnamed\n");
}

#[test]
fn a_redirected_stream_can_be_opened_by_name() {
    on_both_backends(|t| {
        t.host(&format!(
            "{} run --backend {} --fail-on-denial -c 'cat /dev/stdin >/dev/stdout' <../outside/file >../outside/copy",
            binary().display(),
            t.backend
        ));
        assert_eq!(t.read("../outside/copy"), t.read("../outside/file"));
    });
}

#[test]
fn files_move_and_link_between_all_writable_folders() {
    on_both_backends(|t| {
        let rename = format!("probe call {} -100", libc::SYS_renameat2);
        let script = format!(
            "mkdir -p a/d b; {rename} a/d -100 b/d 0; touch $TMPDIR/f; {rename} $TMPDIR/f -100 b/f 0; ln b/f $XDG_CACHE_HOME/f; ! mv b/f $TMPDIR/absent/ 2>/dev/null; ls b"
        );
        t.with_probe().assert_works(&script, "d\nf\n");
    });
}

#[test]
fn the_private_folders_are_kept_for_one_repository_alone() {
    on_both_backends(|t| {
        t.assert_works(&format!("echo kept >$TMPDIR/note; echo too >$XDG_CACHE_HOME/note; {REPOSITORY}"), "");
        t.host("git worktree add -q ../linked");
        let script = "cat $TMPDIR/note $XDG_CACHE_HOME/note";
        assert_clean(&t.run_in("../linked", script, &[]), "kept\ntoo\n");
        assert_eq!(t.run_in("../outside", script, &[]).out(), "");
    });
}

#[test]
fn a_command_gets_the_descriptor_limit_that_leash_got() {
    on_both_backends(|t| {
        let script = format!("ulimit -Sn 256; {} run --backend {} -c 'ulimit -Sn'", binary().display(), t.backend);
        assert_eq!(t.host(&script), "256\n");
    });
}

#[test]
fn the_user_keeps_their_id_and_their_files() {
    on_both_backends(|t| {
        let script = "id -u; id -g; touch f; stat -c '%u %g' f";
        t.assert_works(script, &t.host(script));
    });
}

fn put_tool(t: &Fixture, path: &str, data: &str) {
    t.put(t.home.join(data), "found\n");
    t.put(t.home.join(path), format!("#!/bin/sh\ncat {}\n", t.home.join(data).display()));
    t.host(&format!("chmod +x ~/{path}"));
}

#[test]
fn toolchains_are_found_wherever_path_leads() {
    on_both_backends(|t| {
        put_tool(t, "sdk/bin/plain", "sdk/lib/data");
        put_tool(t, "envs/e/bin/linked", "envs/e/data");
        t.host("touch ~/envs/e/pyvenv.cfg; mkdir -p ~/.local/bin ~/.local/share; ln -s ~/envs/e/bin/linked ~/.local/bin; echo x | tee ~/sdk/notes ~/.local/share/private");
        t.set_env("PATH", format!("{0}/sdk/bin:{0}/.local/bin:{0}:/usr/bin:/bin", t.home.display()));
        t.assert_works("plain; linked", "found\nfound\n");
        assert_eq!(t.run("cat ~/sdk/notes ~/.local/share/private", &[]).denials.len(), 2);
    });
}

#[test]
fn a_shell_without_restarting_signal_handlers_runs_many_pipelines() {
    works("", "sh -c 'for i in $(seq 200); do echo a | cat | cat; done' | wc -l", "200\n");
}

#[test]
fn a_worktree_in_the_workspace_can_be_removed_later_and_not_redirected() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; git worktree add -q ../other"));
        t.assert_works("git worktree add -q one; git worktree add -q two", "");
        for script in [
            "echo >one/.git",
            "echo >.git/worktrees/one/commondir",
            "mv a one/.git",
            "rm .git/worktrees/other/commondir",
            "rm .git/worktrees/other/gitdir",
        ] {
            assert!(t.run(script, &[]).denied, "{script}");
        }
        assert!(t.run("rm one/.git", &["--protect", "**/.git"]).denied);
        t.assert_works("git worktree remove one; rm -r two", "");
        t.assert_works("git worktree prune; git gc -q; ls .git/worktrees", "other\n");
    });
}

#[test]
fn a_hidden_dotenv_leaves_gits_other_excludes_as_they_are() {
    let setup =
        "git init -q; echo K=x >.env; touch a.log b.c; echo '*.log' >.git/own; git config core.excludesFile .git/own";
    works(setup, "git add -A; git status -s", "A  b.c\n");
}

#[test]
fn a_local_clone_of_a_readable_repository_lists_no_denial() {
    on_both_backends(|t| {
        t.host(&format!("mkdir ../lib; cd ../lib; {REPOSITORY}"));
        assert_clean(&t.run("git clone -q ../lib; cat lib/a", &["--read", "../lib"]), "a\n");
    });
}
