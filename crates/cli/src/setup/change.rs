//! What `setup` wants a file to hold, whatever its format.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{json, toml};

pub(super) struct File {
    /// Relative to the workspace, unless it is git's.
    pub(super) name: String,
    pub(super) content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Content {
    Json(Vec<Change>),
    Toml(Vec<Change>),
    /// Whole lines, or groups of them.
    Lines(Vec<String>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    /// The objects or tables that lead to the key.
    pub(super) within: Vec<String>,
    pub(super) key: String,
    pub(super) wish: Wish,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Wish {
    Value(Value),
    /// A value that the file's format demands, unless there is one.
    Default(Value),
    /// A value in a map of patterns, where a bare word stands for the pattern `*`.
    Rule(Value),
    /// A list with at least these in it.
    Including(Vec<Value>),
    /// The words that start the server.
    Arguments(Vec<String>),
    Absent,
    Excluding(Vec<Value>),
}

impl Wish {
    pub(super) fn including(items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::Including(items.into_iter().map(Into::into).collect())
    }
}

impl Change {
    pub(super) fn new(within: &[impl AsRef<str>], key: impl Into<String>, wish: Wish) -> Self {
        Self { within: within.iter().map(|name| name.as_ref().to_owned()).collect(), key: key.into(), wish }
    }

    pub(super) fn set(within: &[&str], key: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::new(within, key, Wish::Value(value.into()))
    }

    pub(super) fn path(&self) -> Vec<String> {
        self.within.iter().chain([&self.key]).cloned().collect()
    }
}

/// The keys of a file's top level lie within nothing.
pub(super) const TOP: &[&str] = &[];

pub(super) fn at<'a>(top: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(top, |value, name| value.get(name))
}

/// Edits a text as if it had no byte order mark and no carriage returns, and puts those back.
pub(super) fn edit(text: &str, change: impl FnOnce(&str) -> Result<String>) -> Result<String> {
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    let changed = match body.contains("\r\n") && body.matches("\r\n").count() == body.matches('\n').count() {
        true => change(&body.replace("\r\n", "\n"))?.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => change(body)?,
    };
    Ok(format!("{}{changed}", &text[..text.len() - body.len()]))
}

impl File {
    pub(super) fn new(name: impl Into<String>, content: Content) -> Self {
        Self { name: name.into(), content }
    }
}

impl Content {
    /// The text with the changes made, and all else as it was.
    pub(super) fn applied_to(&self, text: &str) -> Result<String> {
        edit(text, |body| match self {
            Self::Json(changes) => json::apply(body, changes),
            Self::Toml(changes) => toml::apply(body, changes),
            Self::Lines(lines) => Ok(append_lines(body, lines)),
        })
    }

    /// What a text in this format holds. Null if it cannot be read.
    pub(super) fn parse(&self, text: &str) -> Value {
        match self {
            Self::Json(_) => json::parse(text),
            Self::Toml(_) => toml::parse(text),
            Self::Lines(_) => None,
        }
        .unwrap_or_default()
    }

    /// A file of this format that says no more than it must.
    pub(super) fn empty(&self) -> Result<String> {
        let Self::Json(changes) = self else { return Ok(String::new()) };
        let demanded = changes.iter().filter(|change| matches!(change.wish, Wish::Default(_)));
        Self::Json(demanded.cloned().collect()).applied_to("{}\n")
    }

    pub(super) fn changes(&self) -> &[Change] {
        match self {
            Self::Json(changes) | Self::Toml(changes) => changes,
            Self::Lines(_) => &[],
        }
    }

    /// The change that gives leash's entry its arguments, in the file that has that entry.
    pub(super) fn entry(&self) -> Option<(&Change, &[String])> {
        self.changes().iter().find_map(|change| match &change.wish {
            Wish::Arguments(words) => Some((change, &words[..])),
            _ => None,
        })
    }

    /// The flags and variables of leash's entry in this text that `setup` did not put there.
    pub(super) fn additions(&self, text: &str) -> Vec<String> {
        let (Some((entry, words)), top) = (self.entry(), self.parse(text)) else { return Vec::new() };
        let Some(found) = at(&top, &entry.within) else { return Vec::new() };
        let flags = arguments(words, &found[&entry.key]).into_iter().skip(words.len());
        let variables = ["env", "environment"].into_iter().filter_map(|key| found[key].as_object());
        let is_foreign = |name: &&String| self.changes().iter().all(|change| change.key != **name);
        flags.chain(variables.flat_map(|names| names.keys().filter(is_foreign).cloned())).collect()
    }
}

/// Keeps the flags that the owner gave to an earlier entry, since some of them may restrict.
pub(super) fn arguments(words: &[String], earlier: &Value) -> Vec<String> {
    let mut arguments = words.to_vec();
    let earlier = earlier.as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut flags = earlier.skip_while(|word| *word != "mcp").skip(1);
    while let Some(flag) = flags.next() {
        match flag {
            "--workspace" => _ = flags.next(),
            flag if flag.starts_with("--workspace=") => {}
            flag => arguments.push(flag.to_owned()),
        }
    }
    arguments
}

pub(super) fn has_lines(text: &str, lines: &str) -> bool {
    format!("\n{}\n", text.trim_start_matches('\u{feff}').replace("\r\n", "\n")).contains(&format!("\n{lines}\n"))
}

fn append_lines(text: &str, lines: &[String]) -> String {
    let mut changed = text.to_owned();
    for line in lines.iter().filter(|line| !has_lines(text, line)) {
        if !changed.is_empty() && !changed.ends_with('\n') {
            changed.push('\n');
        }
        changed.extend([line, "\n"]);
    }
    changed
}
