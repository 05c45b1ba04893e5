//! How the command's view of the file system differs from the host's.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::features::Features;
use super::fs;
use super::fs::below;
use super::rules::{Effect, Origin, Role, Rule, Rules};

/// The folders on which each command gets a new file system.
const NEW: [&str; 3] = ["/proc", "/dev/shm", "/dev/pts"];

#[derive(Debug, Default)]
pub(crate) struct Folders {
    pub(crate) workspace: Option<PathBuf>,
    /// `$TMPDIR`.
    pub(crate) scratch: PathBuf,
    /// The supervisor's own. It holds an empty `file` and an empty `folder`, to mount over hidden ones.
    pub(crate) provided: PathBuf,
}

#[derive(Debug, Default)]
pub(crate) struct View {
    /// The host's folder that the command sees as `/tmp`.
    pub(super) tmp: Option<PathBuf>,
    pub(super) new: Vec<&'static str>,
    /// Granted paths under `/tmp` or a new file system, which are brought back in.
    pub(super) rebound: Vec<PathBuf>,
    /// The outermost writable trees.
    pub(crate) writable: Vec<PathBuf>,
}

impl View {
    pub(crate) fn new(rules: &Rules, folders: &Folders, features: &Features, has_terminal: bool) -> Self {
        let granted = || rules.literal().iter().filter(|rule| !rule.is_guard() && rule.role != Role::Stream);
        let is_outermost = |rule: &&Rule| !rule.path.parent().is_some_and(|folder| rules.covers(folder, rule.effect));
        let writable = granted().filter(|rule| rule.effect == Effect::Write).filter(is_outermost);
        let mut view = Self { writable: writable.map(|rule| rule.path.clone()).collect(), ..Self::default() };
        if features.namespaces {
            let is_asked_for = |path: &Path| {
                granted().any(|rule| {
                    path.starts_with(&rule.path)
                        // The host's devices would arrive writable, which a wider read grant does not ask for.
                        && (rule.effect == Effect::Write || rule.path == path || path == "/tmp")
                        && (rule.origin == Origin::Explicit || Some(&rule.path) == folders.workspace.as_ref())
                })
            };
            let is_free = |path: &str| {
                Path::new(path).symlink_metadata().is_ok_and(|found| found.is_dir()) && !is_asked_for(Path::new(path))
            };
            let scratch = &folders.scratch;
            view.tmp = is_free("/tmp").then(|| scratch.clone());
            // An inherited terminal must keep its name.
            let is_wanted = |path: &&str| match *path {
                "/proc" => features.pid_namespace,
                _ => is_free(path) && !(has_terminal && *path == "/dev/pts"),
            };
            view.new = NEW.into_iter().filter(is_wanted).collect();
            let is_covered = |path: &&PathBuf| {
                *path != scratch
                    && view
                        .covering(fs::bytes(path))
                        .is_some_and(|cover| **path != Path::new(cover) && cover != "/proc")
            };
            view.rebound = granted().map(|rule| &rule.path).filter(is_covered).cloned().collect();
        }
        view
    }

    pub(crate) fn is_rebound(&self, path: &Path) -> bool {
        self.rebound.iter().any(|rebound| rebound == path)
    }

    /// `$TMPDIR`, as the command sees it.
    pub(crate) fn scratch<'a>(&self, folders: &'a Folders) -> &'a Path {
        if self.tmp.is_some() { Path::new("/tmp") } else { &folders.scratch }
    }

    /// The private folder that this path lies in, where the command sees something other than the host does.
    pub(crate) fn covering(&self, path: &[u8]) -> Option<&'static str> {
        let folder = self
            .tmp
            .as_ref()
            .map(|_| "/tmp")
            .into_iter()
            .chain(self.new.iter().copied())
            .find(|folder| below(folder.as_bytes(), path).is_some())?;
        (!self.rebound.iter().any(|rebound| below(fs::bytes(rebound), path).is_some())).then_some(folder)
    }

    /// The name under which the grant knows a path of the command's.
    pub(crate) fn on_host<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        match (self.covering(path), &self.tmp) {
            (Some("/tmp"), Some(scratch)) => [fs::bytes(scratch), &path["/tmp".len()..]].concat().into(),
            _ => path.into(),
        }
    }

    /// Whether moving this folder would take a granted tree away from the name that its rules have.
    pub(crate) fn leads_to_mount(&self, path: &[u8]) -> bool {
        self.covering(path).is_some() && self.rebound.iter().any(|rebound| below(path, fs::bytes(rebound)).is_some())
    }

    /// The outermost writable tree that holds a host path.
    pub(crate) fn tree_of(&self, path: &[u8]) -> Option<&Path> {
        let holds = |tree: &&PathBuf| below(fs::bytes(tree), path).is_some();
        self.rebound.iter().filter(holds).min().or(self.writable.iter().find(holds)).map(PathBuf::as_path)
    }
}
