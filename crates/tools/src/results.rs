//! The data of the built-in tools' results, for [`FinishedCall::data`](crate::FinishedCall::data).
//!
//! | Tool | Data |
//! |---|---|
//! | `bash`, `job` | [`CommandResult`], or [`JobList`] for `list` |
//! | `read_file`, `write_file`, `edit_file` | [`FileResult`] of [`FilePage`], [`FileWritten`] and [`FileEdited`] |
//! | `exec` | [`ExecReport`] |
//! | `read_bytes`, `write_bytes`, `pack`, `unpack` | [`FileResult`] of [`FileWritten`] |
//! | `checkpoint`, `reset` | [`Checkpoint`], [`UndoReport`](crate::UndoReport) |
//! | `read_output` | [`OutputPage`] |
//! | `undo`, `diff` | [`UndoReport`](crate::UndoReport), [`DiffReport`](crate::DiffReport) |
//! | `verify` | [`VerifyResult`](crate::VerifyResult) |
//! | `request_access` | [`AccessResult`] |
//! | `run_sandbox`, `describe_policies` | [`Trial`], [`PolicyCatalog`] |

use envelope_types::{Denial, Disclosure, FileChange, IgnoredChange, SandboxKind, ToolEnvelope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why a call could not be made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct CallError {
    /// A short name for the kind of failure, such as `invalid_input` or `denied`.
    pub code: String,
    /// What failed, and what to do.
    pub message: String,
    /// Linux's number for the system's error, if one is the cause.
    #[serde(skip_serializing_if = "is_default")]
    pub errno: Option<i32>,
}

/// A command's envelope, and what its tool adds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct CommandResult {
    /// Its output, denials and changes.
    #[serde(flatten)]
    pub envelope: ToolEnvelope,
    /// The job has not ended.
    #[serde(skip_serializing_if = "is_default")]
    pub running: bool,
    /// What to do next.
    #[serde(skip_serializing_if = "is_default")]
    pub advice: Vec<String>,
    /// Whether a job's `until` matched.
    #[serde(skip_serializing_if = "is_default")]
    pub matched: Option<bool>,
}

/// How a program ended. Its output has gone to the caller as it came.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ExecReport {
    /// Its denials and changes.
    #[serde(flatten)]
    pub envelope: ToolEnvelope,
    /// What the sandbox refused, as lines for a model. Empty if nothing was.
    #[serde(skip_serializing_if = "is_default")]
    pub explanation: String,
}

/// A state that `diff` and `reset` can go back to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its name in this conversation.
    pub id: String,
}

/// The jobs of a conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct JobList {
    /// Oldest first.
    pub jobs: Vec<JobSummary>,
}

/// One job in a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct JobSummary {
    /// What the `job` tool calls it.
    pub job_id: String,
    /// The start of its command.
    pub command: String,
    /// Absent while it runs.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// Milliseconds since it became a job.
    pub age_ms: u64,
}

/// What an access to a file gave, and what else it did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileResult<T> {
    /// The file, as it was named.
    pub path: String,
    /// What this tool gives.
    #[serde(flatten)]
    pub value: T,
    /// Whether `denials` has any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied: bool,
    /// What the sandbox refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denials: Vec<Denial>,
    /// Distinct denials beyond those that `denials` keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denials_dropped: u64,
    /// Refusals that are counted instead of listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denials_quiet: u64,
    /// The net effect on the workspace's files and links.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<FileChange>,
    /// Changes beyond those that `changes` keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes_dropped: u64,
    /// Changed files that are git's own, ignored, or outside the workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes_unlisted: u64,
    /// Ignored content that was removed or modified, rebuildable folders aside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes_ignored: Vec<IgnoredChange>,
    /// The name under which all that changed can be undone.
    #[serde(skip_serializing_if = "is_default")]
    pub change_id: Option<String>,
    /// The minimum claim about confinement.
    #[serde(default)]
    pub sandbox_kind: SandboxKind,
    /// What the owner should know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disclosure: Disclosure,
    /// What to do next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub advice: Vec<String>,
}

impl<T> FileResult<T> {
    /// The envelope's other fields are about the script that made the access, which is leash's own business.
    pub(crate) fn new(path: String, value: T, CommandResult { envelope, advice, .. }: CommandResult) -> Self {
        Self {
            path,
            value,
            denied: !envelope.denials.is_empty(),
            denials: envelope.denials,
            denials_dropped: envelope.denials_dropped,
            denials_quiet: envelope.denials_quiet,
            changes: envelope.changes,
            changes_dropped: envelope.changes_dropped,
            changes_unlisted: envelope.changes_unlisted,
            changes_ignored: envelope.changes_ignored,
            change_id: envelope.change_id,
            sandbox_kind: envelope.sandbox_kind,
            disclosure: envelope.disclosure,
            advice,
        }
    }
}

/// One page of a file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FilePage {
    /// The lines, with their own line ends.
    pub text: String,
    /// The number of the first.
    pub line: u64,
    /// How many lines the file has. Absent if it goes on for more than 64 MiB.
    #[serde(skip_serializing_if = "is_default")]
    pub total_lines: Option<u64>,
    /// If there is more: the `line` that reads on.
    #[serde(skip_serializing_if = "is_default")]
    pub next_line: Option<u64>,
    /// If the page ends within a line: the `offset` that reads on.
    #[serde(skip_serializing_if = "is_default")]
    pub next_offset: Option<u64>,
    /// Some bytes are not UTF-8, and are shown as hexadecimal escapes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_escapes: bool,
}

/// A file that was written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileWritten {
    /// The file's size now.
    pub bytes: usize,
}

/// A file that was edited.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileEdited {
    /// How many matches were replaced.
    pub replacements: usize,
    /// The line of the first.
    pub line: usize,
}

/// One page of saved output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OutputPage {
    /// The page.
    pub text: String,
    /// The stream that was read.
    pub stream: String,
    /// How many lines the stream has.
    pub total_lines: u64,
    /// If there is more: the `line` that reads on.
    #[serde(skip_serializing_if = "is_default")]
    pub next_line: Option<u64>,
    /// If the page ends within a line: the `offset` that reads on.
    #[serde(skip_serializing_if = "is_default")]
    pub next_offset: Option<usize>,
}

/// What came of asking the owner for a remedy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AccessResult {
    /// Whether later calls have it.
    pub granted: bool,
    /// Whether the owner also kept it for later sessions.
    pub kept: bool,
    /// What happened, and what to do next.
    pub message: String,
}

/// A trial of an HTTP policy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Trial {
    /// What was tried: `nodes` or `policy`.
    #[schemars(extend("enum" = ["nodes", "policy"]))]
    pub mode: String,
    /// The stored policy's name.
    #[serde(skip_serializing_if = "is_default")]
    pub policy: Option<String>,
    /// What the client gets: status_code, headers and body {len, text}.
    pub response: Map<String, Value>,
    /// method, path, status, duration_us, the initial snapshot, and the steps with their changes.
    pub trace: Map<String, Value>,
    /// What the owner should know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disclosure: Disclosure,
}

/// The node types, and the stored policies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyCatalog {
    /// Each has type, description, ports and config_schema.
    pub node_types: Vec<Map<String, Value>>,
    /// Each has name, routes, nodes and edges.
    pub policies: Vec<Map<String, Value>>,
    /// Each has name and hosts.
    pub credentials: Vec<Map<String, Value>>,
    /// What the owner should know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disclosure: Disclosure,
}
