//! Changes as text: in a line, as a patch, and as the reports of `diff` and `undo`.

mod patch;
mod reports;

use std::io;
use std::path::{Path, PathBuf};

use envelope_types::{ChangeKind, FileChange, IgnoredChange, RefChange, RefChangeKind, ToolEnvelope, abridge};
pub use patch::{LineKind, Patch};
pub use reports::{DiffReport, FileReport, UndoReport};

/// How many paths of each kind are named, and how much of each.
const NAMED: usize = 5;
const LONGEST: usize = 200;

/// A path as a change names it: absolute, with its folder's links resolved as far as that still exists.
pub fn real_name(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let ancestors = path.ancestors().skip(usize::from(path.is_symlink()));
    let mut real = ancestors.filter_map(|part| Some((part.canonicalize().ok()?, path.strip_prefix(part).ok()?)));
    Ok(real.next().map_or_else(|| path.clone(), |(folder, rest)| folder.iter().chain(rest).collect()))
}

/// Such as `removed a, b and 3 more`. Nothing if there are no names.
fn phrase(verb: impl std::fmt::Display, names: impl Iterator<Item = String>) -> Option<String> {
    let names = Vec::from_iter(names);
    let (named, rest) = names.split_at(names.len().min(NAMED));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    (!named.is_empty()).then(|| leash::printable(format!("{verb} {}{more}", named.join(", "))))
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("; ")
}

/// Such as `removed a, b and 3 more; added c`. What is gone comes first.
pub fn name_changes(changes: &[FileChange], dropped: u64) -> String {
    name_with("added", changes, dropped)
}

fn name_with(added: &str, changes: &[FileChange], dropped: u64) -> String {
    let of_kind = |(kind, verb): (ChangeKind, &str)| {
        phrase(verb, changes.iter().filter(|it| it.kind == kind).map(|it| abridge(&it.path, LONGEST).into()))
    };
    let kinds = [(ChangeKind::Removed, "removed"), (ChangeKind::Modified, "modified"), (ChangeKind::Added, added)];
    let kinds = kinds.into_iter().filter_map(of_kind);
    joined(kinds.chain((dropped > 0).then(|| format!("{dropped} further files"))))
}

/// Such as `removed ignored data (3 files); moved branch main from 1a2b3c4 to 5d6e7f8`.
fn name_unlisted(ignored: &[IgnoredChange], refs: &[RefChange]) -> String {
    let files = |IgnoredChange { path, files, .. }: &IgnoredChange| match files {
        1 => abridge(path, LONGEST).into(),
        _ => format!("{} ({files} files)", abridge(path, LONGEST)),
    };
    let reference = |RefChange { name, old, new, .. }: &RefChange| {
        let name = match [("refs/heads/", "branch"), ("refs/tags/", "tag")]
            .iter()
            .find(|(start, _)| name.starts_with(start))
        {
            Some((start, kind)) => format!("{kind} {}", abridge(&name[start.len()..], LONGEST)),
            None => "the stash".into(),
        };
        match (old, new) {
            (Some(old), Some(new)) => format!("{name} from {old:.7} to {new:.7}"),
            (Some(old), None) => format!("{name} (was {old:.7})"),
            _ => name,
        }
    };
    let ignored = [ChangeKind::Removed, ChangeKind::Modified]
        .map(|kind| phrase(format_args!("{kind} ignored"), ignored.iter().filter(|it| it.kind == kind).map(files)));
    let refs = [RefChangeKind::Removed, RefChangeKind::Moved, RefChangeKind::Added]
        .map(|kind| phrase(kind, refs.iter().filter(|it| it.kind == kind).map(reference)));
    joined(ignored.into_iter().chain(refs).flatten())
}

/// What a command has removed: files, ignored content and references. Nothing if there is none.
pub fn describe_removals(envelope: &ToolEnvelope) -> Option<String> {
    let mut gone = envelope.clone();
    // A file that has only moved would seem lost without its new name.
    let has_removals = gone.changes.iter().any(|change| change.kind == ChangeKind::Removed);
    gone.changes.retain(|change| has_removals && change.kind != ChangeKind::Modified);
    gone.changes_ignored.retain(|change| change.kind == ChangeKind::Removed);
    gone.changes_refs.retain(|change| change.kind == RefChangeKind::Removed);
    let files = name_changes(&gone.changes, if gone.changes.is_empty() { 0 } else { gone.changes_dropped });
    Some(joined([files, name_unlisted(&gone.changes_ignored, &gone.changes_refs)])).filter(|text| !text.is_empty())
}

/// An envelope's changes in one line. Nothing if it has none.
pub fn describe_changes(envelope: &ToolEnvelope) -> Option<String> {
    let listed = name_changes(&envelope.changes, envelope.changes_dropped);
    let named = name_unlisted(&envelope.changes_ignored, &envelope.changes_refs);
    let unlisted = match envelope.changes_unlisted {
        _ if !named.is_empty() => named,
        0 => String::new(),
        1 => "1 file that is git's own, ignored or outside the workspace".into(),
        many => format!("{many} files that are git's own, ignored or outside the workspace"),
    };
    let parts = joined([listed, unlisted]);
    match (&envelope.change_id, parts.is_empty()) {
        (None, true) => None,
        (None, false) => Some(parts),
        (Some(id), true) => Some(format!("folders or special files (change_id={id})")),
        (Some(id), false) => Some(format!("{parts} (change_id={id})")),
    }
}

/// Adds a later command's changes, so that `sum` has the net effect of both and the later id.
pub(crate) fn add_changes(sum: &mut ToolEnvelope, later: &ToolEnvelope) {
    for change in &later.changes {
        match sum.changes.binary_search_by(|known| known.path.cmp(&change.path)) {
            Err(at) => sum.changes.insert(at, change.clone()),
            Ok(at) => match (sum.changes[at].kind, change.kind) {
                (ChangeKind::Added, ChangeKind::Removed) => _ = sum.changes.remove(at),
                (ChangeKind::Added, _) => {}
                (_, ChangeKind::Removed) => sum.changes[at].kind = ChangeKind::Removed,
                _ => sum.changes[at].kind = ChangeKind::Modified,
            },
        }
    }
    sum.changes_dropped += later.changes_dropped + sum.changes.len().saturating_sub(ToolEnvelope::MAX_CHANGES) as u64;
    sum.changes.truncate(ToolEnvelope::MAX_CHANGES);
    sum.changes_unlisted += later.changes_unlisted;
    for change in &later.changes_ignored {
        match sum.changes_ignored.iter_mut().find(|known| (&known.path, known.kind) == (&change.path, change.kind)) {
            Some(known) if known.kind == ChangeKind::Removed => known.files += change.files,
            // They may be the same files.
            Some(known) => known.files = known.files.max(change.files),
            None => sum.changes_ignored.push(change.clone()),
        }
    }
    sum.changes_ignored.truncate(ToolEnvelope::MAX_IGNORED);
    for RefChange { name, old, new, .. } in &later.changes_refs {
        let earlier = sum.changes_refs.extract_if(.., |known| known.name == *name).next();
        let old = earlier.map_or(old.clone(), |earlier| earlier.old);
        sum.changes_refs.extend((old != *new).then(|| RefChange::new(name, old, new.clone())));
    }
    sum.change_id = later.change_id.clone().or(sum.change_id.take());
}
