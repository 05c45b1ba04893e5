//! An allowed operation as a step for the journal.

use rustix::fs::{FileType, RenameFlags};
use rustix::io::Errno;

use super::{Inode, Spot, Step};
use crate::core::mediator::{Change, Location, Operation};
use crate::core::view::View;

type Kind = for<'a> fn(Spot<'a>, Spot<'a>) -> Step<'a>;

/// The host's names for what an operation changes.
pub(crate) struct StepPaths {
    kind: Kind,
    ends: [(Vec<u8>, Option<Inode>); 2],
}

impl StepPaths {
    /// Nothing if the operation changes no file, or is sure to fail.
    pub(crate) fn of(view: &View, operation: &Operation) -> Option<Self> {
        let is_free = |file: &Location| file.status.err() == Some(Errno::NOENT);
        let (kind, at, to): (Kind, _, _) = match operation {
            Operation::Open(file, how) if is_free(file) && how.has(libc::O_CREAT) => {
                (|at, _| Step::Create(at), file, None)
            }
            Operation::Open(_, how) if how.has(libc::O_CREAT | libc::O_EXCL) => return None,
            Operation::Open(file, how) if how.writes() && file.is(FileType::RegularFile) => {
                (|at, _| Step::Write(at), file, None)
            }
            Operation::Create(file, _) | Operation::Bind(_, _, Some(file)) if is_free(file) => {
                (|at, _| Step::Create(at), file, None)
            }
            Operation::Remove { file, is_folder } if file.kind().is_ok_and(|kind| kind.is_dir() == *is_folder) => {
                (|at, _| Step::Remove(at), file, None)
            }
            Operation::Link { from, to } if is_free(to) => (|from, to| Step::Link { from, to }, from, Some(to)),
            Operation::Rename(rename) if rename.from.status.is_ok() => {
                match rename.flags.contains(RenameFlags::EXCHANGE) {
                    true => (|from, to| Step::Move { from, to, swaps: true }, &rename.from, Some(&rename.to)),
                    false => (|from, to| Step::Move { from, to, swaps: false }, &rename.from, Some(&rename.to)),
                }
            }
            Operation::Change(file, change) if file.status.is_ok() => match change {
                Change::Length(_) => (|at, _| Step::Write(at), file, None),
                Change::Times(_) => (|at, _| Step::Times(at), file, None),
                // An access list is an attribute that sets the mode too.
                _ => (|at, _| Step::Attributes(at), file, None),
            },
            _ => return None,
        };
        let end = |file: &Location| {
            (view.on_host(&file.path).into_owned(), file.status.ok().map(|status| (status.device, status.inode)))
        };
        Some(Self { kind, ends: [end(at), to.map(end).unwrap_or_default()] })
    }

    pub(crate) fn step(&self) -> Step<'_> {
        let [at, to] = self.ends.each_ref().map(|(path, inode)| Spot { path, inode: *inode });
        (self.kind)(at, to)
    }
}
