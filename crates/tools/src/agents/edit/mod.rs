//! Reads and changes a client's files of settings, keeping their comments and layout.

mod change;
mod content;
pub(super) mod file;
pub(super) mod json;
pub(super) mod toml;

use std::path::Path;

use serde_json::Value;

pub(super) use self::change::{Change, Edit, TOP, at};
pub(super) use self::content::{Content, File, edit_text, has_lines};

pub(crate) fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "toml")
}

/// A client's file of TOML or JSON. Null if it is missing or cannot be read, which is for the client to report.
pub(crate) fn read_settings(path: &Path) -> Value {
    let parse = if is_toml(path) { toml::parse } else { json::parse };
    file::read(path).ok().flatten().and_then(|(_, text)| parse(&text)).unwrap_or_default()
}
