//! Which paths git ignores. A rule that cannot be read is left out, so doubt only ever counts more files.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::CWD;

use super::file::{open_folder, read_control};
use super::index;

type FindExcludes = dyn Fn(&Path) -> Option<PathBuf> + Send + Sync;

/// Finds the file that git's configuration adds to a repository's own patterns.
#[derive(Clone, Default)]
pub(crate) struct Excludes(pub(crate) Option<Arc<FindExcludes>>);

impl std::fmt::Debug for Excludes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Excludes")
    }
}

/// The rules that hold in one folder. Paths are absolute, and a folder's ends with a slash.
#[derive(Clone, Default)]
pub(super) struct Rules {
    /// Each with the length of its folder's path; the last has the most say.
    layers: Vec<(usize, Arc<Gitignore>)>,
    repository: Option<Arc<Repository>>,
    excludes: Excludes,
}

struct Repository {
    root_len: usize,
    git: OwnedFd,
    /// Read when the first ignored path turns up.
    tracked: OnceLock<io::Result<Vec<Vec<u8>>>>,
}

impl Rules {
    /// What a workspace inherits from the repository around it, or else from the user's own excludes.
    pub(super) fn above(workspace: &Path, excludes: &Excludes) -> Self {
        let mut rules = Self { excludes: excludes.clone(), ..Self::default() };
        rules.add_excludes(&with_slash(workspace));
        if let Some(top) = workspace.ancestors().position(|folder| folder.join(".git").exists()) {
            let parents: Vec<_> = workspace.ancestors().take(top + 1).skip(1).collect();
            for parent in parents.into_iter().rev() {
                if let Ok(folder) = open_folder(CWD, parent) {
                    rules = rules.inside(folder.as_fd(), &with_slash(parent));
                }
            }
        }
        rules
    }

    /// The rules within a folder that has a `.gitignore` or a `.git`.
    pub(super) fn inside(&self, folder: BorrowedFd<'_>, path: &[u8]) -> Self {
        let mut rules = self.clone();
        if let Some(git) = open_folder(folder, ".git").ok().or_else(|| pointed_to(folder, ".git", b"gitdir: ")) {
            rules.layers.clear();
            rules.add_excludes(path);
            let common = pointed_to(git.as_fd(), "commondir", b"");
            let info = open_folder(common.as_ref().unwrap_or(&git), "info");
            rules.add(path.len(), info.and_then(|info| read_control(info, "exclude")));
            rules.repository = Some(Arc::new(Repository { root_len: path.len(), git, tracked: OnceLock::new() }));
        }
        rules.add(path.len(), read_control(folder, ".gitignore"));
        rules
    }

    /// Whether the patterns ignore this path, which has no slash at its end.
    pub(super) fn ignore(&self, path: &[u8], is_folder: bool) -> bool {
        let mut answers =
            self.layers.iter().rev().map(|(at, layer)| layer.matched(OsStr::from_bytes(&path[*at..]), is_folder));
        answers.find(|answer| !answer.is_none()).is_some_and(|answer| answer.is_ignore())
    }

    /// Whether git tracks this path or anything below it.
    pub(super) fn track(&self, path: &[u8]) -> io::Result<bool> {
        let Some(repository) = &self.repository else { return Ok(false) };
        let tracked = repository.tracked.get_or_init(|| index::tracked(&repository.git));
        let tracked = tracked.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        let first_from = |start: &[u8]| tracked.get(tracked.partition_point(|path| path.as_slice() < start));
        let path = &path[repository.root_len..];
        let below = [path, b"/"].concat();
        Ok(first_from(path).is_some_and(|found| found == path)
            || first_from(&below).is_some_and(|found| found.starts_with(&below)))
    }

    fn add_excludes(&mut self, root: &[u8]) {
        if let Some(file) = self.excludes.0.as_ref().and_then(|find| find(Path::new(OsStr::from_bytes(root)))) {
            // The user's own is often a link into a folder of dot files.
            self.add(root.len(), file.canonicalize().and_then(|real| read_control(CWD, real)));
        }
    }

    fn add(&mut self, at: usize, patterns: io::Result<Vec<u8>>) {
        let Ok(patterns) = patterns else { return };
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&patterns).trim_start_matches('\u{feff}').lines() {
            // Braces are plain characters to git. It skips a pattern that it cannot read, too.
            let _ = builder.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
        }
        self.layers.extend(builder.build().ok().filter(|layer| !layer.is_empty()).map(|layer| (at, Arc::new(layer))));
    }
}

/// The folder that one of git's pointer files names. Only path names and patterns are ever read from there.
fn pointed_to(folder: BorrowedFd<'_>, pointer: &str, prefix: &[u8]) -> Option<OwnedFd> {
    let text = read_control(folder, pointer).ok()?;
    open_folder(folder, PathBuf::from(OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii_end()))).ok()
}

pub(super) fn with_slash(folder: &Path) -> Vec<u8> {
    folder.join("").as_os_str().as_bytes().to_vec()
}
