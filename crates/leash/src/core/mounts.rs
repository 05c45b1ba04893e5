//! A grant as mounts.
//!
//! Everything keeps its host path. The root is read-only, each writable tree is mounted over itself, and hidden paths
//! are covered. Mount points are only ever made in the scratch folder or in memory, never in the workspace.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use super::error::SetupError;
use super::fs;
use super::plan::Plan;
use super::rules::{Effect, Need, Origin, Role, Rule, Rules};
use super::sys::{MountKind, MountStep, c_string};
use super::view::View;

const SAFE: u64 = libc::MS_NOSUID | libc::MS_NODEV;

/// The file systems that each command has to itself: where, which kind, flags and options.
const NEW: [(&str, &CStr, u64, &CStr); 3] = [
    // Read-only because root could write `/proc/sys`. The interceptor opens a process's own entries for it.
    ("/proc", c"proc", SAFE | libc::MS_NOEXEC | libc::MS_RDONLY, c""),
    ("/dev/shm", c"tmpfs", SAFE, c"mode=1777"),
    ("/dev/pts", c"devpts", libc::MS_NOSUID | libc::MS_NOEXEC, c"newinstance,ptmxmode=0666,mode=620"),
];

/// The steps that build this view, and whether the root is read-only under them.
pub(crate) fn steps(plan: &Plan) -> Result<(Vec<MountStep>, bool), SetupError> {
    let Plan { rules, view, folders, .. } = plan;
    let mut plan =
        Planner { view, rules, provided: &folders.provided, layers: vec![], pins: BTreeSet::new(), seals: vec![] };
    for (path, kind, flags, options) in NEW.into_iter().filter(|(path, ..)| view.new.contains(path)) {
        plan.layers.push((path.into(), MountKind::New { kind, flags, options }));
    }
    // The keeper shares the supervisor's memory, where an embedding program's arguments may hold keys.
    for arguments in ["/proc/1/cmdline", "/proc/1/task/1/cmdline"].into_iter().filter(|_| view.new.contains(&"/proc")) {
        let source = c_string(folders.provided.join("file"))?;
        plan.layers.push((arguments.into(), MountKind::Host { source, writable: false }));
    }
    if let Some(scratch) = &view.tmp {
        plan.layers.push(("/tmp".into(), MountKind::Host { source: c_string(scratch)?, writable: true }));
    }
    for tree in view
        .writable
        .iter()
        .filter(|tree| view.covering(fs::bytes(tree)).is_none() && !view.is_rebound(tree) && *tree != "/")
    {
        plan.host(tree, None)?;
    }
    for path in &view.rebound {
        let is_inside = |outer: &PathBuf| {
            outer != path
                && path.starts_with(outer)
                && rules.covers(outer, Effect::Write) >= rules.covers(path, Effect::Write)
        };
        if !view.rebound.iter().any(is_inside) {
            plan.host(path, view.new.iter().chain(&["/tmp"]).map(Path::new).find(|cover| path.starts_with(cover)))?;
        }
    }
    for rule in rules
        .literal()
        .iter()
        .filter(|rule| rule.is_guard() && !rule.is_absent && view.covering(fs::bytes(&rule.path)).is_none())
    {
        plan.guard(rule)?;
    }
    // Pins come first, deepest first, so that the writable trees cover them and renames inside those cross no mount.
    let pins = plan.pins.into_iter().rev().map(|path| (path, MountKind::Pin));
    plan.layers.sort_by_key(|(target, kind)| (target.components().count(), matches!(kind, MountKind::Point { .. })));
    let seals = plan.seals.into_iter().map(|path| (path, MountKind::Seal));
    let steps = pins.chain(plan.layers).chain(seals).map(|(target, kind)| Ok(MountStep::new(kind, c_string(target)?)));
    Ok((steps.collect::<Result<_, SetupError>>()?, !rules.covers(Path::new("/"), Effect::Write)))
}

struct Planner<'a> {
    view: &'a View,
    rules: &'a Rules,
    provided: &'a Path,
    layers: Vec<(PathBuf, MountKind)>,
    pins: BTreeSet<PathBuf>,
    seals: Vec<PathBuf>,
}

impl Planner<'_> {
    /// Mounts a host path at its own name. Under `cover` that name has to be made first.
    fn host(&mut self, path: &Path, cover: Option<&Path>) -> Result<(), SetupError> {
        for point in path.ancestors().take_while(|point| cover.is_some_and(|cover| *point != cover)) {
            if let (Some(folder), Some(name)) = (point.parent(), point.file_name()) {
                self.layers
                    .push((folder.into(), MountKind::Point { is_folder: point.is_dir(), name: c_string(name)? }));
            }
        }
        let writable = self.rules.decide(fs::bytes(path), Need::Write).is_allowed();
        self.layers.push((path.into(), MountKind::Host { source: c_string(path)?, writable }));
        Ok(())
    }

    fn guard(&mut self, rule: &Rule) -> Result<(), SetupError> {
        let (rules, path) = (self.rules, &rule.path);
        let is_writable = rules.covers(path, Effect::Write);
        if (rule.effect == Effect::Protect && !is_writable) || !rules.holds(rule) {
            return Ok(());
        }
        let Some(kind) =
            path.symlink_metadata().ok().map(|metadata| metadata.file_type()).filter(|kind| !kind.is_symlink())
        else {
            return Ok(());
        };
        let is_hidden = |path: &Path| rules.hides(fs::bytes(path));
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
            path.ancestors().skip(1).take_while(|folder| rules.decide(fs::bytes(folder), Need::Entry).is_allowed());
        self.pins
            .extend(movable.filter(|folder| self.view.tree_of(fs::bytes(folder)) != Some(folder)).map(Path::to_owned));
        if lifted.is_empty() {
            let empty = self.provided.join(if kind.is_dir() { "folder" } else { "file" });
            self.layers.push((path.clone(), MountKind::Host { source: c_string(empty)?, writable: false }));
        } else {
            self.layers.push((path.clone(), MountKind::New { kind: c"tmpfs", flags: SAFE, options: c"mode=700" }));
            self.seals.push(path.clone());
            lifted.iter().try_for_each(|inner| self.host(&inner.path, Some(path)))?;
        }
        Ok(())
    }
}
