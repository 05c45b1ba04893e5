//! Finds the `.env` files to hide: those that git does not track, at the root and beside each tracked manifest.
//!
//! A confined command can edit git's index, so the index alone could talk a file out of hiding. A memo in leash's
//! state therefore keeps each file hidden until it is gone, or git holds its very content. The memo also saves
//! reading a large index or a large folder again while it is unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::git::{self, Repository};
use crate::{Host, paths, shortage};

const MANIFESTS: &[&str] = &[
    "package.json",
    "deno.json",
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "Pipfile",
    "go.mod",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "mix.exs",
    "pubspec.yaml",
];
const TEMPLATES: &[&str] = &["example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];

/// Below this size, reading an index or a folder again is cheaper than keeping the memo current.
const WORTH_KEEPING: u64 = 32 << 10;
/// A change within one tick of the file system's clock leaves the stamp as it was.
const SETTLED: Duration = Duration::from_millis(100);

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
pub(super) struct Survey {
    pub(super) hidden: Vec<PathBuf>,
    /// Where it had to look.
    pub(super) folders: BTreeSet<PathBuf>,
    /// The names of the package manifests in the workspace.
    pub(super) manifests: BTreeSet<&'static str>,
}

pub(super) fn survey(host: &Host, workspace: &Path, repository: Option<&Repository>) -> Survey {
    let place_of = |workspace: &Path| {
        Some(host.state_dir()?.join("workspaces").join(paths::short_hash(&[paths::bytes(workspace)])))
    };
    let load = |workspace: &Path| {
        serde_json::from_slice::<Memo>(&fs::read(place_of(workspace)?).inspect_err(shortage::note_io).ok()?).ok()
    };
    let (place, old) = (place_of(workspace), load(workspace).unwrap_or_default());
    // A command can make any folder a workspace of its own, with `git init`.
    let enclosing = workspace.ancestors().skip(1).filter_map(|outer| Some((outer, load(outer)?)));
    let inherited = enclosing.flat_map(|(outer, memo)| memo.hidden.into_iter().map(move |path| outer.join(path)));
    let inherited = inherited.filter_map(|path| Some(path.strip_prefix(workspace).ok()?.to_str()?.to_owned()));
    let was_hidden: BTreeSet<String> = inherited.chain(old.hidden.iter().cloned()).collect();
    let mut new = Memo::default();

    let tracked = repository.map_or_else(Tracked::default, |repository| {
        let (tracked, stamp) =
            remembered(&repository.folder.join("index"), old.index.as_ref(), || read_index(repository, workspace));
        new.index = stamp.map(|stamp| (stamp, tracked.clone()));
        tracked
    });
    let mut survey = Survey::default();
    let split = |path: &'_ String| {
        path.rsplit_once('/').map_or((String::new(), path.clone()), |(a, b)| (a.to_owned(), b.to_owned()))
    };
    let mut folders = BTreeSet::from([String::new()]);
    for (folder, name) in tracked.manifests.iter().map(split) {
        survey.manifests.extend(MANIFESTS.iter().find(|manifest| **manifest == name));
        folders.insert(folder);
    }

    let mut candidates = was_hidden.clone();
    for folder in folders {
        let path = workspace.join(&folder);
        let (names, stamp) = remembered(&path, old.folders.get(&folder), || list(&path));
        for name in &names {
            match MANIFESTS.iter().find(|manifest| *manifest == name) {
                Some(manifest) => _ = survey.manifests.insert(manifest),
                None => {
                    _ = candidates.insert(if folder.is_empty() { name.clone() } else { format!("{folder}/{name}") })
                }
            }
        }
        survey.folders.insert(path);
        new.folders.extend(stamp.map(|stamp| (folder, (stamp, names))));
    }
    for candidate in candidates {
        let real = paths::resolve(&workspace.join(&candidate));
        let relative = real.strip_prefix(workspace).ok().and_then(Path::to_str);
        let is_public = match tracked.dotenvs.get(relative.unwrap_or(&candidate)) {
            Some(object) => !was_hidden.contains(&candidate) || git::is_blob(&real, object),
            None => real
                .file_name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| name.starts_with(".env.") && !is_dotenv(name)),
        };
        let may_be_file =
            real.metadata().map_or_else(|error| error.kind() == ErrorKind::PermissionDenied, |found| found.is_file());
        if may_be_file && !is_public {
            survey.folders.extend(workspace.join(&candidate).parent().map(Path::to_owned));
            survey.hidden.push(workspace.join(&candidate));
            new.hidden.insert(candidate);
        }
    }

    if let (Some(place), true, Ok(json)) = (place, new != old && !shortage::is_met(), serde_json::to_vec(&new)) {
        // With no state folder to write to, the index alone decides.
        _ = paths::replace(&place, &json);
    }
    survey
}

/// What `read` gives, or gave while `path` had the stamp that it has now; and that stamp, if it is worth keeping.
fn remembered<T: Clone>(path: &Path, old: Option<&(String, T)>, read: impl FnOnce() -> T) -> (T, Option<String>) {
    let settled = |metadata: &fs::Metadata| metadata.modified().is_ok_and(|time| time + SETTLED < SystemTime::now());
    let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.len() >= WORTH_KEEPING && settled(metadata));
    let stamp = metadata.as_ref().map(paths::stamp);
    match old {
        Some((then, value)) if stamp.as_ref() == Some(then) => (value.clone(), stamp),
        _ => (read(), stamp),
    }
}

fn list(folder: &Path) -> Vec<String> {
    let names = paths::entries(folder).filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| is_dotenv(name) || MANIFESTS.contains(&name.as_str())).collect()
}

fn read_index(repository: &Repository, workspace: &Path) -> Tracked {
    let mut tracked = Tracked::default();
    let prefix = workspace.strip_prefix(&repository.worktree).unwrap_or(Path::new(""));
    repository.for_each_tracked(|path, object| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        let is_manifest = MANIFESTS.iter().any(|manifest| manifest.as_bytes() == name);
        if !is_manifest && !name.starts_with(b".env") {
            return;
        }
        let inside = paths::from_bytes(path)
            .strip_prefix(prefix)
            .ok()
            .filter(|path| path.is_relative() && paths::lexical(path) == *path);
        match inside.and_then(Path::to_str) {
            Some(path) if is_manifest => _ = tracked.manifests.insert(path.to_owned()),
            Some(path) => _ = tracked.dotenvs.insert(path.to_owned(), object.to_vec()),
            None => {}
        }
    });
    tracked
}
