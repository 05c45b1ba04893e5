//! Tells a look at the file system that found nothing from one that could not be made.
//!
//! The rules come from some hundred looks, most of which find nothing. One that failed for want of a descriptor would
//! pass for such a look, and leave a file without its guard.

use std::cell::Cell;
use std::io;

use rustix::io::Errno;

use crate::Error;
use crate::error::During;

thread_local!(static MET: Cell<Option<Errno>> = const { Cell::new(None) });

/// Takes note of an error that says nothing about the file itself.
pub(crate) fn note(error: &Errno) {
    if matches!(*error, Errno::MFILE | Errno::NFILE | Errno::NOMEM) {
        MET.set(Some(*error));
    }
}

pub(crate) fn note_io(error: &io::Error) {
    Errno::from_io_error(error).iter().for_each(note);
}

/// Whether the work that [`without`] is running has met one so far.
pub(crate) fn is_met() -> bool {
    MET.get().is_some()
}

/// The result of `work`, unless one of its looks could not be made.
pub(crate) fn without<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    MET.set(None);
    let result = work();
    MET.take().map_or(Ok(result), Err).during("look for the files to hide and protect")
}
