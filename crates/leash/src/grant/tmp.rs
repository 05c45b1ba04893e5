//! The host's `/tmp`, where commands have none of their own: which names there they may take.

use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use crate::core::mediator::{Identity, Ledger, TMP, top_of};
use crate::core::view::View;
use crate::host::toolchains::column;
use crate::{fs, text};

/// What leash, git and agents look for in each folder upward, or keep in `/tmp`. The table of toolchains has the rest.
const DISCOVERED: &[&str] =
    &["leash-*", "leash.toml", "HEAD", "AGENTS*.md", "CLAUDE*.md", "GEMINI.md", "claude-*", "opencode.json*"];

const SHARED_MEMORY: &str = "/dev/shm";

/// Whether a real path is, or lies under, a name that this repository's commands have made.
pub(crate) fn is_made(provided: &Path, path: &Path) -> bool {
    let is_listed = |top| Identity::at(CWD, top).is_ok_and(|file| Ledger::open(provided).is_ok_and(|it| it.has(&file)));
    top_of(fs::bytes(path)).is_some_and(is_listed)
}

/// Whether a command's path is a name at the top of the host's `/dev/shm`.
pub(crate) fn is_in_shared_memory(view: &View, path: &[u8]) -> bool {
    fs::parent_of(path) == SHARED_MEMORY.as_bytes() && view.covering(path).is_none()
}

/// Lists a file as one that commands have made. One that cannot be listed is only left behind.
pub(crate) fn note_made(provided: &Path, path: &[u8]) {
    _ = Ledger::open(provided).map(|ledger| Identity::at(CWD, path).and_then(|file| ledger.add(&file)));
}

/// All that is listed as made by commands, at the top of the host's `/tmp` and `/dev/shm`.
pub(crate) fn all_made(provided: &Path) -> Vec<PathBuf> {
    let Ok(ledger) = Ledger::open(provided) else { return vec![] };
    let entries = [TMP, SHARED_MEMORY].into_iter().flat_map(|folder| fs::entries(folder.as_ref()).unwrap_or_default());
    let is_listed = |path: &PathBuf| Identity::at(CWD, fs::bytes(path)).is_ok_and(|file| ledger.has(&file));
    entries.map(|entry| entry.path()).filter(is_listed).collect()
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
