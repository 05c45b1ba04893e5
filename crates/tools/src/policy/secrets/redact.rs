//! Keeps secrets out of traces: by the name of a header or parameter, and by value wherever one was copied to.

use bytes::Bytes;
use leash::is_secret_name;
use serde_json::{Value, json};

use super::REDACTED;
use super::scrub::Scrubber;

/// How much of a body, or of any one string, a trace shows.
const SHOWN: usize = 8 << 10;
/// A shorter value would be found all over ordinary text.
const SHORTEST: usize = 4;
/// Bounds the work of a trace whose request is made of secrets.
const MAX_VALUES: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Redactor {
    names: Vec<String>,
    values: Scrubber,
    learned: usize,
}

impl Redactor {
    /// `names` hold secrets too.
    pub(crate) fn new(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    fn hides(&self, name: &str) -> bool {
        is_secret_name(name) || self.names.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Remembers the values of a header or parameter, if it holds secrets.
    pub(crate) fn learn(&mut self, name: &str, values: &[String]) {
        if !self.hides(name) {
            return;
        }
        for value in values.iter().filter(|value| *value != REDACTED) {
            let without_scheme =
                value.split_once(' ').filter(|_| name.ends_with("authorization")).map(|(_, rest)| rest);
            for secret in [value.as_str()].into_iter().chain(without_scheme) {
                if secret.len() >= SHORTEST && self.learned < MAX_VALUES {
                    self.values.add(secret);
                    self.learned += 1;
                }
            }
        }
    }

    pub(crate) fn field(&self, name: &str, values: &[String]) -> Value {
        let is_hidden = self.hides(name);
        values.iter().map(|value| if is_hidden { REDACTED.into() } else { self.text(value) }).collect()
    }

    pub(crate) fn text(&self, text: &str) -> String {
        let (shown, is_cut) = self.start(text);
        if is_cut { shown + "..." } else { shown }
    }

    /// The clean start of a text, and whether there is more.
    fn start(&self, text: &str) -> (String, bool) {
        // Scrubbed first, since the cut could split a secret.
        let mut clean = self.values.text(text);
        let is_cut = clean.len() > SHOWN;
        clean.truncate(clean.floor_char_boundary(SHOWN));
        (clean, is_cut)
    }

    pub(crate) fn json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), self.json(field))).collect(),
            other => other.clone(),
        }
    }

    /// `{len, text?, truncated?}`. A body that is not UTF-8 has no text.
    pub(crate) fn body(&self, body: &Bytes) -> Value {
        let mut shown = json!({ "len": body.len() });
        if let Ok((text, is_cut)) = str::from_utf8(body).map(|text| self.start(text)) {
            shown["text"] = text.into();
            if is_cut {
                shown["truncated"] = true.into();
            }
        }
        shown
    }
}
