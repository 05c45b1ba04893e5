//! The private parsers, for the targets in `tests/fuzz`.

use std::path::{Path, PathBuf};

use crate::git::{Config, Repository, is_harmless_change};
use crate::grant::{Pattern, Reach};
use crate::paths;

pub fn resolve(path: &Path) -> PathBuf {
    paths::resolve(path)
}

/// What `git config --list --null` should print, if the text is accepted.
pub fn list_git_config(text: &[u8]) -> Option<Vec<u8>> {
    let config = Config::parse(text)?;
    assert!(is_harmless_change(text, text));
    let entries = config.entries.iter().map(|entry| {
        let subsection = entry.subsection.as_ref().map(|name| [&name[..], b"."].concat()).unwrap_or_default();
        let value = entry.value.as_ref().map(|value| [b"\n", &value[..]].concat()).unwrap_or_default();
        [entry.section.as_bytes(), b".", &subsection, entry.key.as_bytes(), &value, b"\0"].concat()
    });
    Some(entries.flatten().collect())
}

/// The paths in the index of this git folder.
pub fn tracked_paths(folder: &Path) -> Vec<Vec<u8>> {
    let mut paths = Vec::new();
    let repository = Repository { worktree: folder.into(), folder: folder.into(), common: folder.into() };
    repository.for_each_tracked(|path, _| paths.push(path.to_vec()));
    paths
}

/// Going down a path, a match stays a match and a dead end stays one. The glob also reads back as itself.
pub fn check_glob(glob: &str, path: &str) {
    let Ok(pattern) = Pattern::new(Path::new("/w"), Path::new(glob)) else { return };
    let again = Pattern::new(pattern.base(), Path::new(&pattern.glob()));
    let (mut here, mut above) = (pattern.base().to_owned(), Reach::Below);
    for name in path.split('/').filter(|name| !["", ".", ".."].contains(name)) {
        here.push(name);
        let reach = pattern.reach(paths::bytes(&here));
        assert!(above == Reach::Below || above == reach, "{here:?} is {reach:?} under {above:?}");
        assert_eq!(again.as_ref().ok().map(|again| again.reach(paths::bytes(&here))), Some(reach));
        above = reach;
    }
}
