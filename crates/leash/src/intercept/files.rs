//! Opening files, and changing their length, mode, owner, times and attributes.

use std::os::fd::OwnedFd;

use envelope_types::DenialKind;
use rustix::fs::{Access, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::{Lookup, Place, kind};
use super::table::{At, Change};
use super::{Answer, Halt, Interceptor};
use crate::grant::{Need, Role, Verdict};
use crate::paths;
use crate::sys::Reply;

pub(super) fn give(content: &[u8], flags: i32) -> Answer {
    Ok(Reply::Open { file: paths::sealed(content)?, close_on_exec: flags & libc::O_CLOEXEC != 0 })
}

impl Interceptor {
    pub(super) fn open_how(&self, caller: &Caller) -> Answer {
        if caller.arguments[3] < 24 {
            return Err(Halt::Fail(libc::EINVAL));
        }
        let how = caller.words(caller.arguments[2], 3)?;
        self.open(caller, At { descriptor: Some(0), path: Some(1) }, how[0] as i32, how[2])
    }

    pub(super) fn open(&self, caller: &Caller, at: At, flags: i32, resolve: u64) -> Answer {
        let has = |bits: i32| flags & bits == bits;
        if has(libc::O_PATH) {
            return Ok(Reply::Continue);
        }
        let follow = !has(libc::O_NOFOLLOW) && !has(libc::O_CREAT | libc::O_EXCL);
        let lookup = Lookup { follow, empty: false, in_root: resolve & libc::RESOLVE_IN_ROOT != 0 };
        let Some(mut place) = self.locate(caller, at, lookup)? else { return Ok(Reply::Continue) };
        place.is_folder |= has(libc::O_DIRECTORY);
        let writes = flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0;
        let need = if writes { Need::Write } else { Need::Read };

        let is_allowed = |need| self.decide(&place, need).is_allowed();
        if is_allowed(need) && (!has(libc::O_CREAT) || is_allowed(Need::Entry)) {
            return self.open_allowed(caller, &place, flags, need);
        }
        if place.through_link && resolve & libc::RESOLVE_NO_SYMLINKS != 0 {
            return Err(Halt::Fail(libc::ELOOP));
        }
        if resolve & libc::RESOLVE_BENEATH != 0
            && crate::grant::below(&caller.name_of(caller.arguments[0] as i32)?, &place.path).is_none()
        {
            return Err(Halt::Fail(libc::EXDEV));
        }
        let stat = match self.stat(&place) {
            Err(Errno::NOENT) if has(libc::O_CREAT) && !place.is_folder => {
                return self.create(caller, &place).map(|()| Reply::Continue);
            }
            stat => stat?,
        };
        let is_unnamed = has(libc::O_TMPFILE);
        let need = match kind(&stat) {
            _ if has(libc::O_CREAT | libc::O_EXCL) => return Err(Halt::Fail(libc::EEXIST)),
            FileType::Symlink => return Err(Halt::Fail(libc::ELOOP)),
            FileType::Socket => return Err(Halt::Fail(libc::ENXIO)),
            FileType::Directory if !is_unnamed && (writes || has(libc::O_CREAT)) => {
                return Err(Halt::Fail(libc::EISDIR));
            }
            FileType::Directory if !is_unnamed => Need::List,
            _ => need,
        };
        let verdict = self.decide(&place, need);
        if verdict.is_allowed() {
            return self.open_allowed(caller, &place, flags, need);
        }
        if let Some(entry) = self.own_entry(&place, flags).filter(|_| writes) {
            return entry;
        }
        let reads = flags & libc::O_ACCMODE != libc::O_WRONLY && !is_unnamed;
        self.permits(
            &place,
            [(reads, Access::READ_OK), (writes, Access::WRITE_OK)]
                .into_iter()
                .filter(|pair| pair.0)
                .map(|pair| pair.1)
                .collect(),
        )?;
        let halt = self.refuse(caller, &place, need, verdict);
        // Loaders of these files crash on an error.
        if writes || !matches!(verdict, Verdict::Guarded(rule) if rule.role == Role::Dotenv) {
            return Err(halt);
        }
        self.cover_of(&place)
            .map_or_else(|| give(b"", flags), |file| Ok(Reply::Open { file, close_on_exec: has(libc::O_CLOEXEC) }))
    }

    /// The empty file that is mounted over a hidden one. `cp` checks that it has opened the file that it saw.
    fn cover_of(&self, place: &Place) -> Option<OwnedFd> {
        let (flags, mode) = (OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        let file = self
            .look_inside(&place.path, |root, path| {
                rustix::fs::openat2(root, path, flags, mode, ResolveFlags::NO_SYMLINKS)
            })
            .ok()?;
        let (found, cover) = (
            rustix::fs::fstat(&file).ok()?,
            rustix::fs::stat(self.context.snapshot.terms.private.given.join("file")).ok()?,
        );
        ((found.st_dev, found.st_ino) == (cover.st_dev, cover.st_ino)).then_some(file)
    }

    fn open_allowed(&self, caller: &Caller, place: &Place, flags: i32, need: Need) -> Answer {
        if place.path.starts_with(b"/dev/pts/") {
            self.require_own_terminal(caller, place, need)?;
        } else if need == Need::Read && place.path == self.context.connections.hosts_path() {
            return self.context.connections.hosts_file().map_or(Ok(Reply::Continue), |hosts| give(&hosts, flags));
        } else if flags & libc::O_CREAT != 0 {
            self.note_host_tmp_folder(caller, place);
        } else if !place.is_folder {
            self.note_host_tmp(caller, place, DenialKind::Open, need);
        }
        Ok(Reply::Continue)
    }

    pub(super) fn change(&self, caller: &Caller, at: At, flags: i32, change: Change) -> Answer {
        let Some(place) = self.locate(caller, at, Lookup::from_at_flags(flags))? else { return Ok(Reply::Continue) };
        if place.path.starts_with(b"/dev/pts/") {
            return self.require_own_terminal(caller, &place, Need::Metadata).map(|()| Reply::Continue);
        }
        if let Change::Mode(mode) = change
            && self.toggle_git_config(&place, caller.arguments[mode] as u32).is_some()
        {
            return Ok(Reply::Return(0));
        }
        self.require(caller, &place, if change == Change::Length { Need::Write } else { Need::Metadata }, || {
            let stat = self.stat(&place)?;
            match change {
                Change::Length if kind(&stat).is_dir() => Err(Errno::ISDIR),
                Change::Mode(_) | Change::Identity | Change::Attribute if self.owns(&stat) => Ok(()),
                Change::Mode(_) | Change::Identity => Err(Errno::PERM),
                Change::Length | Change::Attribute => self.permits(&place, Access::WRITE_OK),
            }
            .map_err(Halt::from)
        })?;
        Ok(Reply::Continue)
    }

    pub(super) fn owns(&self, stat: &Stat) -> bool {
        self.context.kernel.privileged || stat.st_uid == rustix::process::geteuid().as_raw()
    }
}
