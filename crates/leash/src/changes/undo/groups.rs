//! Files that belong together come back together or not at all: a database and its logs, and reftable's list and tables.

use std::collections::BTreeSet;

use super::plan::{Plan, Target};
use crate::changes::class::Class;
use crate::changes::contents::Contents;
use crate::changes::scope::{SIDECARS, Scope, database_of};
use crate::changes::state::{Name, State, file};
use crate::fs::parent_of;

/// A database is a whole number of pages.
const PAGE: u64 = 512;

/// The names of the database that this file may be or belong to.
pub(super) fn database(target: &Target) -> Option<Vec<Name>> {
    let (path, is_paged) =
        (target.real.as_ref()?, |found| file(found).is_some_and(|it| it.stamp.size % PAGE == 0 && it.stamp.size > 0));
    let main = database_of(path);
    let names = || [&b""[..]].iter().chain(&SIDECARS).map(|end| [main, end].concat().into()).collect();
    (main.len() < path.len() || is_paged(&target.now) || is_paged(&target.want)).then(names)
}

pub(super) fn hold_together(plan: &mut Plan, scope: &Scope, contents: &mut Contents, force: bool) {
    let (mut left, mut removed) = (BTreeSet::new(), Vec::new());
    let databases: BTreeSet<_> =
        plan.targets.iter().filter_map(|target| Some((database(target)?, target.class))).collect();
    for (names, class) in databases {
        let is_settled =
            |name: &Name| plan.at(name).is_some() || plan.settled.iter().any(|it| it.real.as_ref() == Some(name));
        // SQLite makes the shared-memory file again.
        let mut newer = Vec::new();
        for name in names.iter().filter(|name| !name.ends_with(b"-shm") && !is_settled(name)) {
            let now = contents.look(name).ok().flatten();
            if plan.missing.contains_key(name)
                || file(&now).is_some_and(|now| now.stamp.size > 0 && scope.is_newer(now, contents))
            {
                newer.push(Target::new(name.clone(), class, now, None));
            }
        }
        // A newer log can go, if the database goes back to before it.
        if force && newer.iter().all(|it| it.path() != names[0] && !plan.missing.contains_key(&it.path())) {
            removed.extend(newer);
        } else if !newer.is_empty() {
            left.extend(names);
        }
    }
    let is_table = |target: &&Target| target.class == Class::Git && parent_of(&target.path()).ends_with(b"/reftable");
    for folder in
        BTreeSet::from_iter(plan.targets.iter().filter(is_table).map(|target| Name::from(parent_of(&target.path()))))
    {
        let inside = |name: &[u8]| Name::from([&folder, &b"/"[..], name].concat());
        let will_be_there =
            |path: Name| plan.at(&path).map_or_else(|| matches!(State::at(&path), Ok(Some(_))), |it| it.want.is_some());
        let list = plan.read(&inside(b"tables.list"), contents).unwrap_or_default();
        let is_whole = list.split(|&byte| byte == b'\n').filter(|name| !name.is_empty()).map(inside).all(will_be_there);
        if !is_whole || plan.missing.contains_key(&inside(b"tables.list")) {
            left.extend(plan.targets.iter().map(Target::path).filter(|path| *parent_of(path) == *folder));
        }
    }
    for target in Vec::from_iter(plan.targets.extract_if(.., |target| left.contains(&target.path()))) {
        plan.leave(target.path(), target.class, true);
    }
    plan.conflicts.extend(removed.iter().map(Target::path));
    plan.targets.extend(removed);
    plan.sort();
}
