//! Keeps git from tripping over hidden files: `git add -A` passes the untracked by, and the tracked look unchanged.
//! `git stash -u` passes protected ones by too, since it could not remove them.
//!
//! Any program can pose as git. It learns nothing by that but which files are hidden.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use crate::core::mediator::{Location, OpenHow, Operation, Rename};
use crate::core::procfs;
use crate::core::rules::{Need, Verdict};
use crate::fs::{self, parent_of};
use crate::git::{self, Repository};
use crate::guard::context::CallContext;
use crate::guard::secrets;

/// What git reads in this file's place.
pub(crate) fn stand_in(context: &CallContext, file: &Location, how: OpenHow) -> io::Result<Option<OwnedFd>> {
    let is_git = || !how.creates() && context.caller.program() == "git";
    match file.name() {
        // That flag tells a look for patterns from one for the content to commit.
        b".gitignore" if how.has(libc::O_NOFOLLOW) && is_git() => ignore_file(context, file),
        b"index" if file.is(FileType::RegularFile) && is_git() => index(context, file),
        _ => Ok(None),
    }
}

/// A folder's patterns, and one more for each hidden name in it.
fn ignore_file(context: &CallContext, file: &Location) -> io::Result<Option<OwnedFd>> {
    let (snapshot, folder, mut lines) = (context.snapshot, parent_of(&file.path), Vec::new());
    let Ok(names) = context.tree.names_in(folder) else { return Ok(None) };
    let folder = context.tree.view.on_host(folder);
    let has_rules = snapshot.rules.guards_below(&folder, false);
    // It has `git clean` remove what it has saved.
    let stashes = LazyCell::new(|| {
        let is_stash = |process| runs(process, &["stash"]);
        is_stash(context.caller.call.thread)
            || runs(context.caller.call.thread, &["clean"])
                && procfs::parent(context.caller.process()).is_some_and(is_stash)
    });
    let is_protected = |path: &[u8]| matches!(snapshot.rules.decide(path, Need::Write), Verdict::Guarded(_));
    for name in names {
        let path = [&folder, &b"/"[..], &name].concat();
        if has_rules && snapshot.rules.hides(&path)
            || name != b".git" && is_protected(&path) && *stashes
            || context.drafts.is_secret(fs::from_bytes(&path))?
        {
            lines.extend(git::exclude_line(&name));
        }
    }
    let own = match file.status {
        _ if lines.is_empty() => None,
        Err(Errno::NOENT) => Some(vec![]),
        _ => fs::found(fs::read_direct(fs::from_bytes(&context.tree.view.on_host(&file.path)), git::MAX_CONFIG))?,
    };
    own.map(|own| fs::sealed(&[own, lines].concat())).transpose()
}

/// These replace tracked files, and must see the owner's edits to stop before they have changed anything.
const REPLACING: &[&str] =
    &["am", "checkout", "cherry-pick", "merge", "pull", "read-tree", "rebase", "revert", "switch"];

/// Whether a process's first argument that is no option is one of these.
fn runs(process: i32, subcommands: &[&str]) -> bool {
    let line = procfs::read(process, "cmdline").unwrap_or_default();
    let mut words = line.split('\0').skip(1);
    while let Some(word) = words.next() {
        match word {
            "-c" | "-C" => _ = words.next(),
            _ if !word.starts_with('-') => return subcommands.contains(&word),
            _ => {}
        }
    }
    false
}

/// The repository whose index this is. Git works from the root of its worktree.
fn repository_of(context: &CallContext, index: &Location) -> io::Result<Option<Repository>> {
    let is_its = |repository: &Repository| index.as_path().parent() == Some(&repository.folder);
    if let Some(own) = context.snapshot.repository.as_ref().filter(|own| is_its(own)) {
        return Ok(Some(own.clone()));
    }
    let folder = context.caller.name_of(libc::AT_FDCWD).unwrap_or_default();
    Ok(Repository::find(&context.snapshot.spec.host, fs::from_bytes(&folder))?.filter(is_its))
}

/// The tracked files that are hidden, from the root of the worktree.
fn edited(context: &CallContext, repository: &Repository) -> io::Result<Vec<PathBuf>> {
    let mut edited = Vec::new();
    for (path, _) in secrets::tracked_suspects(context.snapshot, repository)? {
        if context.drafts.is_secret(&path)? {
            edited.extend(path.strip_prefix(&repository.worktree).map(Path::to_owned));
        }
    }
    Ok(edited)
}

/// The index, saying of each hidden file what `stat` says now, so that git has no reason to read or replace it.
fn index(context: &CallContext, file: &Location) -> io::Result<Option<OwnedFd>> {
    let Some(repository) = repository_of(context, file)? else { return Ok(None) };
    let edited = edited(context, &repository)?;
    if edited.is_empty() || runs(context.caller.call.thread, REPLACING) {
        return Ok(None);
    }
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

/// An index that a command is saving, with the suspects that the old one has.
pub(crate) struct IndexSave(Repository, Vec<(PathBuf, Vec<u8>)>);

impl IndexSave {
    /// Takes back what [`index`] has said, so that the host's git still sees the owner's edits.
    pub(crate) fn begin(context: &CallContext, operation: &Operation) -> io::Result<Option<Self>> {
        let Operation::Rename(Rename { from, to, .. }) = operation else { return Ok(None) };
        let is_save = to.name() == b"index" && from.is(FileType::RegularFile);
        let Some(repository) = is_save.then(|| repository_of(context, to)).transpose()?.flatten() else {
            return Ok(None);
        };
        let edited = edited(context, &repository)?;
        if !edited.is_empty() {
            let doubt = |path: &[u8], stat: &mut [u8; 40]| {
                if edited.iter().any(|known| fs::bytes(known) == path) {
                    stat[36..].fill(0);
                }
            };
            let index = repository.restamped(fs::read_direct(from.as_path(), git::MAX_INDEX)?, doubt)?;
            let mut draft = File::from(fs::open_direct(from.as_path(), OFlags::WRONLY | OFlags::NONBLOCK)?);
            let written = draft.metadata()?.modified()?;
            draft.write_all(&index).and_then(|()| draft.set_modified(written))?;
        }
        // `git rm --cached` says that a file should not have been public.
        let suspects = secrets::tracked_suspects(context.snapshot, &repository)?;
        Ok((!suspects.is_empty() && !runs(context.caller.call.thread, &["rm"])).then_some(Self(repository, suspects)))
    }

    /// `git reset` takes entries out, and the `git add` that follows must still find their files.
    pub(crate) fn end(self, context: &CallContext) -> io::Result<()> {
        let now: HashSet<_> = secrets::tracked_suspects(context.snapshot, &self.0)?.into_iter().collect();
        // A file that is gone, or cannot be listed, is hidden as before.
        self.1
            .iter()
            .filter(|entry| !now.contains(entry))
            .for_each(|(path, object)| _ = secrets::keep_public(context.snapshot, path, object));
        Ok(())
    }
}
