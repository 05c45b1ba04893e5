//! The figure that users feel: sixty typical steps of an agent's in a clone of this repository.

use std::process::Command;

use anyhow::Result;

use super::race::Contender;
use super::site::{BACKENDS, BARE, BUBBLEWRAP, Site};
use super::work;
use crate::cargo::Metadata;
use crate::install;

const RIVALS: &[&str] = &["@anthropic-ai/sandbox-runtime@0.0.84", "@openai/codex@0.177.3"];
const SRT_SETTINGS: &str = r#"{"network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": [".", "/tmp"], "denyWrite": []}}"#;

/// Five rounds of these, with `N` for the round. Git only reads, since Codex's sandbox lets it do no more.
const STEPS: [&str; 12] = [
    "git status --short",
    "ls repository/crates repository/docs",
    "rg -n 'fn new' repository/crates",
    "cat repository/README.md",
    "sed -n 1,120p repository/docs/architecture.md",
    "git -C repository log --oneline -20",
    "find repository/crates -name '*.rs' | wc -l",
    "echo '#[test] fn round_N() { assert!(!count().is_empty()); }' >>src/mN.rs",
    "cargo build --offline --quiet",
    "cargo test --offline --quiet",
    "sed -i 's/Leash/Leash N/' repository/README.md",
    "git -C repository diff",
];

/// Runs each line of `steps` in a shell of its own, behind the words that it is given.
const AGENT: &str = r#"while read -r step; do "$@" bash -c "$step" </dev/null || exit; done <steps"#;

pub(super) fn contenders(site: &Site) -> Result<Vec<Contender>> {
    let metadata = Metadata::load()?;
    let programs = install::node(&metadata, "rivals", RIVALS)?.join("node_modules/.bin").display().to_string();
    work::small_crate(site)?;
    let round = |round: usize| STEPS.map(|step| step.replace('N', &round.to_string()) + "\n");
    site.put("steps", (0..5).flat_map(round).collect::<String>())?;
    site.put(site.home.join("srt.json"), SRT_SETTINGS)?;
    site.prepare(&format!(
        "git clone --quiet --no-hardlinks '{}' repository; cargo test --offline --quiet --no-run; git add src Cargo.*",
        metadata.workspace_root.display()
    ))?;

    let behind = |words: &[&str]| site.program("bash", &[&["-c", AGENT, "agent"], words].concat());
    let bubblewrap = site.bubblewrap(None, &["env", "TMPDIR=/tmp"]);
    let words = |command: &Command| Vec::from_iter(command.get_args().map(|word| word.display().to_string()));
    let (options, settings) = (words(&bubblewrap), site.home.join("srt.json").display().to_string());
    let others = [
        (BUBBLEWRAP, behind(&Vec::from_iter(["bwrap"].into_iter().chain(options.iter().map(String::as_str))))),
        ("sandbox-runtime", behind(&[&format!("{programs}/srt"), "--settings", &settings, "--"])),
        ("Codex", behind(&[&format!("{programs}/codex"), "sandbox", "--permission-profile", ":workspace", "--"])),
    ];
    let others = others.map(|(name, command)| Contender::command(name, command).against(BARE, None));
    let leash = |backend| {
        let agent = site.leash(&["agent", "--backend", backend, "--command", "bash", "--", "-c", AGENT]);
        Contender::command(backend, agent).against(BARE, Some(1.15))
    };
    site.minimal.set("parallel");
    let all = [Contender::command(BARE, behind(&[])), site.supervised(&["bash", "-c", AGENT])]
        .into_iter()
        .chain(others)
        .chain(BACKENDS.map(leash));
    let reset = "git checkout --quiet -- src; git -C repository checkout --quiet -- .";
    Ok(all.map(|contender| contender.after(site.shell(reset))).collect())
}
