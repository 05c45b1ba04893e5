//! A change as its command's result tells it.

use std::collections::BTreeMap;

use envelope_types::{ChangeKind, FileChange, IgnoredChange, RefChange, RefChangeKind, ToolEnvelope};

use super::class::{Class, Classes};
use super::effect::Effects;
use crate::fs::{self, below};
use crate::git::refs;
use crate::text::printable;

/// A path as results give it: relative to the workspace, if it lies there.
pub(super) fn relative<'a>(workspace: Option<&[u8]>, path: &'a [u8]) -> Option<&'a [u8]> {
    below(workspace?, path)?.strip_prefix(b"/")
}

pub(super) fn shown(workspace: Option<&[u8]>, path: &[u8]) -> String {
    printable(fs::from_bytes(relative(workspace, path).unwrap_or(path)))
}

/// An envelope with nothing but changes.
pub(super) fn summary(
    workspace: Option<&[u8]>,
    effects: &Effects,
    refs: Option<&refs::Changed>,
    classes: &Classes,
) -> ToolEnvelope {
    let (mut summary, mut ignored) = (ToolEnvelope::default(), BTreeMap::<_, u64>::new());
    for (path, effect, kind) in effects.iter().filter_map(|(path, effect)| Some((path, effect, effect.kind()?))) {
        match relative(workspace, path).filter(|_| effect.class == Class::Source) {
            Some(_) if summary.changes.len() == ToolEnvelope::MAX_CHANGES => summary.changes_dropped += 1,
            Some(_) => summary.changes.push(FileChange::new(shown(workspace, path), kind)),
            None => summary.changes_unlisted += 1,
        }
        if effect.class == Class::Ignored && kind != ChangeKind::Added {
            *ignored.entry((kind != ChangeKind::Removed, classes.topmost(path))).or_default() += 1;
        }
    }
    let ignored = ignored.into_iter().map(|((is_there, path), files)| {
        IgnoredChange::new(
            shown(workspace, path),
            if is_there { ChangeKind::Modified } else { ChangeKind::Removed },
            files,
        )
    });
    summary.changes_ignored = ignored.take(ToolEnvelope::MAX_IGNORED).collect();
    let is_listed =
        |name: &str| ["refs/heads/", "refs/tags/"].iter().any(|kind| name.starts_with(kind)) || name == "refs/stash";
    let refs = refs.into_iter().flatten().filter(|(name, _)| is_listed(name));
    summary.changes_refs = refs
        .map(|(name, [old, new])| {
            RefChange::new(printable(name), old.as_ref().map(printable), new.as_ref().map(printable))
        })
        .collect();
    summary.changes_refs.sort_by_key(|change| change.kind != RefChangeKind::Removed);
    summary.changes_refs.truncate(ToolEnvelope::MAX_CHANGES);
    summary
}
