//! Looks into the files that a call names and that may be secrets.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{AtFlags, FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::context::{CallContext, changed_by};
use super::secrets::{self, Secret, Suspect, rebuildable};
use crate::core::mediator::{Allowed, Change, Deny, EarlyError, Location, Operation, Permit, Rename, Response};
use crate::core::rules::Need;
use crate::fs;
use crate::records::Refusal;
use crate::text::printable;

/// What one call would do with secrets.
pub(crate) struct Findings<'a> {
    context: &'a CallContext<'a>,
    hidden: Vec<Secret>,
    /// The suspects that it would make or change. With no file, it is the one that the call opens.
    written: Vec<(Option<File>, &'static Suspect)>,
    /// A suspect that would lose its name. On 9p it cannot be looked at after that.
    unnamed: Option<(File, Metadata)>,
    /// The suspect's old and new path, where it is moved.
    moved: Option<[Vec<u8>; 2]>,
    /// The names that it would fill, as far as they could be markers.
    filled: Vec<Vec<u8>>,
}

impl<'a> Findings<'a> {
    /// Gives the secrets among its files. It pins each suspect, so that the call reaches what was looked at.
    pub(crate) fn of(
        context: &'a CallContext<'a>,
        operation: &mut Operation,
    ) -> Result<(Vec<Secret>, Self), EarlyError> {
        let filled = changed_by(operation).into_iter().flatten().map(|file| file.path.clone()).collect();
        let mut found = Self { context, hidden: vec![], written: vec![], unnamed: None, moved: None, filled };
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
            Operation::Execute(execution) => _ = found.look(&mut execution.file)?,
            Operation::Change(file, change) => {
                // A file that cannot be read is known by its size and its time.
                let is_closed = |mode: u32| mode & libc::S_IRUSR == 0;
                let matters = matches!(change, Change::Length(_))
                    || matches!(change, Change::Mode(mode) if is_closed(*mode))
                    || file.status.is_ok_and(|status| is_closed(status.mode));
                let row = found.look(file)?.filter(|_| matters);
                found.written.extend(row.and_then(|row| Some((Some(pinned(file)?), row))));
            }
            Operation::Remove { file, .. } => {
                rebuildable::keep_marker(context.snapshot, &context.tree.view.on_host(&file.path));
                found.unnamed = found.look(file)?.and_then(|_| pinned(file)).map(with_metadata).transpose()?;
            }
            Operation::Link { from, to } => {
                found.look(from)?;
                found.written.extend(found.row(to).and_then(|row| Some((Some(pinned(from)?), row))));
            }
            Operation::Rename(Rename { from, to, flags, .. }) => {
                let swaps = flags.contains(RenameFlags::EXCHANGE);
                if let Some(row) = found.look(from)?.filter(|_| !from.is(FileType::Directory)) {
                    found.unnamed = pinned(from).map(with_metadata).transpose()?;
                    found.moved = (!row.is_passing() && !swaps).then(|| [from.path.clone(), to.path.clone()]);
                }
                found.look(to)?;
                found.follow_move(from, to)?;
                swaps.then(|| found.follow_move(to, from)).transpose()?;
            }
            _ => {}
        }
        Ok((std::mem::take(&mut found.hidden), found))
    }

    fn row(&self, file: &Location) -> Option<&'static Suspect> {
        let (snapshot, view) = (self.context.snapshot, self.context.tree.view);
        let path = view.on_host(&file.path);
        let through = || secrets::suspect_through(snapshot, &view.on_host(file.link.as_ref()?), &path);
        secrets::suspect(snapshot, &path)
            .or_else(through)
            .filter(|_| snapshot.rules.decide(&path, Need::Read).is_allowed())
    }

    /// Gives the row, if the file is a suspect.
    fn look(&mut self, file: &mut Location) -> Result<Option<&'static Suspect>, EarlyError> {
        let Some(row) = self.row(file).filter(|_| !file.is_foreign) else { return Ok(None) };
        if file.pinned().is_none() && file.status.is_ok() {
            self.context.request.pin(file);
        }
        match (file.pinned(), file.status) {
            (Some(pin), _) => self.hidden.extend(self.secret_in(&pin.try_clone()?.into(), &file.path, row)?),
            (_, Err(error)) if fs::could_not_look(error) => return Err(error.into()),
            _ => {}
        }
        Ok(Some(row))
    }

    fn secret_in(&self, file: &File, path: &[u8], row: &'static Suspect) -> std::io::Result<Option<Secret>> {
        if self.context.drafts.has(&file.metadata()?) {
            return Ok(None);
        }
        secrets::secret_in(self.context.snapshot, file, &self.context.on_host(path), row)
    }

    /// Finds the secrets that a move would bring into view, and the files that it would make suspects.
    fn follow_move(&mut self, from: &Location, to: &Location) -> Result<(), EarlyError> {
        let CallContext { snapshot, tree, request, .. } = *self.context;
        let matters = from.is(FileType::Directory)
            && secrets::move_matters(snapshot, &tree.view.on_host(&from.path), &tree.view.on_host(&to.path));
        for moved in request.moved(from, to, &|_| matters)? {
            if moved.kind.is_dir() {
                self.filled
                    .extend(rebuildable::MARKERS.iter().map(|name| [&moved.new, &b"/"[..], name.as_bytes()].concat()));
                continue;
            }
            let [old, new] = [&moved.old, &moved.new].map(|path| tree.view.on_host(path));
            let rows = (secrets::suspect(snapshot, &old), secrets::suspect(snapshot, &new));
            if rows.0.is_none() && rows.1.is_none() {
                continue;
            }
            let file = File::from(tree.open_inside(&moved.old, OFlags::PATH | OFlags::NOFOLLOW)?);
            match (rows.0.map_or(Ok(None), |row| self.secret_in(&file, &moved.old, row))?, rows) {
                (Some(_), (Some(row), _)) if secrets::stays_hidden(snapshot, &new, row) => {}
                (Some(secret), _) => self.hidden.push(secret),
                (None, (_, row)) => self.written.extend(row.map(|row| (Some(file), row))),
            }
        }
        Ok(())
    }

    /// Call it once the operation has succeeded.
    pub(crate) fn settle(self, answer: &mut Response) -> Result<(), EarlyError> {
        let CallContext { snapshot, tree, drafts, .. } = *self.context;
        if let Some((_, metadata)) = &self.unnamed {
            if let Some([old, new]) = &self.moved
                && tree.status(new).is_ok_and(|found| found.inode != metadata.ino())
            {
                // The host saved a file there after the look, and that one was moved.
                let [old, new] = [old, new].map(|path| self.context.on_host(path));
                let ((a, new), (b, old)) = (fs::split(&new)?, fs::split(&old)?);
                if rustix::fs::renameat_with(&a, new, &b, old, RenameFlags::NOREPLACE).is_err() {
                    // The host has saved it once more, so this is not its latest.
                    rustix::fs::unlinkat(&a, new, AtFlags::empty())?;
                }
                return Err(Errno::BUSY.into());
            }
            drafts.forget_passing(metadata);
        }
        self.filled.iter().for_each(|path| rebuildable::note_marker(snapshot, &tree.view.on_host(path)));
        for (file, row) in self.written {
            file.or_else(|| fs::pin(answer.opened()?).ok()).into_iter().for_each(|file| drafts.add_suspect(file, row));
        }
        Ok(())
    }
}

fn with_metadata(file: File) -> std::io::Result<(File, Metadata)> {
    file.metadata().map(|metadata| (file, metadata))
}

fn pinned(file: &Location) -> Option<File> {
    fs::pin(file.pinned()?).ok()
}

/// Why an operation that the rules allow is refused for its secrets.
pub(crate) fn refusal(context: &CallContext, allowed: &Allowed<Operation>) -> Option<Deny> {
    let lacks = |file: &Location, need| {
        (context.secret(&file.path).is_some() && !context.allows(&file.path, need))
            .then(|| Deny::File(file.path.clone(), need))
    };
    // A save keeps the tokens where they are.
    let is_save = matches!(allowed.permit(), Permit::Save(_));
    match &**allowed {
        _ if context.secrets.is_empty() => None,
        Operation::Open(_, how) if how.is_for_path => Some(Deny::Fails(Errno::NOSYS)),
        Operation::Open(file, how) => lacks(file, if how.writes() { Need::Write } else { Need::Read }),
        Operation::Execute(execution) => lacks(&execution.file, Need::Read),
        Operation::Remove { file, .. } => {
            lacks(file, Need::Removal).map(|_| Deny::File(file.path.clone(), Need::Entry))
        }
        Operation::Change(file, _) | Operation::Link { from: file, .. } if !is_save => lacks(file, Need::Metadata),
        Operation::Rename(Rename { from, .. }) if is_save => lacks(from, Need::Entry),
        Operation::Rename(Rename { from, to, .. }) => {
            lacks(from, Need::Entry).or(lacks(to, Need::Entry)).or_else(|| {
                let reason = format!("It holds {}, which is hidden.", printable(&context.secrets.first()?.rule.path));
                Some(Refusal::new(reason).of_write(&from.path).into())
            })
        }
        _ => None,
    }
}
