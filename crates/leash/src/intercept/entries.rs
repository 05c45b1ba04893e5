//! Creating and removing names.

use envelope_types::{Denial, DenialKind};
use rustix::fs::{Access, Dir, FileType, OFlags};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::{Lookup, Place, kind};
use super::table::At;
use super::{Answer, Halt, Interceptor};
use crate::grant::{Need, below};
use crate::sys::Reply;

impl Interceptor {
    /// The name itself, which is never followed.
    pub(super) fn entry(&self, caller: &Caller, at: At) -> Result<Place, Halt> {
        self.locate(caller, at, Lookup::ENTRY)?.ok_or(Halt::Fail(libc::EFAULT))
    }

    /// Whether this user could change the names in the place's folder.
    pub(super) fn may_change_folder(&self, place: &Place) -> Result<(), Halt> {
        let folder = Place { is_folder: true, ..place.parent() };
        let folder_stat = self.stat(&folder)?;
        // The kernel's own file systems take no new names, even from root.
        if below(b"/proc", &folder.path).is_some() {
            return Err(Halt::Fail(self.stat(place).map_or(libc::ENOENT, |_| libc::EPERM)));
        } else if below(b"/sys", &folder.path).is_some() && below(b"/sys/fs", &folder.path).is_none() {
            return Err(Halt::Fail(libc::EPERM));
        }
        self.permits(&folder, Access::WRITE_OK | Access::EXEC_OK)?;
        let is_sticky = folder_stat.st_mode & libc::S_ISVTX != 0;
        if is_sticky && !self.owns(&folder_stat) && self.stat(place).is_ok_and(|stat| !self.owns(&stat)) {
            Err(Halt::Fail(libc::EPERM))
        } else {
            Ok(())
        }
    }

    /// Judges a name that must not exist yet.
    pub(super) fn create(&self, caller: &Caller, place: &Place) -> Result<(), Halt> {
        self.require(caller, place, Need::Entry, || match self.stat(&Place::new(place.path.clone())) {
            Ok(_) => Err(Halt::Fail(libc::EEXIST)),
            Err(Errno::NOENT) => self.may_change_folder(place),
            Err(error) => Err(error.into()),
        })
    }

    pub(super) fn make(&self, caller: &Caller, at: At) -> Answer {
        self.create(caller, &self.entry(caller, at)?).map(|()| Reply::Continue)
    }

    pub(super) fn make_node(&self, caller: &Caller, at: At, mode: u32) -> Answer {
        if !matches!(FileType::from_raw_mode(mode), FileType::CharacterDevice | FileType::BlockDevice) {
            return self.make(caller, at);
        }
        if self.context.kernel.privileged {
            self.record(
                caller,
                Denial::new(DenialKind::Syscall, "mknod", "A device file would open the disk behind every rule."),
            );
        }
        Err(Halt::Fail(libc::EPERM))
    }

    pub(super) fn make_symlink(&self, caller: &Caller, at: At) -> Answer {
        let place = self.entry(caller, at)?;
        self.create(caller, &place)?;
        if self.stat(&place).is_err() {
            self.require_no_detour(caller, &place)?;
        }
        Ok(Reply::Continue)
    }

    pub(super) fn remove(&self, caller: &Caller, at: At, is_folder: bool) -> Answer {
        let place = self.entry(caller, at)?;
        if self.decide(&place, Need::Removal).is_allowed() {
            return Ok(Reply::Continue);
        }
        self.require(caller, &place, Need::Entry, || {
            let found_folder = kind(&self.stat(&place)?).is_dir();
            self.may_change_folder(&place)?;
            match (is_folder, found_folder) {
                (false, true) => Err(Halt::Fail(libc::EISDIR)),
                (true, false) => Err(Halt::Fail(libc::ENOTDIR)),
                (true, true) if self.names_in(&place).is_ok_and(|mut names| names.next().is_some()) => {
                    Err(Halt::Fail(libc::ENOTEMPTY))
                }
                _ => Ok(()),
            }
        })?;
        Ok(Reply::Continue)
    }

    pub(super) fn names_in(&self, folder: &Place) -> Result<impl Iterator<Item = Vec<u8>> + use<>, Errno> {
        let entries = Dir::new(self.reach(&folder.path, OFlags::RDONLY | OFlags::DIRECTORY)?)?.map_while(Result::ok);
        Ok(entries.map(|entry| entry.file_name().to_bytes().to_vec()).filter(|name| !matches!(&name[..], b"." | b"..")))
    }
}
