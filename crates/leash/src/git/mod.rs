//! What the supervisor needs to know about git, read from its files.
//!
//! Git itself is never run: a repository's configuration can name programs, and the workspace is untrusted.

mod config;
mod effective;
mod gitlinks;
mod ignore;
mod index;
pub(crate) mod index_format;
mod programs;
pub(crate) mod refs;
mod reftable;
mod remotes;
mod rewrite;
mod user;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use config::{Config, MAX_SIZE as MAX_CONFIG};
pub(crate) use gitlinks::gitlinks;
pub use ignore::IgnoreRules;
pub(crate) use index::{MAX_SIZE as MAX_INDEX, blob_names};
pub(crate) use remotes::HELD_BACK;
pub(crate) use rewrite::harmless_change;
pub(crate) use user::{USER_FILES, UserConfig};

use crate::{Host, fs};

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
fn read_pointer(file: &Path, prefix: &[u8]) -> io::Result<Option<PathBuf>> {
    let content = fs::found(fs::read_direct(file, 4096))?;
    let Some(target) = content.as_deref().and_then(|content| content.strip_prefix(prefix)) else { return Ok(None) };
    fs::found(fs::existing(&file.with_file_name(fs::from_bytes(target.trim_ascii_end()))))
}

/// A setting's value as a path, with `~` expanded.
pub(crate) fn path_value(host: &Host, value: &[u8]) -> Option<PathBuf> {
    if value.is_empty() { None } else { host.expand_home(fs::from_bytes(value)) }
}

/// A line end and the pattern that matches just this path of a worktree. Nothing for a path that no pattern can name.
pub(crate) fn exclude_line(path: &[u8]) -> Vec<u8> {
    let escaped = path.iter().flat_map(|byte| b"\\*?[ ".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
    if path.contains(&b'\n') { vec![] } else { b"\n/".iter().copied().chain(escaped).collect() }
}

impl Repository {
    /// The repository that a folder belongs to.
    pub(crate) fn find(host: &Host, folder: &Path) -> io::Result<Option<Self>> {
        let nearest = folder.ancestors().find_map(|dir| Some((dir, dir.join(".git").symlink_metadata().ok()?)));
        let Some((worktree, metadata)) = nearest else { return Ok(None) };
        // A repository of dot files in the home folder is not that of every folder below it.
        if worktree != folder && host.is_too_wide(worktree) {
            return Ok(None);
        }
        let dot_git = worktree.join(".git");
        if metadata.is_dir() {
            return Ok(Some(Self { worktree: worktree.to_owned(), folder: dot_git.clone(), common: dot_git }));
        }
        // A command can write the pointer, so it counts only if the git folder points back. A git folder can vouch
        // only for the repository that it lies in.
        let Some(own) = read_pointer(&dot_git, b"gitdir: ")? else { return Ok(None) };
        let common = if read_pointer(&own.join("gitdir"), b"")?.as_ref() == Some(&dot_git) {
            own.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent)
        } else {
            let config = Config::read(&own.join("config"))?;
            let Some(back) = config.get("core.worktree") else { return Ok(None) };
            let back = fs::found(fs::existing(&own.join(fs::from_bytes(back))))?;
            (back.as_deref() == Some(worktree)).then_some(own.as_path())
        };
        let common = common.filter(|common| common.join("objects").is_dir() && common.join("HEAD").is_file());
        Ok(common.map(|common| Self { worktree: worktree.to_owned(), folder: own.clone(), common: common.to_owned() }))
    }

    /// The repository that a worktree's `.git` file names. Nothing vouches for it, so it must grant nothing.
    pub(crate) fn named_by(worktree: &Path) -> io::Result<Option<Self>> {
        let Some(folder) = read_pointer(&worktree.join(".git"), b"gitdir: ")? else { return Ok(None) };
        let is_git_folder = folder.join("objects").is_dir() && folder.join("HEAD").is_file();
        Ok(is_git_folder.then(|| Self { worktree: worktree.to_owned(), common: folder.clone(), folder }))
    }

    /// The configuration that all worktrees share, without what it includes.
    pub(crate) fn config(&self) -> io::Result<Config> {
        Config::read(&self.common.join("config"))
    }

    /// A path that is the same for all worktrees, and the same as before `git init`.
    pub(crate) fn identity(&self) -> &Path {
        match self.common.parent() {
            Some(worktree) if self.common.ends_with(".git") => worktree,
            _ => &self.common,
        }
    }
}

/// For the public functions below, which have no way to report an error. No rule is derived from them.
fn repository_at(host: &Host, folder: &Path) -> Option<Repository> {
    Repository::find(host, &fs::resolve(folder)).ok()?
}

/// What identifies a workspace's repository across all its worktrees: the main worktree, a bare repository's or a
/// submodule's git folder, or else the workspace itself. Trust and saved grants are filed under it.
pub fn repository_of(host: &Host, workspace: &Path) -> PathBuf {
    repository_at(host, workspace).map_or_else(|| fs::resolve(workspace), |repository| repository.identity().to_owned())
}

/// The repository's `info/exclude` and the root of its worktree, where that file's patterns start.
pub fn git_info_exclude(host: &Host, workspace: &Path) -> Option<(PathBuf, PathBuf)> {
    repository_at(host, workspace).map(|repository| (repository.common.join("info/exclude"), repository.worktree))
}

/// Whether the index of the workspace's repository has this file of the workspace.
pub fn git_tracks(host: &Host, workspace: &Path, name: &Path) -> bool {
    let Some(repository) = repository_at(host, workspace) else { return false };
    let (file, mut is_tracked) = (fs::resolve(workspace).join(name), false);
    if let Ok(relative) = file.strip_prefix(&repository.worktree) {
        _ = repository.for_each_tracked(|path, _| is_tracked |= path == fs::bytes(relative));
    }
    is_tracked
}

/// The URLs of the workspace's remotes, as they are written. One may hold a token.
pub fn remote_urls(host: &Host, workspace: &Path) -> Vec<String> {
    let config = repository_at(host, workspace).and_then(|repository| repository.config().ok());
    let entries = config.iter().flat_map(|config| &config.entries);
    let urls = entries.filter(|entry| entry.section == "remote" && ["url", "pushurl"].contains(&entry.key.as_str()));
    urls.filter_map(|entry| String::from_utf8(entry.value.clone()?).ok())
        .filter(|url| !url.starts_with(HELD_BACK))
        .collect()
}

/// Whether git is set to sign commits here. It does not sign inside the sandbox unless the agent's socket is granted.
pub fn signs_commits(host: &Host, workspace: Option<&Path>) -> bool {
    let local = workspace.and_then(|workspace| repository_at(host, workspace)?.config().ok());
    let mut config = UserConfig::load(host).map(|user| user.config).unwrap_or_default();
    config.entries.extend(local.unwrap_or_default().entries);
    config.is_on("commit.gpgsign")
}
