//! The in-process twin of a tool result.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::value::{BytesForm, bytes_form};
use crate::{OutputData, ToolResult, Value, is_default, json_to_value_no_envelope, present, value_to_json};

/// A [`ToolResult`] with binary-safe output and a wider code.
///
/// From a `ToolResult` and back is the identity. The other way, the code saturates and output that is not UTF-8
/// becomes lossy text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ExecResult {
    /// 0 for success, 3 when output was capped, otherwise the tool's own code.
    pub code: i64,
    /// Standard output.
    #[serde(with = "bytes_form")]
    #[schemars(with = "BytesForm")]
    pub out: Vec<u8>,
    /// Standard error.
    #[serde(with = "bytes_form")]
    #[schemars(with = "BytesForm")]
    pub err: Vec<u8>,
    /// The structured result.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub data: Option<Value>,
    /// A table or tree for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<OutputData>,
    /// Output was capped, to disk or in memory.
    #[serde(skip_serializing_if = "is_default")]
    pub did_spill: bool,
    /// The real code, present only if a spill changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_code: Option<i64>,
    /// The media type of `out`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// The caller's opaque context, handed back unchanged.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub baggage: BTreeMap<String, String>,
}

impl ExecResult {
    /// A success with this output.
    pub fn success(out: impl Into<Vec<u8>>) -> Self {
        Self { out: out.into(), ..Self::default() }
    }

    /// A failure with this code and message.
    pub fn failure(code: i64, err: impl Into<Vec<u8>>) -> Self {
        Self { code, err: err.into(), ..Self::default() }
    }

    /// Whether `code` is 0.
    pub fn ok(&self) -> bool {
        self.code == 0
    }
}

// Both directions name every field, so a new one cannot be forgotten.
impl From<ToolResult> for ExecResult {
    fn from(result: ToolResult) -> Self {
        let ToolResult { code, stdout, stderr, data, output, did_spill, original_code, content_type, baggage } = result;
        let (out, err) = (stdout.into_bytes(), stderr.into_bytes());
        let data = data.map(json_to_value_no_envelope);
        Self { code: code.into(), out, err, data, output, did_spill, original_code, content_type, baggage }
    }
}

impl From<ExecResult> for ToolResult {
    fn from(result: ExecResult) -> Self {
        let ExecResult { code, out, err, data, output, did_spill, original_code, content_type, baggage } = result;
        let code = i32::try_from(code).unwrap_or(if code < 0 { i32::MIN } else { i32::MAX });
        let (stdout, stderr) = (lossy(out), lossy(err));
        let data = data.as_ref().map(value_to_json);
        Self { code, stdout, stderr, data, output, did_spill, original_code, content_type, baggage }
    }
}

fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
