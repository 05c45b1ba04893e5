//! The host's `/tmp`, where commands have none of their own: which names there they may take.

use std::path::Path;

use rustix::fs::CWD;

use crate::core::mediator::{Identity, Ledger, top_of};
use crate::host::toolchains::column;
use crate::{fs, text};

/// What leash, git and agents look for in each folder upward, or keep in `/tmp`. The table of toolchains has the rest.
const DISCOVERED: &[&str] =
    &["leash-*", "leash.toml", "HEAD", "AGENTS*.md", "CLAUDE*.md", "GEMINI.md", "claude-*", "opencode.json*"];

/// Whether a real path is, or lies under, a name that this repository's commands have made.
pub(crate) fn is_made(provided: &Path, path: &Path) -> bool {
    let is_listed = |top| Identity::at(CWD, top).is_ok_and(|file| Ledger::open(provided).is_ok_and(|it| it.has(&file)));
    top_of(fs::bytes(path)).is_some_and(is_listed)
}

/// Whether programs on the host would find a file by this name in `/tmp` without being told of it.
pub(crate) fn is_discovered(name: &[u8]) -> bool {
    let tables = column(|row| row.inherited).chain(column(|row| row.manifests)).chain(column(|row| row.in_tmp));
    name.starts_with(b".") || tables.chain(DISCOVERED).any(|pattern| text::fits(pattern, name))
}

/// The process that a name in `/tmp` is about, where a runtime uses such names to meet its own tools.
pub(crate) fn process_in(name: &[u8]) -> Option<i32> {
    let rest = column(|row| row.per_process).find_map(|start| name.strip_prefix(start.as_bytes()))?;
    std::str::from_utf8(rest.strip_suffix(b".tmp").unwrap_or(rest)).ok()?.parse().ok()
}
