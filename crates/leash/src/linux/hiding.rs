//! How hidden files are kept from being read, and whether that held for the whole run.
//!
//! Landlock closes a hidden file outside the readable trees, and a mount covers one inside them. Where neither does,
//! the interceptor judges each read. That holds against a racing program only if the supervisor also opens each file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::kernel::Capabilities;
use crate::grant::{Effect, Origin, Rule, Snapshot};

#[derive(Clone, Debug, Default)]
pub(crate) struct Hiding {
    /// The supervisor opens every file that is read.
    pub(crate) opens_reads: bool,
    /// No race can read a hidden file, as things stand at the start.
    pub(crate) holds: bool,
    /// Some rule depends on the interceptor seeing reads.
    pub(crate) watches_reads: bool,
    /// The paths on which `holds` rests, as they were. A mount vanishes when the host saves its file by a rename.
    relied_on: Vec<(PathBuf, Option<[i64; 3]>)>,
}

/// A file's change time moves when it is renamed. A folder's moves with its content too, so it is left out.
fn identity(path: &Path) -> Option<[i64; 3]> {
    let found = path.symlink_metadata().ok()?;
    Some(if found.is_dir() {
        [found.ino() as i64, 0, 0]
    } else {
        [found.ino() as i64, found.ctime(), found.ctime_nsec()]
    })
}

impl Hiding {
    /// With `is_required`, it takes whatever measure makes hiding hold.
    pub(crate) fn plan(can: &Capabilities, snapshot: &Snapshot, is_required: bool) -> Self {
        let rules = &snapshot.rules;
        let holds_a_grant = |hidden: &Rule| {
            let is_inside = |rule: &&Rule| !rule.is_guard() && rule.path.starts_with(&hidden.path);
            !hidden.is_absent && rules.literal().iter().filter(is_inside).any(|rule| rule.origin != Origin::Explicit)
        };
        let hidden = rules.literal().iter().filter(|rule| rule.effect == Effect::Hide);
        let exposed =
            hidden.filter(|rule| (rules.covers(&rule.path, Effect::Read) || holds_a_grant(rule)) && rules.holds(rule));

        let has_wildcards = rules.wildcards().any(|rule| rule.effect == Effect::Hide);
        // With no mounts, a folder outside the readable trees is listed by the supervisor alone.
        let holds = !has_wildcards && (can.mounts || can.observes());
        let mut hiding = Self { holds, ..Self::default() };
        for rule in exposed {
            let found = identity(&rule.path);
            let is_mounted = can.mounts
                && found.is_some()
                && !rule.path.is_symlink()
                && !rule.path.starts_with(&snapshot.terms.private.scratch);
            hiding.holds &= is_mounted || (found.is_none() && rule.origin != Origin::Explicit);
            hiding.watches_reads |= found.is_some() && !rule.path.starts_with("/etc");
            hiding.relied_on.push((rule.path.clone(), found));
        }
        if is_required && can.observes() && !(hiding.holds && hiding.relied_on.is_empty()) {
            return Self { opens_reads: true, holds: true, watches_reads: true, relied_on: vec![] };
        }
        hiding.watches_reads |= !hiding.holds || !can.mounts;
        hiding
    }

    /// A hidden path that the host has changed since the start, so that only the interceptor has hidden it since.
    pub(crate) fn lapse(&self) -> Option<&Path> {
        let changed = self.relied_on.iter().find(|(path, then)| self.holds && identity(path) != *then);
        changed.map(|(path, _)| path.as_path())
    }
}
