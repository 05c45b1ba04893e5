//! What history keeps of a call.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Number, Value};

use crate::abridge;

/// The most bytes of a tool's name or of one key.
const MAX_NAME: usize = 256;
const MAX_DIGEST: usize = 2048;

/// One tool call, without the value of any argument.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolEvent {
    /// The tool's name as it was called, even if no such tool exists.
    pub tool: String,
    /// The arguments' top-level keys and a hash of the whole.
    pub args_digest: String,
    /// False for an error, a non-zero exit, a timeout, a listed denial or an unknown tool.
    pub ok: bool,
    /// How long the call took, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "milliseconds")]
    pub duration_ms: Option<u64>,
}

impl ToolEvent {
    /// The event for a call. Only the [`args_digest`] of `args` is kept.
    pub fn from_call(tool: impl Into<String>, args: &Value, ok: bool, duration_ms: Option<u64>) -> Self {
        Self { tool: tool.into(), args_digest: args_digest(args), ok, duration_ms }.abridged()
    }

    /// The event as history keeps it: with at most 256 bytes of the name, and 2 KiB of the digest.
    #[must_use]
    pub fn abridged(mut self) -> Self {
        for (text, most) in [(&mut self.tool, MAX_NAME), (&mut self.args_digest, MAX_DIGEST)] {
            if text.len() > most {
                *text = abridge(text, most).into_owned();
            }
        }
        self
    }
}

/// Many languages measure time in floating point, and write `12.0` or `12.34`.
fn milliseconds<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let whole = |number: Number| {
        let rounded = number.as_f64().filter(|float| *float >= 0.0).map(|float| float.round() as u64);
        number.as_u64().or(rounded).ok_or_else(|| de::Error::custom("a duration cannot be negative"))
    };
    Option::deserialize(from)?.map(whole).transpose()
}

/// An object's top-level keys, sorted, then `b3:` and 16 hex digits of BLAKE3 over the canonical JSON. Long
/// keys, and a long list of them, are abridged; the hash covers all.
///
/// ```
/// let args = serde_json::json!({"path": "a.txt", "content": "hi\n"});
/// assert_eq!(envelope_types::args_digest(&args), "content path b3:28f264eee9b7c2c9");
/// ```
pub fn args_digest(args: &Value) -> String {
    // Any crate in a build can switch serde_json's maps to insertion order.
    let mut args = args.clone();
    args.sort_all_objects();
    let mut hasher = blake3::Hasher::new();
    // A hasher takes every write, and every JSON value serializes.
    let _ = serde_json::to_writer(&mut hasher, &args);

    let mut digest = String::new();
    for (key, _) in args.as_object().into_iter().flatten() {
        digest.push_str(&abridge(key, MAX_NAME));
        digest.push(' ');
    }
    abridge(&(digest + "b3:" + &hasher.finalize().to_hex()[..16]), MAX_DIGEST).into_owned()
}
