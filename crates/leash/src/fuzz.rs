//! The private parsers, for the targets in `tests/fuzz`.

use std::path::{Path, PathBuf};

use crate::core::rules::{Glob, Match};
use crate::fs;
use crate::git::{Config, Repository, harmless_change};
use crate::grant::Wanted;
use crate::grant::pattern::Pattern;

pub fn resolve(path: &Path) -> PathBuf {
    fs::resolve(path)
}

/// What `git config --list --null` should print, if the text is accepted.
pub fn list_git_config(text: &[u8]) -> Option<Vec<u8>> {
    let config = Config::parse(text)?;
    assert_eq!(harmless_change(text, text, &|_, _| false).as_deref(), Some(text));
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
    _ = repository.for_each_tracked(|path, _| paths.push(path.to_vec()));
    paths
}

/// Going down a path, a match stays a match and a dead end stays one. The glob also reads back as itself.
pub fn check_glob(glob: &str, path: &str) {
    let Ok(pattern) = Pattern::new(Path::new("/w"), Path::new(glob)) else { return };
    let again = Pattern::new(pattern.base(), Path::new(&pattern.glob()));
    let (mut here, mut above) = (pattern.base().to_owned(), Match::Below);
    for name in path.split('/').filter(|name| !["", ".", ".."].contains(name)) {
        here.push(name);
        let found = pattern.compare(fs::bytes(&here));
        assert!(above == Match::Below || above == found, "{here:?} is {found:?} under {above:?}");
        assert_eq!(again.as_ref().ok().map(|again| again.compare(fs::bytes(&here))), Some(found));
        above = found;
    }
}

/// An `[exec]` rule holds for its own words, and no further argument gets a run past it.
pub fn check_exec_rule(rule: &str, run: &[u8]) {
    let words: Vec<_> = rule.split_whitespace().collect();
    let [program, typed @ ..] = &words[..] else { return };
    let wanted = Wanted::new(program, typed);
    assert!(wanted.is_in(&Vec::from_iter(typed.iter().map(|&word| word.into()))));
    let arguments: Vec<_> = run.split(|&byte| byte == b' ').take(64).map(<[u8]>::to_vec).collect();
    assert!((0..=arguments.len()).map(|count| wanted.is_in(&arguments[..count])).is_sorted());
}
