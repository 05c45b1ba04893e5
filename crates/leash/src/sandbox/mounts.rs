//! A grant as mounts, and how the command's view of the file system then differs from the host's.
//!
//! Everything keeps its host path. The root is read-only, each writable tree is mounted over itself, and hidden paths
//! are covered. Mount points are only ever made in the scratch folder or in memory, never in the workspace.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use super::invocation::c_string;
use crate::grant::{Effect, Need, Origin, Role, Rule, Snapshot, below};
use crate::sys::{MountKind, MountStep};
use crate::{Error, paths};

const SAFE: u64 = libc::MS_NOSUID | libc::MS_NODEV;

/// The file systems that each command has to itself: where, which kind, flags and options.
const NEW: [(&str, &CStr, u64, &CStr); 3] = [
    // Read-only because root could write `/proc/sys`. The interceptor opens a process's own entries for it.
    ("/proc", c"proc", SAFE | libc::MS_NOEXEC | libc::MS_RDONLY, c""),
    ("/dev/shm", c"tmpfs", SAFE, c"mode=1777"),
    ("/dev/pts", c"devpts", libc::MS_NOSUID | libc::MS_NOEXEC, c"newinstance,ptmxmode=0666,mode=620"),
];

#[derive(Debug, Default)]
pub(crate) struct View {
    /// The host's folder that the command sees as `/tmp`.
    tmp: Option<PathBuf>,
    new: Vec<&'static str>,
    /// Granted paths under `/tmp` or a new file system, which are brought back in.
    rebound: Vec<PathBuf>,
    /// The outermost writable trees.
    writable: Vec<PathBuf>,
}

impl View {
    pub(super) fn new(snapshot: &Snapshot, isolated: bool, has_terminal: bool) -> Self {
        let rules = &snapshot.rules;
        let granted = || rules.literal().iter().filter(|rule| !rule.is_guard() && rule.role != Role::Stream);
        let is_outermost = |rule: &&Rule| !rule.path.parent().is_some_and(|folder| rules.covers(folder, rule.effect));
        let writable = granted().filter(|rule| rule.effect == Effect::Write).filter(is_outermost);
        let mut view = Self { writable: writable.map(|rule| rule.path.clone()).collect(), ..Self::default() };
        if isolated {
            let is_asked_for = |path: &Path| {
                granted().any(|rule| {
                    path.starts_with(&rule.path)
                        // The host's devices would arrive writable, which a wider read grant does not ask for.
                        && (rule.effect == Effect::Write || rule.path == path || path == "/tmp")
                        && (rule.origin == Origin::Explicit || Some(&rule.path) == snapshot.terms.workspace.as_ref())
                })
            };
            let is_free = |path: &str| {
                paths::open_direct(Path::new(path), rustix::fs::OFlags::PATH).is_ok() && !is_asked_for(Path::new(path))
            };
            let scratch = &snapshot.terms.private.scratch;
            view.tmp = is_free("/tmp").then(|| scratch.clone());
            // An inherited terminal must keep its name.
            let is_wanted = |path: &&str| *path == "/proc" || (is_free(path) && !(has_terminal && *path == "/dev/pts"));
            view.new = NEW.iter().map(|(path, ..)| *path).filter(is_wanted).collect();
            let is_covered = |path: &&PathBuf| {
                *path != scratch
                    && view
                        .covering(paths::bytes(path))
                        .is_some_and(|cover| **path != Path::new(cover) && cover != "/proc")
            };
            view.rebound = granted().map(|rule| &rule.path).filter(is_covered).cloned().collect();
        }
        view
    }

    pub(crate) fn is_isolated(&self) -> bool {
        !self.new.is_empty()
    }

    pub(super) fn new_file_systems(&self) -> impl Iterator<Item = &Path> {
        self.new.iter().map(Path::new)
    }

    pub(super) fn is_rebound(&self, path: &Path) -> bool {
        self.rebound.iter().any(|rebound| rebound == path)
    }

    /// `$TMPDIR`, as the command sees it.
    pub(super) fn scratch<'a>(&self, snapshot: &'a Snapshot) -> &'a Path {
        if self.tmp.is_some() { Path::new("/tmp") } else { &snapshot.terms.private.scratch }
    }

    /// The private folder that this path lies in, where the command sees something other than the host does.
    pub(crate) fn covering(&self, path: &[u8]) -> Option<&'static str> {
        let folder = self
            .tmp
            .as_ref()
            .map(|_| "/tmp")
            .into_iter()
            .chain(self.new.iter().copied())
            .find(|folder| below(folder.as_bytes(), path).is_some())?;
        (!self.rebound.iter().any(|rebound| below(paths::bytes(rebound), path).is_some())).then_some(folder)
    }

    /// The name under which the grant knows a path of the command's.
    pub(crate) fn on_host<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        match (self.covering(path), &self.tmp) {
            (Some("/tmp"), Some(scratch)) => [paths::bytes(scratch), &path["/tmp".len()..]].concat().into(),
            _ => path.into(),
        }
    }

    /// Whether moving this folder would take a granted tree away from the name that its rules have.
    pub(crate) fn leads_to_mount(&self, path: &[u8]) -> bool {
        self.covering(path).is_some() && self.rebound.iter().any(|rebound| below(path, paths::bytes(rebound)).is_some())
    }

    /// The outermost writable tree that holds a host path.
    pub(crate) fn tree_of(&self, path: &[u8]) -> Option<&Path> {
        let holds = |tree: &&PathBuf| below(paths::bytes(tree), path).is_some();
        self.rebound.iter().filter(holds).min().or(self.writable.iter().find(holds)).map(PathBuf::as_path)
    }

    /// The steps that build this view, and whether the root is read-only under them.
    pub(super) fn steps(&self, snapshot: &Snapshot) -> Result<(Vec<MountStep>, bool), Error> {
        let rules = &snapshot.rules;
        let mut plan = Planner { view: self, snapshot, layers: vec![], pins: BTreeSet::new(), seals: vec![] };
        for (path, kind, flags, options) in NEW.into_iter().filter(|(path, ..)| self.new.contains(path)) {
            plan.layers.push((path.into(), MountKind::New { kind, flags, options }));
        }
        if let Some(scratch) = &self.tmp {
            plan.layers.push(("/tmp".into(), MountKind::Host { source: c_string(scratch)?, writable: true }));
        }
        for tree in self
            .writable
            .iter()
            .filter(|tree| self.covering(paths::bytes(tree)).is_none() && !self.is_rebound(tree) && *tree != "/")
        {
            plan.host(tree, None)?;
        }
        for path in &self.rebound {
            let is_inside = |outer: &PathBuf| {
                outer != path
                    && path.starts_with(outer)
                    && rules.covers(outer, Effect::Write) >= rules.covers(path, Effect::Write)
            };
            if !self.rebound.iter().any(is_inside) {
                plan.host(path, self.new.iter().chain(&["/tmp"]).map(Path::new).find(|cover| path.starts_with(cover)))?;
            }
        }
        for rule in rules
            .literal()
            .iter()
            .filter(|rule| rule.is_guard() && !rule.is_absent && self.covering(paths::bytes(&rule.path)).is_none())
        {
            plan.guard(rule)?;
        }
        // Pins come first, deepest first, so that the writable trees cover them and renames inside those cross no mount.
        let pins = plan.pins.into_iter().rev().map(|path| (path, MountKind::Pin));
        plan.layers
            .sort_by_key(|(target, kind)| (target.components().count(), matches!(kind, MountKind::Point { .. })));
        let seals = plan.seals.into_iter().map(|path| (path, MountKind::Seal));
        let steps =
            pins.chain(plan.layers).chain(seals).map(|(target, kind)| Ok(MountStep::new(kind, c_string(target)?)));
        Ok((steps.collect::<Result<_, Error>>()?, !rules.covers(Path::new("/"), Effect::Write)))
    }
}

struct Planner<'a> {
    view: &'a View,
    snapshot: &'a Snapshot,
    layers: Vec<(PathBuf, MountKind)>,
    pins: BTreeSet<PathBuf>,
    seals: Vec<PathBuf>,
}

impl Planner<'_> {
    /// Mounts a host path at its own name. Under `cover` that name has to be made first.
    fn host(&mut self, path: &Path, cover: Option<&Path>) -> Result<(), Error> {
        for point in path.ancestors().take_while(|point| cover.is_some_and(|cover| *point != cover)) {
            if let (Some(folder), Some(name)) = (point.parent(), point.file_name()) {
                self.layers
                    .push((folder.into(), MountKind::Point { is_folder: point.is_dir(), name: c_string(name)? }));
            }
        }
        let writable = self.snapshot.rules.decide(paths::bytes(path), Need::Write).is_allowed();
        self.layers.push((path.into(), MountKind::Host { source: c_string(path)?, writable }));
        Ok(())
    }

    fn guard(&mut self, rule: &Rule) -> Result<(), Error> {
        let (rules, path) = (&self.snapshot.rules, &rule.path);
        let is_writable = rules.covers(path, Effect::Write);
        if (rule.effect == Effect::Protect && !is_writable) || !rules.holds(rule) {
            return Ok(());
        }
        let Some(kind) =
            path.symlink_metadata().ok().map(|metadata| metadata.file_type()).filter(|kind| !kind.is_symlink())
        else {
            return Ok(());
        };
        let is_hidden = |path: &Path| !rules.decide(paths::bytes(path), Need::List).is_allowed();
        let lifted = rules.literal().iter().filter(|inner| {
            !inner.is_guard() && inner.path != *path && inner.path.starts_with(path) && inner.path.exists()
        });
        let lifted: Vec<_> = lifted.filter(|inner| !is_hidden(&inner.path)).collect();

        if rule.effect == Effect::Protect {
            // An absent name that an explicit grant lets a command create needs the folder writable.
            let is_needed = |inner: &Rule| {
                inner.effect == Effect::Write && inner.origin == Origin::Explicit && inner.path.starts_with(path)
            };
            // A mount point cannot be removed.
            if rule.role != Role::Removable
                && !is_hidden(path)
                && (rule.origin != Origin::Default || !rules.literal().iter().any(is_needed))
            {
                self.layers.push((path.clone(), MountKind::ReadOnly));
            }
            return Ok(());
        }
        // Landlock already closes a file outside the grant, and an outer cover already has an inner path.
        let is_inner = path.parent().is_some_and(is_hidden)
            && rules
                .literal()
                .iter()
                .any(|outer| outer.effect == Effect::Hide && outer.path != *path && path.starts_with(&outer.path));
        if is_inner || !(kind.is_dir() || rules.covers(path, Effect::Read)) {
            return Ok(());
        }
        // Moving a folder above it would bring it into view of the next command.
        let movable =
            path.ancestors().skip(1).take_while(|folder| rules.decide(paths::bytes(folder), Need::Entry).is_allowed());
        self.pins.extend(
            movable.filter(|folder| self.view.tree_of(paths::bytes(folder)) != Some(folder)).map(Path::to_owned),
        );
        if lifted.is_empty() {
            let empty = self.snapshot.terms.private.given.join(if kind.is_dir() { "folder" } else { "file" });
            self.layers.push((path.clone(), MountKind::Host { source: c_string(empty)?, writable: false }));
        } else {
            self.layers.push((path.clone(), MountKind::New { kind: c"tmpfs", flags: SAFE, options: c"mode=700" }));
            self.seals.push(path.clone());
            lifted.iter().try_for_each(|inner| self.host(&inner.path, Some(path)))?;
        }
        Ok(())
    }
}
