//! The secrets that no rule can name in advance: those in the workspace, and the tokens in git's configuration.
//!
//! A file is a suspect by its name. It is then hidden, unless git holds its content, a command wrote that content, or
//! it lies in a rebuildable folder. A command can forge none of those: the first two need the content itself.

mod made;
mod names;
pub(crate) mod rebuildable;
mod survey;
mod tokens;

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;

use self::made::Made;
pub(crate) use self::names::Row as Suspect;
use self::names::{GIT_CONFIG, GIT_LOCK, Part, TOOLCHAIN};
pub(crate) use self::survey::survey;
pub(crate) use self::tokens::restore_git_tokens;
use super::Snapshot;
use crate::core::fold;
use crate::core::rules::{Effect, Need, Role, Rule, Verdict};
use crate::git::{self, Repository};
use crate::{fs, lock};

/// A larger suspect is hidden unread.
const LARGEST: u64 = 16 << 20;

/// A file that is hidden as things stand.
#[derive(Debug)]
pub(crate) struct Secret {
    pub(crate) rule: Rule,
    /// What a reader gets.
    pub(crate) shown: Vec<u8>,
    /// The programs that are expected to read it.
    pub(crate) owners: &'static [&'static str],
    pub(crate) is_empty: bool,
    /// Git has other content for it.
    pub(crate) is_tracked: bool,
    pub(crate) is_git_config: bool,
}

impl Secret {
    /// The verdict on this file, where the rules alone give `verdict`.
    pub(crate) fn over<'a>(&'a self, verdict: Verdict<'a>, need: Need) -> Verdict<'a> {
        // Removing a clone takes its configuration along.
        let is_removal = need == Need::Removal && (self.is_empty || self.is_git_config);
        if verdict.is_allowed() && !is_removal { Verdict::Guarded(&self.rule) } else { verdict }
    }
}

/// What one command's calls have shown so far.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    /// By each index's file, its stamp and what [`survey::tracked`] found in it.
    indexes: Mutex<HashMap<PathBuf, (String, Arc<survey::Tracked>)>>,
    /// The folders whose marker as rebuildable the command has removed, each with that marker.
    removed_markers: Mutex<Vec<(File, Metadata)>>,
    /// The files that a nested repository's configuration includes.
    included: Mutex<Vec<PathBuf>>,
}

/// Which rows apply to the files in a folder.
#[derive(PartialEq)]
struct Zone {
    has_names: bool,
    is_in_git: bool,
}

/// Whether a folder is `.git` or lies in it, or is a bare repository by its name.
fn is_in_git(folder: &[u8]) -> bool {
    let mut names = folder.rsplit(|&byte| byte == b'/').map(fold::name);
    names.next().is_some_and(|last| last.ends_with(b".git")) || names.any(|name| *name == *b".git")
}

fn is_git_config(snapshot: &Snapshot, path: &[u8]) -> bool {
    let (file, folder) = (fs::from_bytes(path), fs::parent_of(path));
    let is_git_folder =
        || is_in_git(folder) || ["HEAD", "objects"].iter().any(|name| file.with_file_name(name).exists());
    (path.ends_with(b"/config") || path.ends_with(b"/config.worktree")) && is_git_folder()
        || snapshot.baseline.is_git_config(file)
        || lock(&snapshot.secrets.included).iter().any(|included| included == file)
}

fn zone(snapshot: &Snapshot, folder: &[u8]) -> Zone {
    // A branch may be called anything.
    let is_gits = |rest: &[u8]| rest.split(|&byte| byte == b'/').any(|name| *fold::name(name) == *b".git");
    let is_work =
        rebuildable::in_workspace(snapshot, folder).is_some_and(|rest| !rebuildable::by_name(rest) && !is_gits(rest));
    Zone { has_names: is_work && snapshot.spec.hides_secrets, is_in_git: is_in_git(folder) }
}

/// The row that makes a host's path a suspect.
pub(crate) fn suspect(snapshot: &Snapshot, path: &[u8]) -> Option<&'static Suspect> {
    let saved = path.strip_suffix(b".lock").unwrap_or(path);
    let by_name = rebuildable::in_workspace(snapshot, path).and_then(names::row_of);
    let row = match by_name.filter(|_| zone(snapshot, fs::parent_of(path)).has_names) {
        Some(row) => row,
        None if is_git_config(snapshot, saved) => {
            if saved == path {
                &GIT_CONFIG
            } else {
                &GIT_LOCK
            }
        }
        None => snapshot.spec.may_hold_tokens.iter().any(|file| fs::bytes(file) == path).then_some(&TOOLCHAIN)?,
    };
    (!snapshot.rules.is_granted_by_name(path)).then_some(row)
}

/// Whether moving a folder could make a suspect of a file in it, or clear one.
pub(crate) fn move_matters(snapshot: &Snapshot, from: &[u8], to: &[u8]) -> bool {
    let old = zone(snapshot, from);
    let is_special = |path: &[u8]| {
        names::is_telling(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default())
            || rebuildable::markers_above(snapshot, fs::from_bytes(path)).next().is_some()
    };
    old != zone(snapshot, to)
        || old.has_names && (is_special(from) || is_special(to))
        || snapshot.rules.grants_below(to)
}

/// Whether a secret that is moved to this path is still hidden there.
pub(crate) fn stays_hidden(snapshot: &Snapshot, to: &[u8], row: &Suspect) -> bool {
    suspect(snapshot, to).is_some_and(|there| std::ptr::eq(there, row))
        && rebuildable::markers_above(snapshot, fs::from_bytes(to)).next().is_none()
}

/// Looks into a suspect. `file` may be open for its path alone, and `path` is its real name.
pub(crate) fn secret_in(
    snapshot: &Snapshot,
    file: &File,
    path: &Path,
    row: &'static Suspect,
) -> io::Result<Option<Secret>> {
    let (metadata, is_git_config) = (file.metadata()?, std::ptr::eq(row, &GIT_CONFIG) || row.is_passing());
    // A password manager may serve a file through a FIFO.
    if !metadata.is_file() && !std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type()) {
        return Ok(None);
    }
    let content = content_of(file)?;
    if let Some(text) = content.as_deref().filter(|_| is_git_config && !snapshot.baseline.is_git_config(path)) {
        let config = git::Config::parse_start(text).0;
        let named = config.includes().filter_map(|value| git::path_value(&snapshot.spec.host, value));
        let (named, mut included): (Vec<_>, _) =
            (named.map(|name| fs::resolve(&path.with_file_name(name))).collect(), lock(&snapshot.secrets.included));
        included.retain(|known| !named.contains(known));
        included.extend(named);
    }
    let Some((role, shown, owners)) = hidden_part(row, content.as_deref()) else { return Ok(None) };
    if Made(&snapshot.spec.private.made).has(file, &metadata)?
        || !is_git_config && rebuildable::is_in_marked_folder(snapshot, path, &metadata)
    {
        return Ok(None);
    }
    let mut is_tracked = false;
    if !is_git_config && let Some(repository) = repository_at(snapshot, path)? {
        let relative = fs::bytes(path.strip_prefix(&repository.worktree).unwrap_or(path));
        let mut tracked = survey::tracked(snapshot, &repository)?;
        if names::row_of(relative).is_none() {
            // A link with a suspect's name leads here.
            repository.for_each_tracked(|path, object| {
                if path == relative {
                    Arc::make_mut(&mut tracked).push((path.into(), object.into()))
                }
            })?;
        }
        // An empty file is what the owner's editor leaves for a moment, with the secret still to come.
        let content = content.as_deref().filter(|content| !content.is_empty());
        let objects = content.zip(tracked.first()).map(|(content, (_, like))| git::blob_names(content, like.len()));
        // `git mv` moves a file before it saves the index, so any path will do.
        if tracked.iter().any(|(_, object)| objects.iter().flatten().any(|own| own == object)) {
            return Ok(None);
        }
        is_tracked = tracked.iter().any(|(path, _)| path == relative);
    }
    let what = if is_tracked {
        format!("{}, with edits that git does not hold", row.reason).into()
    } else {
        row.reason.into()
    };
    let rule = Rule { what, ..Rule::new(Effect::Hide, path, "").role(role) };
    let is_empty = metadata.is_file() && metadata.len() == 0;
    Ok(Some(Secret { rule, shown, owners, is_empty, is_tracked, is_git_config }))
}

/// The secret at a host's path with no link in it, if there is one.
pub(crate) fn secret_at(snapshot: &Snapshot, path: &Path) -> io::Result<Option<Secret>> {
    suspect(snapshot, fs::bytes(path)).map_or(Ok(None), |row| secret_as(snapshot, path, row))
}

fn secret_as(snapshot: &Snapshot, path: &Path, row: &'static Suspect) -> io::Result<Option<Secret>> {
    let file = fs::found(fs::open_direct(path, OFlags::PATH | OFlags::NOFOLLOW).map_err(Into::into))?;
    file.map_or(Ok(None), |file| secret_in(snapshot, &file.into(), path, row))
}

/// The row of a link with a suspect's name, which holds for the file that it leads to.
pub(crate) fn suspect_through(snapshot: &Snapshot, link: &[u8], target: &[u8]) -> Option<&'static Suspect> {
    let is_open =
        names::is_template(target.rsplit(|&byte| byte == b'/').next()?) || snapshot.rules.is_granted_by_name(target);
    suspect(snapshot, link).filter(|_| !is_open)
}

/// Takes note that a suspect has what a command left in it.
pub(crate) fn adopt(snapshot: &Snapshot, file: &File, row: &Suspect) -> io::Result<()> {
    match hidden_part(row, content_of(file)?.as_deref()) {
        Some(_) => Made(&snapshot.spec.private.made).add(file, &file.metadata()?),
        None => Ok(()),
    }
}

fn repository_at(snapshot: &Snapshot, file: &Path) -> io::Result<Option<Repository>> {
    let nearest = Repository::find(&snapshot.spec.host, file.parent().unwrap_or(file))?;
    Ok(nearest.or_else(|| snapshot.repository.clone()))
}

/// The entries of an index that may be secrets: each one's real path, and its object's name.
pub(crate) fn tracked_suspects(snapshot: &Snapshot, repository: &Repository) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let tracked = survey::tracked(snapshot, repository)?;
    let entries = tracked.iter().map(|(path, object)| (repository.worktree.join(fs::from_bytes(path)), object.clone()));
    Ok(entries.filter(|(path, _)| suspect(snapshot, fs::bytes(path)).is_some()).collect())
}

/// Keeps a file readable that has this object's content, which a command has taken out of the index.
pub(crate) fn keep_public(snapshot: &Snapshot, path: &Path, object: &[u8]) -> io::Result<()> {
    let file = File::from(fs::open_direct(path, OFlags::PATH | OFlags::NOFOLLOW)?);
    let is_it = |content: Vec<u8>| {
        !content.is_empty() && git::blob_names(&content, object.len()).iter().any(|name| name == object)
    };
    if content_of(&file)?.is_some_and(is_it) {
        Made(&snapshot.spec.private.made).add(&file, &file.metadata()?)
    } else {
        Ok(())
    }
}

/// Nothing if it is no regular file, is too large, or may not be read.
fn content_of(file: &File) -> io::Result<Option<Vec<u8>>> {
    if file.metadata().is_ok_and(|metadata| !metadata.is_file() || metadata.len() > LARGEST) {
        return Ok(None);
    }
    let mut content = Vec::new();
    let read = File::open(fs::link_to(file)).and_then(|file| file.take(LARGEST).read_to_end(&mut content));
    Ok(fs::found(read)?.map(|_| content))
}

/// How this content is hidden, what a reader gets, and who is expected to read it. Nothing if it holds no secret.
fn hidden_part(row: &Suspect, content: Option<&[u8]>) -> Option<(Role, Vec<u8>, &'static [&'static str])> {
    let has = |text: &[u8], part: &&str| text.windows(part.len()).any(|window| window == part.as_bytes());
    match (&row.part, content) {
        (Part::Tokens(syntax, owners), Some(text)) if syntax.is_git || !text.is_empty() => {
            Some((Role::Tokens, syntax.without_tokens(text)?, owners))
        }
        (Part::AllIf(parts), Some(text @ [_, ..])) if !parts.iter().any(|part| has(text, part)) => None,
        _ => Some((Role::Secret, vec![], &[])),
    }
}
