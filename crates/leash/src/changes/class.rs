//! Whether a path is the owner's work, git's own, or ignored by git.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::fs;
use crate::fs::below;
use crate::git::{IgnoreRules, Repository};
use crate::host::Host;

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
    rules: IgnoreRules,
}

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
            Class::Ignored if !is_folder && folder.rules.tracks_file(fs::from_bytes(path)) => Class::Source,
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
            let has_git = here.join(".git").symlink_metadata().is_ok();
            let repository = has_git.then(|| Repository::find(&self.host, here).ok().flatten()).flatten();
            if is_top || repository.is_some() {
                folder.rules = IgnoreRules::at_root(&self.host, here, repository);
            }
            folder.rules.add_gitignore(here);
        }
        self.folders.entry(path.to_vec()).or_insert(folder.into()).clone()
    }
}

impl Folder {
    fn class_of(&self, child: &[u8], is_folder: bool) -> Class {
        match self.class {
            Class::Source if child.ends_with(b"/.git") => Class::Git,
            Class::Source if self.rules.ignores(fs::from_bytes(child), is_folder) => Class::Ignored,
            class => class,
        }
    }
}
