//! A workspace's `leash.toml`, and the record of which contents its owner has accepted.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use leash::Host;

use super::{Config, parse, state};
use crate::ConfigError;

/// A workspace's `leash.toml`, as it was at one moment. What is shown is thus what is trusted.
#[derive(Debug, Clone)]
pub struct WorkspaceFile {
    path: PathBuf,
    bytes: Vec<u8>,
    config: Config,
    digest: String,
    /// The repository's list of trusted digests, one on each line.
    record: Option<PathBuf>,
}

impl WorkspaceFile {
    /// The file's name.
    pub const NAME: &str = "leash.toml";

    /// Reads and checks the file, if the workspace has one. It must not be a link.
    pub fn read(host: &Host, workspace: &Path) -> Result<Option<Self>, ConfigError> {
        let path = workspace.join(Self::NAME);
        let bytes = state::if_present(&path, parse::read_untrusted(&path))?;
        bytes.map(|bytes| Self::from_bytes(host, workspace, bytes)).transpose()
    }

    pub(super) fn from_bytes(host: &Host, workspace: &Path, bytes: Vec<u8>) -> Result<Self, ConfigError> {
        let path = workspace.join(Self::NAME);
        let config = parse::parse(&path, &bytes)?;
        // Paths in the file are relative to it, so the same words elsewhere in the repository would mean other things.
        let root = workspace.ancestors().find(|folder| folder.join(".git").exists());
        let place = root.and_then(|root| workspace.strip_prefix(root).ok()).unwrap_or(Path::new(""));
        let digest = blake3::hash(&[place.as_os_str().as_bytes(), b"\0", &bytes].concat()).to_string();
        let record = state::folder(host, workspace).map(|folder| folder.join("trusted"));
        Ok(Self { path, bytes, config, digest, record })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it says.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every dotted key that it sets, with its value as TOML: all that trusting it would put in force.
    pub fn entries(&self) -> Vec<(String, String)> {
        let table = parse::decode(&self.bytes).ok().and_then(|text| text.parse::<toml::Table>().ok());
        let mut entries = Vec::new();
        for (name, value) in table.unwrap_or_default() {
            match value {
                toml::Value::Table(keys) => {
                    entries.extend(keys.into_iter().map(|(key, value)| (format!("{name}.{key}"), value.to_string())));
                }
                value => entries.push((name, value.to_string())),
            }
        }
        entries
    }

    /// Whether this content has been accepted for this repository.
    pub fn is_trusted(&self) -> bool {
        let digests = self.record.as_ref().and_then(|record| fs::read_to_string(record).ok());
        digests.is_some_and(|digests| digests.lines().any(|digest| digest == self.digest))
    }

    /// Accepts this content. Earlier ones stay accepted, since worktrees and branches differ.
    pub fn trust(&self) -> Result<(), ConfigError> {
        let record = self.record.as_ref().ok_or(ConfigError::NoStateFolder)?;
        if self.is_trusted() {
            return Ok(());
        }
        state::update(record, |digests| [digests, self.digest.as_bytes(), b"\n"].concat())
    }

    /// Forgets every content that was accepted for the workspace's repository.
    pub fn revoke_trust(host: &Host, workspace: &Path) -> Result<(), ConfigError> {
        let folder = state::folder(host, workspace).ok_or(ConfigError::NoStateFolder)?;
        state::update(&folder.join("trusted"), |_| Vec::new())
    }
}
