//! Walks entries backwards in the order of their operations, and gathers those that are about one name in one folder.
//!
//! A folder moves with all that it holds, so a path does not say which entries belong together. Here each name is a slot
//! in a folder, and a move takes a folder from one slot to another.

use std::collections::BTreeMap;

use super::format::Entry;
use super::state::{Name, is_folder};

#[derive(Clone, Copy, Debug)]
pub(super) struct Event<'a> {
    pub(super) entry: &'a Entry,
    /// The place of its change, and its number there.
    pub(super) at: (u32, u32),
    /// It is to be taken back. Others only say where folders went, or that someone else was at a name.
    pub(super) is_chosen: bool,
}

/// A name that some chosen entry is about.
#[derive(Debug)]
pub(super) struct Item<'a> {
    /// Its path now. Nothing if its folder has given way to another.
    pub(super) real: Option<Name>,
    /// Its path once the chosen moves are taken back. Nothing if its folder will have no place.
    pub(super) goal: Option<Name>,
    /// The newest first.
    pub(super) events: Vec<Event<'a>>,
    /// The path now of the folder that comes back to this name.
    pub(super) arrives: Option<Name>,
}

impl<'a> Item<'a> {
    pub(super) fn chosen(&self) -> impl DoubleEndedIterator<Item = &'a Entry> + Clone {
        self.events.iter().filter(|event| event.is_chosen).map(|event| event.entry)
    }
}

#[derive(Debug, Default)]
pub(super) struct Timeline<'a> {
    pub(super) items: Vec<Item<'a>>,
    /// The chosen moves whose folders have been moved on by a change that is not chosen.
    pub(super) stuck: Vec<Event<'a>>,
}

#[derive(Default)]
struct Folder<'a> {
    real: Option<Vec<u8>>,
    slots: BTreeMap<&'a [u8], Slot<'a>>,
    /// It was elsewhere at the time that the walk has reached.
    has_moved: bool,
    is_placed: bool,
}

#[derive(Default)]
struct Slot<'a> {
    events: Vec<Event<'a>>,
    folders: Option<Box<Occupants>>,
}

/// The folders that a slot holds, or would hold if it were a folder.
#[derive(Clone, Copy)]
struct Occupants {
    now: usize,
    /// At the time that the walk has reached.
    then: usize,
    goal: usize,
}

struct Folders<'a>(Vec<Folder<'a>>);

impl<'a> Folders<'a> {
    fn add(&mut self, real: Option<Vec<u8>>) -> usize {
        self.0.push(Folder { real, ..Folder::default() });
        self.0.len() - 1
    }

    fn occupants(&mut self, (folder, name): (usize, &'a [u8])) -> &mut Occupants {
        let next = self.0.len();
        if self.0[folder].slots.get(name).is_none_or(|slot| slot.folders.is_none()) {
            self.add(self.0[folder].real.as_ref().map(|real| [real, &b"/"[..], name].concat()));
        }
        let slot = self.0[folder].slots.entry(name).or_default();
        slot.folders.get_or_insert_with(|| Occupants { now: next, then: next, goal: next }.into())
    }

    /// The slot that a path meant at the time that the walk has reached.
    fn slot(&mut self, path: &'a [u8]) -> (usize, &'a [u8]) {
        let mut names = path.get(1..).unwrap_or_default().split(|&byte| byte == b'/');
        let last = names.next_back().unwrap_or_default();
        (names.fold(0, |folder, name| self.occupants((folder, name)).then), last)
    }

    /// Says whether a chosen move can be taken back.
    fn move_back(&mut self, from: &'a [u8], to: &'a [u8], is_chosen: bool) -> bool {
        let (from, to) = (self.slot(from), self.slot(to));
        let Occupants { now, then: moved, goal } = *self.occupants(to);
        self.0[moved].has_moved = true;
        let earlier = if self.0[now].has_moved { self.add(None) } else { now };
        for (slot, folder) in [(from, moved), (to, earlier)] {
            let occupants = self.occupants(slot);
            occupants.then = folder;
            if is_chosen && goal == moved {
                occupants.goal = folder;
            }
        }
        !is_chosen || goal == moved
    }

    /// Gives the items in a folder, which will be at `goal`, and in all that will lie below it.
    fn gather(&mut self, top: usize, goal: Option<Vec<u8>>, items: &mut Vec<Item<'a>>) {
        let mut pending = vec![(top, goal)];
        while let Some((folder, goal)) = pending.pop() {
            if std::mem::replace(&mut self.0[folder].is_placed, true) {
                continue;
            }
            for (name, Slot { mut events, folders }) in std::mem::take(&mut self.0[folder].slots) {
                let inside =
                    |folder: &Option<Vec<u8>>| folder.as_ref().map(|folder| [folder, &b"/"[..], name].concat());
                let oldest = events.iter().rfind(|event| event.is_chosen).map(|event| event.entry);
                // A folder that was made and then moved has nowhere to come back to.
                let folders =
                    folders.filter(|it| it.goal == it.now || oldest.is_some_and(|entry| is_folder(&entry.before)));
                let folders = folders.filter(|_| goal.is_some());
                pending.extend(folders.as_ref().map(|folders| (folders.goal, inside(&goal))));
                let Some(oldest) = oldest else { continue };
                let shared = |path: Vec<u8>| if *path == *oldest.path { oldest.path.clone() } else { path.into() };
                let arrives = folders.filter(|it| it.goal != it.now).and_then(|it| self.0[it.goal].real.clone());
                events.shrink_to_fit();
                let (real, goal) = (inside(&self.0[folder].real).map(shared), inside(&goal).map(shared));
                items.push(Item { real, goal, events, arrives: arrives.map(Name::from) });
            }
        }
    }
}

impl<'a> Timeline<'a> {
    pub(super) fn of(mut events: Vec<Event<'a>>) -> Self {
        events.sort_unstable_by_key(|event| std::cmp::Reverse((event.entry.began, event.at)));
        let (mut folders, mut timeline) = (Folders(vec![]), Self::default());
        folders.add(Some(vec![]));
        for event in events {
            let (folder, name) = folders.slot(&event.entry.path);
            let events = &mut folders.0[folder].slots.entry(name).or_default().events;
            events.reserve_exact(usize::from(events.is_empty()));
            events.push(event);
            if let Some(from) = &event.entry.moved_from
                && !folders.move_back(from, &event.entry.path, event.is_chosen)
            {
                timeline.stuck.push(event);
            }
        }
        // All but the root's own tree has no place.
        (0..folders.0.len())
            .for_each(|folder| folders.gather(folder, (folder == 0).then(Vec::new), &mut timeline.items));
        timeline
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::changes::state::State;

    /// `a>b` moves a folder, and anything else is a file's change. One that starts with `!` is not chosen.
    fn timeline(steps: &str) -> (Vec<[String; 2]>, usize) {
        let folder = Some(State { mode: libc::S_IFDIR, ..State::default() }.into());
        let (name, mut entries) = (|path: &str| Name::from(format!("/{path}").into_bytes()), vec![]);
        for step in steps.split(' ') {
            let (is_chosen, step) = step.strip_prefix('!').map_or((true, step), |step| (false, step));
            let (from, to) = step.split_once('>').map_or((None, step), |(from, to)| (Some(name(from)), to));
            entries.extend(
                from.clone().map(|path| (Entry { path, before: folder.clone(), ..Entry::default() }, is_chosen)),
            );
            let before = folder.clone().filter(|_| from.is_some() && steps.starts_with(&format!("{to}/")));
            entries.push((Entry { path: name(to), before, moved_from: from, ..Entry::default() }, is_chosen));
        }
        let events =
            (0..).zip(&entries).map(|(at, (entry, is_chosen))| Event { entry, at: (0, at), is_chosen: *is_chosen });
        let Timeline { items, stuck } = Timeline::of(events.collect());
        let paths = items
            .into_iter()
            .map(|item| [item.real, item.goal].map(|path| path.unwrap_or_default().escape_ascii().to_string()));
        (paths.filter(|paths| paths.iter().any(|path| path.ends_with('f'))).collect(), stuck.len())
    }

    #[test]
    fn a_file_is_followed_through_the_moves_of_its_folder() {
        for (steps, real, goal) in [
            ("a/f a>b b/f", "/b/f", "/a/f"),
            ("a/f !a>b", "/b/f", "/b/f"),
            ("a>b a/f", "/a/f", ""),
            ("b/f a>b", "", "/b/f"),
            ("b/f !a>b !b>t !t>a", "/b/f", "/b/f"),
            ("a/d/f a>b b/d>c", "/c/f", "/a/d/f"),
        ] {
            assert_eq!(timeline(steps), (vec![[real, goal].map(String::from)], 0), "{steps}");
        }
        assert_eq!(timeline("a>b !b>c").1, 1);
    }
}
