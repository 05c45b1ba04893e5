//! Corrects the entries of commands that ran at once. Each notes a path's state only some time after its own call, and
//! another may have been at the path in between.

use std::collections::HashMap;
use std::sync::Arc;

use super::Change;
use crate::changes::format::Entry;
use crate::changes::state::{Name, Stamp, file};

/// A change's place, and an entry's number there.
type At = (usize, usize);

/// The entries of the changes that ran beside another.
struct Overlaps<'a> {
    all: Vec<(At, &'a Entry)>,
    by_path: HashMap<&'a Name, Vec<(At, &'a Entry)>>,
}

impl<'a> Overlaps<'a> {
    fn of(changes: &'a [Change]) -> Self {
        let times = changes.iter().map(|it| (it.record.began(), it.record.about.ended.unwrap_or(u64::MAX)));
        let times = Vec::from_iter(times);
        let is_beside =
            |at: usize| times.iter().filter(|it| it.0 <= times[at].1 && times[at].0 <= it.1).nth(1).is_some();
        let entries = |at: usize| changes[at].entries.iter().enumerate().map(move |(number, it)| ((at, number), it));
        let all = Vec::from_iter((0..changes.len()).filter(|&at| is_beside(at)).flat_map(entries));
        let mut by_path = HashMap::<_, Vec<_>>::new();
        all.iter().for_each(|it| by_path.entry(&it.1.path).or_default().push(*it));
        Self { all, by_path }
    }

    /// The entries of other changes that were open at this one's path when it began.
    fn open_at(&self, (at, later): (At, &'a Entry)) -> impl Iterator<Item = &(At, &'a Entry)> {
        self.by_path[&later.path].iter().filter(move |(other, entry)| other.0 != at.0 && entry.spans(later))
    }

    /// These ended as they began, but another command began with what they had made.
    fn reverted(&self) -> Vec<At> {
        let open = self.all.iter().filter(|(_, later)| !later.is_same).flat_map(|later| self.open_at(*later));
        open.filter(|(_, entry)| entry.is_same).map(|(at, _)| *at).collect()
    }

    /// These began with a file that another command had just moved there, and had kept nothing of. A write is noted
    /// before it is made, so the next record of that file has the content of the stamp that is given.
    fn origins(&self) -> Vec<(At, Stamp)> {
        let mut seen = Vec::from_iter(self.all.iter().filter_map(|it| Some((file(&it.1.before)?, *it))));
        seen.sort_unstable_by_key(|(state, (_, entry))| (state.stamp.file, entry.began));
        let pairs = seen.iter().zip(seen.iter().skip(1)).filter(|((first, (mover, _)), (next, later))| {
            first.source.is_none()
                && !first.is_lost
                && first.stamp.without_ctime() == next.stamp.without_ctime()
                && first.stamp.ctime < next.stamp.ctime
                && self.open_at(*later).any(|(at, _)| at.0 == mover.0)
        });
        pairs.map(|((first, _), (_, (at, _)))| (*at, first.stamp)).collect()
    }
}

/// Another command has moved their folders, so their ends were looked for in the wrong place.
fn carried_off<'a>(changes: &[Change], moves: impl Iterator<Item = &'a (At, &'a Entry)>) -> Vec<At> {
    let mut carried = Vec::new();
    for &((by, _), moved) in moves {
        let is_beside = |it: &Change| {
            it.record.began() < moved.began && it.record.about.ended.is_none_or(|ended| ended > moved.began)
        };
        for (at, Change { entries, .. }) in changes.iter().enumerate().filter(|(at, it)| *at != by && is_beside(it)) {
            carried.extend((0..entries.len()).filter(|&it| entries[it].was_carried_off_by(moved)).map(|it| (at, it)));
        }
    }
    carried
}

pub(super) fn allow_for(changes: &mut [Change]) {
    let overlaps = Overlaps::of(changes);
    let carried_off = carried_off(changes, overlaps.all.iter().filter(|(_, entry)| entry.moved_from.is_some()));
    let (reverted, origins) = (overlaps.reverted(), overlaps.origins());
    reverted.into_iter().for_each(|(at, number)| changes[at].entries[number].is_same = false);
    for (at, number) in carried_off {
        let entry = &mut changes[at].entries[number];
        (entry.is_same, entry.ended, entry.after) = (false, None, None);
    }
    for ((at, number), stamp) in origins {
        let before = changes[at].entries[number].before.iter_mut();
        before.for_each(|state| _ = Arc::make_mut(state).origin.get_or_insert(stamp.into()));
    }
}
