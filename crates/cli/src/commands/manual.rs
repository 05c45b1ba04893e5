//! `leash-cli completions` and `leash-cli manpages`, both made from the definition that gives `--help`.

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::Command;
use crate::output;

pub(super) fn completions(shell: Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "leash-cli", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| 0)
}

pub(super) fn manpages(folder: &Path) -> Result<u8> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Command::command(), folder));
    written.with_context(|| format!("cannot write the manual pages to {}", leash::printable(folder))).map(|()| 0)
}
