//! Keeps git from tripping over hidden files: `git add -A` passes the untracked by, and the tracked look unchanged.
//!
//! Any program can pose as git. It learns nothing by that but which files are hidden.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::Actor;
use crate::fs::{self, parent_of};
use crate::git::{self, Repository};
use crate::grant::Need;
use crate::linux::intercept::decode::OpenHow;
use crate::linux::intercept::operation::{Location, Rename};

/// What git reads in this file's place.
pub(super) fn stand_in(actor: &Actor, file: &Location, how: OpenHow) -> io::Result<Option<OwnedFd>> {
    let is_git = || !how.writes() && !how.creates() && actor.caller.program() == "git";
    match file.name() {
        // That flag tells a look for patterns from one for the content to commit.
        b".gitignore" if how.has(libc::O_NOFOLLOW) && is_git() => ignore_file(actor, file),
        b"index" if file.is(FileType::RegularFile) && is_git() => index(actor, file),
        _ => Ok(None),
    }
}

/// A folder's patterns, and one more for each hidden name in it.
fn ignore_file(actor: &Actor, file: &Location) -> io::Result<Option<OwnedFd>> {
    let (snapshot, folder, mut lines) = (actor.judge.snapshot, parent_of(&file.path), Vec::new());
    let Ok(names) = actor.tree.names_in(folder) else { return Ok(None) };
    let folder = actor.tree.view.on_host(folder);
    let has_rules = snapshot.rules.guards_below(&folder, false);
    for name in names {
        let path = [&folder, &b"/"[..], &name].concat();
        if has_rules && !snapshot.rules.decide(&path, Need::List).is_allowed()
            || actor.drafts.is_secret(fs::from_bytes(&path))?
        {
            lines.extend(git::exclude_line(&name));
        }
    }
    let own = match file.status {
        _ if lines.is_empty() => None,
        Err(Errno::NOENT) => Some(vec![]),
        _ => fs::found(fs::read_direct(fs::from_bytes(&actor.tree.view.on_host(&file.path)), git::MAX_CONFIG))?,
    };
    own.map(|own| fs::sealed(&[own, lines].concat())).transpose()
}

/// The repository whose index this is, and its tracked files that are hidden.
fn edited(actor: &Actor, index: &Location) -> io::Result<Option<(Repository, Vec<PathBuf>)>> {
    let snapshot = actor.judge.snapshot;
    let is_its = |repository: &Repository| index.as_path().parent() == Some(&repository.folder);
    let Some(repository) = snapshot.repository.clone().filter(is_its) else { return Ok(None) };
    let mut edited = Vec::new();
    for path in snapshot.tracked_suspects(&repository)? {
        edited.extend(actor.drafts.is_secret(&repository.worktree.join(&path))?.then_some(path));
    }
    Ok((!edited.is_empty()).then_some((repository, edited)))
}

/// The index, saying of each hidden file what `stat` says now, so that git has no reason to read or replace it.
fn index(actor: &Actor, file: &Location) -> io::Result<Option<OwnedFd>> {
    let Some((repository, edited)) = edited(actor, file)? else { return Ok(None) };
    let saved = file.as_path().symlink_metadata()?.mtime() as u32;
    let edit = |path: &[u8], stat: &mut [u8; 40]| {
        let (fields, path) = (stat.as_chunks_mut::<4>().0, fs::from_bytes(path));
        match edited.iter().any(|known| known == path).then(|| repository.worktree.join(path).symlink_metadata()) {
            Some(Ok(now)) => {
                let times = [now.ctime(), now.ctime_nsec(), now.mtime(), now.mtime_nsec()].map(|part| part as u32);
                let rest = [
                    now.dev() as u32,
                    now.ino() as u32,
                    u32::from_be_bytes(fields[6]),
                    now.uid(),
                    now.gid(),
                    now.len() as u32,
                ];
                fields
                    .iter_mut()
                    .zip(times.into_iter().chain(rest))
                    .for_each(|(field, value)| *field = value.to_be_bytes());
            }
            // Git doubts a file that is as new as the index, and this copy is newer than all.
            _ if u32::from_be_bytes(fields[2]) >= saved => fields[9] = [0; 4],
            _ => {}
        }
    };
    let copy = File::from(fs::sealed(&repository.restamped(fs::read_direct(file.as_path(), git::MAX_INDEX)?, edit)?)?);
    copy.set_modified(SystemTime::now() + Duration::from_secs(2))?;
    Ok(Some(copy.into()))
}

/// Takes that back from an index that is about to be saved, so that the host's git still sees the owner's edits.
pub(super) fn before_save(actor: &Actor, rename: &Rename) -> io::Result<()> {
    let is_save = rename.to.name() == b"index" && rename.from.is(FileType::RegularFile);
    let Some((repository, edited)) = is_save.then(|| edited(actor, &rename.to)).transpose()?.flatten() else {
        return Ok(());
    };
    let doubt = |path: &[u8], stat: &mut [u8; 40]| {
        if edited.iter().any(|known| fs::bytes(known) == path) {
            stat[36..].fill(0);
        }
    };
    let index = repository.restamped(fs::read_direct(rename.from.as_path(), git::MAX_INDEX)?, doubt)?;
    let mut draft = File::from(fs::open_direct(rename.from.as_path(), OFlags::WRONLY | OFlags::NONBLOCK)?);
    let written = draft.metadata()?.modified()?;
    draft.write_all(&index).and_then(|()| draft.set_modified(written))
}
