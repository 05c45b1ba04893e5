//! Changes as text: in a line, and as a patch.

mod patch;

use envelope_types::{ChangeKind, FileChange, ToolEnvelope, abridge};
pub use patch::{LineKind, Patch};

/// How many paths of each kind are named, and how much of each.
const NAMED: usize = 5;
const LONGEST: usize = 200;

/// Such as `removed a, b and 3 more; added c`. What is gone comes first.
pub fn name_changes(changes: &[FileChange], dropped: u64) -> String {
    let of_kind = |kind: ChangeKind| {
        let paths: Vec<_> =
            changes.iter().filter(|change| change.kind == kind).map(|change| abridge(&change.path, LONGEST)).collect();
        let (named, rest) = paths.split_at(paths.len().min(NAMED));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        (!named.is_empty()).then(|| format!("{kind} {}{more}", named.join(", ")))
    };
    let kinds = [ChangeKind::Removed, ChangeKind::Modified, ChangeKind::Added].into_iter().filter_map(of_kind);
    let dropped = (dropped > 0).then(|| format!("{dropped} further files"));
    leash::printable(kinds.chain(dropped).collect::<Vec<_>>().join("; "))
}

/// An envelope's changes in one line. Nothing if it has none.
pub fn describe_changes(envelope: &ToolEnvelope) -> Option<String> {
    let listed = name_changes(&envelope.changes, envelope.changes_dropped);
    let unlisted = match envelope.changes_unlisted {
        0 => String::new(),
        1 => "1 file that is git's own, ignored or outside the workspace".into(),
        many => format!("{many} files that are git's own, ignored or outside the workspace"),
    };
    let parts: Vec<_> = [listed, unlisted].into_iter().filter(|part| !part.is_empty()).collect();
    match (&envelope.change_id, parts.is_empty()) {
        (None, true) => None,
        (None, false) => Some(parts.join("; ")),
        (Some(id), true) => Some(format!("folders or special files (change_id={id})")),
        (Some(id), false) => Some(format!("{} (change_id={id})", parts.join("; "))),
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
    sum.change_id = later.change_id.clone().or(sum.change_id.take());
}
