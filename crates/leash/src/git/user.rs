//! The user's own git configuration, and the files that it names.

use std::io;
use std::path::{Path, PathBuf};

use super::{Config, path_value};
use crate::{Host, fs};

pub(crate) const USER_FILES: &[&str] = &["$XDG_CONFIG_HOME/git/config", "~/.gitconfig", "$GIT_CONFIG_GLOBAL"];

/// Includes may form a loop.
const MAX_FILES: usize = 32;

/// Keys whose value is a file or folder that git reads.
const NAMES_A_FILE: &[&str] = &[
    "core.excludesfile",
    "core.attributesfile",
    "core.hookspath",
    "blame.ignorerevsfile",
    "commit.template",
    "diff.orderfile",
    "fsck.skiplist",
    "init.templatedir",
    "mailmap.file",
    "http.sslcainfo",
];

#[derive(Clone, Debug)]
pub(crate) struct UserConfig {
    pub(crate) config: Config,
    files: Vec<PathBuf>,
}

impl UserConfig {
    pub(crate) fn load(host: &Host) -> io::Result<Self> {
        let files = USER_FILES.iter().filter_map(|file| host.locate(file)).collect();
        let mut user = Self { config: Config::default(), files };
        for at in 0..MAX_FILES {
            let Some(file) = user.files.get(at).cloned() else { break };
            let config = Config::read(&fs::resolve(&file))?;
            let included: Vec<_> =
                config.includes().filter_map(|value| Some(file.parent()?.join(path_value(host, value)?))).collect();
            user.files.extend(included);
            user.config.entries.extend(config.entries);
        }
        let named =
            NAMES_A_FILE.iter().flat_map(|key| user.config.all(key)).filter_map(|value| path_value(host, value));
        let usual = ["$XDG_CONFIG_HOME/git/ignore", "$XDG_CONFIG_HOME/git/attributes"]
            .into_iter()
            .filter_map(|file| host.locate(file));
        let more: Vec<_> = named.filter(|path| path.is_absolute()).chain(usual).collect();
        user.files.extend(more);
        Ok(user)
    }

    /// Everything of the user's that git reads on an ordinary run.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }
}
