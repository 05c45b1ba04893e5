//! Why changes could not be shown or taken back.

use std::io;

use crate::text::some_of;

/// Why nothing was taken back, or not everything.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// No change is kept, or all have been undone.
    #[error("no change stands in this workspace")]
    NoChange,
    /// There is no undo to take back.
    #[error("no undo stands in this workspace")]
    NoUndo,
    /// No change has this id.
    #[error("this workspace has no change {:?}; it may have been pruned, and `leash-cli log` lists the ids", envelope_types::abridge(.0, 64))]
    Unknown(String),
    /// No change that stands is about this path.
    #[error("no change that stands is about {0}; `leash-cli log {0}` lists those that were")]
    Untouched(String),
    /// Only its summary is left.
    #[error("change {0} has been pruned; earlier changes can be named by the ids that `leash-cli log` lists")]
    Pruned(String),
    /// Other processes are using files that would be replaced. Nothing was touched.
    #[error("nothing was undone, because {}; end that, and try again", some_of(.0))]
    InUse(Vec<String>),
    /// It has been taken back already.
    #[error("change {0} has been undone already")]
    Undone(String),
    /// Its command has not ended.
    #[error("the command of change {0} still runs; end it first, or name an earlier change")]
    Running(String),
    /// Its command was not observed, or nothing could be stored.
    #[error(
        "what command {0} changed was not recorded, because it ran with --unbridled, with no listener or with no room; \
         earlier changes can be named by the ids that `leash-cli log` lists"
    )]
    Unrecorded(String),
    /// These paths have changed since. Nothing was touched.
    #[error("nothing was undone, because this has changed since: {}", .0.iter().take(50).cloned().collect::<Vec<_>>().join(", "))]
    Conflict(Vec<String>),
    /// A reset could not bring these paths back, or with none does not know all that changed. Nothing was touched.
    #[error("nothing was undone, because {}", match &.0[..] {
        [] => "some changes were not recorded or have been pruned".into(),
        paths => format!("this has changed since or was not kept: {}", some_of(paths)),
    })]
    Incomplete(Vec<String>),
    /// The grant does not let a command change these paths. Nothing was touched.
    #[error("nothing was undone, because the grant does not allow changing {}", some_of(.0))]
    Refused(Vec<String>),
    /// It failed half way, and can be run again.
    #[error("cannot restore {path}: {source}; nothing is lost, and running this again finishes it")]
    Stopped {
        /// Where.
        path: String,
        /// What the system said.
        source: io::Error,
    },
    /// The stored changes could not be read or added to. Nothing was touched.
    #[error("cannot use the stored changes: {0}")]
    Store(#[from] io::Error),
}

impl UndoError {
    /// A short name for the kind of failure, for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoChange
            | Self::NoUndo
            | Self::Unknown(_)
            | Self::Undone(_)
            | Self::Untouched(_)
            | Self::Pruned(_) => "no_change",
            Self::InUse(_) => "in_use",
            Self::Running(_) => "running",
            Self::Unrecorded(_) => "unrecorded",
            Self::Conflict(_) => "conflict",
            Self::Incomplete(_) => "incomplete",
            Self::Refused(_) => "refused",
            Self::Stopped { .. } | Self::Store(_) => "system",
        }
    }
}
