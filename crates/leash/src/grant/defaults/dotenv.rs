//! Finds the `.env` files to hide: those that git does not track, at the root and beside each tracked manifest.
//!
//! A confined command can edit git's index, so the index alone could talk a file out of hiding. A memo in leash's
//! state therefore keeps each file hidden until it is gone, or git holds its very content. The memo also saves
//! reading a large index or a large folder again while it is unchanged.
//!
//! A file that still holds what a command wrote there has no secret from commands, and is not hidden.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::git::{self, Repository};
use crate::grant::{Role, Snapshot};
use crate::host::toolchains::column;
use crate::{Host, fs};

const TEMPLATES: &[&str] = &["example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];

/// Below this size, reading an index or a folder again is cheaper than keeping the memo current.
const WORTH_KEEPING: u64 = 32 << 10;
/// A change within one tick of the file system's clock leaves the stamp as it was.
const SETTLED: Duration = Duration::from_millis(100);

/// How long after opening a file a command is taken to be its writer.
const TO_WRITE: Duration = Duration::from_secs(2);

fn manifest(name: &str) -> Option<&'static str> {
    column(|row| row.manifests).copied().find(|manifest| *manifest == name)
}

fn is_dotenv(name: &str) -> bool {
    let is_template =
        || name.split(['.', '-', '_']).any(|word| TEMPLATES.iter().any(|template| word.eq_ignore_ascii_case(template)));
    (name == ".env" || name.starts_with(".env.")) && !is_template()
}

/// Paths are relative to the workspace.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    hidden: BTreeSet<String>,
    index: Option<(String, Tracked)>,
    folders: BTreeMap<String, (String, Vec<String>)>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Tracked {
    manifests: BTreeSet<String>,
    /// Each tracked dotenv file, with its object's name.
    dotenvs: BTreeMap<String, Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) hidden: Vec<PathBuf>,
    /// Where it had to look.
    pub(crate) folders: BTreeSet<PathBuf>,
    /// The names of the package manifests in the workspace.
    pub(crate) manifests: BTreeSet<&'static str>,
    /// The memo's file and its new content, if it is out of date.
    pub(crate) memo: Option<(PathBuf, Vec<u8>)>,
}

pub(crate) fn survey(host: &Host, workspace: &Path, repository: Option<&Repository>) -> io::Result<Survey> {
    let file_of =
        |workspace: &Path| Some(host.state_dir()?.join("workspaces").join(fs::short_hash(&[fs::bytes(workspace)])));
    let load = |workspace: &Path| -> io::Result<Memo> {
        let Some(file) = file_of(workspace) else { return Ok(Memo::default()) };
        Ok(fs::found(std::fs::read(file))?.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    };
    let (old, mut new) = (load(workspace)?, Memo::default());
    let mut was_hidden = old.hidden.clone();
    // A command can make any folder a workspace of its own, with `git init`.
    for outer in workspace.ancestors().skip(1) {
        let inside = |path: &String| Some(outer.join(path).strip_prefix(workspace).ok()?.to_str()?.to_owned());
        was_hidden.extend(load(outer)?.hidden.iter().filter_map(inside));
    }

    let mut tracked = Tracked::default();
    if let Some(repository) = repository {
        let (index, stamp) =
            remembered(&repository.folder.join("index"), old.index.as_ref(), || read_index(repository, workspace))?;
        new.index = stamp.map(|stamp| (stamp, index.clone()));
        tracked = index;
    }
    let mut survey = Survey::default();
    let split = |path: &'_ String| {
        path.rsplit_once('/').map_or((String::new(), path.clone()), |(a, b)| (a.to_owned(), b.to_owned()))
    };
    let mut folders = BTreeSet::from([String::new()]);
    for (folder, name) in tracked.manifests.iter().map(split) {
        survey.manifests.extend(manifest(&name));
        folders.insert(folder);
    }

    let mut candidates = was_hidden.clone();
    for folder in folders {
        let path = workspace.join(&folder);
        let (names, stamp) = remembered(&path, old.folders.get(&folder), || list(&path))?;
        for name in &names {
            match manifest(name) {
                Some(manifest) => _ = survey.manifests.insert(manifest),
                None => {
                    _ = candidates.insert(if folder.is_empty() { name.clone() } else { format!("{folder}/{name}") })
                }
            }
        }
        survey.folders.insert(path);
        new.folders.extend(stamp.map(|stamp| (folder, (stamp, names))));
    }
    let mut written = None;
    for candidate in candidates {
        let real = fs::resolve(&workspace.join(&candidate));
        let relative = real.strip_prefix(workspace).ok().and_then(Path::to_str);
        let is_public = match tracked.dotenvs.get(relative.unwrap_or(&candidate)) {
            Some(object) => !was_hidden.contains(&candidate) || git::is_blob(&real, object)?,
            None => real
                .file_name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| name.starts_with(".env.") && !is_dotenv(name)),
        };
        let may_be_file =
            real.metadata().map_or_else(|error| error.kind() == ErrorKind::PermissionDenied, |found| found.is_file());
        let mut is_written = || {
            let known = written.get_or_insert_with(|| Written::load(host, workspace)).0.get(&candidate);
            known.is_some_and(|known| Some(known) == digest(&workspace.join(&candidate)).as_ref())
        };
        if may_be_file && !is_public && !is_written() {
            survey.folders.extend(workspace.join(&candidate).parent().map(Path::to_owned));
            survey.hidden.push(workspace.join(&candidate));
            new.hidden.insert(candidate);
        }
    }

    if new != old {
        survey.memo = file_of(workspace).zip(serde_json::to_vec(&new).ok());
    }
    Ok(survey)
}

/// The dotenv files that commands have written, each with a digest of what they left in it.
#[derive(Default, Serialize, Deserialize)]
struct Written(BTreeMap<String, String>);

impl Written {
    fn file(host: &Host, workspace: &Path) -> Option<PathBuf> {
        Some(host.state_dir()?.join("workspaces").join(fs::short_hash(&[fs::bytes(workspace), b"written"])))
    }

    /// A list that cannot be read only hides more.
    fn load(host: &Host, workspace: &Path) -> Self {
        let json = Self::file(host, workspace).and_then(|file| std::fs::read(file).ok());
        json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }
}

fn digest(file: &Path) -> Option<String> {
    fs::read_direct(file, 1 << 20).ok().map(|content| blake3::hash(&content).to_string())
}

impl Snapshot {
    /// Takes note of the dotenv files that a command wrote, given with the time at which it last opened each. Those
    /// that were hidden when it started stay the owner's, even if a grant let it write them.
    pub(crate) fn adopt_dotenvs(&self, files: &BTreeMap<PathBuf, SystemTime>) {
        let Some(workspace) = self.terms.workspace.as_deref().filter(|_| !files.is_empty()) else { return };
        let was_hidden =
            |path: &Path| self.rules.literal().iter().any(|rule| rule.role == Role::Dotenv && rule.path == path);
        let mut written = Written::load(&self.terms.host, workspace);
        written.0.retain(|path, _| workspace.join(path).exists());
        for (path, opened) in files.iter().filter(|(path, _)| !was_hidden(path)) {
            let (Ok(Some(relative)), Some(content)) = (path.strip_prefix(workspace).map(Path::to_str), digest(path))
            else {
                continue;
            };
            // A later change may be the owner's, filling in real keys while a server runs.
            let is_commands =
                path.metadata().and_then(|now| now.modified()).is_ok_and(|time| time < *opened + TO_WRITE);
            written.0.extend(is_commands.then(|| (relative.to_owned(), content)));
        }
        if let (Some(file), Ok(json)) = (Written::file(&self.terms.host, workspace), serde_json::to_vec(&written)) {
            _ = fs::replace(&file, &json);
        }
    }
}

/// What `read` gives, or gave while `path` had the stamp that it has now; and that stamp, if it is worth keeping.
fn remembered<T: Clone>(
    path: &Path,
    old: Option<&(String, T)>,
    read: impl FnOnce() -> io::Result<T>,
) -> io::Result<(T, Option<String>)> {
    let settled =
        |metadata: &std::fs::Metadata| metadata.modified().is_ok_and(|time| time + SETTLED < SystemTime::now());
    let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.len() >= WORTH_KEEPING && settled(metadata));
    let stamp = metadata.as_ref().map(fs::stamp);
    match old {
        Some((then, value)) if stamp.as_ref() == Some(then) => Ok((value.clone(), stamp)),
        _ => Ok((read()?, stamp)),
    }
}

fn list(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::entries(folder)?.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| is_dotenv(name) || manifest(name).is_some()).collect())
}

fn read_index(repository: &Repository, workspace: &Path) -> io::Result<Tracked> {
    let mut tracked = Tracked::default();
    let prefix = workspace.strip_prefix(&repository.worktree).unwrap_or(Path::new(""));
    let manifests: Vec<_> = column(|row| row.manifests).map(|name| name.as_bytes()).collect();
    repository.for_each_tracked(|path, object| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        let is_manifest = manifests.contains(&name);
        if !is_manifest && !name.starts_with(b".env") {
            return;
        }
        let inside = fs::from_bytes(path)
            .strip_prefix(prefix)
            .ok()
            .filter(|path| path.is_relative() && fs::lexical(path) == *path);
        match inside.and_then(Path::to_str) {
            Some(path) if is_manifest => _ = tracked.manifests.insert(path.to_owned()),
            Some(path) => _ = tracked.dotenvs.insert(path.to_owned(), object.to_vec()),
            None => {}
        }
    })?;
    Ok(tracked)
}
