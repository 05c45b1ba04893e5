//! Working out what an undo would do, and whether it may. Nothing is changed here.

use std::collections::HashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use super::repository;
use crate::changes::class::Class;
use crate::changes::contents::Contents;
use crate::changes::format::Entry;
use crate::changes::state::Stamp;
use crate::changes::state::{Name, State};
use crate::changes::store::Record;
use crate::core::rules::{Need, Role, Verdict};
use crate::fs::below;
use crate::guard::Snapshot;
use crate::{fs, git};

/// The state that a path goes back to.
pub(super) struct Target {
    pub(super) state: State,
    pub(super) class: Class,
    /// The change that has its content, as a place among the records.
    pub(super) near: usize,
    /// Nothing if a closed folder is in the way.
    pub(super) now: Option<State>,
}

pub(super) struct Plan {
    /// In this order, a folder comes before what it holds.
    pub(super) targets: BTreeMap<Vec<u8>, Target>,
    /// Work that has changed since.
    pub(super) conflicts: Vec<Vec<u8>>,
    pub(super) left: BTreeSet<Vec<u8>>,
    /// Added files that stay, because they may be all that is left of lost content.
    pub(super) spared: Vec<Vec<u8>>,
    pub(super) lost: Vec<Vec<u8>>,
    pub(super) is_whole: bool,
}

/// The folders that hold a path, outermost first, as far as they lie in a root.
pub(super) fn folders_of<'a>(roots: &[Name], path: &'a [u8]) -> Vec<&'a [u8]> {
    let above = fs::from_bytes(path).ancestors().skip(1).map(fs::bytes);
    let mut folders: Vec<_> =
        above.take_while(|folder| roots.iter().any(|root| below(&root.0, folder).is_some())).collect();
    folders.reverse();
    folders
}

impl Plan {
    /// `places` are the records to take back, oldest first.
    pub(super) fn new(
        records: &[Record],
        places: &[usize],
        roots: &[Name],
        contents: &mut Contents,
        force: bool,
    ) -> io::Result<Self> {
        let mut by_path = BTreeMap::<Vec<u8>, Vec<(usize, Entry)>>::new();
        for &at in places {
            for entry in records[at].entries()?.into_iter().filter(|entry| !entry.is_same) {
                by_path.entry(entry.path.0.clone()).or_default().push((at, entry));
            }
        }
        let look = |(path, entries): (&Vec<u8>, &Vec<(usize, Entry)>)| {
            let (_, last) = entries.last()?;
            contents.look_again(path, last.after.as_ref(), last.class.is_index(path))
        };
        let looks: Vec<_> = by_path.iter().map(look).collect();
        let mut plan = Self {
            targets: BTreeMap::new(),
            conflicts: vec![],
            left: BTreeSet::new(),
            spared: vec![],
            lost: vec![],
            is_whole: true,
        };
        let known: BTreeSet<_> = by_path.keys().cloned().collect();
        for ((path, entries), now) in by_path.into_iter().zip(looks) {
            plan.add(path, entries, now, contents, force);
        }
        if !plan.lost.is_empty() && !force {
            plan.spare_added();
        }
        plan.make_way(roots, force);
        plan.spare_objects(&known, records, places[0]);
        plan.conflicts.sort();
        plan.conflicts.dedup();
        Ok(plan)
    }

    fn add(
        &mut self,
        path: Vec<u8>,
        entries: Vec<(usize, Entry)>,
        now: Option<State>,
        contents: &Contents,
        force: bool,
    ) {
        let Some((near, first)) = entries.first() else { return };
        let class =
            if entries.iter().all(|(_, entry)| entry.class == first.class) { first.class } else { Class::Source };
        let is_index = class.is_index(&path);
        // Going back in time, each change must have left the path as the next one found it.
        let (mut later, mut is_unbroken) = (now.as_ref(), true);
        for (at, entry) in entries.iter().rev() {
            let follows = |(later, after): (&State, &State)| {
                (later.is_folder() && after.is_folder()) || contents.same(later, after, *at, is_index)
            };
            is_unbroken &= !entry.is_shared && later.zip(entry.after.as_ref()).is_none_or(follows);
            later = Some(&entry.before);
        }
        let state = &first.before;
        let has_content = now.as_ref().is_some_and(|now| contents.has_bytes(now, state, *near, is_index));
        let is_as_it_was =
            has_content && now.as_ref().is_some_and(|now| (now.mode, now.owner) == (state.mode, state.owner));
        if is_as_it_was || (!is_unbroken && entries.iter().all(|(_, entry)| entry.is_refresh())) {
            return;
        }
        let is_both_folders = has_content && state.is_folder();
        if !is_unbroken && !is_both_folders {
            let is_background = class == Class::Ignored || (class == Class::Git && repository::is_background(&path));
            if is_background && !force {
                self.left.insert(path);
                return;
            }
            self.conflicts.push(path.clone());
        }
        if state.is_file() && !has_content && contents.open(state, *near, is_index).is_none() {
            self.is_whole &= class == Class::Ignored;
            return self.lost.push(path);
        }
        self.targets.insert(path, Target { state: state.clone(), class, near: *near, now });
    }

    /// A later commit may use an object that the change added, and would be broken without it. So if anything that refers
    /// to objects has been written since it began, and will not be put back, the objects stay. A repository that has been worked in
    /// is not removed at all.
    fn spare_objects(&mut self, known: &BTreeSet<Vec<u8>>, records: &[Record], first: usize) {
        let removals = self.targets.iter().filter(|(_, target)| target.class == Class::Git && !target.state.exists());
        let folders: BTreeSet<_> =
            removals.filter_map(|(path, _)| repository::holder(path).map(Path::to_owned)).collect();
        if folders.is_empty() {
            return;
        }
        // What an undo has put back is no newer work, and neither is what a command has written anew as it was.
        let entries = records.iter().flat_map(|record| record.entries().unwrap_or_default());
        let restored = entries.filter(|entry| entry.is_same || entry.origin.is_some());
        let restored: HashSet<Stamp> = restored.filter_map(|entry| Some(entry.after?.stamp)).collect();
        let mut moved = BTreeMap::new();
        for folder in folders {
            let mut pending: Vec<_> = repository::ROOTS.iter().map(|name| folder.join(name)).collect();
            while let Some(path) = pending.pop() {
                let Ok(now) = State::of(fs::bytes(&path)) else { continue };
                let is_put_back = known.contains(fs::bytes(&path)) && !self.left.contains(fs::bytes(&path));
                let (seconds, nanos) = now.stamp.mtime;
                let is_newer =
                    i128::from(seconds) * 1_000_000 + i128::from(nanos / 1000) > records[first].began().into();
                if now.is_folder() {
                    pending.extend(fs::entries(&path).unwrap_or_default().iter().map(std::fs::DirEntry::path));
                } else if now.is_file() && is_newer && !is_put_back && !restored.contains(&now.stamp) {
                    moved.insert(folder.clone(), path);
                }
            }
        }
        for (folder, reference) in moved {
            let is_removed = self.targets.get(fs::bytes(&folder.join("HEAD"))).is_some_and(|head| !head.state.exists());
            if is_removed {
                self.conflicts.push(fs::bytes(&reference).to_vec());
            } else {
                self.targets.retain(|path, target| target.state.exists() || repository::holder(path) != Some(&folder));
            }
        }
    }

    /// What `gzip` or `git gc` adds holds what it removes. So where that cannot come back, nothing added is removed.
    fn spare_added(&mut self) {
        let is_whole = self.is_whole;
        let is_spared = |_: &Vec<u8>, target: &mut Target| {
            !target.state.is_file()
                && target.now.as_ref().is_some_and(State::is_file)
                && (!is_whole || target.class == Class::Ignored)
        };
        self.spared = self.targets.extract_if(.., is_spared).map(|(path, _)| path).collect();
    }

    /// Deals with folders that are needed and are no longer folders, and with those that are in the way.
    fn make_way(&mut self, roots: &[Name], force: bool) {
        let mut seen = BTreeMap::<Vec<u8>, bool>::new();
        let needed: Vec<_> =
            self.targets.iter().filter(|(_, target)| target.state.exists()).map(|(path, _)| path.clone()).collect();
        for path in needed {
            let is_ignored = self.targets[&path].class == Class::Ignored;
            let mut is_blocked = !self.targets[&path].state.is_folder() && self.holds_other_files(&path);
            let mut blocker = &path[..];
            for folder in folders_of(roots, &path) {
                let will_be_folder = self.targets.get(folder).map(|target| target.state.is_folder());
                let is_in_the_way = || State::of(folder).is_ok_and(|now| now.exists() && !now.is_folder());
                if will_be_folder != Some(true) && *seen.entry(folder.to_vec()).or_insert_with(is_in_the_way) {
                    (is_blocked, blocker) = (true, folder);
                }
            }
            if is_blocked && !is_ignored {
                self.conflicts.push(blocker.to_vec());
            }
            // With force, a file or a link makes way for a folder, and the undo's journal keeps it.
            if is_blocked && (is_ignored || !force || blocker == path) {
                self.targets.remove(&path);
                self.is_whole &= is_ignored;
                self.left.insert(path);
            }
        }
    }

    /// Whether this is a folder that the undo would not empty.
    fn holds_other_files(&self, path: &[u8]) -> bool {
        let is_folder = self.targets.get(path).is_some_and(|target| target.now.as_ref().is_some_and(State::is_folder));
        is_folder
            && fs::entries(fs::from_bytes(path)).unwrap_or_default().iter().any(|entry| {
                let child = entry.path();
                !self.targets.contains_key(fs::bytes(&child)) || self.holds_other_files(fs::bytes(&child))
            })
    }

    /// The paths that no command under this grant could put back.
    pub(super) fn refused_by(&self, snapshot: &Snapshot, contents: &Contents) -> Vec<Vec<u8>> {
        let is_allowed = |path: &[u8], target: &Target| {
            let is_link = target.state.kind() == rustix::fs::FileType::Symlink;
            let stays = target.now.as_ref().is_some_and(|now| now.kind() == target.state.kind()) && !is_link;
            match snapshot.rules.decide(path, if stays { Need::Metadata } else { Need::Entry }) {
                Verdict::Guarded(rule) if rule.role == Role::Editable && stays => {
                    let mut old = Vec::new();
                    let read = contents
                        .open(&target.state, target.near, false)
                        .map(|file| file.take(git::MAX_CONFIG).read_to_end(&mut old));
                    let now = fs::read_direct(fs::from_bytes(path), git::MAX_CONFIG);
                    matches!(read, Some(Ok(_)))
                        && now.is_ok_and(|now| git::harmless_change(&now, &old, &|_, _| false).as_ref() == Some(&old))
                }
                verdict => verdict.is_allowed() && !(is_link && snapshot.rules.guards_below(path, true)),
            }
        };
        self.targets.iter().filter(|(path, target)| !is_allowed(path, target)).map(|(path, _)| path.clone()).collect()
    }
}
