//! Runs cargo-deny, and installs it first where it is missing.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{Metadata, cargo, run};

pub(crate) fn check(metadata: &Metadata) -> Result<()> {
    let program = find_or_install(metadata)?;
    let deny = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(&metadata.workspace_root).env("GIT_TERMINAL_PROMPT", "0");
        command
    };
    run(&mut deny(&["--workspace", "check", "bans", "licenses", "sources"]))?;

    let fetched = deny(&["fetch", "db"]).output().context("cannot start cargo-deny")?;
    if fetched.status.success() {
        return run(&mut deny(&["--workspace", "check", "advisories"]));
    }
    eprintln!("warning: advisories were not checked, because their database cannot be reached:");
    eprintln!("{}", String::from_utf8_lossy(&fetched.stderr).trim_end());
    Ok(())
}

fn find_or_install(metadata: &Metadata) -> Result<PathBuf> {
    let root = metadata.target_directory.join("tools");
    let own = root.join("bin/cargo-deny");
    let works = |program: &PathBuf| Command::new(program).arg("--version").output().is_ok_and(|o| o.status.success());
    if let Some(found) = [PathBuf::from("cargo-deny"), own.clone()].into_iter().find(works) {
        return Ok(found);
    }
    eprintln!("installing cargo-deny into {}", root.display());
    // Unoptimised, it builds in a fraction of the time and still checks this workspace in seconds.
    let mut install = cargo("install cargo-deny --locked --debug --force --root");
    run(install.arg(&root).env("CARGO_PROFILE_DEV_DEBUG", "false")).context("cannot install cargo-deny")?;
    Ok(own)
}
