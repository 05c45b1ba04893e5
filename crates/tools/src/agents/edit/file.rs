//! Replaces a client's file whole or not at all.

use std::fs::{self, Metadata, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use leash::printable;

const LARGEST: u64 = 16 << 20;

pub(crate) struct PendingWrite {
    pub(crate) path: PathBuf,
    /// The file as it is now, if there is one.
    old: Option<(Metadata, String)>,
    /// Nothing if it is to go.
    pub(crate) new: Option<String>,
}

impl PendingWrite {
    pub(crate) fn of(
        workspace: &Path,
        name: &str,
        change: impl FnOnce(Option<&str>) -> Result<Option<String>>,
    ) -> Result<Self> {
        let path = workspace.join(name);
        let draft = || {
            // A repository can bring links, and they could lead to any file of the user's.
            let link = path.ancestors().take_while(|part| *part != workspace).find(|part| part.is_symlink());
            ensure!(link.is_none(), "{} is a link", printable(link.unwrap_or(&path)));
            let old = read(&path)?;
            Ok(Self { path: path.clone(), new: change(old.as_ref().map(|(_, text)| text.as_str()))?, old })
        };
        draft().map_err(|cause: anyhow::Error| {
            let advice = "Mend it, or make the change by hand";
            anyhow::anyhow!("cannot change {}: {cause:#}. Nothing was written. {advice}", printable(&path))
        })
    }

    pub(crate) fn old_text(&self) -> Option<&str> {
        self.old.as_ref().map(|(_, text)| text.as_str())
    }

    pub(crate) fn is_change(&self) -> bool {
        self.old_text() != self.new.as_deref()
    }

    pub(crate) fn install(&self, workspace: &Path) -> Result<()> {
        let done = match &self.new {
            _ if !self.is_change() => Ok(()),
            Some(text) => self.replace(text),
            None => self.remove(workspace),
        };
        done.with_context(|| format!("cannot write {}, which is left as it was", printable(&self.path)))
    }

    fn remove(&self, workspace: &Path) -> Result<()> {
        fs::remove_file(&self.path)?;
        let folders = self.path.ancestors().skip(1);
        // A folder that holds anything else stays.
        _ = folders.take_while(|it| it.starts_with(workspace) && *it != workspace).try_for_each(fs::remove_dir);
        Ok(())
    }

    fn replace(&self, text: &str) -> Result<()> {
        let folder = self.path.parent().context("it is in no folder")?;
        fs::create_dir_all(folder)?;
        let mode = Permissions::from_mode(self.old.as_ref().map_or(0o666, |(old, _)| old.mode()));
        let mut new = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        new.write_all(text.as_bytes())?;
        if let Some((old, _)) = &self.old {
            // Only root can give a file away, and only root would otherwise take it.
            let _ = std::os::unix::fs::fchown(&new, Some(old.uid()), Some(old.gid()));
            new.as_file().set_permissions(old.permissions())?;
        }
        new.as_file().sync_all()?;
        new.persist(&self.path).map_err(|failure| failure.error)?;
        Ok(())
    }
}

/// Replaces a file in one step, with one that only its owner can read.
pub(crate) fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().context("it is in no folder")?)?;
    new.write_all(&serde_json::to_vec_pretty(value)?)?;
    new.as_file().sync_all()?;
    Ok(new.persist(path).map(drop)?)
}

/// A file's text, unless there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<(Metadata, String)>> {
    let metadata = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    ensure!(metadata.is_file() && metadata.len() <= LARGEST, "it is not a plain file of at most 16 MiB");
    Ok(Some((metadata, fs::read_to_string(path)?)))
}
