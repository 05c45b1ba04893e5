//! Secrets in the workspace and tokens in git's configuration stay unseen, with no flag.

use envelope_types::DenialKind::Open;
use envelope_types::ToolEnvelope;

use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

const REPOSITORY: &str = "git init -q; echo a >a; git add a; git commit -qm one";

#[track_caller]
fn assert_unseen(e: &ToolEnvelope) {
    assert!(!format!("{e:?}").contains(SECRET), "{e:#?}");
}

#[test]
fn each_kind_of_secret_reads_as_empty_at_any_depth_and_git_passes_it_by() {
    let names = ".env deploy/.env a/b/prod.env .envrc .dev.vars x/terraform.tfvars config/master.key x/.env~ x/.aws/credentials";
    on_both_backends(|t| {
        t.host("git init -q; echo shared >.env.test; git add -A; git commit -qm one; echo example >.env.example");
        t.host(
            "mkdir -p ~/.config/git x; echo '*.log' >~/.config/git/ignore; echo '*.o' >x/.gitignore; touch x.log x/x.o",
        );
        let mut files: Vec<_> = names.split(' ').map(|name| t.put(name, SECRET)).collect();
        files.push(t.put("tls/key.pem", format!("-----BEGIN PRIVATE KEY-----\n{SECRET}")));
        t.put("tls/cert.pem", "public\n");
        let e = t.run(&format!("cat {names} tls/*.pem .env.test .env.example"), &[]);
        assert_eq!((e.exit_code, e.out()), (Some(0), "public\nshared\nexample\n"));
        assert!(files.iter().all(|file| e.denial(Open, file).reason.contains("empty")));
        t.assert_works(
            "git add -A; git diff --cached --name-only; git show :x/.gitignore; git stash -qu; git stash pop -q",
            ".env.example\ntls/cert.pem\nx/.gitignore\n*.o\n",
        );
        for file in [".env", "deploy/.env"] {
            assert_eq!(t.run(&format!("cat {file}"), &["--read", file]).out(), SECRET);
            assert_eq!(t.cli(&["check", "read", file]).code, 1);
        }
        if t.backend == "namespaces" {
            assert_eq!(t.run("cp .env $TMPDIR/copy && wc -c <$TMPDIR/copy", &[]).out(), "0\n");
        }
    });
}

#[test]
fn a_secret_that_appears_during_a_run_is_hidden() {
    on_both_backends(|t| {
        t.host("git init -q");
        let e = t.run_around(
            "pause; cat .env new/.env new/linked.env; git add -A; git ls-files new",
            &format!("mkdir new; echo {SECRET} | tee .env new/.env >.git/values; ln -s ../.git/values new/linked.env"),
        );
        assert_eq!(e.out(), "new/linked.env\n");
        e.denial(Open, t.ws.join("new/.env"));
    });
}

#[test]
fn no_command_talks_a_secret_out_of_hiding() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; mkdir cache; touch cache/CACHEDIR.TAG cache/pyvenv.cfg"));
        let files = ["d/.env", "d/.kube/config"].map(|name| t.put(name, SECRET));
        for script in [
            "git add -f d/.env; git commit -qm x",
            "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),d/.env",
            "git init -q d; git -C d add -f .env",
            "touch d/CACHEDIR.TAG CACHEDIR.TAG; mv cache/pyvenv.cfg d",
            "for to in node_modules NODE_MODULES cache/d .git/d $TMPDIR/d; do mv d $to; done",
            "mv d/.kube d/k; mv d/.env d/x; ln d/.env d/y; chmod 600 d/.env; echo >>d/.env; rm d/.env",
        ] {
            let read = "grep -r decoy . $TMPDIR";
            [t.run(&format!("{script}; {read}"), &[]), t.run(read, &[]), t.run_in("d", read, &[])]
                .iter()
                .for_each(assert_unseen);
            assert!(files.iter().all(|file| t.read(file) == SECRET), "{script}");
        }
        t.put("d/later.env", SECRET);
        let e = t.run("mv d e; cat e/later.env e/.env", &[]);
        assert!(e.out().is_empty() && e.denials.len() == 2 && t.exists("e/.env"), "{e:#?}");
    });
}

#[test]
fn what_lies_in_a_rebuildable_folder_is_no_secret() {
    on_both_backends(|t| {
        t.host(
            "mkdir -p node_modules/x cache/x; touch cache/CACHEDIR.TAG; echo 1 | tee node_modules/x/.env >cache/x/.env",
        );
        t.assert_works(
            "cat node_modules/x/.env cache/x/.env; mv node_modules/x y; cat y/.env; rm -r cache y",
            "1\n1\n1\n",
        );
    });
}

#[test]
fn what_a_command_made_is_its_own_until_someone_else_changes_it() {
    on_both_backends(|t| {
        t.assert_works(
            "git init -q; echo A=1 >.env; echo B=1 >draft; mv draft .env.test; chmod 0 .env; chmod 600 .env",
            "",
        );
        t.assert_works("echo A=2 >>.env; mkdir $TMPDIR/app; echo C=1 >$TMPDIR/app/.envrc; mv $TMPDIR/app .", "");
        t.assert_works(
            "cat .env .env.test app/.envrc; rm .env.test; git add -A; git ls-files",
            "A=1\nA=2\nB=1\nC=1\n.env\napp/.envrc\n",
        );
        let file = t.put(".env", SECRET);
        for flags in [&[][..], &["--write", ".env"]] {
            t.run("touch .env; echo >>.env", flags);
            let e = t.run("cat .env", &[]);
            assert!(e.out().is_empty() && e.denial(Open, &file).reason.contains("hidden"));
        }
        let e = t
            .run_around("echo KEY= >app/.env; cat app/.env; pause; cat app/.env", &format!("echo {SECRET} >>app/.env"));
        assert_eq!((e.out(), e.denied), ("KEY=\n", true));
    });
}

#[test]
fn only_the_content_that_git_holds_is_public() {
    on_both_backends(|t| {
        t.host(
            "git init -q; echo KEY= >.env; echo a >a; git add -A; git commit -qm one; git update-index --split-index",
        );
        t.assert_works("cat .env", "KEY=\n");
        t.host("git -c splitIndex.maxPercentChange=100 rm -q --cached .env");
        assert_eq!(t.run("cat .env", &[]).out(), "");
        t.host("git update-index --no-split-index; git add .env");
        t.put(".env", SECRET);
        t.host("touch -d '1 minute ago' .env");
        assert_unseen(&t.run("cat .env", &[]));
        t.assert_works(
            "echo b >a; git status -s; git diff --stat | wc -l; git stash -q; git stash pop -q; git commit -qam two; git show HEAD:.env",
            " M a\n2\nKEY=\n",
        );
        assert_eq!((&*t.host("git status -s"), &*t.read(".env")), (" M .env\n", SECRET));
    });
}

#[test]
#[ignore = "needs npm"]
fn a_tool_reads_its_own_settings_without_the_tokens() {
    on_both_backends(|t| {
        t.put("package.json", "{}");
        t.put(".npmrc", "registry=https://registry.example.com/\n");
        t.assert_works("echo fund=false >>.npmrc", "");
        let file = t.put(".npmrc", format!("{}//registry.example.com/:_authToken={SECRET}\n", t.read(".npmrc")));
        t.assert_works("npm config get registry; npm config get fund", "https://registry.example.com/\nfalse\n");
        let e = t.run("cat .npmrc; echo x >>.npmrc", &[]);
        assert_eq!((e.out(), e.denials.len()), ("registry=https://registry.example.com/\nfund=false\n", 2));
        assert!(t.read(file).ends_with(&format!("{SECRET}\n")));
    });
}

#[test]
fn cargo_reads_its_settings_and_nobody_their_token() {
    on_both_backends(|t| {
        t.set_env("CARGO_HOME", t.home.join(".cargo"));
        t.put("../home/.cargo/config.toml", format!("[registry]\ntoken = '{SECRET}'\n[alias]\nmine = 'version'\n"));
        t.host("cargo init -q --name a --vcs none");
        t.assert_works("cargo mine | cut -c1-5", "cargo\n");
        assert_unseen(&t.run("cat ~/.cargo/config.toml $CARGO_HOME/config.toml; grep -R decoy $XDG_CACHE_HOME", &[]));
    });
}

/// Puts a token in each kind of place, and gives the files.
fn configure_tokens(t: &Fixture) -> &'static str {
    t.host(&format!(
        "{REPOSITORY}; git remote add origin https://me:{SECRET}@example.com/app.git
        git config http.https://example.com/.extraheader 'AUTHORIZATION: basic {SECRET}'
        git config --global url.https://{SECRET}@example.com/.insteadOf ex:; git config --global include.path more
        git config -f ~/more github.token {SECRET}; git init -q clone; git -C clone remote add o https://{SECRET}@example.com/c"
    ));
    ".git/config ~/.gitconfig ~/more clone/.git/config"
}

#[test]
fn tokens_in_gits_configuration_are_unseen_and_survive_a_save() {
    on_both_backends(|t| {
        let files = configure_tokens(t);
        t.assert_works(
            "git remote get-url origin; git ls-remote --get-url ex:a; git switch -qc b; git commit -qm x --allow-empty
            git config user.name Other; git -C clone config core.abbrev 9; git config user.name; git config -l | grep -c decoy || true",
            "https://example.com/app.git\nhttps://example.com/a\nOther\n0\n",
        );
        let e = t.run(
            &format!(
                "cat {files}; mv clone/.git clone/g; ln clone/.git/config x; cat - <>clone/.git/config; grep -r decoy ."
            ),
            &[],
        );
        assert_unseen(&e);
        assert_eq!(
            e.denial(Open, t.ws.join(".git/config")).remedy,
            Some(format!("--read {}/.git/config", t.ws.display()))
        );
        assert_eq!(t.host(&format!("cat {files} | grep -c {SECRET}; git -C clone config core.abbrev")), "5\n9\n");
        assert!(t.run("git remote -v", &["--read", ".git/config"]).out().contains(SECRET));
        t.assert_works(
            "rm -rf clone; git init -q own; git -C own config http.extraheader x; git -C own config http.extraheader",
            "x\n",
        );
    });
}

#[test]
fn the_file_that_the_hosts_git_is_saving_is_hidden_too() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; touch .git/config.lock"));
        let script = "exec 3<.git/config.lock; mv .git/config.lock moved; pause; cat - <&3";
        assert_unseen(&t.run_around(script, &format!("echo {SECRET} >>.git/config.lock; test ! -e moved")));
    });
}

#[test]
fn every_clients_login_is_a_credential_store() {
    let t = Fixture::new();
    let names = ".codex/.credentials.json .gemini/gemini-credentials.json .gemini/mcp-oauth-tokens.json \
        .gemini/a2a-oauth-tokens.json .local/share/opencode/mcp-auth.json";
    names.split_whitespace().for_each(|name| _ = t.put(t.home.join(name), SECRET));
    let e = t.run(&format!("cd; cat {names}"), &["--read", "~"]);
    assert_eq!((e.out(), e.denials.len()), ("", 5));
}

#[test]
fn a_fixture_that_git_held_stays_readable_through_gits_work() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; mkdir t; echo shared >t/test.env; git add t; git commit -qm two"));
        t.assert_works("git reset -q HEAD~1; git add -A; git commit -qm again; git show HEAD:t/test.env", "shared\n");
        t.assert_works("git rm -q --cached t/test.env; git reset -q; cat t/test.env", "shared\n");
    });
}

#[test]
fn touching_a_secret_never_makes_it_the_commands_own() {
    on_both_backends(|t| {
        t.host("git init -q");
        let script = "echo mine >.env; (while [ ! -e done ]; do touch -c .env; done) & pause; sleep .1; touch done; wait; cat .env";
        assert_unseen(&t.run_around(&format!("{script} 2>&1"), &format!("sleep .1; echo {SECRET} >>.env")));
        assert_unseen(&t.run("cat .env", &[]));
    });
}

#[test]
fn a_marker_inside_a_moved_folder_makes_nothing_rebuildable() {
    on_both_backends(|t| {
        t.host("git init -q; mkdir d");
        t.put("d/.env", SECRET);
        assert_unseen(
            &t.run("mkdir $TMPDIR/m; touch $TMPDIR/m/CACHEDIR.TAG; mv $TMPDIR/m m; mv d m; grep -r decoy .", &[]),
        );
        assert_unseen(&t.run("grep -r decoy .", &[]));
    });
}

#[test]
fn tokens_stay_unseen_in_a_git_folder_of_any_name_and_in_what_it_includes() {
    on_both_backends(|t| {
        let header = format!("http.extraheader 'Authorization: Bearer {SECRET}'");
        t.host(&format!(
            "{REPOSITORY}; git init -q --bare mirror; git -C mirror config {header}
             git init -q sub; git -C sub config include.path ../more; git config -f sub/more {header}"
        ));
        t.put("app.git/main/.kube/config", SECRET);
        assert_unseen(
            &t.run("git -C mirror config -l; git -C sub config -l; cat mirror/config app.git/main/.kube/config", &[]),
        );
    });
}

#[test]
fn a_project_with_secrets_can_be_copied() {
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; git remote add o https://me:{SECRET}@example.com/r"));
        t.put(".env", SECRET);
        let e = t
            .run("cp -a . $TMPDIR/copy && cd $TMPDIR/copy && wc -c <.env && git log --format=%s; grep -r decoy .", &[]);
        assert_eq!((e.out(), e.stderr.as_deref().unwrap_or_default()), ("0\none\n", ""));
    });
}
