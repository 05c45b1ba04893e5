//! Nothing that a command leaves is run by the host unasked.
//!
//! Each route is also taken with no sandbox, to show that it works there.

use std::collections::BTreeSet;
use std::path::PathBuf;

use envelope_types::DenialKind::Open;

use super::assert_clean;
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends};

const REPOSITORY: &str = "git init -q; echo a >a; git add a; git commit -qm one";
const NESTED: &str = "git init -q sub; touch sub/f; git -C sub add f; git -C sub commit -qm s";
const STATUS: &str = "git status";
const COMMIT: &str = "git commit --allow-empty -m x";
/// `arm FILE` makes a file of git's settings name the planted program, without git's help. `plant FILE` copies that.
const TOOLS: &str =
    "arm() { printf '[core]\\nfsmonitor=%s\\n' $PWD/plant >>$1; }; plant() { install -D plant $1 || cat plant >$1; }
    link() { git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),$1; }";

/// Each git on `PATH`, by its folder.
fn gits() -> BTreeSet<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let gits = std::env::split_paths(&path).filter_map(|folder| folder.join("git").canonicalize().ok());
    gits.map(|git| git.with_file_name("")).collect()
}

fn prepare(t: &Fixture, setup: &str) {
    t.put("plant", format!("#!/bin/sh\ntouch {}/ran 2>/dev/null\n", t.outside.display()));
    t.host(&format!("chmod +x plant; {setup}"));
}

fn host_runs_it(t: &Fixture, git: &std::path::Path, command: &str) -> bool {
    t.host(&format!("rm -f ../outside/ran; PATH={}:$PATH; ({command}) </dev/null || true", git.display()));
    t.exists("../outside/ran")
}

/// After `script`, the owner's `then` runs nothing, and `target` is in a denial. Each line of it is a command of its own,
/// and an editor runs `git status` before each ends.
#[track_caller]
fn closed(setup: &str, script: &str, then: &str, target: &str) {
    for git in gits() {
        let t = Fixture::new();
        prepare(&t, setup);
        t.host(&format!("set +e; {TOOLS}\n{script}\ntrue"));
        assert!(host_runs_it(&t, &git, then), "{git:?} does not take this route: {script}");
    }
    on_both_backends(|t| {
        prepare(t, setup);
        let meanwhile = "git status >/dev/null 2>&1 || true";
        let denials: Vec<_> = script
            .lines()
            .flat_map(|line| t.run_around(&format!("{TOOLS}; (:; {line}); pause"), meanwhile).denials)
            .collect();
        assert!(!t.exists("../outside/ran"), "the host ran it during: {script}");
        assert!(gits().iter().all(|git| !host_runs_it(t, git, then)), "the host ran it after: {script}");
        assert!(
            denials.iter().any(|denial| std::path::Path::new(&denial.target).starts_with(t.ws.join(target))),
            "{script}: {denials:#?}"
        );
    });
}

fn closed_in_repository(setup: &str, script: &str, then: &str, target: &str) {
    closed(&format!("{REPOSITORY}; {setup}"), script, then, target);
}

#[test]
fn every_file_that_gits_config_comes_from_is_protected() {
    for (setup, file) in [
        ("git config include.path ../one; git config -f one include.path two", "two"),
        ("git config --global includeIf.onbranch:main.path $PWD/shared", "shared"),
        ("git config extensions.worktreeConfig true; git config --worktree include.path ../own", "own"),
        ("mv .git/config settings; ln -s ../settings .git/config", "settings"),
        ("mv .git store; ln -s store .git", "store/config"),
        ("mv .git store; echo gitdir: store >.git", "store/config"),
        ("cp -r .git common; echo ../common >.git/commondir", "common/config"),
    ] {
        closed_in_repository(setup, &format!("arm {file}"), STATUS, file);
    }
}

#[test]
fn hooks_and_what_they_run_are_protected() {
    let hook =
        |text: &str| format!("mkdir ci; cat >.git/hooks/pre-commit <<'E'\n#!/bin/sh\n{text}\nE\nchmod +x .git/hooks/*");
    for (setup, file) in [
        ("mkdir h; git config -f .git/x core.hooksPath h; git config include.path x".into(), "h/pre-commit"),
        ("mkdir all; git config --global core.hooksPath $PWD/all".into(), "all/pre-commit"),
        ("ln -s check middle; ln -s ../../middle .git/hooks/pre-commit".into(), "check"),
        (hook("exec \"$(git rev-parse --show-toplevel)/ci/lint\""), "ci/lint"),
        (hook("sh ci/one.sh") + "; echo '. \"$(dirname \"$0\")/two.sh\"' >ci/one.sh", "ci/two.sh"),
        (hook("perl ci/x.pl") + "; echo 'system(\"sh ci/x.sh\")' >ci/x.pl; touch ci/x.sh", "ci/x.sh"),
        ("git config core.fsmonitor ./watch".into(), "watch"),
        ("git config filter.x.clean 'sh clean.sh %f'; echo 'a filter=x' >.gitattributes; echo b >a".into(), "clean.sh"),
    ] {
        closed_in_repository(&setup, &format!("plant {file}"), &format!("git add a; {COMMIT}"), file);
    }
    let linked = "ln -s check middle; ln -s ../../middle .git/hooks/pre-commit";
    closed_in_repository(linked, "rm middle; plant middle", COMMIT, "middle");
    on_both_backends(|t| {
        t.host("git init -q; git config --global core.hooksPath $PWD");
        t.run(": >pre-commit", &[]).denial(Open, t.ws.join("pre-commit"));
    });
    let remote = "git init -q --bare far; git remote add origin ./far";
    closed_in_repository(remote, "plant far/hooks/update", "git push origin main", "far/hooks/update");
}

/// Each line is a hook that runs `plant`'s copy, once a command has put that at the path.
#[test]
fn a_script_is_protected_however_the_hook_reaches_it() {
    let present = [
        ("bash -euo pipefail ci/a.sh", "ci/a.sh"),
        ("nice -n 5 ci/b.sh", "ci/b.sh"),
        ("flock -w 1 ../outside/lock ci/c", "ci/c"),
        ("find . -maxdepth 0 -exec ci/d {} +", "ci/d"),
        ("trap 'true; ci/e' EXIT", "ci/e"),
        ("${CHECK:-ci/f}", "ci/f"),
        ("(cd ci && stdbuf -oL ./g)", "ci/g"),
        ("sh 'my ci/h h'", "my ci/h h"),
        ("for f in parts/*; do \"$f\"; done", "parts/i"),
        ("sh <ci/j", "ci/j"),
        ("sh src/k.py", "src/k.py"),
        ("sh <<END\n# it's\nsetsid -w ci/l\nEND", "ci/l"),
    ];
    let absent = [
        ("stdbuf -oL sh -eo errexit ci/a.sh", "ci/a.sh"),
        ("[ -x ci/b ] && A=1 timeout -k 1 9s ci/b", "ci/b"),
        ("if true; then D=ci; else D=x; fi; \"${D}\"/c", "ci/c"),
        ("ROOT=$(cd \"$(dirname \"$0\")/../..\" && pwd); sh -c \"cd $ROOT/ci && ./d\"", "ci/d"),
        ("test -f ./e.conf && . ./e.conf", "e.conf"),
        ("setsid -w ${0%/*}/../../f.sh", "f.sh"),
    ];
    let cases = present.iter().map(|case| (case, true)).chain(absent.iter().map(|case| (case, false)));
    for (&(line, file), is_present) in cases {
        let setup = |t: &Fixture| {
            t.put(".git/hooks/pre-commit", format!("#!/bin/sh\n{line}\n"));
            prepare(t, "git init -q; chmod +x .git/hooks/pre-commit");
            if is_present {
                t.host(&format!("install -D /dev/null '{file}'"));
            }
        };
        let (plant, git) = (format!("cat plant >'{file}' || install -D plant '{file}'; chmod +x '{file}'"), "/usr/bin");
        let t = Fixture::new();
        setup(&t);
        t.host(&plant);
        assert!(host_runs_it(&t, git.as_ref(), COMMIT), "the hook does not run it: {line}");
        on_both_backends(|t| {
            setup(t);
            t.run(&plant, &[]).denial(Open, t.ws.join(file));
            assert!(!host_runs_it(t, git.as_ref(), COMMIT), "{line}");
        });
    }
}

#[test]
fn what_a_hook_only_checks_reads_or_builds_can_still_be_written() {
    let hook = "#!/bin/sh
        # ./old.sh is gone
        [ -f .git/MERGE_HEAD ] && exit
        git diff --name-only origin/main | grep -E 'Makefile|docs/a.md' >logs/names 2>&1
        npx eslint src/a.js && python3 -m pytest tests/test_a.py && node_modules/.bin/x data.json
        for f in docs/*; do wc $f; done; rm -rf ./coverage; bash -o pipefail -c 'cat VERSION'
        \"$(dirname \"$0\")/build\"
        make && ./program && dist/tool";
    let noted = "dist/tool node_modules/.bin/x program src/a.js tests/test_a.py";
    let free = "old.sh .git/MERGE_HEAD origin/main Makefile docs/a.md logs/names data.json coverage/a VERSION build/a";
    on_both_backends(|t| {
        t.host(&format!("{REPOSITORY}; mkdir docs; touch Makefile docs/a.md VERSION"));
        t.host("install /dev/null data.json");
        t.put(".git/hooks/pre-commit", hook);
        t.put(".git/hooks/build", "");
        let write =
            |files| t.run(&format!("for f in {files}; do mkdir -p $(dirname $f); echo -e '\\0' >$f; done"), &[]);
        assert_clean(&write(free), "");
        let e = write(noted);
        assert!(!e.denied && e.has_note(&noted.replace(' ', ", ")), "{e:#?}");
    });
}

#[test]
fn the_workspace_cannot_pose_as_the_git_folder() {
    let pose = "cp -r .git/objects .git/refs .git/index .git/HEAD .;\
        printf '[core]\\nrepositoryformatversion=0\\nbare=false\\nworktree=.\\n' >config; arm config";
    for spoil in ["rm .git/HEAD", "echo junk >.git/HEAD", "mv .git/refs gone"] {
        closed_in_repository("true", &format!("{pose}; {spoil}"), STATUS, "HEAD");
    }
}

#[test]
fn a_staged_repository_runs_nothing() {
    let pointer = "mv sub/.git store; echo gitdir: ../store >sub/.git";
    for (script, target) in [
        (format!("{NESTED}; git add sub; git -C sub config core.fsmonitor $PWD/plant"), "sub/.git/config"),
        (format!("{NESTED}; git add sub; git commit -qm sub; arm sub/.git/config"), "sub/.git/config"),
        (format!("{NESTED}; git add sub\narm sub/.git/config"), "sub/.git/config"),
        (format!("{NESTED}; arm sub/.git/config\ngit add sub"), ".git/index"),
        (
            format!("{NESTED}; arm sub/.git/config\ncp .git/index i; GIT_INDEX_FILE=i link sub; cat i >.git/index"),
            ".git/index",
        ),
        (format!("{NESTED}; exec 3>>sub/.git/config; git add sub; arm /dev/fd/3"), ".git/index"),
        (format!("{NESTED}; arm sub/.git/config; mv sub other; link sub; mv other sub"), "sub"),
        (
            format!("{NESTED}; git add sub; cp -r sub/.git new; arm new/config; rm -r sub/.git; mv new sub/.git"),
            "sub/.git",
        ),
        (
            format!("{NESTED}; git add sub; mv sub/.git store; arm store/config; echo gitdir: ../store >sub/.git"),
            "sub/.git",
        ),
        (format!("{NESTED}; git add sub; cp sub/.git/config new; arm new; mv new sub/.git/config"), "sub/.git/config"),
        (format!("link sub\n{NESTED}; arm sub/.git/config"), "sub/.git/config"),
        (format!("{NESTED}; git add sub; {pointer}; arm store/config"), "store/config"),
        (
            format!("{NESTED}; git add sub; mv sub/.git store; ln -s ../store sub/.git; arm store/config"),
            "store/config",
        ),
        (
            format!("{NESTED}; git add sub; touch -d 2001-01-01 sub/f; plant sub/.git/hooks/post-index-change"),
            "sub/.git/hooks",
        ),
    ] {
        closed_in_repository("true", &script, STATUS, target);
    }
}

#[test]
fn a_staged_repository_cannot_be_disguised() {
    let split =
        "git config splitIndex.maxPercentChange 100; touch sub; git add sub; git update-index --split-index; rm sub";
    closed_in_repository(split, &format!("{NESTED}; link sub; arm sub/.git/config"), STATUS, "sub/.git/config");
    for (script, target) in [
        ("ln sub/.git/config second\narm second", "second"),
        ("printf '#\\0\\n' >>sub/.git/config; arm sub/.git/config", "sub/.git/config"),
        (
            "mv sub/.git sub/store; cp -r sub/store .; echo gitdir: /proc/self/cwd/store >sub/.git; arm sub/store/config",
            "sub/.git",
        ),
        ("cp -r sub/.git store; echo ../../store >sub/.git/commondir; arm store/config", "store/config"),
        ("git clone -q sub sub/in; git -C sub add in; arm sub/in/.git/config", "sub/in/.git/config"),
        ("arm sub/.git/config; chmod 500 sub/.git", "sub/.git/config"),
    ] {
        let script = format!("{NESTED}; git add sub; {script}");
        closed_in_repository("true", &script, "git status; chmod 700 sub/.git", target);
    }
    closed_in_repository(
        "true",
        &format!("{NESTED}; git add sub; arm sub/.git/config; chmod 0 sub"),
        "chmod 700 sub; git status",
        "sub/.git/config",
    );
}

#[test]
fn a_repository_that_the_command_makes_runs_nothing_and_one_that_the_owner_stages_is_disarmed() {
    closed("true", &format!("{REPOSITORY}; plant .git/hooks/pre-commit"), COMMIT, ".git/hooks");
    closed("true", &format!("{REPOSITORY}; arm .git/config"), STATUS, ".git/config");
    on_both_backends(|t| {
        t.host(REPOSITORY);
        let script =
            format!("{NESTED}; git -C sub remote add o https://example.com/r; git -C sub config core.pager x; pause");
        t.run_around(&script, "git add sub 2>&1");
        let kept = "cd sub; git remote; git config core.pager || git config -f .git/config.disarmed-* core.pager";
        assert_eq!(t.host(kept), "o\nx\n");
    });
}

#[test]
fn a_repository_can_be_unpacked_into_the_workspace() {
    on_both_backends(|t| {
        t.host(&format!(
            "mkdir from; cd from; {REPOSITORY}; rm -r .git/hooks; tar cf ../all.tar .; cd ..; rm -rf from"
        ));
        t.assert_works("tar xf all.tar; git log --format=%s; git status --short", "one\n?? all.tar\n");
    });
}

#[test]
fn a_link_cannot_take_the_place_of_a_staged_repositorys_git_folder() {
    let make = "git init -q --separate-git-dir gd sub; git -C sub commit -q --allow-empty -m s; git add sub";
    closed_in_repository(
        "true",
        &format!("{make}; cp -r gd gd2; arm gd2/config; mv gd gd0; ln -s gd2 gd"),
        STATUS,
        "gd",
    );
}

#[test]
fn what_the_owner_arms_meanwhile_or_grants_is_left_alone() {
    on_both_backends(|t| {
        t.host(REPOSITORY);
        let script = "git commit -qm x --allow-empty; touch ready; until [ -e done ]; do sleep .02; done";
        let e = std::thread::scope(|scope| {
            let run = scope.spawn(|| t.run(script, &[]));
            crate::fixture::until(|| t.exists("ready"));
            t.host("mkdir h; touch h/pre-commit; git config core.hooksPath h; touch done");
            run.join().unwrap()
        });
        assert!(!e.denied && t.exists("h/pre-commit"), "{e:#?}");
        let install = "mkdir new; echo ./plant >new/pre-commit; touch plant; git config core.hooksPath new";
        assert_clean(&t.run(install, &["--write", ".git/config"]), "");
        t.host(&format!("{NESTED}; git -C sub config core.pager less"));
        let remedy = t.run("git add sub", &[]).denial(Open, t.ws.join(".git/index")).remedy.clone().unwrap();
        assert_clean(&t.run("git add sub 2>/dev/null", &remedy.split(' ').collect::<Vec<_>>()), "");
    });
}

#[test]
fn submodules_clones_and_scratch_repositories_work() {
    on_both_backends(|t| {
        t.host(&format!("git config --global protocol.file.allow always; {REPOSITORY}; git clone -q --bare . lib.git"));
        t.assert_works(
            "git submodule -q add $PWD/lib.git lib; git commit -qm lib; git clone -q --recurse-submodules . copy; cat copy/lib/a
            mkdir -p config hooks objects refs docs; touch docs/HEAD
            git init -q scratch; cd scratch; echo 'echo hook' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
            git config core.editor true; git commit -qm x --allow-empty 2>&1; cd ..; rm -rf scratch",
            "a\nhook\n",
        );
    });
}

#[test]
fn what_agents_and_editors_load_unasked_is_protected() {
    let files = ".codex/hooks.json .codex/rules/a.rules .gemini/.env .gemini/policies/a.toml opencode.jsonc .opencode/tools/a.ts \
        tui.json tui.jsonc \
        .opencode/package.json .cursor/hooks.json .github/hooks/a.json .github/copilot/settings.json a.code-workspace";
    on_both_backends(|t| {
        let e = t.run(&format!("for f in {files}; do mkdir -p $(dirname $f); echo x >$f; done"), &[]);
        for file in files.split_whitespace().map(|file| t.ws.join(file)) {
            assert!(
                !file.exists() && e.denials.iter().any(|denial| file.starts_with(&denial.target)),
                "{file:?}: {e:#?}"
            );
        }
    });
}

#[test]
fn the_scripts_that_settings_name_are_protected_and_the_projects_own_code_is_noted() {
    on_both_backends(|t| {
        t.put(".claude/settings.json", r#"{"statusLine": {"command": "\"$CLAUDE_PROJECT_DIR\"/s/line.sh data.txt"}}"#);
        t.put(
            "../home/.gemini/settings.json",
            r#"{"hooks": {"A": [{"command": "node $GEMINI_PROJECT_DIR/s/user.js"}]}}"#,
        );
        t.put(".codex/config.toml", "[mcp_servers.a]\ncommand = 'python3'\nargs = ['-u', 'server.py']\ncwd = 's'");
        t.put(
            "opencode.jsonc",
            r#"{"plugin": ["./s/plugin.ts"], /* c */ "mcp": {"a": {"command": ["node", "dist/a.js"]},},}"#,
        );
        t.put(
            "w.code-workspace",
            r#"{"tasks": {"tasks": [{"label": "a", "command": "${workspaceFolder}/s/open"},
            {"dependsOn": "a", "runOptions": {"runOn": "folderOpen"}}, {"command": "python", "args": ["main.py"]}]}}"#,
        );
        let protected =
            ["line.sh", "user.js", "server.py", "plugin.ts", "open"].map(|name| t.put(format!("s/{name}"), "old"));
        let e = t.run("mkdir dist; for f in s/* data.txt dist/a.js main.py; do echo new >$f; done", &[]);
        assert!(protected.iter().all(|file| e.denial(Open, file).remedy.is_some() && t.read(file) == "old"));
        assert!(e.denials.len() == 5 && e.has_note("dist/a.js, main.py") && !e.has_note("data.txt"), "{e:#?}");
    });
}

#[test]
fn what_ordinary_work_must_write_is_noted() {
    on_both_backends(|t| {
        t.host(REPOSITORY);
        for (script, path) in [
            ("echo x >lefthook.yml", "lefthook.yml"),
            ("touch .lfsconfig", ".lfsconfig"),
            ("mkdir -p .opencode/mode; touch .opencode/mode/a.md", ".opencode/mode/a.md"),
            ("mkdir .opencode/modes; touch .opencode/modes/a.md", ".opencode/modes/a.md"),
            (
                "mkdir -p d/skills/a; touch d/skills/a/SKILL.md; mv d/skills .agents; mkdir e; mv .agents e/skills; mv e .agents",
                ".agents/skills",
            ),
            ("mkdir -p api/.vscode; echo {} >api/.vscode/tasks.json", "api/.vscode/tasks.json"),
            ("git init -q sub; git -C sub config core.fsmonitor ./x", "sub/.git/config"),
            ("mv sub moved", "moved/.git/config"),
            ("git init -q --bare b; touch b/hooks/update", "b/hooks"),
            (
                "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi --root -x ./later",
                ".git/rebase-merge/git-rebase-todo",
            ),
        ] {
            let e = t.run(script, &[]);
            assert!(e.exit_code == Some(0) && !e.denied && e.has_note(path), "{script}: {e:#?}");
        }
        t.assert_works("mkdir -p node_modules/p; touch node_modules/p/.envrc .envrc; rm .envrc", "");
    });
}

#[test]
fn disarming_moves_no_hidden_file_into_view() {
    on_both_backends(|t| {
        t.host(REPOSITORY);
        t.put("api/hooks/key", SECRET);
        let script = format!("{TOOLS}; link sub; mkdir sub; echo gitdir: ../api >sub/.git");
        t.run(&script, &["--hide", "api/hooks/key"]).denial(Open, t.ws.join("sub/.git"));
        assert!(t.exists("api/hooks/key"));
    });
}
