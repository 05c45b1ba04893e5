//! JSON's values and raw bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;

/// A structured value that can hold bytes.
///
/// In JSON, bytes are `{"_type":"bytes","encoding":"base64","data":"…","len":N}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A whole number above `i64::MAX`.
    UInt(u64),
    /// Any other number. One that is not finite is `null` in JSON.
    Float(f64),
    /// Text.
    String(String),
    /// Raw bytes.
    Bytes(#[serde(with = "bytes_form")] Vec<u8>),
    /// A list.
    Array(Vec<Value>),
    /// Named values.
    Object(BTreeMap<String, Value>),
}

/// Converts to JSON, with bytes in their tagged form.
pub fn value_to_json(value: &Value) -> Json {
    // Every key is a string, so the default is never taken.
    serde_json::to_value(value).unwrap_or_default()
}

/// Converts JSON that [`value_to_json`] wrote: an object in exactly the bytes form becomes [`Value::Bytes`].
pub fn json_to_value(json: Json) -> Value {
    let tagged = json.get("_type").is_some();
    match tagged.then(|| BytesForm::deserialize(&json).ok()?.decode()).flatten() {
        Some(bytes) => Value::Bytes(bytes),
        None => convert(json, json_to_value),
    }
}

/// Converts JSON from outside: an object that looks like the bytes form stays a plain object.
pub fn json_to_value_no_envelope(json: Json) -> Value {
    convert(json, json_to_value_no_envelope)
}

fn convert(json: Json, inner: fn(Json) -> Value) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(flag),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or_else(|| number.as_u64().map(Value::UInt))
            .or_else(|| number.as_f64().map(Value::Float))
            .unwrap_or_default(),
        Json::String(text) => Value::String(text),
        Json::Array(items) => Value::Array(items.into_iter().map(inner).collect()),
        Json::Object(object) => Value::Object(object.into_iter().map(|(key, item)| (key, inner(item))).collect()),
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Json::deserialize(from).map(json_to_value)
    }
}

impl JsonSchema for Value {
    fn schema_name() -> Cow<'static, str> {
        "Value".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "description": "Any JSON value. Bytes are an object with `_type`, `encoding`, `data` and `len`." })
    }
}

/// Raw bytes in JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BytesForm {
    /// Always `bytes`.
    #[serde(rename = "_type")]
    tag: Cow<'static, str>,
    /// Always `base64`.
    encoding: Cow<'static, str>,
    /// The bytes, encoded.
    data: String,
    /// How many bytes there are.
    len: usize,
}

impl BytesForm {
    fn decode(self) -> Option<Vec<u8>> {
        let bytes = STANDARD.decode(self.data).ok()?;
        (self.tag == "bytes" && self.encoding == "base64" && bytes.len() == self.len).then_some(bytes)
    }
}

pub(crate) mod bytes_form {
    use super::{BytesForm, Deserialize, Deserializer, Engine, STANDARD, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        BytesForm { tag: "bytes".into(), encoding: "base64".into(), data: STANDARD.encode(bytes), len: bytes.len() }
            .serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        let message = "bytes need `_type` \"bytes\", `encoding` \"base64\", and `data` that decodes to `len` bytes";
        BytesForm::deserialize(from)?.decode().ok_or_else(|| serde::de::Error::custom(message))
    }
}
