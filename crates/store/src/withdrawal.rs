//! Marks which say that the verdict in the database is not the latest.
//!
//! A mark is an empty file beside the database. When that folder takes none, it goes to one of the machine's temporary
//! folders, so that the gate stays shut after the database has become writable again.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::Error;
use crate::database::scope;

/// The one that outlasts a reboot comes first. `$TMPDIR` would not do: the gate may be asked with another.
const ELSEWHERE: [&str; 3] = ["/var/tmp", "/tmp", "/dev/shm"];

pub(crate) struct UnverifiedMark<'a> {
    database: &'a Path,
    scope: String,
}

impl<'a> UnverifiedMark<'a> {
    pub(crate) fn of(database: &'a Path, workspace: &Path) -> Self {
        Self { database, scope: scope(workspace) }
    }

    fn beside(&self) -> PathBuf {
        self.database.with_added_extension(format!("unverified-{}", self.scope))
    }

    fn elsewhere(&self) -> [PathBuf; 3] {
        let database = self.database.canonicalize().unwrap_or_else(|_| self.database.to_owned());
        let name = format!("leash-unverified-{}-{}", scope(&database), self.scope);
        ELSEWHERE.map(|folder| Path::new(folder).join(&name))
    }

    /// Anyone can make a file in a temporary folder, so only those of the database's owner and of root count.
    fn is_own(&self, mark: &Path) -> bool {
        let owner = self.database.metadata().map_or(0, |database| database.uid());
        mark.symlink_metadata().is_ok_and(|mark| [owner, 0].contains(&mark.uid()))
    }

    pub(crate) fn mark(&self) -> Result<(), Error> {
        let create = |mark: &Path| OpenOptions::new().write(true).create_new(true).mode(0o600).open(mark);
        match create(&self.beside()) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                let is_made = |mark: &PathBuf| create(mark).is_ok() || self.is_own(mark);
                // With no database, there is no verdict to withdraw.
                let is_done = matches!(self.database.try_exists(), Ok(false)) || self.elsewhere().iter().any(is_made);
                if is_done { Ok(()) } else { Err(Error::io(self.beside(), cause)) }
            }
            _ => Ok(()),
        }
    }

    /// A mark that cannot be removed keeps the gate shut, which is the safe side.
    pub(crate) fn clear(&self) {
        self.elsewhere().into_iter().chain([self.beside()]).for_each(|mark| _ = std::fs::remove_file(mark));
    }

    /// Whether there is a mark, or a verification could have begun without leaving one.
    pub(crate) fn is_possible(&self) -> bool {
        !matches!(self.beside().try_exists(), Ok(false))
            || self.elsewhere().iter().any(|mark| self.is_own(mark))
            || !takes_new_files(self.beside().with_file_name("."))
    }
}

fn takes_new_files(folder: PathBuf) -> bool {
    // A file system with no fixed number of inodes reports none at all.
    rustix::fs::access(&folder, Access::WRITE_OK).is_ok()
        && rustix::fs::statvfs(&folder).is_ok_and(|system| system.f_files == 0 || system.f_favail > 0)
}
