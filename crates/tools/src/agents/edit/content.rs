//! All that `setup` wants one file to hold.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::change::{Change, Edit, arguments, at};
use super::{json, toml};

pub(crate) struct File {
    /// Relative to the workspace, unless it is git's.
    pub(crate) name: String,
    pub(crate) content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Content {
    Json(Vec<Change>),
    Toml(Vec<Change>),
    /// Whole lines, or groups of them.
    Lines(Vec<String>),
}

/// Edits a text as if it had no byte order mark and no carriage returns, and puts those back.
pub(crate) fn edit_text(text: &str, change: impl FnOnce(&str) -> Result<String>) -> Result<String> {
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    let changed = match body.contains("\r\n") && body.matches("\r\n").count() == body.matches('\n').count() {
        true => change(&body.replace("\r\n", "\n"))?.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => change(body)?,
    };
    Ok(format!("{}{changed}", &text[..text.len() - body.len()]))
}

impl File {
    pub(crate) fn new(name: impl Into<String>, content: Content) -> Self {
        Self { name: name.into(), content }
    }
}

impl Content {
    /// The text with the changes made, and all else as it was.
    pub(crate) fn applied_to(&self, text: &str) -> Result<String> {
        edit_text(text, |body| match self {
            Self::Json(changes) => json::apply(body, changes),
            Self::Toml(changes) => toml::apply(body, changes),
            Self::Lines(lines) => Ok(append_lines(body, lines)),
        })
    }

    /// What a text in this format holds. Null if it cannot be read.
    pub(crate) fn parse(&self, text: &str) -> Value {
        match self {
            Self::Json(_) => json::parse(text),
            Self::Toml(_) => toml::parse(text),
            Self::Lines(_) => None,
        }
        .unwrap_or_default()
    }

    /// A file of this format that says no more than it must.
    pub(crate) fn empty(&self) -> Result<String> {
        let Self::Json(changes) = self else { return Ok(String::new()) };
        let demanded = changes.iter().filter(|change| matches!(change.edit, Edit::Default(_)));
        Self::Json(demanded.cloned().collect()).applied_to("{}\n")
    }

    pub(crate) fn changes(&self) -> &[Change] {
        match self {
            Self::Json(changes) | Self::Toml(changes) => changes,
            Self::Lines(_) => &[],
        }
    }

    /// The change that gives leash's entry its arguments, in the file that has that entry.
    pub(crate) fn entry(&self) -> Option<(&Change, &[String])> {
        self.changes().iter().find_map(|change| match &change.edit {
            Edit::Arguments(words) => Some((change, &words[..])),
            _ => None,
        })
    }

    /// The flags and variables of leash's entry in this text that `setup` did not put there.
    pub(crate) fn additions(&self, text: &str) -> Vec<String> {
        let (Some((entry, words)), top) = (self.entry(), self.parse(text)) else { return Vec::new() };
        let Some(found) = at(&top, &entry.within) else { return Vec::new() };
        let flags = arguments(words, &found[&entry.key]).into_iter().skip(words.len());
        let variables = ["env", "environment"].into_iter().filter_map(|key| found[key].as_object());
        let is_foreign = |name: &&String| self.changes().iter().all(|change| change.key != **name);
        flags.chain(variables.flat_map(|names| names.keys().filter(is_foreign).cloned())).collect()
    }
}

pub(crate) fn has_lines(text: &str, lines: &str) -> bool {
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
