//! Keeps the commands of one repository from racing each other.

use std::os::fd::OwnedFd;

use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, retry_on_intr};

use super::decode::Call;

/// A lock on a file, for as long as one call takes.
pub(super) struct RepoLock<'a>(&'a OwnedFd);

impl<'a> RepoLock<'a> {
    pub(super) fn take(lock: &'a OwnedFd, kind: FlockOperation) -> Result<Self, Errno> {
        retry_on_intr(|| flock(lock, kind)).map(|()| Self(lock))
    }

    /// Without this, one command could move a folder to a guarded name just after another was allowed to create a file
    /// in it. So a call that moves has the tree to itself.
    pub(super) fn for_call(lock: &'a OwnedFd, call: &Call) -> Result<Option<Self>, Errno> {
        let kind = match call {
            Call::Rename(..) | Call::Link(..) => FlockOperation::LockExclusive,
            Call::Bind(_, address) if address.unix().is_some() => FlockOperation::LockExclusive,
            Call::Open(_, how) if how.writes() || how.creates() => FlockOperation::LockShared,
            Call::Create(..) | Call::Remove { .. } => FlockOperation::LockShared,
            _ => return Ok(None),
        };
        Self::take(lock, kind).map(Some)
    }
}

impl Drop for RepoLock<'_> {
    fn drop(&mut self) {
        _ = flock(self.0, FlockOperation::Unlock);
    }
}
