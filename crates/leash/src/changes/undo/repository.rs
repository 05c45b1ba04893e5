//! What an undo has to know about git's own folder.

use std::collections::BTreeSet;
use std::path::Path;

use super::plan::{Missing, Plan, Target, Why, is_background, with_text};
use crate::access::walk;
use crate::changes::class::Class;
use crate::changes::contents::Contents;
use crate::changes::scope::Scope;
use crate::changes::state::{Name, Source, State};
use crate::fs::{self, below};
use crate::git::refs::{self, Refs};

/// What can refer to an object.
const ROOTS: &[&str] = &["HEAD", "index", "packed-refs", "refs", "reftable", "worktrees"];

/// Many references share a file, which any fetch or `git pack-refs` rewrites. Where the old files would not give the
/// old references, or would take newer ones along, each changed reference is set back by itself.
pub(super) fn restore_refs(plan: &mut Plan, scope: &Scope, folder: &[u8], contents: &mut Contents, force: bool) {
    let is_stored = |path: &[u8]| refs::is_stored_in(folder, path);
    let mut changes = Vec::new();
    for change in scope.selected() {
        let mut chosen = change
            .entries
            .iter()
            .zip(&change.chosen)
            .filter(|(entry, _)| !entry.is_same && is_stored(&entry.path))
            .map(|(_, it)| *it)
            .peekable();
        if chosen.peek().is_some() {
            let Some(changed) = change.record.refs().filter(|_| chosen.all(|is_chosen| is_chosen)) else { return };
            changes.push(changed);
        }
    }
    let (wanted, planned) = (refs::net(changes.iter().cloned()), |path: &[u8]| plan.read(path, contents));
    let gives_the_old = |refs: Refs| {
        wanted.iter().all(|(name, [old, _])| refs.get(name) == *old || is_background(name.as_bytes(), Class::Git))
    };
    let is_spoiled = |path: &Name| is_stored(path) && !is_background(path, Class::Git);
    if changes.is_empty()
        || !plan.conflicts.iter().chain(plan.missing.keys()).any(is_spoiled)
            && Refs::read(folder, &planned).is_some_and(gives_the_old)
    {
        return;
    }
    let Some(now) = Refs::read(folder, &refs::read_file) else { return };
    let inside = |name: &str| Name::from([folder, b"/", name.as_bytes()].concat());
    let is_log = |path: &[u8]| below(&inside("logs"), path).is_some() && !path.ends_with(b"/stash");
    let changed_logs: BTreeSet<_> = plan.conflicts.extract_if(.., |path| is_log(path)).collect();
    // A folder of references may have gone, or be needed by newer ones.
    plan.targets.retain(|target| !is_stored(&target.path()) && !changed_logs.contains(&target.path()));
    plan.conflicts.retain(|path| !is_stored(path));
    plan.missing.retain(|path, _| !is_stored(path));
    let mut settings = Vec::new();
    for (name, [old, new]) in wanted.iter().filter(|(name, [old, _])| now.get(name) != *old) {
        if now.get(name) != *new && is_background(name.as_bytes(), Class::Git) && !force {
            continue;
        }
        plan.conflicts.extend((now.get(name) != *new).then(|| inside(name)));
        settings.push((name.as_str(), old.as_deref()));
        // The older stashes are entries of its log, which lie in the tables too.
        if name == "refs/stash" && now.is_in_tables() {
            plan.missing
                .insert(inside("logs/refs/stash"), Missing { why: Why::Lost, class: Class::Git, matters: true });
        }
    }
    let owner = State::at(folder).ok().flatten().unwrap_or_default();
    for (number, (path, text)) in (0..).zip(now.edits(&settings)) {
        let (path, mut like) = (
            Name::from(path),
            State { mode: libc::S_IFREG | owner.mode & 0o666, owner: owner.owner, ..State::default() },
        );
        like.stamp.file.1 = number;
        let found = contents.look(&path).ok().flatten();
        plan.targets.push(Target::new(path, Class::Git, found, text.and_then(|text| with_text(&like, text))));
    }
    plan.sort();
}

/// The git folder, if this is one of its objects.
fn holder(path: &[u8]) -> Option<&Path> {
    fs::from_bytes(path).ancestors().find(|folder| folder.ends_with("objects"))?.parent()
}

/// A later commit may use an object that the change added, and would be broken without it. So if anything that refers to
/// objects has been written since the change began, and will not be put back, the objects stay. A repository that has
/// been worked in is not removed at all.
pub(super) fn spare_objects(plan: &mut Plan, scope: &Scope, contents: &Contents) {
    let removals = plan.targets.iter().filter(|target| target.class == Class::Git && target.want.is_none());
    for folder in BTreeSet::from_iter(removals.filter_map(|target| Some(holder(target.real.as_ref()?)?.to_owned()))) {
        let mut newer = None;
        let mut look = |path: &[u8]| {
            let is_made_anew =
                |it: &Target| it.want.as_ref().is_some_and(|want| matches!(want.source, Some(Source::Text(_))));
            let is_put_back = plan.at(path).is_some_and(|it| !is_made_anew(it))
                || plan.settled.iter().any(|it| it.real.as_deref() == Some(path));
            if !is_put_back
                && State::at(path)
                    .is_ok_and(|now| now.is_some_and(|now| now.is_file() && scope.is_newer(&now, contents)))
            {
                newer = Some(Name::from(path));
            }
            newer.is_none()
        };
        for root in ROOTS.iter().map(|name| folder.join(name)) {
            look(fs::bytes(&root));
            _ = walk(fs::bytes(&root), |path, _| look(path));
        }
        let Some(reference) = newer else { continue };
        if plan.at(fs::bytes(&folder.join("HEAD"))).is_some_and(|head| head.want.is_none()) {
            plan.conflicts.insert(reference);
        } else {
            plan.targets.retain(|target| target.want.is_some() || holder(&target.path()) != Some(&folder));
        }
    }
}
