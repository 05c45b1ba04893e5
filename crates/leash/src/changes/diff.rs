//! What some changes did to each file.

use std::path::PathBuf;

use envelope_types::{FileChange, IgnoredChange, RefChange};

use super::class::{Class, Classes};
use super::contents::Contents;
use super::effect::{Side, effects};
use super::error::UndoError;
use super::format::Kind;
use super::scope::Scope;
use super::state::{Name, State};
use super::summary::{relative, shown, summary};
use super::timeline::Timeline;
use crate::fs;
use crate::git::refs;
use crate::text::some_of;

/// The net effect of some changes on files and links.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diff {
    /// The changes, oldest first.
    pub ids: Vec<String>,
    /// By path.
    pub files: Vec<FileDiff>,
    /// The ignored content that was removed or modified, and is not among `files`.
    pub ignored: Vec<IgnoredChange>,
    /// The files and links that changed outside the workspace, by their absolute paths.
    pub outside: Vec<FileChange>,
    /// What became of git's branches, tags and stash.
    pub refs: Vec<RefChange>,
    /// What is not shown as it was.
    pub notes: Vec<String>,
}

/// One file or link, before and after.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileDiff {
    /// Relative to the workspace.
    pub path: PathBuf,
    /// Nothing if it was added.
    pub before: Option<Version>,
    /// Nothing if it was removed.
    pub after: Option<Version>,
}

/// A file or a link at one time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Version {
    /// As `stat` gives it, with the type.
    pub mode: u32,
    /// A link's is its target. Nothing if it was not kept, or is larger than [`Self::LARGEST`].
    pub content: Option<Vec<u8>>,
}

impl Version {
    /// The most content that is read for showing.
    pub const LARGEST: u64 = 256 << 20;

    /// Nothing unless it is a file or a link.
    pub(super) fn of(state: &State, contents: &Contents) -> Option<Self> {
        let content = state.target.clone().or_else(|| contents.read(state, Self::LARGEST));
        (state.is_file() || state.target.is_some())
            .then(|| Self { mode: state.mode, content: content.map(|it| it.to_vec()) })
    }
}

/// With `all`, ignored files are shown too. Nothing is shown of a file unless `may_show` holds for all of its paths.
pub(super) fn diff(
    scope: &Scope,
    workspace: Option<&[u8]>,
    mut classes: Classes,
    all: bool,
    may_show: impl Fn(&[u8]) -> bool,
) -> Diff {
    let (mut contents, mut diff) = (scope.contents(), Diff::default());
    let items = Timeline::of(scope.events(|event| event.is_chosen)).items;
    let (mut moved, mut edited, mut hidden) = (vec![], vec![], vec![]);
    for item in items.iter().filter(|item| all || item.chosen().any(|entry| entry.class == Class::Source)) {
        let Some((path, last)) = item.real.as_ref().zip(item.chosen().next()) else { continue };
        let now = contents.look(path).ok().flatten();
        if let Some((now, left)) = now.zip(last.after.as_ref()).filter(|(now, left)| contents.is_as_left(now, left)) {
            contents.offer(left.stamp, &now);
        }
        moved.extend(item.arrives.as_ref().map(|to| format!("{} to {}", shown(workspace, path), shown(workspace, to))));
    }
    let effects = effects(items, &mut contents, &mut classes);
    for (path, effect) in effects.iter().filter(|(_, effect)| effect.kind().is_some()) {
        let is_hidden = |side: &Side| matches!(side, Side::Moved(now, _) if !may_show(now));
        let name = match relative(workspace, path) {
            _ if effect.class == Class::Git || effect.class != Class::Source && !all => continue,
            Some(name) if may_show(path) && !is_hidden(&effect.before) => name,
            Some(_) => {
                hidden.push(shown(workspace, path));
                continue;
            }
            None => {
                diff.outside.extend(effect.kind().map(|kind| FileChange::new(shown(workspace, path), kind)));
                continue;
            }
        };
        let mut version = |side: &Side| Version::of(&*side.state(&mut contents)?, &contents);
        let (before, mut after) = (version(&effect.before), version(&effect.after));
        if after.as_ref().is_some_and(|after| after.content.is_none())
            && let Some(now) = version(&Side::Moved(Name::clone(path), rustix::fs::FileType::RegularFile))
                .filter(|now| now.content.is_some())
        {
            edited.push(shown(workspace, path));
            after = Some(now);
        }
        diff.files.push(FileDiff { path: fs::from_bytes(name).into(), before, after });
    }
    for record in scope.selected().map(|change| change.record) {
        diff.ids.push(record.id.clone());
        diff.notes.extend(
            (record.about.kind == Kind::Unrecorded).then(|| UndoError::Unrecorded(record.id.clone()).to_string()),
        );
        diff.notes.extend(record.is_pruned().then(|| UndoError::Pruned(record.id.clone()).to_string()));
    }
    let has_git = effects.values().any(|effect| effect.class == Class::Git);
    let refs = refs::net(scope.selected().filter_map(|change| change.record.refs()).filter(|_| has_git));
    // This reads the patterns that say which folder is the topmost that is ignored.
    effects
        .iter()
        .filter(|(_, effect)| effect.class == Class::Ignored)
        .for_each(|(path, _)| _ = classes.of(path, false, None));
    let summary = summary(workspace, &effects, Some(&refs), &classes);
    (diff.ignored, diff.refs) = (if all { vec![] } else { summary.changes_ignored }, summary.changes_refs);
    let remarks = [
        (moved, "Moved as a folder, and shown with what that holds now"),
        (edited, "Changed since, and shown as it is now"),
        (diff.outside.iter().map(|change| change.path.clone()).collect(), "Also changed, outside the workspace"),
        (hidden, "Not shown, because it may be a secret"),
    ];
    let remarks = remarks.into_iter().filter(|(paths, _)| !paths.is_empty());
    diff.notes.extend(remarks.map(|(paths, what)| format!("{what}: {}.", some_of(&paths))));
    diff
}
