//! The result of one command.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Denial, Disclosure, EnforcementReport, FileChange, IgnoredChange, RefChange, SandboxKind, is_default};

words! {
    /// A resource limit that a command ran into.
    #[non_exhaustive]
    Limit as "limit" {
        /// The memory limit.
        Memory = "memory",
        /// The limit on the number of processes.
        Processes = "processes",
    } else Unknown
}

/// The result of one command: its output, what was refused, and how strongly it was confined.
#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[non_exhaustive]
pub struct ToolEnvelope {
    /// The command's own code; 128 + N after signal N; 124 after a timeout. A job that still runs has none.
    pub exit_code: Option<i32>,
    /// Standard output, cleaned and capped.
    pub stdout: Option<String>,
    /// Standard error, cleaned and capped.
    pub stderr: Option<String>,
    /// Whether the timeout ended the command.
    pub timed_out: Option<bool>,
    /// More standard output was produced than was kept.
    #[schemars(default)]
    pub stdout_truncated: bool,
    /// More standard error was produced than was kept.
    #[schemars(default)]
    pub stderr_truncated: bool,
    /// True exactly when `denials` is not empty. JSON is written and read by that rule.
    #[schemars(default)]
    pub denied: bool,
    /// What the sandbox refused, in order of first occurrence.
    #[schemars(default)]
    pub denials: Vec<Denial>,
    /// The minimum claim about confinement.
    #[schemars(default)]
    pub sandbox_kind: SandboxKind,
    /// How strongly each restricted axis was enforced.
    #[schemars(default)]
    pub enforcement: EnforcementReport,
    /// What the operator should know.
    #[schemars(default)]
    pub disclosure: Disclosure,
    /// The signal that ended the command.
    pub signal: Option<i32>,
    /// How long the command ran, in milliseconds.
    pub duration_ms: Option<u64>,
    /// Raw bytes written to standard output, before cleaning.
    pub stdout_bytes: Option<u64>,
    /// Raw bytes written to standard error, before cleaning.
    pub stderr_bytes: Option<u64>,
    /// The name under which the whole output can be read.
    pub output_id: Option<String>,
    /// Distinct denials beyond those that `denials` keeps.
    #[schemars(default)]
    pub denials_dropped: u64,
    /// Refusals that programs are known to shrug off, counted instead of listed.
    #[schemars(default)]
    pub denials_quiet: u64,
    /// The resource limit that the command ran into.
    pub limit: Option<Limit>,
    /// The background job that this result is about.
    pub job_id: Option<String>,
    /// The net effect on the workspace's files and links, by path. Git's own and ignored files are not listed.
    #[schemars(default)]
    pub changes: Vec<FileChange>,
    /// Changes beyond those that `changes` keeps.
    #[schemars(default)]
    pub changes_dropped: u64,
    /// Changed files that are git's own, ignored, or outside the workspace.
    #[schemars(default)]
    pub changes_unlisted: u64,
    /// Ignored content that was removed or modified, rebuildable folders aside.
    #[schemars(default)]
    pub changes_ignored: Vec<IgnoredChange>,
    /// Git's branches, tags and stash that were added, moved or removed.
    #[schemars(default)]
    pub changes_refs: Vec<RefChange>,
    /// The name under which all that changed can be undone.
    pub change_id: Option<String>,
}

impl ToolEnvelope {
    /// The most distinct denials that a run keeps; `denials_dropped` counts the rest.
    pub const MAX_DENIALS: usize = 100;

    /// The most changes that an envelope lists; `changes_dropped` counts the rest.
    pub const MAX_CHANGES: usize = 100;

    /// The most that `changes_ignored` lists.
    pub const MAX_IGNORED: usize = 20;

    /// An envelope that says only how the command was confined.
    pub fn new(sandbox_kind: SandboxKind) -> Self {
        Self { sandbox_kind, ..Self::default() }
    }

    /// Sets the exit code.
    #[must_use]
    pub fn with_exit_code(self, code: i32) -> Self {
        Self { exit_code: Some(code), ..self }
    }

    /// Sets the standard output.
    #[must_use]
    pub fn with_stdout(self, stdout: impl Into<String>) -> Self {
        Self { stdout: Some(stdout.into()), ..self }
    }

    /// Sets the standard error.
    #[must_use]
    pub fn with_stderr(self, stderr: impl Into<String>) -> Self {
        Self { stderr: Some(stderr.into()), ..self }
    }

    /// Says whether the timeout ended the command.
    #[must_use]
    pub fn with_timed_out(self, timed_out: bool) -> Self {
        Self { timed_out: Some(timed_out), ..self }
    }

    /// Says which streams were cut.
    #[must_use]
    pub fn with_truncation(self, stdout: bool, stderr: bool) -> Self {
        Self { stdout_truncated: stdout, stderr_truncated: stderr, ..self }
    }

    /// Sets the denials, and `denied` with them. An empty list changes nothing.
    #[must_use]
    pub fn with_denials(self, denials: Vec<Denial>) -> Self {
        if denials.is_empty() { self } else { Self { denied: true, denials, ..self } }
    }

    /// Sets the enforcement report.
    #[must_use]
    pub fn with_enforcement(self, enforcement: EnforcementReport) -> Self {
        Self { enforcement, ..self }
    }

    /// Sets the disclosure.
    #[must_use]
    pub fn with_disclosure(self, disclosure: Disclosure) -> Self {
        Self { disclosure, ..self }
    }

    /// The envelope as a JSON object.
    pub fn into_json(self) -> serde_json::Value {
        // Every key is a string and no field's serializer can fail, so the default is never taken.
        serde_json::to_value(self).unwrap_or_default()
    }

    fn settled(self) -> Self {
        Self { denied: !self.denials.is_empty(), ..self }
    }
}

impl Serialize for ToolEnvelope {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.denied == self.denials.is_empty() {
            Wire::serialize(&self.clone().settled(), to)
        } else {
            Wire::serialize(self, to)
        }
    }
}

impl<'de> Deserialize<'de> for ToolEnvelope {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Wire::deserialize(from).map(Self::settled)
    }
}

/// The JSON form. It stands apart so that both directions can settle `denied`; the compiler keeps the fields in step.
#[derive(Serialize, Deserialize)]
#[serde(remote = "ToolEnvelope", rename = "ToolEnvelope", default = "ToolEnvelope::default")]
struct Wire {
    #[serde(skip_serializing_if = "is_default")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    stdout: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    stderr: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    timed_out: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    stdout_truncated: bool,
    #[serde(skip_serializing_if = "is_default")]
    stderr_truncated: bool,
    #[serde(skip_serializing_if = "is_default")]
    denied: bool,
    #[serde(skip_serializing_if = "is_default")]
    denials: Vec<Denial>,
    sandbox_kind: SandboxKind,
    #[serde(skip_serializing_if = "is_default")]
    enforcement: EnforcementReport,
    #[serde(skip_serializing_if = "is_default")]
    disclosure: Disclosure,
    #[serde(skip_serializing_if = "is_default")]
    signal: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    stdout_bytes: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    stderr_bytes: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    output_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    denials_dropped: u64,
    #[serde(skip_serializing_if = "is_default")]
    denials_quiet: u64,
    #[serde(skip_serializing_if = "is_default")]
    limit: Option<Limit>,
    #[serde(skip_serializing_if = "is_default")]
    job_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    changes: Vec<FileChange>,
    #[serde(skip_serializing_if = "is_default")]
    changes_dropped: u64,
    #[serde(skip_serializing_if = "is_default")]
    changes_unlisted: u64,
    #[serde(skip_serializing_if = "is_default")]
    changes_ignored: Vec<IgnoredChange>,
    #[serde(skip_serializing_if = "is_default")]
    changes_refs: Vec<RefChange>,
    #[serde(skip_serializing_if = "is_default")]
    change_id: Option<String>,
}
