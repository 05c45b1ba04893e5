//! The names that a plan changes in the host's `/tmp`. Commands have only those that the ledger lists, by their inodes.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::plan::Plan;
use crate::changes::state::{Name, State};
use crate::core::mediator::{TMP, top_of};
use crate::core::rules::Effect;
use crate::fs;
use crate::grant::tmp;
use crate::permissions::Grant;

#[derive(Default)]
pub(super) struct HostTmp {
    provided: PathBuf,
    /// Names at the top.
    names: BTreeSet<Name>,
}

impl HostTmp {
    pub(super) fn of(plan: &Plan, roots: &[Name], grant: Option<&Grant>) -> io::Result<Self> {
        let Some(grant) = grant.filter(|_| roots.contains(&TMP.as_bytes().into())) else { return Ok(Self::default()) };
        let snapshot = grant.snapshot().map_err(io::Error::other)?;
        let paths = plan.targets.iter().flat_map(|target| [&target.real, &target.goal]).flatten();
        let ungranted = paths.filter(|path| !snapshot.rules.covers(fs::from_bytes(path), Effect::Write));
        let names = ungranted.filter_map(|path| top_of(path)).map(Name::from).collect();
        Ok(Self { provided: grant.spec().private.provided.clone(), names })
    }

    pub(super) fn has(&self, path: &[u8]) -> bool {
        top_of(path).is_some_and(|top| self.names.contains(top))
    }

    /// The names that are someone else's by now.
    pub(super) fn taken(&self) -> Vec<Name> {
        let is_ours =
            |name: &Name| matches!(State::at(name), Ok(None)) || tmp::is_made(&self.provided, fs::from_bytes(name));
        self.names.iter().filter(|name| !is_ours(name)).cloned().collect()
    }

    /// What came back has a new inode.
    pub(super) fn note_restored(&self) {
        self.names.iter().for_each(|name| tmp::note_made(&self.provided, name));
    }
}
