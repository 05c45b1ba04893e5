//! Whether a path is the owner's work, git's own, ignored by git, or made by a build.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::state::State;
use crate::fs::{self, below};
use crate::git::{IgnoreRules, Repository};
use crate::guard::secrets::rebuildable::{self, MARKERS};
use crate::host::Host;

/// Beside the folders in which secrets are not hidden.
const CACHES: &[&str] =
    &[".gradle", ".next", ".nuxt", ".parcel-cache", ".svelte-kit", ".tox", ".turbo", ".venv", "__pycache__"];

/// From what is hardest to make again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Class {
    /// Tracked or not.
    #[default]
    Source,
    Git,
    Ignored,
    /// Ignored, and in a folder that a build or an install fills.
    Rebuildable,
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

/// Whether a folder is rebuildable by its last name.
pub(super) fn is_for_builds(folder: &[u8]) -> bool {
    let name = folder.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    rebuildable::by_name(name) || CACHES.iter().any(|cache| cache.as_bytes() == name)
}

/// Reads each folder's patterns once, when a path in it is first asked about. That is before a change to them.
pub(super) struct Classes {
    host: Host,
    /// Patterns apply below this folder.
    top: Option<Vec<u8>>,
    pub(super) git_folder: Option<Vec<u8>>,
    folders: HashMap<Vec<u8>, Arc<Folder>>,
}

#[derive(Clone, Default)]
struct Folder {
    class: Class,
    rules: IgnoreRules,
    /// The length of the topmost ignored folder's path.
    ignored_at: Option<usize>,
    /// When a marker made it a cache. Only what is born later is rebuildable, so no marker makes old content so.
    marked: Option<i64>,
}

impl Classes {
    pub(super) fn new(host: &Host, workspace: Option<&Path>, repository: Option<&Repository>) -> Self {
        let top = repository.map(|repository| &*repository.worktree).or(workspace);
        Self {
            host: host.clone(),
            top: top.map(|top| fs::bytes(top).to_vec()),
            git_folder: repository.map(|repository| fs::bytes(&repository.common).to_vec()),
            folders: HashMap::new(),
        }
    }

    /// The same, which reads the patterns again.
    pub(super) fn afresh(&self) -> Self {
        Self {
            host: self.host.clone(),
            top: self.top.clone(),
            git_folder: self.git_folder.clone(),
            folders: HashMap::new(),
        }
    }

    /// `born` is nothing for a file that is yet to come.
    pub(super) fn of(&mut self, path: &[u8], is_folder: bool, born: Option<i64>) -> Class {
        if self.git_folder.as_ref().is_some_and(|folder| below(folder, path).is_some()) {
            // This reads `info/exclude` before it is changed.
            self.top.clone().filter(|_| has_patterns(path)).map(|top| self.folder(&top));
            return Class::Git;
        } else if self.top.as_ref().and_then(|top| below(top, path)).is_none_or(<[u8]>::is_empty) {
            return Class::Source;
        }
        let folder = self.folder(fs::parent_of(path));
        match folder.class_of(path, is_folder) {
            Class::Ignored | Class::Rebuildable if !is_folder && folder.rules.tracks_file(fs::from_bytes(path)) => {
                Class::Source
            }
            Class::Ignored if folder.marked.is_some_and(|marked| born.is_none_or(|born| marked < born)) => {
                Class::Rebuildable
            }
            class => class,
        }
    }

    /// For an ignored path, the topmost that is ignored.
    pub(super) fn topmost<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        let known = fs::from_bytes(path).ancestors().skip(1).find_map(|folder| self.folders.get(fs::bytes(folder)));
        known.and_then(|folder| path.get(..folder.ignored_at?)).unwrap_or(path)
    }

    fn folder(&mut self, path: &[u8]) -> Arc<Folder> {
        if let Some(known) = self.folders.get(path) {
            return known.clone();
        }
        // From the top down, since a path can be deeper than the stack.
        let is_unknown = |folder: &&[u8]| {
            folder.len() >= self.top.as_ref().map_or(0, Vec::len) && !self.folders.contains_key(*folder)
        };
        let unknown = Vec::from_iter(fs::from_bytes(path).ancestors().map(fs::bytes).take_while(is_unknown));
        unknown.into_iter().rev().map(|folder| self.read(folder)).fold(Arc::default(), |_, folder| folder)
    }

    fn read(&mut self, path: &[u8]) -> Arc<Folder> {
        let parent = self.folders.get(fs::parent_of(path)).filter(|_| self.top.as_deref() != Some(path));
        let mut folder = parent
            .map(|parent| Folder { class: parent.class_of(path, true), ..Folder::clone(parent) })
            .unwrap_or_default();
        if folder.class == Class::Source {
            let here = fs::from_bytes(path);
            let has_git = here.join(".git").symlink_metadata().is_ok();
            let repository = has_git.then(|| Repository::find(&self.host, here).ok().flatten()).flatten();
            if parent.is_none() || repository.is_some() {
                folder.rules = IgnoreRules::at_root(&self.host, here, repository);
            }
            folder.rules.add_gitignore(here);
        } else if folder.class == Class::Ignored {
            let marker = |name: &&str| State::at(&[path, b"/", name.as_bytes()].concat()).ok()?;
            folder.marked =
                MARKERS.iter().filter_map(marker).map(|marker| marker.stamp.ctime).chain(folder.marked).min();
            folder.ignored_at.get_or_insert(path.len());
        }
        self.folders.entry(path.to_vec()).or_insert(folder.into()).clone()
    }
}

impl Folder {
    fn class_of(&self, child: &[u8], is_folder: bool) -> Class {
        let class = match self.class {
            Class::Source if child.ends_with(b"/.git") => Class::Git,
            Class::Source if self.rules.ignores(fs::from_bytes(child), is_folder) => Class::Ignored,
            class => class,
        };
        if class == Class::Ignored && is_folder && is_for_builds(child) { Class::Rebuildable } else { class }
    }
}
