//! Git finishes its work over a protected file, which stays as it is until the owner accepts the change.

use crate::fixture::{Fixture, on_both_backends};

const SETUP: &str = "git init -q; c() { git add -A; git commit -qm $1; }; echo a >a; c one; git branch old
    git switch -qc bare; echo b >b; c bare; git switch -q main
    mkdir .vscode; seq 9 >.vscode/settings.json; c two; git switch -qc side
    sed -i 1s/.*/side/ .vscode/settings.json; c side1; sed -i 2s/.*/side/ .vscode/settings.json; c side2; git switch -q main
    sed -i 9s/.*/main/ .vscode/settings.json; echo z >a; mkdir -p .claude/hooks/sub; echo : >.claude/hooks/sub/h; chmod +x .claude/hooks/sub/h; c three
    git switch -q side; echo unrelated >draft";
const STATE: &str = "git status --porcelain --branch; git log --format='%s %T' | sort; find . -path ./.git -prune -o -printf '%p %m %s\\n' | sort";

#[test]
fn git_ends_as_it_would_with_no_sandbox_once_the_change_is_accepted() {
    for script in [
        "git merge -q --no-edit main",
        "git rebase -q main",
        "git switch -q old",
        "git rebase -q bare",
        "git reset -q --hard main",
    ] {
        let twin = Fixture::new();
        let expected = twin.host(&format!("{SETUP}; {script} >&2; {STATE}"));
        on_both_backends(|t| {
            t.host(SETUP);
            let settings = t.read(".vscode/settings.json");
            let e = t.run(script, &[]);
            assert!(e.exit_code == Some(0) && e.denials[0].reason.contains("`leash-cli accept`"), "{script}: {e:?}");
            assert!(t.read(".vscode/settings.json") == settings && !t.exists(".claude/hooks"));
            t.succeeds(&["accept"]);
            assert_eq!(t.host(STATE), expected, "{script}");
        });
    }
}

#[test]
fn only_a_checkout_is_held_and_only_while_the_file_stays_the_same() {
    on_both_backends(|t| {
        t.host(&format!("{SETUP}; echo mine >.mcp.json"));
        for script in ["rm .vscode/settings.json", "git diff --output=.vscode/settings.json", "git clean -qf .mcp.json"]
        {
            assert_ne!(t.run(script, &[]).exit_code, Some(0), "{script}");
        }
        assert_eq!(t.succeeds(&["accept", "--json"]).json()["accepted"], serde_json::json!([]));
        t.change("git restore --source main .vscode a");
        assert!(t.succeeds(&["accept", "--show"]).stdout.contains("+main\n"));
        t.succeeds(&["undo"]);
        assert!(t.succeeds(&["accept", "--show"]).stdout.starts_with("No change"));
        t.succeeds(&["redo"]);
        t.put(".vscode/settings.json", "the owner's");
        t.succeeds(&["accept"]);
        assert_eq!(t.read(".vscode/settings.json"), "the owner's");
    });
}
