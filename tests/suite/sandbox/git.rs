//! Git's less usual set-ups: added remotes, sparse checkouts, a git folder elsewhere, and keys that stay outside.

use envelope_types::DenialKind::Open;

use super::assert_clean;
use crate::fixture::http::{Server, git_backend};
use crate::fixture::{Envelope, Fixture, SECRET, Started, on_both_backends, until};

const COMMIT: &str = "mkdir d e; touch d/f e/f; git add -A; git commit -qm one";

#[test]
fn a_remote_on_an_allowed_host_works_inside_and_takes_none_of_the_owners_pushes() {
    on_both_backends(|t| {
        let server = Server::new(git_backend(t.outside.clone()));
        let host = format!("open.test:{}", server.port);
        let flag = t.config(&format!("net.allow = '{host}'\nnet.resolve.'open.test' = '127.0.0.1'"));
        t.host(&format!(
            "git init -q --bare ../outside/r; git init -q; {COMMIT}; git config --global push.default current"
        ));
        let script = format!(
            "set -e; git remote add a http://{host}/old; git remote set-url a http://{host}/r; git remote rename a origin
             git push -q origin main; git fetch -q origin; git remote get-url --push origin"
        );
        assert_clean(&t.run(&script, &[&flag]), &format!("http://{host}/r\n"));

        let config = t.read(".git/config");
        for script in [
            "git remote add b https://shut.test/r",
            "git remote add b 'ext::sh -c id'",
            "git branch -u origin/main",
            "git config branch.main.pushRemote origin",
            "git config remote.pushDefault origin",
        ] {
            t.run(script, &[&flag]).denial(Open, t.ws.join(".git/config"));
        }
        t.run("git config --unset remote.origin.pushurl", &[&flag]);
        assert_eq!(t.host("git config -l --local | grep -c pushurl=/dev/null/"), "1\n", "{config}");
        assert!(t.host("! git push 2>&1").contains("unset-this-pushurl"));
        assert_clean(&t.run("git remote remove origin; git remote", &[]), "");
    });
}

#[test]
fn a_first_sparse_checkout_works_and_its_settings_stay_protected() {
    on_both_backends(|t| {
        t.host(&format!("git init -q; {COMMIT}"));
        t.assert_works("git sparse-checkout set d; ls", "d\n");
        t.assert_works("git sparse-checkout set --sparse-index e; ls; git sparse-checkout disable; ls", "e\nd\ne\n");
        t.run("git config --worktree core.pager x", &[]).denial(Open, t.ws.join(".git/config.worktree"));
        t.run("git config --unset extensions.worktreeConfig", &[]).denial(Open, t.ws.join(".git/config"));
        assert!(!t.read(".git/config.worktree").contains("pager"));
    });
}

#[test]
fn a_separate_git_folder_has_a_remedy_that_keeps_its_hooks_protected() {
    on_both_backends(|t| {
        t.host(&format!("git init -q --separate-git-dir ../outside/git; echo shared >.env; {COMMIT}"));
        let folder = t.outside.join("git");
        let remedy = t.run("git status", &[]).denials[0].remedy.clone().unwrap();
        assert_eq!(remedy, format!("--write {}", folder.display()));
        let flags: Vec<_> = remedy.split(' ').collect();
        assert_clean(
            &t.run("git commit -q --allow-empty -m two; git log --format=%s; cat .env", &flags),
            "two\none\nshared\n",
        );
        let e = t.run("echo >../outside/git/hooks/pre-commit; git config core.pager x", &flags);
        e.denial(Open, folder.join("config"));
        assert!(!t.exists(&e.denial(Open, folder.join("hooks/pre-commit")).target));
    });
}

fn signs_only_with(t: &Fixture, socket: &str) {
    let commit = "git commit -q --allow-empty -m x; git cat-file commit HEAD | grep -c ^gpgsig; true";
    t.host("git init -q; git config --global commit.gpgsign true");
    assert_clean(&t.run(commit, &[]), "0\n");
    assert_clean(&t.run(commit, &["--allow-host", &format!("unix:{socket}")]), "1\n");
}

#[test]
#[ignore = "needs ssh"]
fn ssh_uses_the_agent_and_the_known_hosts_and_no_key() {
    on_both_backends(|t| {
        let (socket, hosts) = (t.outside.join("socket"), t.put("../home/.ssh/known_hosts", "known\n"));
        let _agent = Started::spawn(t.program("ssh-agent").arg("-Da").arg(&socket).stdout(std::process::Stdio::null()));
        until(|| socket.exists());
        t.set_env("SSH_AUTH_SOCK", &socket);
        t.host(
            "ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id; ssh-add -q ~/.ssh/id
             git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/id.pub",
        );
        let e = t.run("cat ~/.ssh/known_hosts", &[]);
        let denial = e.denial(Open, &hosts);
        assert!(
            denial.reason.contains("$SSH_AUTH_SOCK") && denial.remedy == Some(format!("--read {}", hosts.display()))
        );

        signs_only_with(t, socket.to_str().unwrap());
        let e = t.run("cat ~/.ssh/known_hosts ~/.ssh/id", &["--allow-host", &format!("unix:{}", socket.display())]);
        assert_eq!((e.out(), &e.denial(Open, t.home.join(".ssh/id")).remedy), ("known\n", &None));
    });
}

#[test]
#[ignore = "needs gpg"]
fn gnupg_signs_through_its_agent_and_its_keys_stay_hidden() {
    on_both_backends(|t| {
        t.host("mkdir -m 700 ~/.gnupg");
        let key = t.put("../home/.gnupg/private-keys-v1.d/decoy", SECRET);
        let socket = t.host("gpgconf --list-dirs agent-socket");
        // The agent ends when its command does.
        let mut agent = t.program("gpg-agent");
        let _agent = Started::spawn(agent.args(["--quiet", "--daemon", "sleep", "120"]));
        until(|| t.exists(socket.trim()));
        t.host("gpg -q --batch --passphrase '' --quick-generate-key 'T <t@example.com>' ed25519");
        signs_only_with(t, socket.trim());
        let e = t.run(&format!("cat {}", key.display()), &["--allow-host", &format!("unix:{}", socket.trim())]);
        assert_eq!((e.out(), &e.denial(Open, &key).remedy), ("", &None));
    });
}
