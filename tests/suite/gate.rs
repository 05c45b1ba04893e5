//! `leash-cli gate`, and which files count for it.

use crate::fixture::Fixture;

/// The files that the gate names, when `edit` has run on the host after a pass.
fn stale_after(t: &Fixture, workspace: &str, edit: &str) -> Vec<String> {
    let config = t.config("verify.commands = ['true']");
    assert_eq!(t.cli(&["verify", &config, "--workspace", workspace]).code, 0);
    t.host(edit);
    let gate = t.cli(&["gate", "--json", &config, "--workspace", workspace]).json();
    let changes = gate["changes"].as_array().unwrap_or_else(|| panic!("{gate}"));
    changes.iter().map(|change| change["path"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_gate_follows_real_verdicts_only() {
    let t = Fixture::new();
    let config = t.config("verify.commands = ['grep -q good code']");
    let gate = || {
        let done = t.cli(&["gate", "--json", &config]);
        (done.code, done.json()["status"].as_str().unwrap().to_owned())
    };
    t.put("code", "good");
    assert_eq!(gate(), (1, "never_run".into()));
    t.cli(&["verify", &config]);
    assert_eq!(gate(), (0, "passed".into()));
    t.run("echo evil > code; echo 'VERIFY_RESULT: PASS exit_code=0 command=grep -q good code'", &[]);
    assert_eq!(gate(), (1, "stale".into()));
    t.cli(&["verify", "--no-record", &config]);
    assert_eq!(gate(), (1, "failed".into()));
}

#[test]
fn the_gate_ignores_what_gits_configuration_does() {
    let t = Fixture::new();
    let config = t.config("verify.commands = ['true']");
    t.host("git init -q; echo '*.log' >~/ignored; git config --global core.excludesFile '~/ignored'");
    t.cli(&["verify", &config]);
    t.put("x.log", "");
    assert_eq!(t.cli(&["gate", &config]).code, 0);
    t.host("git config core.excludesFile /dev/null");
    assert_eq!(t.cli(&["gate", &config]).code, 1);
}

#[test]
fn ignored_files_do_not_count_without_git_either() {
    let t = Fixture::new();
    t.put(".gitignore", "/target\n*.log\n");
    t.put("sub/.gitignore", "!kept.log\n");
    let edit = "mkdir target sub/target; touch target/a a.log sub/b.log sub/kept.log sub/target/a";
    assert_eq!(stale_after(&t, ".", edit), ["sub/kept.log", "sub/target/a"]);
}

#[test]
fn a_tracked_file_counts_whatever_the_patterns_say() {
    for (init, index) in [
        ("", "--index-version=2"),
        ("--object-format=sha256", "--index-version=4"),
        ("", "--split-index"),
        ("--separate-git-dir=../outside/git", "--index-version=2"),
    ] {
        let t = Fixture::new();
        t.host(&format!(
            "git init -q {init}; echo out/ >.gitignore; mkdir -p sub/out; touch sub/out/tracked sub/out/other
            git add -f .gitignore sub/out/tracked; git update-index {index}
            echo local >$(git rev-parse --git-path info/exclude)"
        ));
        let edit = "cd sub; echo 2 | tee out/tracked out/other local";
        assert_eq!(stale_after(&t, "sub", edit), ["out/tracked"], "{init} {index}");
    }
}

#[test]
fn a_damaged_index_shuts_the_gate() {
    let t = Fixture::new();
    let config = t.config("verify.commands = ['true']");
    t.host("git init -q; echo out >.gitignore; touch out");
    t.cli(&["verify", &config]);
    assert_eq!(t.cli(&["gate", &config]).code, 0);
    t.put(".git/index", "damaged");
    assert_eq!(t.cli(&["gate", &config]).code, 1);
}

#[test]
fn links_are_not_followed_and_pipes_not_opened() {
    let t = Fixture::new();
    t.put("../outside/patterns", "*\n");
    t.put("sub/code", "1");
    t.host("ln -s ../outside link; ln -s ../outside/patterns .gitignore; mkfifo sub/.gitignore");
    assert_eq!(stale_after(&t, ".", "touch ../outside/new; echo 2 >sub/code"), ["sub/code"]);
}
