//! The result of one tool call.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{OutputData, is_default, present};

/// The result of one tool call, as it crosses a process boundary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolResult {
    /// 0 for success, 3 when output was capped, otherwise the tool's own code.
    pub code: i32,
    /// The result as text.
    pub stdout: String,
    /// Errors and warnings as text.
    pub stderr: String,
    /// The structured result; for a command, its envelope.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub data: Option<serde_json::Value>,
    /// A table or tree for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<OutputData>,
    /// Output was capped, to disk or in memory.
    #[serde(skip_serializing_if = "is_default")]
    pub did_spill: bool,
    /// The real code, present only if a spill changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_code: Option<i64>,
    /// The media type of `stdout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// The caller's opaque context, handed back unchanged.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub baggage: BTreeMap<String, String>,
}

impl ToolResult {
    /// The code of a result whose output was capped.
    pub const SPILL_CODE: i32 = 3;

    /// A success with this text.
    pub fn success(stdout: impl Into<String>) -> Self {
        Self { stdout: stdout.into(), ..Self::default() }
    }

    /// A failure with this code and message.
    pub fn failure(code: i32, stderr: impl Into<String>) -> Self {
        Self { code, stderr: stderr.into(), ..Self::default() }
    }

    /// A success with text and structured data.
    pub fn with_data(stdout: impl Into<String>, data: serde_json::Value) -> Self {
        Self { data: Some(data), ..Self::success(stdout) }
    }

    /// Whether `code` is 0.
    pub fn ok(&self) -> bool {
        self.code == 0
    }

    /// The code as it was before any spill.
    pub fn real_code(&self) -> i64 {
        self.original_code.unwrap_or(self.code.into())
    }

    /// Marks the output as capped: `did_spill` is set, `code` becomes 3, and `original_code` keeps the real code if
    /// that changed it. Doing so again never overwrites the real code.
    #[must_use]
    pub fn spilled(mut self) -> Self {
        if self.code != Self::SPILL_CODE {
            self.original_code.get_or_insert(self.code.into());
        }
        Self { code: Self::SPILL_CODE, did_spill: true, ..self }
    }

    /// Sets the table or tree for people.
    #[must_use]
    pub fn with_output(self, output: Option<OutputData>) -> Self {
        Self { output, ..self }
    }

    /// Sets the media type of `stdout`.
    #[must_use]
    pub fn with_content_type(self, content_type: impl Into<String>) -> Self {
        Self { content_type: Some(content_type.into()), ..self }
    }

    /// Sets the caller's context.
    #[must_use]
    pub fn with_baggage(self, baggage: BTreeMap<String, String>) -> Self {
        Self { baggage, ..self }
    }

    /// Sets `did_spill` alone. [`spilled`](Self::spilled) also remaps the code.
    #[must_use]
    pub fn with_did_spill(self, did_spill: bool) -> Self {
        Self { did_spill, ..self }
    }

    /// Sets `original_code` alone.
    #[must_use]
    pub fn with_original_code(self, original_code: Option<i64>) -> Self {
        Self { original_code, ..self }
    }
}
