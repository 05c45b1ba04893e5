//! What `setup` has done to a workspace's files, kept in leash's state, and how that is taken back.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use leash::printable;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::agents::client::Client;
use crate::agents::edit::{Change, Content, Edit, File, at, edit_text, file, has_lines};
use crate::agents::facts::Facts;

const NO_STATE: &str = "there is no state folder to note the changes in; set HOME";

pub(super) struct Record {
    path: Option<PathBuf>,
    /// By file, oldest first.
    pub(super) steps: Steps,
    /// Whether the files have leash's entry now.
    has_entry: bool,
}

type Steps = BTreeMap<String, Vec<Step>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    /// Nothing if there was no such file.
    before: Option<String>,
    content: Content,
    /// The file had leash's entry, and nothing says what it held before that.
    is_inferred: bool,
}

impl Record {
    /// With no record of an entry that is there, all that `files` would add is taken for setup's.
    pub(super) fn load(client: &Client, facts: &Facts, files: &[File]) -> Result<Self> {
        let workspace = blake3::hash(facts.workspace.as_os_str().as_encoded_bytes()).to_hex();
        let name = format!("setup/{}-{}.json", &workspace[..32], client.name);
        let path = facts.host.state_dir().map(|state| state.join(name));
        let has_entry = |file: &File| {
            let (_, text) = file::read(&facts.workspace.join(&file.name)).ok()??;
            at(&file.content.parse(&text), &file.content.entry()?.0.within).map(drop)
        };
        let mut record = Self { path, steps: Steps::new(), has_entry: files.iter().find_map(has_entry).is_some() };
        if let Some(steps) = record.path.as_deref().map(read).transpose()?.flatten() {
            record.steps = steps;
        } else if record.has_entry {
            for File { name, content } in files.iter().chain(&client.retired.map(|retired| retired())) {
                let step = Step { before: None, content: content.clone(), is_inferred: true };
                record.steps.entry(name.clone()).or_default().push(step);
            }
        }
        Ok(record)
    }

    pub(super) fn is_inferred(&self) -> bool {
        self.steps.values().flatten().any(|step| step.is_inferred)
    }

    pub(super) fn add(&mut self, file: &File, before: Option<String>) {
        let steps = self.steps.entry(file.name.clone()).or_default();
        let text = before.as_deref().unwrap_or_default();
        // The files were removed since, and this one is the owner's own.
        if !self.has_entry && !steps.last().is_some_and(|last| last.content.applied_to(text).is_ok_and(|it| it == text))
        {
            steps.clear();
        }
        steps.push(Step { before, content: file.content.clone(), is_inferred: false });
    }

    /// What setup has added to this file for other workspaces or clients. Only git's list, named by its whole path, is shared.
    pub(super) fn steps_of_others(&self, name: &str) -> Vec<Step> {
        let folder = self.path.as_deref().and_then(Path::parent).and_then(|folder| folder.read_dir().ok());
        let others = folder.into_iter().flatten().flatten().map(|entry| entry.path());
        let others = others.filter(|path| name.starts_with('/') && Some(path) != self.path.as_ref());
        others.filter_map(|path| read(&path).ok()??.remove(name)).flatten().collect()
    }

    /// Keeps copies of files beside the record, and gives their folder.
    pub(super) fn keep<'a>(&self, files: impl Iterator<Item = (&'a Path, &'a str)>) -> Result<PathBuf> {
        let folder = tempfile::Builder::new().prefix("removed-").tempdir_in(self.folder()?)?;
        for (path, text) in files {
            fs::write(folder.path().join(path.file_name().unwrap_or_default()), text)?;
        }
        Ok(folder.keep())
    }

    fn folder(&self) -> Result<&Path> {
        let folder = self.path.as_deref().and_then(Path::parent).context(NO_STATE)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        Ok(folder)
    }

    pub(super) fn save(&self) -> Result<()> {
        let path = self.path.as_ref().context(NO_STATE)?;
        self.folder()
            .and_then(|_| file::write_json(path, &self.steps))
            .with_context(|| format!("cannot note the changes in {}, so nothing was written", printable(path)))
    }

    pub(super) fn discard(self) -> Result<()> {
        let Some(path) = self.path.filter(|path| path.exists()) else { return Ok(()) };
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", printable(&path)))
    }
}

fn read(path: &Path) -> Result<Option<Steps>> {
    let steps = || file::read(path)?.map(|(_, text)| anyhow::Ok(serde_json::from_str(&text)?)).transpose();
    steps().with_context(|| format!("cannot read what setup has done from {}; remove that file", printable(path)))
}

/// A file's text without what these steps added, and with all that the owner has added since. Nothing if no file is left.
pub(super) fn taken_back(steps: &[Step], text: Option<&str>) -> Result<Option<String>> {
    steps.iter().rev().try_fold(text.map(String::from), |text, step| text.map_or(Ok(None), |text| step.undo(&text)))
}

/// The text with this step made again.
pub(super) fn redone(text: Option<String>, step: &Step) -> Result<Option<String>> {
    step.content.applied_to(&text.unwrap_or_default()).map(Some)
}

impl Step {
    fn undo(&self, text: &str) -> Result<Option<String>> {
        let before = self.before.as_deref().unwrap_or_default();
        if self.content.applied_to(before).is_ok_and(|after| after == text) {
            return Ok(self.before.clone());
        }
        let left = match &self.content {
            Content::Lines(lines) => edit_text(text, |body| {
                let added = lines.iter().filter(|line| !has_lines(before, line));
                let left = added.fold(format!("\n{body}"), |left, line| left.replacen(&format!("\n{line}\n"), "\n", 1));
                Ok(left[1..].to_owned())
            })?,
            Content::Json(_) => self.undo_changes(text, Content::Json)?,
            Content::Toml(_) => self.undo_changes(text, Content::Toml)?,
        };
        let is_empty = matches!(left.split_whitespace().collect::<String>().as_str(), "" | "{}");
        Ok(if is_empty && self.before.is_none() { None } else { Some(left) })
    }

    fn undo_changes(&self, text: &str, format: fn(Vec<Change>) -> Content) -> Result<String> {
        let before = self.content.parse(self.before.as_deref().unwrap_or_default());
        // A file that can no longer be read is an error, and not one with nothing to take back.
        format(Vec::new()).applied_to(text)?;
        let (mut text, mut now) = (text.to_owned(), self.content.parse(text));
        for change in self.content.changes().iter().rev() {
            let path = change.path();
            let inverse = inverse(change, &before, &now).map(|edit| (path.len(), Some(edit)));
            // Then each list and table on the way goes, if only setup had a use for it.
            for (depth, edit) in inverse.into_iter().chain((1..=path.len()).rev().map(|depth| (depth, None))) {
                let place = &path[..depth];
                let is_entry = matches!(change.edit, Edit::Arguments(_)) && place == change.within;
                if let Some(edit) = edit.or_else(|| tidy(at(&before, place), at(&now, place)?, is_entry)) {
                    text = format(vec![Change::new(&place[..depth - 1], &place[depth - 1], edit)]).applied_to(&text)?;
                    now = self.content.parse(&text);
                }
            }
        }
        Ok(text)
    }
}

/// Nothing where the owner has changed the value since.
fn inverse(change: &Change, before: &Value, now: &Value) -> Option<Edit> {
    let (old, found) = (at(before, &change.path()), at(now, &change.path())?);
    match &change.edit {
        Edit::Value(value) | Edit::Rule(value) if value == found => {
            Some(old.cloned().map_or(Edit::Absent, Edit::Value))
        }
        Edit::Default(_) if old.is_none() && at(now, &change.within)?.as_object()?.len() == 1 => Some(Edit::Absent),
        Edit::Including(items) if found.is_array() => {
            let is_added = |item: &&Value| !old.and_then(Value::as_array).is_some_and(|old| old.contains(item));
            Some(Edit::Excluding(items.iter().filter(is_added).cloned().collect()))
        }
        _ => None,
    }
}

fn tidy(old: Option<&Value>, found: &Value, is_entry: bool) -> Option<Edit> {
    match old {
        None if is_entry || *found == json!({}) || *found == json!([]) => Some(Edit::Absent),
        Some(word) if *found == json!({ "*": word }) => Some(Edit::Value(word.clone())),
        _ => None,
    }
}
