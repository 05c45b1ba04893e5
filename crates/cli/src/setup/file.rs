//! Replaces a client's file whole or not at all.

use std::fs::{self, Metadata, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use leash::printable;

use super::change::File;

const LARGEST: u64 = 16 << 20;

pub(super) struct Draft {
    path: PathBuf,
    /// The file as it is now, if there is one.
    old: Option<(Metadata, String)>,
    new: String,
    /// Names what the entry keeps, which may have come with the repository and may widen the grant.
    pub(super) note: Option<String>,
}

impl Draft {
    pub(super) fn of(workspace: &Path, file: &File) -> Result<Self> {
        let path = workspace.join(file.name);
        let draft = || {
            // A repository can bring links, and they could lead to any file of the user's.
            let link = path.ancestors().take_while(|part| *part != workspace).find(|part| part.is_symlink());
            ensure!(link.is_none(), "{} is a link", printable(link.unwrap_or(&path)));
            let old = read(&path)?;
            let new = file.applied_to(old.as_ref().map_or("", |(_, text)| text))?;
            let kept = file.additions(&new).join(" ");
            let note = (!kept.is_empty())
                .then(|| format!("Leash's entry in {} also has `{kept}`. Remove whatever you did not add.", file.name));
            Ok(Self { path: path.clone(), old, new, note })
        };
        draft().map_err(|cause: anyhow::Error| {
            let advice = "Mend it, or leave out --write and merge by hand";
            anyhow::anyhow!("cannot change {}: {cause:#}. Nothing was written. {advice}", printable(&path))
        })
    }

    /// Says whether there was anything to change.
    pub(super) fn install(self) -> Result<bool> {
        if self.old.as_ref().is_some_and(|(_, text)| *text == self.new) {
            return Ok(false);
        }
        self.replace().with_context(|| format!("cannot write {}, which is left as it was", printable(&self.path)))?;
        Ok(true)
    }

    fn replace(&self) -> Result<()> {
        let folder = self.path.parent().context("it is in no folder")?;
        fs::create_dir_all(folder)?;
        let mode = Permissions::from_mode(self.old.as_ref().map_or(0o666, |(old, _)| old.mode()));
        let mut new = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        new.write_all(self.new.as_bytes())?;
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

/// A file's text, unless there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<(Metadata, String)>> {
    let metadata = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    ensure!(metadata.is_file() && metadata.len() <= LARGEST, "it is not a plain file of at most 16 MiB");
    Ok(Some((metadata, fs::read_to_string(path)?)))
}
