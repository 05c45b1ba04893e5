//! Looks into the files that a call names and that may be secrets, between the second step and the third.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustix::fs::{FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::caller::Halt;
use super::drafts::Drafts;
use super::operation::{Location, Operation, Rename, Status};
use super::resolve::Tree;
use crate::fs;
use crate::grant::{Need, Secret, Snapshot, Suspect, restore_git_tokens};
use crate::linux::sys::Reply;

/// What one call would do with secrets.
pub(super) struct Findings<'a> {
    snapshot: &'a Snapshot,
    tree: &'a Tree<'a>,
    drafts: &'a Arc<Drafts>,
    hidden: Vec<Secret>,
    /// The suspects that it would make or change. With no file, it is the one that the call opens.
    written: Vec<(Option<File>, &'static Suspect)>,
    /// A suspect that would lose its name.
    unnamed: Option<File>,
    /// The suspect's old and new path, where it is moved.
    moved: Option<[Vec<u8>; 2]>,
    /// The host's names that it would fill.
    filled: Vec<Vec<u8>>,
}

impl<'a> Findings<'a> {
    /// Gives the secrets among its files. It pins each suspect, so that the call reaches what was looked at, even if the host saves another file there.
    pub(super) fn of(
        operation: &mut Operation,
        snapshot: &'a Snapshot,
        tree: &'a Tree<'a>,
        drafts: &'a Arc<Drafts>,
    ) -> Result<(Vec<Secret>, Self), Halt> {
        let filled =
            operation.changed().into_iter().flatten().map(|file| tree.view.on_host(&file.path).into()).collect();
        let mut found =
            Self { snapshot, tree, drafts, hidden: vec![], written: vec![], unnamed: None, moved: None, filled };
        match operation {
            Operation::Open(file, how) => {
                let Some(row) = found.look(file)? else { return Ok((vec![], found)) };
                match file.kind() {
                    Ok(FileType::Symlink) if !how.is_for_path && !how.has(libc::O_CREAT | libc::O_EXCL) => {
                        return Err(Errno::LOOP.into());
                    }
                    // The pinned file is opened through a link in `/proc`.
                    Ok(_) => how.flags &= !libc::O_NOFOLLOW,
                    Err(_) if how.has(libc::O_CREAT) => how.flags |= libc::O_EXCL,
                    Err(_) => {}
                }
                found.written.extend((how.writes() || file.status.is_err()).then_some((None, row)));
            }
            Operation::Execute(execution) => _ = found.look(&mut execution.program.file)?,
            Operation::Change(file, _) => {
                let row = found.look(file)?;
                found.written.extend(row.zip(pinned(file)).map(|(row, file)| (Some(file), row)));
            }
            Operation::Remove { file, .. } => {
                snapshot.keep_marker(&tree.view.on_host(&file.path));
                found.unnamed = found.look(file)?.and_then(|_| pinned(file));
            }
            Operation::Link { from, to } => {
                found.look(from)?;
                found.written.extend(found.row(to).zip(pinned(from)).map(|(row, file)| (Some(file), row)));
            }
            Operation::Rename(rename) => found.rename(rename)?,
            _ => {}
        }
        Ok((std::mem::take(&mut found.hidden), found))
    }

    fn row(&self, file: &Location) -> Option<&'static Suspect> {
        let (snapshot, path) = (self.snapshot, self.tree.view.on_host(&file.path));
        let through = || snapshot.suspect_through(&self.tree.view.on_host(file.link.as_ref()?), &path);
        snapshot.suspect(&path).or_else(through).filter(|_| snapshot.rules.decide(&path, Need::Read).is_allowed())
    }

    /// Gives the row, if the file is a suspect.
    fn look(&mut self, file: &mut Location) -> Result<Option<&'static Suspect>, Halt> {
        let Some(row) = self.row(file).filter(|_| !file.is_foreign) else { return Ok(None) };
        if file.file.is_err() && file.status.is_ok() {
            file.file = self.tree.open_inside(&file.path, OFlags::PATH | OFlags::NOFOLLOW);
            file.status = file.file.as_ref().map_err(|error| *error).and_then(rustix::fs::fstat).map(Status::from);
        }
        match (&file.file, file.status) {
            (Ok(pin), _) => self.hidden.extend(self.secret_in(&pin.try_clone()?.into(), &file.path, row)?),
            (_, Err(error)) if fs::could_not_look(error) => return Err(error.into()),
            _ => {}
        }
        Ok(Some(row))
    }

    fn secret_in(&self, file: &File, path: &[u8], row: &'static Suspect) -> std::io::Result<Option<Secret>> {
        if self.drafts.has(&file.metadata()?) {
            return Ok(None);
        }
        self.snapshot.secret_in(file, fs::from_bytes(&self.tree.view.on_host(path)), row)
    }

    fn rename(&mut self, rename: &mut Rename) -> Result<(), Halt> {
        if let Some(row) = self.look(&mut rename.from)?.filter(|_| !rename.from.is(FileType::Directory)) {
            self.unnamed = pinned(&rename.from);
            let is_plain = !row.is_passing() && !rename.flags.contains(RenameFlags::EXCHANGE);
            self.moved = is_plain.then(|| [rename.from.path.clone(), rename.to.path.clone()]);
        }
        let sources = self.hidden.len();
        self.look(&mut rename.to)?;
        if let Some([old, new]) = &mut rename.git_config
            && self.hidden[sources..].iter().any(|secret| secret.is_git_config)
            && let Some(restored) = restore_git_tokens(old, new)
        {
            (*new, rename.has_tokens) = (restored, true);
            self.hidden.truncate(sources);
            return Ok(());
        }
        for moved in rename.contents.iter().flatten().filter(|moved| !moved.kind.is_dir()) {
            let [old, new] = [&moved.old, &moved.new].map(|path| self.tree.view.on_host(path));
            let rows = (self.snapshot.suspect(&old), self.snapshot.suspect(&new));
            if rows.0.is_none() && rows.1.is_none() {
                continue;
            }
            let file = File::from(self.tree.open_inside(&moved.old, OFlags::PATH | OFlags::NOFOLLOW)?);
            let secret = rows.0.map_or(Ok(None), |row| self.secret_in(&file, &moved.old, row))?;
            match (secret, rows) {
                (Some(_), (Some(row), _)) if self.snapshot.stays_hidden(&new, row) => {}
                (Some(secret), _) => self.hidden.push(secret),
                (None, (_, row)) => self.written.extend(row.map(|row| (Some(file), row))),
            }
        }
        Ok(())
    }

    /// Call it once the operation has succeeded.
    pub(super) fn settle(self, reply: Option<&Reply>) -> Result<(), Halt> {
        if let Some(file) = &self.unnamed {
            let metadata = file.metadata()?;
            if let Some([old, new]) = &self.moved
                && self.tree.status(new).is_ok_and(|found| found.inode != metadata.ino())
            {
                // The host saved a file there after the look, and that one was moved.
                let [old, new] = [old, new].map(|path| self.tree.view.on_host(path));
                let ((a, new), (b, old)) = (fs::split(fs::from_bytes(&new))?, fs::split(fs::from_bytes(&old))?);
                if rustix::fs::renameat_with(&a, new, &b, old, RenameFlags::NOREPLACE).is_err() {
                    // The host has saved it once more, so this is not its latest.
                    rustix::fs::unlinkat(&a, new, rustix::fs::AtFlags::empty())?;
                }
                return Err(Errno::BUSY.into());
            }
            self.drafts.forget_passing(&metadata);
        }
        self.filled.iter().for_each(|path| self.snapshot.note_marker(path));
        for (file, row) in self.written {
            let opened = || match reply {
                Some(Reply::Open { file, .. }) => fs::pin(file).ok(),
                _ => None,
            };
            file.or_else(opened).into_iter().for_each(|file| self.drafts.add_suspect(file, row));
        }
        Ok(())
    }
}

fn pinned(file: &Location) -> Option<File> {
    fs::pin(file.file.as_ref().ok()?).ok()
}
