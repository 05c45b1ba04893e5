//! The results of `diff` and `undo`, for the tools and for the command line.

use envelope_types::{ChangeKind, Denial, FileChange, IgnoredChange, RefChange, ToolEnvelope};
use leash::{Diff, Undone, printable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LineKind, Patch, joined, name_unlisted, name_with};

/// What some changes did.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct DiffReport {
    /// The changes that are shown, oldest first.
    pub change_ids: Vec<String>,
    /// Their net effect on files and links.
    pub changes: Vec<FileReport>,
    /// Ignored content that was removed or modified, and is not shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes_ignored: Vec<IgnoredChange>,
    /// The first files that changed outside the workspace, by their absolute paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes_outside: Vec<FileChange>,
    /// Git's branches, tags and stash that were added, moved or removed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes_refs: Vec<RefChange>,
    /// If the patch outgrew the cap: the name under which `read_output` gives all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_id: Option<String>,
    /// What else there is to know.
    pub notes: Vec<String>,
}

/// What became of one file or link.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileReport {
    /// Relative to the workspace.
    pub path: String,
    /// What became of it.
    pub kind: ChangeKind,
    /// How many lines were added.
    pub added: usize,
    /// How many lines were removed.
    pub removed: usize,
    /// It is no text.
    pub binary: bool,
    /// In git's form. Absent if it is left out for its size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
}

impl DiffReport {
    /// `show` is given each file's patch, and says whether the report is to have it too.
    #[doc(hidden)]
    pub fn of<E>(diff: Diff, mut show: impl FnMut(&Patch) -> Result<bool, E>) -> Result<Self, E> {
        let Diff { ids, files, ignored, mut outside, refs, mut notes, .. } = diff;
        outside.truncate(ToolEnvelope::MAX_CHANGES);
        let mut changes = Vec::new();
        for file in files {
            let (path, patch) = (printable(&file.path), Patch::of(&file));
            notes.extend(
                patch.is_none().then(|| format!("{path} is not shown: its content was not kept, or is too large.")),
            );
            let patch = patch.unwrap_or_default();
            let [added, removed, binary] =
                [LineKind::Added, LineKind::Removed, LineKind::Binary].map(|kind| patch.count(kind));
            let kind = match (file.before, file.after) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                _ => ChangeKind::Modified,
            };
            let patch = show(&patch)?.then(|| String::from_utf8_lossy(&patch.bytes()).into_owned());
            changes.push(FileReport { path, kind, added, removed, binary: binary > 0, patch });
        }
        Ok(Self {
            change_ids: ids,
            changes,
            changes_ignored: ignored,
            changes_outside: outside,
            changes_refs: refs,
            output_id: None,
            notes,
        })
    }

    /// The notes, after one on what a patch does not show.
    #[doc(hidden)]
    pub fn remarks(&self) -> Vec<String> {
        let unlisted = Some(name_unlisted(&self.changes_ignored, &self.changes_refs)).filter(|text| !text.is_empty());
        unlisted.map(|text| format!("Also {text}.")).into_iter().chain(self.notes.clone()).collect()
    }
}

/// What an undo did.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct UndoReport {
    /// The changes that were taken back.
    pub undone: Vec<String>,
    /// The undo's own id. Absent for a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_id: Option<String>,
    /// What that did to files and links.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
    /// How many more there were.
    pub changes_dropped: u64,
    /// How many were git's own, ignored, or outside the workspace.
    pub changes_unlisted: u64,
    /// Whether all old content is back, rebuildable folders aside.
    pub whole: bool,
    /// The first paths that were left, because they have changed since.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<String>,
    /// The first paths whose old content was not kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// What would have been left for the host to run, and was disarmed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// What else there is to know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl From<Undone> for UndoReport {
    fn from(undone: Undone) -> Self {
        let first = |paths: Vec<String>| paths.into_iter().take(ToolEnvelope::MAX_CHANGES).collect();
        Self {
            undone: undone.undoes,
            change_id: Some(undone.id).filter(|id| !id.is_empty()),
            changes: undone.changes,
            changes_dropped: undone.changes_dropped,
            changes_unlisted: undone.changes_unlisted,
            whole: undone.is_whole,
            left: first(undone.left),
            lost: first(undone.lost),
            denials: undone.denials,
            notes: undone.notes,
        }
    }
}

impl UndoReport {
    /// One sentence that starts with a verb such as `Took back`, without the notes.
    #[doc(hidden)]
    pub fn sentence(&self, verb: &str) -> String {
        let unlisted = match self.changes_unlisted {
            0 => String::new(),
            1 => "1 unlisted file".into(),
            many => format!("{many} unlisted files"),
        };
        let done = joined([name_with("restored", &self.changes, self.changes_dropped), unlisted]);
        let done = if done.is_empty() { "no file changed".into() } else { done };
        format!("{verb} {}{}: {done}.", self.undone.join(", "), if self.whole { "" } else { " in part" })
    }
}
