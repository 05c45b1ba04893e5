//! An allowed operation as a step for the journal.

use rustix::fs::{FileType, RenameFlags};
use rustix::io::Errno;

use super::{Spot, Step, Unkept};
use crate::core::mediator::{Change, EarlyError, Location, Operation};
use crate::core::view::View;
use crate::records::Refusal;

/// Nothing if the operation changes no file, or is sure to fail.
pub(crate) fn step_of(view: &View, operation: &Operation) -> Option<Step> {
    let is_free = |file: &Location| file.status.err() == Some(Errno::NOENT);
    let spot = |file: &Location| Spot {
        path: if file.is_unlinked { vec![] } else { view.on_host(&file.path).into_owned() },
        inode: file.status.ok().map(|status| (status.device, status.inode)),
        has_other_names: file.is(FileType::RegularFile)
            && file.status.is_ok_and(|it| it.links + u64::from(file.is_unlinked) > 1),
        is_folder: file.is(FileType::Directory),
    };
    Some(match operation {
        Operation::Open(file, how) if is_free(file) && how.has(libc::O_CREAT) => Step::Create(spot(file)),
        Operation::Open(_, how) if how.has(libc::O_CREAT | libc::O_EXCL) => return None,
        Operation::Open(file, how) if how.writes() && file.is(FileType::RegularFile) => Step::Write(spot(file)),
        Operation::Create(file, _) | Operation::Bind(_, _, Some(file)) if is_free(file) => Step::Create(spot(file)),
        Operation::Remove { file, is_folder } if file.kind().is_ok_and(|kind| kind.is_dir() == *is_folder) => {
            Step::Remove(spot(file))
        }
        Operation::Link { from, to } if is_free(to) => Step::Link(spot(from), spot(to)),
        Operation::Rename(rename) if rename.from.status.is_err() => return None,
        // A name in a closed folder would be noted as free.
        Operation::Rename(rename) if rename.to.status.is_err() && !is_free(&rename.to) => return None,
        Operation::Rename(it) if it.flags.contains(RenameFlags::EXCHANGE) => Step::Swap(spot(&it.from), spot(&it.to)),
        Operation::Rename(it) if it.flags.contains(RenameFlags::NOREPLACE) && it.to.status.is_ok() => return None,
        Operation::Rename(rename) => Step::Move(spot(&rename.from), spot(&rename.to)),
        Operation::Change(file, change) => match (change, file.status.ok()?) {
            (Change::Length(_), _) => Step::Write(spot(file)),
            (Change::Times(_), _) => Step::Times(spot(file)),
            (Change::Mode(mode), status) if status.mode & 0o7777 == *mode => return None,
            // An access list is an attribute that sets the mode too.
            _ => Step::Attributes(spot(file)),
        },
        _ => return None,
    })
}

impl From<Unkept> for EarlyError {
    fn from(Unkept { path, error }: Unkept) -> Self {
        let reason = format!(
            "Leash cannot keep it for undo, so it may not be changed: {error}. `leash-cli prune --older-than 0` makes room."
        );
        let refusal = Refusal { reason, remedy: Some("--no-record".into()) };
        Self::Denied(refusal.of_write(&path).into(), Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}
