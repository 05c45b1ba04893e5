//! Whatever configuration leash accepts, git reads the same way.

#![no_main]

use std::process::Command;

use leash_fuzz::ROOT;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Some(ours) = leash::fuzz::list_git_config(text) else { return };
    std::fs::write(ROOT.join("config"), text).unwrap();
    let mut git = Command::new("git");
    git.args(["config", "--file=config", "--list", "--null"])
        .current_dir(&*ROOT)
        .env_clear()
        .envs(leash_fuzz::host().vars().iter().cloned());
    let theirs = git.output().unwrap();
    assert!(theirs.status.success(), "{}", String::from_utf8_lossy(&theirs.stderr));
    // Git's versions differ on whether a tab inside a value stays one.
    let shown = |listing: &[u8]| {
        let spaced: Vec<u8> = listing.iter().map(|&byte| if byte == b'\t' { b' ' } else { byte }).collect();
        spaced.escape_ascii().to_string()
    };
    assert_eq!(shown(&ours), shown(&theirs.stdout));
});
