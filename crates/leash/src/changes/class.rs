//! Whether a path is the owner's work, git's own, or ignored by git.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::git::{Repository, excludes_file};
use crate::grant::below;
use crate::{Host, fs};

const LARGEST_IGNORE_FILE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Class {
    /// Tracked or not.
    #[default]
    Source,
    Git,
    Ignored,
}

impl Class {
    pub(super) fn is_index(self, path: &[u8]) -> bool {
        self == Self::Git && path.ends_with(b"/index")
    }
}

/// Whether changing this file can change what git ignores.
pub(super) fn has_patterns(path: &[u8]) -> bool {
    path.ends_with(b"/.gitignore") || path.ends_with(b"/info/exclude")
}

/// Reads each folder's patterns once, when a path in it is first asked about. That is before a change to them.
pub(super) struct Classes {
    host: Host,
    /// Patterns apply below this folder.
    top: Option<Vec<u8>>,
    git_folder: Option<Vec<u8>>,
    folders: HashMap<Vec<u8>, Arc<Folder>>,
}

#[derive(Clone, Default)]
struct Folder {
    class: Class,
    /// Each with the length of its folder's path. The last has the most say.
    layers: Vec<(usize, Arc<Gitignore>)>,
    repository: Option<Arc<(Repository, Tracked)>>,
}

/// Sorted, and read when the first ignored path turns up.
type Tracked = OnceLock<Vec<Vec<u8>>>;

impl Classes {
    pub(super) fn new(host: &Host, workspace: Option<&std::path::Path>, repository: Option<&Repository>) -> Self {
        let top = repository.map(|repository| &*repository.worktree).or(workspace);
        Self {
            host: host.clone(),
            top: top.map(|top| fs::bytes(top).to_vec()),
            git_folder: repository.map(|repository| fs::bytes(&repository.common).to_vec()),
            folders: HashMap::new(),
        }
    }

    /// Reads the patterns again from now on.
    pub(super) fn forget(&mut self) {
        self.folders.clear();
    }

    pub(super) fn of(&mut self, path: &[u8], is_folder: bool) -> Class {
        if self.git_folder.as_ref().is_some_and(|folder| below(folder, path).is_some()) {
            // This reads `info/exclude` before it is changed.
            self.top.clone().filter(|_| has_patterns(path)).map(|top| self.folder(&top));
            return Class::Git;
        } else if self.top.as_ref().and_then(|top| below(top, path)).is_none_or(<[u8]>::is_empty) {
            return Class::Source;
        }
        let folder = self.folder(fs::parent_of(path));
        match folder.class_of(path, is_folder) {
            Class::Ignored if !is_folder && folder.tracks(path) => Class::Source,
            class => class,
        }
    }

    fn folder(&mut self, path: &[u8]) -> Arc<Folder> {
        if let Some(known) = self.folders.get(path) {
            return known.clone();
        }
        let is_top = self.top.as_deref() == Some(path);
        let mut folder = Folder::default();
        if !is_top {
            let parent = self.folder(fs::parent_of(path));
            folder = Folder { class: parent.class_of(path, true), ..Folder::clone(&parent) };
        }
        if folder.class == Class::Source {
            let here = fs::from_bytes(path);
            let at = path.strip_suffix(b"/").unwrap_or(path).len() + 1;
            let has_git = here.join(".git").symlink_metadata().is_ok();
            let repository = has_git.then(|| Repository::find(&self.host, here).ok().flatten()).flatten();
            if is_top || repository.is_some() {
                folder.layers.clear();
                let own = excludes_file(&self.host, repository.as_ref()).ok().flatten().map(|file| fs::resolve(&file));
                let shared = repository.iter().map(|repository| repository.common.join("info/exclude"));
                own.into_iter().chain(shared).for_each(|file| folder.add(at, &file));
                folder.repository = repository.map(|repository| Arc::new((repository, OnceLock::new())));
            }
            folder.add(at, &here.join(".gitignore"));
        }
        self.folders.entry(path.to_vec()).or_insert(folder.into()).clone()
    }
}

impl Folder {
    fn add(&mut self, at: usize, file: &std::path::Path) {
        let Ok(patterns) = fs::read_direct(file, LARGEST_IGNORE_FILE) else { return };
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&patterns).trim_start_matches('\u{feff}').lines() {
            // Braces are plain characters to git, and it skips a pattern that it cannot read.
            _ = builder.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
        }
        self.layers.extend(builder.build().ok().filter(|layer| !layer.is_empty()).map(|layer| (at, Arc::new(layer))));
    }

    fn class_of(&self, child: &[u8], is_folder: bool) -> Class {
        let mut answers =
            self.layers.iter().rev().map(|(at, layer)| layer.matched(fs::from_bytes(&child[*at..]), is_folder));
        match self.class {
            Class::Source if child.ends_with(b"/.git") => Class::Git,
            Class::Source if answers.find(|answer| !answer.is_none()).is_some_and(|answer| answer.is_ignore()) => {
                Class::Ignored
            }
            class => class,
        }
    }

    fn tracks(&self, path: &[u8]) -> bool {
        let Some((repository, tracked)) = self.repository.as_deref() else { return false };
        let tracked = tracked.get_or_init(|| {
            let mut paths = Vec::new();
            _ = repository.for_each_tracked(|path, _| paths.push(path.to_vec()));
            paths.sort_unstable();
            paths
        });
        let relative = below(fs::bytes(&repository.worktree), path).and_then(|rest| rest.strip_prefix(b"/"));
        relative.is_some_and(|relative| tracked.binary_search_by(|known| known[..].cmp(relative)).is_ok())
    }
}
