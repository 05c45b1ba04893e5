//! Which paths git ignores. A file of patterns that cannot be read is left out, as git leaves it out.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ::ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::effective::excludes_file;
use super::{Repository, read_pointer};
use crate::{Host, fs};

const LARGEST_IGNORE_FILE: u64 = 1 << 20;

/// The rules that hold in one folder. Paths are absolute, and have no link in them.
#[derive(Clone, Default)]
pub struct IgnoreRules {
    /// Each with the length of its folder's path. The last has the most say.
    layers: Vec<(usize, Arc<Gitignore>)>,
    index: Option<Arc<Index>>,
}

struct Index {
    repository: Repository,
    /// Read when the first ignored path turns up.
    tracked: OnceLock<Tracked>,
}

struct Tracked {
    /// Sorted.
    paths: Vec<Vec<u8>>,
    is_whole: bool,
}

impl IgnoreRules {
    /// What a workspace inherits from the repository around it, or else from the user's own excludes.
    pub fn above(host: &Host, workspace: &Path) -> Self {
        let top = workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let parents: Vec<_> = workspace.ancestors().skip(1).take(top).collect();
        parents.iter().rfold(Self::at_root(host, workspace, None), |rules, parent| rules.inside(host, parent))
    }

    /// The rules within a folder to which these apply. It follows any `.git` pointer, as git does, so it must grant nothing.
    pub fn inside(&self, host: &Host, folder: &Path) -> Self {
        let dot_git = folder.join(".git");
        let pointed_to = |file: &Path, prefix: &[u8]| read_pointer(file, prefix).ok().flatten();
        let is_folder = dot_git.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        let mut rules = match pointed_to(&dot_git, b"gitdir: ").or(is_folder.then_some(dot_git)) {
            Some(own) => {
                let common = pointed_to(&own.join("commondir"), b"").unwrap_or_else(|| own.clone());
                Self::at_root(host, folder, Some(Repository { worktree: folder.to_owned(), folder: own, common }))
            }
            None => self.clone(),
        };
        rules.add_gitignore(folder);
        rules
    }

    /// The user's excludes and the repository's own, with no `.gitignore` yet.
    pub(crate) fn at_root(host: &Host, root: &Path, repository: Option<Repository>) -> Self {
        // The user's own file is often a link into a folder of dot files.
        let own = excludes_file(host, repository.as_ref()).ok().flatten().map(|file| fs::resolve(&file));
        let shared = repository.as_ref().map(|repository| repository.common.join("info/exclude"));
        let index = repository.map(|repository| Arc::new(Index { repository, tracked: OnceLock::new() }));
        let mut rules = Self { layers: Vec::new(), index };
        own.into_iter().chain(shared).for_each(|file| rules.add(root, &file));
        rules
    }

    pub(crate) fn add_gitignore(&mut self, folder: &Path) {
        self.add(folder, &folder.join(".gitignore"));
    }

    fn add(&mut self, folder: &Path, file: &Path) {
        let Ok(patterns) = fs::read_direct(file, LARGEST_IGNORE_FILE) else { return };
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&patterns).trim_start_matches('\u{feff}').lines() {
            // Braces are plain characters to git, and it skips a pattern that it cannot read.
            _ = builder.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
        }
        let at = fs::bytes(&folder.join("")).len();
        self.layers.extend(builder.build().ok().filter(|layer| !layer.is_empty()).map(|layer| (at, Arc::new(layer))));
    }

    /// Whether the patterns ignore this entry of the folder.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let below = |at: usize| fs::from_bytes(fs::bytes(path).get(at..).unwrap_or_default());
        let mut answers = self.layers.iter().rev().map(|(at, layer)| layer.matched(below(*at), is_folder));
        answers.find(|answer| !answer.is_none()).is_some_and(|answer| answer.is_ignore())
    }

    /// Whether git tracks this very file. A damaged index counts up to the damage.
    pub(crate) fn tracks_file(&self, path: &Path) -> bool {
        self.tracked(path).is_some_and(|(relative, all)| all.paths.binary_search_by(|it| it[..].cmp(relative)).is_ok())
    }

    /// Whether git tracks this path or anything below it, whatever the patterns say.
    pub fn tracks(&self, path: &Path) -> io::Result<bool> {
        let Some((relative, Tracked { paths, is_whole })) = self.tracked(path) else { return Ok(false) };
        if !is_whole {
            return Err(io::Error::other("git's index is unreadable, damaged or of an unknown version"));
        }
        let below = [relative, b"/"].concat();
        let first_below = paths.get(paths.partition_point(|path| *path < below));
        Ok(self.tracks_file(path) || first_below.is_some_and(|found| found.starts_with(&below)))
    }

    /// The path within the worktree, and all that is tracked there.
    fn tracked<'a>(&'a self, path: &'a Path) -> Option<(&'a [u8], &'a Tracked)> {
        let Index { repository, tracked } = self.index.as_deref()?;
        let tracked = tracked.get_or_init(|| {
            let mut paths = Vec::new();
            let is_whole = repository.read_index(|path, _| paths.push(path.to_vec())).unwrap_or(false);
            paths.sort_unstable();
            Tracked { paths, is_whole }
        });
        Some((fs::bytes(path.strip_prefix(&repository.worktree).ok()?), tracked))
    }
}
