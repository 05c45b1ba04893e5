//! What the supervisor needs to know about git, read from its files.
//!
//! Git itself is never run: a repository's configuration can name programs, and the workspace is untrusted.

mod config;
mod effective;
mod index;
mod rewrite;
mod user;

use std::path::{Path, PathBuf};

pub(crate) use config::{Config, MAX_SIZE as MAX_CONFIG};
pub(crate) use effective::excludes_file;
pub(crate) use index::is_blob;
pub(crate) use rewrite::is_harmless_change;
pub(crate) use user::UserConfig;

use crate::{Host, paths};

#[derive(Clone, Debug)]
pub(crate) struct Repository {
    /// The root of the checked-out files.
    pub(crate) worktree: PathBuf,
    /// This worktree's own git folder, which has the index.
    pub(crate) folder: PathBuf,
    /// The git folder that all worktrees share.
    pub(crate) common: PathBuf,
}

/// The path in a one-line pointer file, which is relative to the file's folder.
fn read_pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let content = paths::read_direct(file, 4096).ok()?;
    let target = content.strip_prefix(prefix)?.trim_ascii_end();
    paths::existing(&file.parent()?.join(paths::from_bytes(target))).ok()
}

/// A setting's value as a path, with `~` expanded.
fn expand(home: Option<&Path>, value: &[u8]) -> Option<PathBuf> {
    match paths::from_bytes(value).strip_prefix("~") {
        Ok(rest) => Some(home?.join(rest)),
        Err(_) => (!value.is_empty()).then(|| paths::from_bytes(value).to_owned()),
    }
}

impl Repository {
    /// The repository that a folder belongs to.
    pub(crate) fn find(host: &Host, folder: &Path) -> Option<Self> {
        let (worktree, metadata) =
            folder.ancestors().find_map(|dir| Some((dir, dir.join(".git").symlink_metadata().ok()?)))?;
        // A repository of dot files in the home folder is not that of every folder below it.
        if worktree != folder && host.is_too_wide(worktree) {
            return None;
        }
        let dot_git = worktree.join(".git");
        if metadata.is_dir() {
            return Some(Self { worktree: worktree.to_owned(), folder: dot_git.clone(), common: dot_git });
        }
        // The pointer is the workspace's word. It counts only if the git folder points back, and the git folder's
        // word counts only for the repository that it lies in.
        let own = read_pointer(&dot_git, b"gitdir: ")?;
        let common = if read_pointer(&own.join("gitdir"), b"").as_ref() == Some(&dot_git) {
            own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?.to_owned()
        } else {
            let config = Config::read(&own.join("config"));
            let back = own.join(paths::from_bytes(config.get("core.worktree")?));
            (paths::existing(&back).ok()? == worktree).then(|| own.clone())?
        };
        let is_git_folder = common.join("objects").is_dir() && common.join("HEAD").is_file();
        is_git_folder.then(|| Self { worktree: worktree.to_owned(), folder: own, common })
    }

    /// A path that is the same for all worktrees, and the same as before `git init`.
    pub(crate) fn identity(&self) -> &Path {
        self.common.parent().filter(|_| self.common.ends_with(".git")).unwrap_or(&self.common)
    }
}

/// What identifies a workspace's repository across all its worktrees: the main worktree, a bare repository's or a
/// submodule's git folder, or else the workspace itself. Trust and kept grants are filed under it.
pub fn repository_of(host: &Host, workspace: &Path) -> PathBuf {
    let workspace = paths::resolve(workspace);
    Repository::find(host, &workspace).map_or(workspace, |repository| repository.identity().to_owned())
}

/// The URLs of the workspace's remotes, as they are written. One may hold a token.
pub fn remote_urls(host: &Host, workspace: &Path) -> Vec<String> {
    let config = Repository::find(host, &paths::resolve(workspace))
        .map(|repository| Config::read(&repository.common.join("config")));
    let entries = config.iter().flat_map(|config| &config.entries);
    let urls = entries.filter(|entry| entry.section == "remote" && ["url", "pushurl"].contains(&entry.key.as_str()));
    urls.filter_map(|entry| String::from_utf8(entry.value.clone()?).ok()).collect()
}

/// Whether git is set to sign commits here. It does not sign inside the sandbox unless the agent's socket is granted.
pub fn signs_commits(host: &Host, workspace: Option<&Path>) -> bool {
    let repository = workspace.and_then(|workspace| Repository::find(host, &paths::resolve(workspace)));
    let local = repository.map(|repository| Config::read(&repository.common.join("config"))).unwrap_or_default();
    let mut config = UserConfig::load(host).config;
    config.entries.extend(local.entries);
    config.is_on("commit.gpgsign")
}

/// The file of ignore patterns that git adds to those in this folder's repository: `core.excludesFile`, or its default.
pub fn git_excludes_file(host: &Host, folder: &Path) -> Option<PathBuf> {
    excludes_file(host, Repository::find(host, &paths::resolve(folder)).as_ref())
}
