//! Config strings with `{{subject}}` in them. What is filled in is never read as a template again.

use leash::net::http::HeaderValue;
use serde_json::Value;

use super::Failure;
use super::exchange::Exchange;
use super::subject::{Subject, text_of};

/// Each node could otherwise double what the last one made.
const MAX_FILLED: usize = 2 << 20;

#[derive(Debug, Clone, Default)]
pub(crate) struct Template(Vec<Part>);

#[derive(Debug, Clone)]
enum Part {
    Text(String),
    Slot(Subject),
    /// A slot inside a JSON string, which its value must not end.
    Quoted(Subject),
}

impl Template {
    /// Braces around anything but a subject are plain text.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (mut parts, mut done) = (Vec::new(), 0);
        for (close, _) in text.match_indices("}}") {
            let stretch = text.get(done..close).unwrap_or_default();
            let start = stretch.ceil_char_boundary(stretch.len().saturating_sub(256));
            let Some(open) = stretch[start..].rfind("{{").map(|open| done + start + open) else { continue };
            let name = text[open + 2..close].trim();
            if name.starts_with("env.") {
                return Err("a template cannot read the environment; for a secret, use [credentials]".into());
            }
            if Subject::is_meant(name) {
                parts.extend((open > done).then(|| Part::Text(text[done..open].into())));
                parts.push(Part::Slot(Subject::parse(name)?));
                done = close + 2;
            }
        }
        parts.extend((done < text.len()).then(|| Part::Text(text[done..].into())));
        Ok(Self(parts))
    }

    /// If the text is a JSON object or array, escapes what is filled into its strings.
    pub(crate) fn for_body(mut self) -> Self {
        if !matches!(self.0.first(), Some(Part::Text(text)) if text.trim_start().starts_with(['{', '['])) {
            return self;
        }
        let (mut in_string, mut escaped) = (false, false);
        for part in &mut self.0 {
            match part {
                Part::Text(text) => text.bytes().for_each(|byte| {
                    in_string ^= byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                }),
                Part::Slot(subject) if in_string => *part = Part::Quoted(subject.clone()),
                _ => {}
            }
        }
        self
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.0.iter().filter_map(|part| match part {
            Part::Text(_) => None,
            Part::Slot(subject) | Part::Quoted(subject) => Some(subject),
        })
    }

    /// What is absent fills in as nothing.
    pub(crate) fn fill(&self, exchange: &Exchange) -> Result<String, Failure> {
        self.fill_with(exchange, |value| value)
    }

    /// As [`fill`](Self::fill), with each value passed through `escape`.
    pub(crate) fn fill_with(&self, exchange: &Exchange, escape: fn(String) -> String) -> Result<String, Failure> {
        let joined =
            |subject: &Subject| escape(subject.values(exchange).iter().map(text_of).collect::<Vec<_>>().join(", "));
        let (mut text, mut filled) = (String::new(), 0);
        for part in &self.0 {
            let before = text.len();
            match part {
                Part::Text(plain) => {
                    text += plain;
                    continue;
                }
                Part::Slot(subject) => text += &joined(subject),
                Part::Quoted(subject) => {
                    let json = Value::from(joined(subject)).to_string();
                    text += &json[1..json.len() - 1];
                }
            }
            filled += text.len() - before;
            if filled > MAX_FILLED {
                return Err(Failure::new("too_large", "a template's values are over the limit of 2 MiB"));
            }
        }
        Ok(text)
    }

    /// As [`fill`](Self::fill), but a template that is one slot keeps its value's JSON type.
    pub(crate) fn value(&self, exchange: &Exchange) -> Result<Value, Failure> {
        if let [Part::Slot(subject)] = self.0.as_slice()
            && let [only] = subject.values(exchange).as_mut_slice()
        {
            return Ok(only.take());
        }
        self.fill(exchange).map(Value::from)
    }

    pub(crate) fn header(&self, exchange: &Exchange) -> Result<HeaderValue, Failure> {
        HeaderValue::try_from(self.fill(exchange)?).map_err(|_| {
            Failure::new("invalid_header", "a header's value would hold a line break or a control character")
        })
    }
}
