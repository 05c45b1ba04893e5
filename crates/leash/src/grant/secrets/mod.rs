//! The secrets that no rule can name in advance: those in the workspace, and the tokens in git's configuration.
//!
//! A file is a suspect by its name. It is then hidden, unless git holds its content, a command wrote that content, or
//! it lies in a rebuildable folder. A command can forge none of those: the first two need the content itself.

mod made;
mod names;
mod rebuildable;
mod survey;
mod tokens;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use self::made::Made;
pub(crate) use self::names::Row;
use self::names::{GIT_CONFIG, GIT_LOCK, Part, TOOLCHAIN};
pub(crate) use self::tokens::restore_git_tokens;
use super::{Effect, Need, Role, Rule, Snapshot, Verdict};
use crate::git::{self, Repository};
use crate::{fold, fs};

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

/// Which rows apply to the files in a folder.
#[derive(PartialEq)]
struct Zone {
    has_names: bool,
    is_in_git: bool,
}

/// `.git`, or a bare repository.
fn is_in_git(folder: &[u8]) -> bool {
    folder.split(|&byte| byte == b'/').any(|name| fold::name(name).ends_with(b".git"))
}

impl Snapshot {
    fn zone(&self, folder: &[u8]) -> Zone {
        // A branch may be called anything.
        let is_gits = |rest: &[u8]| rest.split(|&byte| byte == b'/').any(|name| *fold::name(name) == *b".git");
        let is_work = self.in_workspace(folder).is_some_and(|rest| !rebuildable::by_name(rest) && !is_gits(rest));
        Zone { has_names: is_work && self.terms.hides_secrets, is_in_git: is_in_git(folder) }
    }

    /// The row that makes a host's path a suspect. This makes no system call.
    pub(crate) fn suspect(&self, path: &[u8]) -> Option<&'static Row> {
        let saved = path.strip_suffix(b".lock").unwrap_or(path);
        let is_config = saved.ends_with(b"/config") || saved.ends_with(b"/config.worktree");
        let row = if is_config && is_in_git(fs::parent_of(path)) || self.baseline.is_git_config(fs::from_bytes(saved)) {
            if saved == path { &GIT_CONFIG } else { &GIT_LOCK }
        } else if self.terms.may_hold_tokens.iter().any(|file| fs::bytes(file) == path) {
            &TOOLCHAIN
        } else {
            self.in_workspace(path).and_then(names::row_of).filter(|_| self.zone(fs::parent_of(path)).has_names)?
        };
        (!self.rules.is_granted_by_name(path)).then_some(row)
    }

    /// Whether moving a folder could make a suspect of a file in it, or clear one.
    pub(crate) fn move_matters(&self, from: &[u8], to: &[u8]) -> bool {
        let zone = self.zone(from);
        let is_special = |path: &[u8]| {
            names::is_telling(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default())
                || self.markers_above(fs::from_bytes(path)).next().is_some()
        };
        zone != self.zone(to) || zone.has_names && (is_special(from) || is_special(to)) || self.rules.grants_below(to)
    }

    /// Whether a secret that is moved to this path is still hidden there.
    pub(crate) fn stays_hidden(&self, to: &[u8], row: &Row) -> bool {
        self.suspect(to).is_some_and(|there| std::ptr::eq(there, row))
            && self.markers_above(fs::from_bytes(to)).next().is_none()
    }

    /// Looks into a suspect. `file` may be open for its path alone, and `path` is its real name.
    pub(crate) fn secret_in(&self, file: &File, path: &Path, row: &'static Row) -> io::Result<Option<Secret>> {
        let (metadata, is_git_config) = (file.metadata()?, std::ptr::eq(row, &GIT_CONFIG) || row.is_passing());
        // A password manager may serve a file through a FIFO.
        if !metadata.is_file() && !std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type()) {
            return Ok(None);
        }
        let content = content_of(file)?;
        let Some((role, shown, owners)) = hidden_part(row, content.as_deref()) else { return Ok(None) };
        if Made(&self.terms.private.made).has(file, &metadata)?
            || !is_git_config && self.is_in_marked_folder(path, &metadata)
        {
            return Ok(None);
        }
        let mut is_tracked = false;
        if !is_git_config && let Some(repository) = self.repository_at(path)? {
            let relative = fs::bytes(path.strip_prefix(&repository.worktree).unwrap_or(path));
            let mut tracked = self.tracked(&repository)?;
            if names::row_of(relative).is_none() {
                // A link with a suspect's name leads here.
                repository.for_each_tracked(|path, object| {
                    tracked.extend((path == relative).then(|| (path.into(), object.into())))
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
    pub(crate) fn secret_at(&self, path: &Path) -> io::Result<Option<Secret>> {
        self.suspect(fs::bytes(path)).map_or(Ok(None), |row| self.secret_as(path, row))
    }

    fn secret_as(&self, path: &Path, row: &'static Row) -> io::Result<Option<Secret>> {
        let file = fs::found(fs::open_direct(path, OFlags::PATH | OFlags::NOFOLLOW).map_err(Into::into))?;
        file.map_or(Ok(None), |file| self.secret_in(&file.into(), path, row))
    }

    /// The row of a link with a suspect's name, which holds for the file that it leads to.
    pub(crate) fn suspect_through(&self, link: &[u8], target: &[u8]) -> Option<&'static Row> {
        let is_open =
            names::is_template(target.rsplit(|&byte| byte == b'/').next()?) || self.rules.is_granted_by_name(target);
        self.suspect(link).filter(|_| !is_open)
    }

    /// Takes note that a suspect has what a command left in it.
    pub(crate) fn adopt(&self, file: &File, row: &Row) -> io::Result<()> {
        match hidden_part(row, content_of(file)?.as_deref()) {
            Some(_) => Made(&self.terms.private.made).add(file, &file.metadata()?),
            None => Ok(()),
        }
    }

    fn repository_at(&self, file: &Path) -> io::Result<Option<Repository>> {
        let nearest = Repository::find(&self.terms.host, file.parent().unwrap_or(file))?;
        Ok(nearest.or_else(|| self.repository.clone()))
    }

    /// The paths in an index that may be secrets, from the root of the worktree.
    pub(crate) fn tracked_suspects(&self, repository: &Repository) -> io::Result<Vec<PathBuf>> {
        let paths = self.tracked(repository)?.into_iter().map(|(path, _)| fs::from_bytes(&path).to_owned());
        Ok(paths.filter(|path| self.suspect(fs::bytes(&repository.worktree.join(path))).is_some()).collect())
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
fn hidden_part(row: &Row, content: Option<&[u8]>) -> Option<(Role, Vec<u8>, &'static [&'static str])> {
    let has = |text: &[u8], part: &&str| text.windows(part.len()).any(|window| window == part.as_bytes());
    match (&row.part, content) {
        (Part::Tokens(syntax, owners), Some(text)) if syntax.is_git || !text.is_empty() => {
            Some((Role::Tokens, syntax.without_tokens(text)?, owners))
        }
        (Part::AllIf(parts), Some(text @ [_, ..])) if !parts.iter().any(|part| has(text, part)) => None,
        _ => Some((Role::Secret, vec![], &[])),
    }
}
