//! Runs cargo-deny, and installs it first where it is missing.

use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{Metadata, run};
use crate::install;

pub(crate) fn check(metadata: &Metadata) -> Result<()> {
    let program = install::rust(metadata, "cargo-deny", "0.22.3")?;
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
