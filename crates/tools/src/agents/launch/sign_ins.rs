//! A list of sign-ins that can also name code: for some kinds, opencode loads settings and plugins from the entry's URL.
//!
//! The agent may write the file only if a sign-in needs renewing, and only renewals stay in it afterwards.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use leash::printable;
use serde_json::Value;

use crate::agents::edit::file::write_json;
use crate::agents::edit::read_settings;

pub(super) struct SignIns {
    pub(super) path: PathBuf,
    renewed: &'static [&'static str],
    before: Value,
}

impl SignIns {
    pub(super) fn read(path: PathBuf, renewed: &'static [&'static str]) -> Self {
        Self { before: read_settings(&path), path, renewed }
    }

    pub(super) fn need_renewing(&self) -> bool {
        entries(&self.before).any(|(_, entry)| self.renewed.iter().any(|field| entry.get(field).is_some()))
    }

    /// Takes every other change out, and says so. The file as it was found stays beside it.
    pub(super) fn settle(&self) -> Result<Option<String>> {
        if !self.need_renewing() || self.path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let (found, mut wanted) = (read_settings(&self.path), self.before.clone());
        for (name, _) in entries(&self.before) {
            if found.is_object() && found.get(name).is_none() {
                wanted.as_object_mut().map(|all| all.remove(name));
            } else if let Some(entry) = wanted[name].as_object_mut() {
                entry.extend(
                    self.renewed.iter().filter_map(|&field| Some((field.into(), found[name].get(field)?.clone()))),
                );
            }
        }
        if found == wanted && !self.path.is_symlink() {
            return Ok(None);
        }
        let path = printable(&self.path);
        let backup =
            self.replace(&wanted).with_context(|| format!("{path} was changed, and cannot be put back. Check it"))?;
        Ok(Some(format!(
            "{path} had changes besides renewed sign-ins, which could make the agent load code. Leash took them out, and \
             kept that file as {}. Add sign-ins outside leash, while no agent runs inside.",
            printable(backup)
        )))
    }

    fn replace(&self, wanted: &Value) -> Result<PathBuf> {
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        let backup = tempfile::Builder::new().prefix("sign-ins.disarmed-").tempdir_in(folder)?.keep().join("found");
        std::fs::rename(&self.path, &backup)?;
        write_json(&self.path, wanted)?;
        Ok(backup)
    }
}

fn entries(list: &Value) -> impl Iterator<Item = (&String, &Value)> {
    list.as_object().into_iter().flatten()
}
