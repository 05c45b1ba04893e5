//! The net effect of some entries, by path.

use std::collections::{BTreeMap, HashSet};

use envelope_types::ChangeKind;
use rustix::fs::FileType;

use super::class::{Class, Classes};
use super::contents::Contents;
use super::state::{Found, Name, State};
use super::timeline::Item;
use crate::access::walk;
use crate::fs::below;

/// What a path holds at one end.
#[derive(Clone, Debug, Default)]
pub(super) enum Side {
    #[default]
    Absent,
    Known(std::sync::Arc<State>),
    /// It has only moved with its folder, and is at this path now. Most are never looked at.
    Moved(Name, FileType),
}

impl Side {
    /// Whether it is a file or a link, which are what results list.
    fn is_listable(&self) -> bool {
        match self {
            Self::Absent => false,
            Self::Known(state) => state.is_file() || state.kind().is_symlink(),
            Self::Moved(_, kind) => kind.is_file() || kind.is_symlink(),
        }
    }

    pub(super) fn state(&self, contents: &mut Contents) -> Found {
        match self {
            Self::Absent => None,
            Self::Known(state) => Some(state.clone()),
            Self::Moved(path, _) => contents.look(path).ok()?,
        }
    }
}

impl From<Found> for Side {
    fn from(found: Found) -> Self {
        found.map_or(Self::Absent, Self::Known)
    }
}

#[derive(Debug, Default)]
pub(super) struct Effect {
    pub(super) class: Class,
    pub(super) before: Side,
    pub(super) after: Side,
    /// It only has other hard links than it had.
    is_relinked: bool,
}

impl Effect {
    pub(super) fn new(class: Class, before: Found, after: Found) -> Self {
        Self { class, before: before.into(), after: after.into(), is_relinked: false }
    }

    pub(super) fn kind(&self) -> Option<ChangeKind> {
        match (self.before.is_listable(), self.after.is_listable()) {
            (true, true) if !self.is_relinked => Some(ChangeKind::Modified),
            (true, false) => Some(ChangeKind::Removed),
            (false, true) => Some(ChangeKind::Added),
            _ => None,
        }
    }

    fn is_change(&mut self, contents: &mut Contents) -> bool {
        if let (Side::Absent, side) | (side, Side::Absent) = (&self.before, &self.after) {
            return !matches!(side, Side::Absent);
        }
        let (Some(a), Some(b)) = (self.before.state(contents), self.after.state(contents)) else { return true };
        let has_content = match (&a.listing, self.class) {
            _ if !a.is_file() || !b.is_file() => true,
            (Some(_), _) => a.listing == b.listing,
            (_, Class::Rebuildable) => contents.first(a.stamp) == contents.first(b.stamp) && a.hash == b.hash,
            _ => contents.same_bytes(&a, &b) == Some(true),
        };
        let is_same = has_content && a.has_shape_of(&b) && a.owner == b.owner;
        self.is_relinked = is_same && a.is_file() && a.links.max(b.links) > 1 && a.stamp.file != b.stamp.file;
        !is_same || self.is_relinked
    }
}

pub(super) type Effects = BTreeMap<Name, Effect>;

/// A name that may still be written counts as it is now. So does what lies in a folder that has moved.
pub(super) fn effects(items: Vec<Item>, contents: &mut Contents, classes: &mut Classes) -> Effects {
    let mut effects = Effects::new();
    let moves = Vec::from_iter(items.iter().filter_map(|item| Some((item.arrives.clone()?, item.goal.clone()?))));
    if !moves.is_empty() {
        let known: HashSet<&[u8]> = items.iter().filter_map(|item| item.real.as_deref()).collect();
        let moved: HashSet<&[u8]> = moves.iter().map(|(real, _)| &**real).collect();
        for (real, goal) in &moves {
            let [old, new] = [goal, real].map(|folder| classes.of(folder, true, None));
            _ = walk(real, |path, kind| {
                if !known.contains(path) {
                    let (name, class) = (Name::from(path), classes.of(path, kind.is_dir(), None));
                    let side = Side::Moved(name.clone(), kind);
                    let before =
                        effects.entry([goal, below(real, path).unwrap_or_default()].concat().into()).or_default();
                    (before.class, before.before) = (if old == new { class } else { old }, side.clone());
                    let after = effects.entry(name).or_default();
                    (after.class, after.after) = (class, side);
                }
                !moved.contains(path)
            });
        }
    }
    for item in items {
        let Some((last, first)) = item.chosen().next().zip(item.chosen().next_back()) else { continue };
        if let Some((path, _)) = item.goal.clone().zip(first.before.as_ref()) {
            let effect = effects.entry(path).or_default();
            (effect.class, effect.before) = (first.class, first.before.clone().into());
        }
        let Some(path) = item.real else { continue };
        let after = match last.ended {
            Some(_) => last.after.clone().into(),
            None => contents.look(&path).map_or_else(|_| Side::Moved(path.clone(), FileType::RegularFile), Side::from),
        };
        if !matches!(after, Side::Absent) {
            effects.entry(path).or_insert_with(|| Effect { class: last.class, ..Effect::default() }).after = after;
        }
    }
    effects.retain(|_, effect| effect.is_change(contents));
    effects
}
