//! The flags that an owner keeps for a repository with `leash-cli allow`.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU16;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use leash::{Host, shell_word};

use super::{Config, state};
use crate::ConfigError;

/// One flag that widens the grant. It displays as it would be typed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Allowance {
    /// `--read PATH`.
    Read(PathBuf),
    /// `--write PATH`.
    Write(PathBuf),
    /// `--allow-host HOST[:PORT]`.
    Host(String),
    /// `--publish PORT`.
    Publish(NonZeroU16),
    /// `--env NAME[=VALUE]`.
    Env(String),
}

impl Allowance {
    /// The same, with its path as the real one, so that no link can change later what was allowed.
    #[must_use]
    pub fn resolved(self, host: &Host) -> Self {
        let real = |path: PathBuf| {
            let path = state::expanded(host, &path);
            let existing =
                path.ancestors().find_map(|part| Some((part.canonicalize().ok()?, path.strip_prefix(part).ok()?)));
            existing.map_or_else(|| path.clone(), |(real, rest)| real.components().chain(rest.components()).collect())
        };
        match self {
            Self::Read(path) => Self::Read(real(path)),
            Self::Write(path) => Self::Write(real(path)),
            other => other,
        }
    }

    /// Whether its path no longer exists, so that no grant can have it.
    pub(crate) fn is_gone(&self, workspace: Option<&Path>) -> bool {
        match self {
            Self::Read(path) => !path.exists(),
            Self::Write(path) => !path.exists() && !workspace.is_some_and(|workspace| path.starts_with(workspace)),
            _ => false,
        }
    }

    fn words(&self) -> (&'static str, OsString) {
        match self {
            Self::Read(path) => ("--read", path.into()),
            Self::Write(path) => ("--write", path.into()),
            Self::Host(host) => ("--allow-host", host.into()),
            Self::Publish(port) => ("--publish", port.to_string().into()),
            Self::Env(variable) => ("--env", variable.into()),
        }
    }

    /// The flag, a space, the value's own bytes and a NUL: no name needs quoting.
    fn record(&self) -> Vec<u8> {
        let (flag, value) = self.words();
        [flag.as_bytes(), b" ", value.as_bytes(), b"\0"].concat()
    }

    /// A flag from a later release reads as nothing, which only grants less.
    fn from_record(record: &[u8]) -> Option<Self> {
        let mut words = record.strip_suffix(b"\0")?.splitn(2, |&byte| byte == b' ');
        Self::from_words(words.next()?, OsStr::from_bytes(words.next()?))
    }

    pub(super) fn from_words(flag: &[u8], value: &OsStr) -> Option<Self> {
        Some(match flag {
            b"--read" => Self::Read(value.into()),
            b"--write" => Self::Write(value.into()),
            b"--allow-host" => Self::Host(value.to_str()?.to_owned()),
            b"--publish" => Self::Publish(value.to_str()?.parse().ok()?),
            b"--env" => Self::Env(value.to_str()?.to_owned()),
            _ => return None,
        })
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (flag, value) = self.words();
        // As a word of its own, a value that starts with a dash would be taken for a flag.
        let joint = if value.as_bytes().starts_with(b"-") { '=' } else { ' ' };
        write!(f, "{flag}{joint}{}", shell_word(value))
    }
}

impl Config {
    /// Adds what one flag allows.
    pub fn allow(&mut self, allowance: Allowance) {
        match allowance {
            Allowance::Read(path) => self.fs.read.push(path),
            Allowance::Write(path) => self.fs.write.push(path),
            Allowance::Host(host) => self.net.allow.push(host),
            Allowance::Publish(port) => self.net.publish.push(port),
            Allowance::Env(variable) => match variable.split_once('=') {
                Some((name, value)) => drop(self.env.set.insert(name.to_owned(), value.to_owned())),
                None => self.env.pass.push(variable),
            },
        }
    }
}

/// The flags kept for one repository. They live in leash's state, which no grant can make writable.
#[derive(Debug, Clone)]
pub struct KeptFlags {
    file: Option<PathBuf>,
}

impl KeptFlags {
    /// Those of the workspace's repository, with all its worktrees.
    pub fn of(host: &Host, workspace: &Path) -> Self {
        Self { file: state::folder(host, workspace).map(|folder| folder.join("allowed")) }
    }

    /// Those for every repository.
    pub fn global(host: &Host) -> Self {
        Self { file: host.state_dir().map(|state| state.join("allowed")) }
    }

    /// The flags, oldest first.
    pub fn list(&self) -> Result<Vec<Allowance>, ConfigError> {
        let Some(file) = &self.file else { return Ok(Vec::new()) };
        let content = state::if_present(file, fs::read(file))?.unwrap_or_default();
        Ok(records(&content).filter_map(Allowance::from_record).collect())
    }

    /// Keeps these flags too. Their paths should be absolute.
    pub fn add(&self, allowances: &[Allowance]) -> Result<(), ConfigError> {
        state::update(self.file.as_ref().ok_or(ConfigError::NoStateFolder)?, |old| {
            let mut content = old.to_vec();
            for new in allowances.iter().map(Allowance::record) {
                if records(&content).all(|record| record != new) {
                    content.extend(new);
                }
            }
            content
        })
    }

    /// Stops keeping these flags.
    pub fn remove(&self, allowances: &[Allowance]) -> Result<(), ConfigError> {
        let stays = |record: &&[u8]| Allowance::from_record(record).is_none_or(|kept| !allowances.contains(&kept));
        state::update(self.file.as_ref().ok_or(ConfigError::NoStateFolder)?, |old| {
            records(old).filter(stays).flatten().copied().collect()
        })
    }
}

fn records(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|&byte| byte == 0)
}
