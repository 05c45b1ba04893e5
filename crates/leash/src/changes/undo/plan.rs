//! Working out what each path goes back to, and what stands in the way. Nothing is changed here.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use crate::access::walk;
use crate::changes::class::Class;
use crate::changes::content::{Content, SMALL};
use crate::changes::contents::Contents;
use crate::changes::format::{Entry, Kind};
use crate::changes::scope::Scope;
use crate::changes::state::{Found, Name, Source, Stamp, State, file, is_folder};
use crate::changes::timeline::{Event, Item, Timeline};
use crate::fs::{self, below};

/// What a fetch or housekeeping changes in git's folder, which an editor starts unasked.
const BACKGROUND: &[&str] =
    &["FETCH_HEAD", "gc.log", "gc.pid", "objects", "remotes", "prefetch", "COMMIT_EDITMSG", "ORIG_HEAD", "AUTO_MERGE"];

/// The places of the entries that moved folders.
pub(super) type Moves = Vec<(u32, u32)>;

/// One name that the undo changes.
#[derive(Debug, Default)]
pub(super) struct Target {
    /// See [`Item`].
    pub(super) real: Option<Name>,
    pub(super) goal: Option<Name>,
    pub(super) arrives: Option<Name>,
    /// The folder that is here goes back to another name.
    pub(super) leaves: bool,
    pub(super) class: Class,
    pub(super) now: Found,
    pub(super) want: Found,
    moves: Box<[(u32, u32)]>,
}

impl Target {
    pub(super) fn new(path: Name, class: Class, now: Found, want: Found) -> Self {
        Self { real: Some(path.clone()), goal: Some(path), class, now, want, ..Self::default() }
    }

    pub(super) fn path(&self) -> Name {
        self.real.clone().or(self.goal.clone()).unwrap_or_default()
    }

    /// Whether what is here has to go first, since nothing can replace it in one step.
    pub(super) fn is_cleared(&self) -> bool {
        self.now.is_some()
            && (self.want.is_none() || self.arrives.is_some() || is_folder(&self.now) != is_folder(&self.want))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Why {
    Changed,
    Lost,
    /// It was added, and may be all that is left of lost content.
    Spared,
}

/// A path that does not go back.
pub(super) struct Missing {
    pub(super) why: Why,
    pub(super) class: Class,
    /// It had content that somebody could miss.
    pub(super) matters: bool,
}

#[derive(Default)]
pub(super) struct Plan {
    /// By their paths now, so a folder comes before what it holds.
    pub(super) targets: Vec<Target>,
    /// The files that are as they were already.
    pub(super) settled: Vec<Target>,
    /// Work that has changed since.
    pub(super) conflicts: BTreeSet<Name>,
    pub(super) missing: BTreeMap<Name, Missing>,
    pub(super) merged: Vec<Name>,
    /// Not all that the changes did is known.
    pub(super) is_unknown: bool,
}

pub(super) fn is_background(path: &[u8], class: Class) -> bool {
    let names = || fs::from_bytes(path).iter().rev().take_while(|name| *name != ".git");
    let is_housekeeping =
        || !names().any(|name| name == "heads") && names().any(|name| BACKGROUND.iter().any(|known| name == *known));
    class >= Class::Ignored || class == Class::Git && is_housekeeping()
}

/// A file with this text, and otherwise like another.
pub(super) fn with_text(like: &State, text: Vec<u8>) -> Found {
    let (size, text) = (text.len() as u64, Name::from(text));
    let hash = Content::Bytes(text.clone()).hash().ok();
    let stamp = Stamp { size, mtime: hash.map_or(0, |[high, _]| -((high >> 1) as i64)), ..like.stamp };
    Some(State { stamp, hash, source: Some(Source::Text(text)), listing: None, origin: None, ..like.clone() }.into())
}

/// The text that is `now` without the edits from `before` to `after`, unless others overlap with those.
fn merge(now: &State, before: &State, after: &State, contents: &Contents) -> Found {
    let text = |state| contents.read(state, SMALL).filter(|text| !text.contains(&0));
    let merged = diffy::merge_bytes(&text(after)?, &text(now)?, &text(before)?).ok()?;
    with_text(before, merged).filter(|_| now.mode == after.mode)
}

/// Whether a command that is not chosen changed the name while a chosen entry was open, so that nobody can tell whose
/// bytes are whose.
fn is_entangled(item: &Item) -> bool {
    let overlaps = |own: &Event, other: &Event| {
        let (a, b) = (own.entry, other.entry);
        let is_meanwhile = b.touched > a.began || a.had_writer && b.ended.is_none_or(|ended| ended > a.began);
        own.at.0 != other.at.0 && a.ended.is_none_or(|ended| b.began < ended) && is_meanwhile && !is_folder(&a.after)
    };
    let others = || item.events.iter().filter(|event| !event.is_chosen);
    item.events
        .iter()
        .filter(|event| event.is_chosen)
        .any(|own| own.entry.is_shared || others().any(|other| overlaps(own, other)))
}

/// Goes back through an item's entries. Each must have left the name as the next found it, or be mergeable with that.
fn walk_back(item: &Item, now: &Found, class: Class, contents: &Contents) -> (Found, bool) {
    // Entries that overlap in time count as one: by the first to begin, and the last to end.
    let mut runs = Vec::<[&Entry; 2]>::new();
    for entry in item.chosen().rev() {
        match runs.last_mut().filter(|[_, last]| last.ended.is_some_and(|ended| entry.began < ended)) {
            Some([_, last]) if entry.ended.is_none() || entry.ended > last.ended => *last = entry,
            Some(_) => {}
            None => runs.push([entry; 2]),
        }
    }
    let (mut state, mut is_unbroken) = (now.clone(), !is_entangled(item));
    for [first, last] in runs.into_iter().rev() {
        let is_as_left = last.ended.is_none()
            || match (&state, &last.after) {
                (Some(found), Some(left)) => found.is_folder() && left.is_folder() || contents.is_as_left(found, left),
                (found, left) => found.is_none() && left.is_none(),
            };
        let may_merge = !is_as_left && is_unbroken && class == Class::Source;
        let merged =
            may_merge.then(|| merge(file(&state)?, file(&first.before)?, file(&last.after)?, contents)).flatten();
        is_unbroken &= is_as_left || merged.is_some();
        state = merged.or_else(|| first.before.clone());
    }
    (state, is_unbroken)
}

impl Plan {
    /// An error gives the moves that cannot be taken back.
    pub(super) fn new(scope: &Scope, roots: &[Name], contents: &mut Contents, force: bool) -> Result<Self, Moves> {
        let until = scope.selected().map(|change| change.record.about.ended.unwrap_or(u64::MAX)).max().unwrap_or(0);
        let is_rival = |&Event { entry, at: (at, number), .. }: &Event| {
            let record = scope.changes[at as usize].record;
            entry.began < until
                && record.about.kind == Kind::Command
                && scope.history.stands(record)
                && !scope.history.is_taken_back(record, number as usize)
        };
        let counts = |event: &Event| event.is_chosen || is_rival(event);
        // Any other move only says where its folder went.
        let Timeline { mut items, stuck } =
            Timeline::of(scope.events(|event| counts(event) || event.entry.moved_from.is_some()));
        items.iter_mut().for_each(|item| item.events.retain(counts));
        let mut look = |item: &Item| {
            let now = item.real.as_ref().map_or(Ok(None), |path| contents.look(path)).ok()?;
            // A file that has only been touched, or saved as it was, still has the content.
            if let Some((now, left)) = file(&now).zip(item.chosen().next().and_then(|last| file(&last.after)))
                && left.origin.is_some()
                && left.listing.is_none()
                && now.stamp != left.stamp
                && contents.is_as_left(now, left)
            {
                contents.offer(left.stamp, now);
            }
            Some(now)
        };
        let looks = Vec::from_iter(items.iter().map(&mut look));
        let folders: HashSet<Name> = items
            .iter()
            .zip(&looks)
            .filter(|(_, now)| now.as_ref().is_some_and(is_folder))
            .filter_map(|(item, _)| item.real.clone())
            .collect();
        let leaving: HashSet<Name> =
            items.iter().filter_map(|item| item.arrives.clone()).filter(|path| folders.contains(path)).collect();
        let (mut plan, mut blocked) = (Self::default(), Moves::from_iter(stuck.iter().map(|event| event.at)));
        for (item, now) in items.into_iter().zip(looks) {
            let move_of = |&Event { at: (at, number), .. }: &Event| {
                let entries = &scope.changes[at as usize].entries;
                [number, number + 1]
                    .into_iter()
                    .find(|&it| entries.get(it as usize).is_some_and(|it| it.moved_from.is_some()))
                    .map(|it| (at, it))
            };
            let target = Target {
                leaves: item.real.as_ref().is_some_and(|path| leaving.contains(path)),
                arrives: item.arrives.clone().filter(|path| leaving.contains(path)),
                class: item.chosen().map(|entry| entry.class).min().unwrap_or_default(),
                moves: item.events.iter().filter(|event| event.is_chosen).filter_map(move_of).collect(),
                real: item.real.clone(),
                goal: item.goal.clone(),
                ..Target::default()
            };
            match now {
                Some(now) => plan.add(Target { now, ..target }, &item, contents, force, &mut blocked),
                None => {
                    blocked.extend(&target.moves);
                    plan.missing.insert(target.path(), Missing { why: Why::Lost, class: target.class, matters: true });
                }
            }
        }
        plan.sort();
        plan.make_way(roots, force, &mut blocked);
        blocked.sort_unstable();
        blocked.dedup();
        if blocked.is_empty() { Ok(plan) } else { Err(blocked) }
    }

    fn add(&mut self, mut target: Target, item: &Item, contents: &Contents, force: bool, blocked: &mut Moves) {
        let (path, class, oldest) =
            (target.path(), target.class, item.chosen().next_back().and_then(|it| it.before.clone()));
        let is_like = |now: &Found, want: &Found| match (now, want) {
            (Some(a), Some(b)) => {
                a.has_shape_of(b) && a.owner == b.owner && (!a.is_file() || contents.same_bytes(a, b) == Some(true))
            }
            _ => now.is_none() && want.is_none(),
        };
        let (want, is_unbroken) = walk_back(item, &target.now, class, contents);
        let (is_as_it_was, is_merged) =
            (is_like(&target.now, &oldest), want.as_ref().map(Arc::as_ptr) != oldest.as_ref().map(Arc::as_ptr));
        target.want = if is_as_it_was { oldest } else { want };
        if !(is_unbroken || target.moves.is_empty() || force && target.arrives.is_some()) {
            return blocked.extend(&target.moves);
        }
        let is_linked = file(&target.now).zip(file(&target.want)).is_some_and(|(a, b)| a.links.max(b.links) > 1);
        if is_as_it_was
            && !target.leaves
            && target.arrives.is_none()
            && (target.goal.is_some() || target.want.is_none())
            && !(is_linked && is_unbroken)
        {
            return self.settled.extend(Some(target).filter(|target| file(&target.now).is_some()));
        } else if !is_unbroken && item.chosen().all(Entry::is_refresh) {
            return;
        }
        let has_content = target.want.as_ref().is_some_and(|want| !want.is_folder());
        let is_same_folder = is_folder(&target.now) && is_folder(&target.want) && target.arrives.is_none();
        if target.goal.is_none() && target.want.is_some() {
            return self.leave(path, class, has_content);
        } else if !is_unbroken && !is_same_folder {
            if is_background(&path, class) && !force {
                return self.leave(path, class, has_content);
            }
            self.conflicts.insert(path.clone());
        }
        let is_there =
            |want: &Arc<State>| file(&target.now).is_some_and(|now| contents.same_bytes(now, want) == Some(true));
        if file(&target.want).is_some_and(|want| !is_there(want) && contents.find(want).is_none()) {
            self.missing.insert(path, Missing { why: Why::Lost, class, matters: true });
            return blocked.extend(&target.moves);
        }
        self.merged.extend((is_merged && !is_as_it_was).then_some(path));
        self.targets.push(target);
    }

    /// Notes that a path stays as it is, because it has changed since. That stops an undo of work.
    pub(super) fn leave(&mut self, path: Name, class: Class, has_content: bool) {
        self.conflicts.extend((!is_background(&path, class)).then(|| path.clone()));
        let matters = has_content && !path.ends_with(b"-shm") && (class != Class::Git || !is_background(&path, class));
        self.missing.insert(path, Missing { why: Why::Changed, class, matters });
    }

    pub(super) fn sort(&mut self) {
        self.targets.sort_unstable_by(|a, b| a.real.cmp(&b.real));
    }

    pub(super) fn at(&self, real: &[u8]) -> Option<&Target> {
        self.targets.binary_search_by(|target| target.real.as_deref().cmp(&Some(real))).ok().map(|at| &self.targets[at])
    }

    /// What a file will hold.
    pub(super) fn read(&self, path: &[u8], contents: &Contents) -> Option<Vec<u8>> {
        let Some(target) = self.at(path) else { return crate::git::refs::read_file(path) };
        contents.read(target.want.as_ref()?, crate::git::refs::LARGEST).map(|text| text.to_vec())
    }

    pub(super) fn is_whole(&self) -> bool {
        !self.is_unknown && self.missing.values().all(|missing| !missing.matters || missing.class == Class::Rebuildable)
    }

    /// What `gzip` or `git gc` adds holds what it removes. So where that cannot come back, no added file is removed.
    pub(super) fn spare_added(&mut self) {
        let lost = self.missing.values().filter(|missing| missing.why == Why::Lost).map(|missing| missing.class);
        if !self.is_unknown && lost.min().is_none_or(|class| class == Class::Rebuildable) {
            return;
        }
        let is_spared = |it: &mut Target| {
            it.want.is_none() && file(&it.now).is_some() && it.class != Class::Rebuildable && it.goal.is_some()
        };
        let spared = self
            .targets
            .extract_if(.., is_spared)
            .map(|it| (it.path(), Missing { why: Why::Spared, class: it.class, matters: false }));
        self.missing.extend(spared);
    }

    /// Deals with folders that are needed and are no longer folders, and with those that are in the way.
    fn make_way(&mut self, roots: &[Name], force: bool, blocked: &mut Moves) {
        let mut folders: HashSet<Name> =
            self.targets.iter().filter(|it| is_folder(&it.want)).filter_map(|it| it.goal.clone()).collect();
        let mut wanted = Vec::from_iter(self.targets.iter().enumerate().filter(|(_, target)| target.want.is_some()));
        wanted.sort_unstable_by_key(|(_, target)| &target.goal);
        let (mut dropped, mut conflicts, mut seen) = (BTreeSet::new(), Vec::new(), BTreeMap::new());
        for (at, target) in wanted {
            let is_full = is_folder(&target.now)
                && target.is_cleared()
                && !target.leaves
                && self.holds_other_files(&target.path());
            let [real, goal] = [&target.real, &target.goal]
                .map(|path| fs::from_bytes(path.as_deref().unwrap_or_default()).ancestors().skip(1));
            let above = real.zip(goal).map(|(real, goal)| [real, goal].map(fs::bytes));
            let mut above = above.take_while(|[real, goal]| {
                !folders.contains(*goal) && roots.iter().any(|root| below(root, real).is_some())
            });
            let is_in_the_way = |real: &[u8]| State::at(real).is_ok_and(|now| now.is_some_and(|now| !now.is_folder()));
            let obstacle =
                above.find(|[real, _]| *seen.entry(*real).or_insert_with(|| is_in_the_way(real))).map(|[real, _]| real);
            // With force, a file or a link makes way for a folder, and the undo's journal keeps it.
            if is_full || obstacle.is_some() && (!force || target.class >= Class::Ignored) {
                blocked.extend(&target.moves);
                target.goal.iter().for_each(|goal| _ = folders.remove(goal));
                dropped.insert(at);
            }
            conflicts.extend(obstacle.filter(|_| target.class < Class::Ignored).map(Name::from));
        }
        self.conflicts.extend(conflicts);
        let mut places = 0..;
        for target in
            Vec::from_iter(self.targets.extract_if(.., |_| places.next().is_some_and(|at| dropped.contains(&at))))
        {
            self.leave(target.path(), target.class, true);
        }
    }

    /// Whether the undo would not empty this folder.
    fn holds_other_files(&self, folder: &[u8]) -> bool {
        let mut has_other = false;
        let listed = walk(folder, |path, _| {
            let target = self.at(path).filter(|target| target.leaves || target.want.is_none());
            has_other |= target.is_none();
            !has_other && target.is_some_and(|target| !target.leaves)
        });
        has_other || listed.is_err()
    }
}
