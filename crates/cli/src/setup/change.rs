//! What `setup` wants a file to hold, whatever its format.

use anyhow::Result;

use super::{json, toml};

/// Reads the list or the table at a key.
type Names = fn(&str, &[&str], &str) -> Vec<String>;

pub(super) struct File {
    /// Relative to the workspace.
    pub(super) name: &'static str,
    pub(super) content: Content,
}

pub(super) enum Content {
    Json(Vec<Change>),
    Toml(Vec<Change>),
    /// Lines in the manner of `.gitignore`.
    Lines(Vec<String>),
}

pub(super) struct Change {
    /// The objects or tables that lead to the key.
    pub(super) within: Vec<&'static str>,
    pub(super) key: String,
    pub(super) wish: Wish,
}

pub(super) enum Wish {
    Text(String),
    Off,
    /// A list with at least these in it.
    Including(Vec<String>),
    /// The server's arguments, for this workspace.
    Arguments(String),
}

impl Change {
    pub(super) fn new(within: &[&'static str], key: impl Into<String>, wish: Wish) -> Self {
        Self { within: within.to_vec(), key: key.into(), wish }
    }

    pub(super) fn place(&self) -> String {
        format!("{}.{}", self.within.join("."), self.key)
    }
}

impl File {
    /// The text with the changes made, and all else as it was.
    pub(super) fn applied_to(&self, text: &str) -> Result<String> {
        let body = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut changed = match &self.content {
            Content::Json(changes) => json::apply(body, changes)?,
            Content::Toml(changes) => toml::apply(body, changes)?,
            Content::Lines(lines) => append_lines(body, lines),
        };
        if body.contains("\r\n") && body.matches("\r\n").count() == body.matches('\n').count() {
            changed = changed.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Ok(format!("{}{changed}", &text[..text.len() - body.len()]))
    }

    /// The flags and variables of leash's entry in this text that `setup` did not put there.
    pub(super) fn additions(&self, text: &str) -> Vec<String> {
        let (changes, names): (_, Names) = match &self.content {
            Content::Json(changes) => (changes, json::names),
            Content::Toml(changes) => (changes, toml::names),
            Content::Lines(_) => return Vec::new(),
        };
        let Some(entry) = changes.iter().find(|change| matches!(change.wish, Wish::Arguments(_))) else {
            return Vec::new();
        };
        let flags = names(text, &entry.within, &entry.key).into_iter().skip(arguments("", &[]).len());
        let is_foreign = |name: &String| changes.iter().all(|change| change.key != *name);
        flags.chain(names(text, &entry.within, "env").into_iter().filter(is_foreign)).collect()
    }
}

/// Keeps the flags that the owner gave to an earlier entry, since some of them may restrict.
pub(super) fn arguments(workspace: &str, earlier: &[String]) -> Vec<String> {
    let mut arguments = ["mcp", "--workspace", workspace].map(String::from).to_vec();
    let mut flags = earlier.iter().skip_while(|word| *word != "mcp").skip(1);
    while let Some(flag) = flags.next() {
        match flag.as_str() {
            "--workspace" => _ = flags.next(),
            flag if flag.starts_with("--workspace=") => {}
            flag => arguments.push(flag.to_owned()),
        }
    }
    arguments
}

fn append_lines(text: &str, lines: &[String]) -> String {
    let mut changed = text.to_owned();
    for line in lines.iter().filter(|line| !text.lines().any(|there| there == *line)) {
        if !changed.is_empty() && !changed.ends_with('\n') {
            changed.push('\n');
        }
        changed.extend([line, "\n"]);
    }
    changed
}
