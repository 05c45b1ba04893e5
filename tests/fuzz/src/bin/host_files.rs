//! No hook, setting or index keeps a command's rules from being worked out, or takes the guard off git's hooks.

#![no_main]

use leash::{Grant, Request};
use leash_fuzz::{ROOT, host};

const FILES: [&str; 8] = [
    "ws/.git/hooks/pre-commit",
    "ws/.git/config",
    "ws/.git/index",
    "ws/.claude/settings.json",
    "ws/.codex/config.toml",
    "ws/.vscode/tasks.json",
    "ws/.mcp.json",
    "home/.npmrc",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&which, content)) = input.split_first() else { return };
    let (file, hook) = (ROOT.join(FILES[usize::from(which) % FILES.len()]), ROOT.join("ws/.git/hooks/post-merge"));
    for path in [&file, &hook] {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    }
    std::fs::write(&file, content).unwrap();
    let grant = Grant::builder(host()).workspace(ROOT.join("ws")).build().unwrap();
    assert!(!grant.check(&Request::Write(hook)).unwrap().allowed);
    std::fs::remove_file(file).unwrap();
});
