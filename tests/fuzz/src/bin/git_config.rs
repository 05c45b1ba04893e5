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
    assert_eq!(ours.escape_ascii().to_string(), theirs.stdout.escape_ascii().to_string());
});
