//! Renames and hard links, which could bring a hidden file into view or put another in a protected one's place.

use std::os::fd::OwnedFd;
use std::path::Path;

use envelope_types::{Access, DenialKind};
use rustix::fs::{AtFlags, FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::caller::Caller;
use super::refuse::denial;
use super::resolve::{Lookup, Place, kind};
use super::table::At;
use super::{Answer, Halt, Interceptor};
use crate::grant::{Effect, Need, Refusal, Verdict};
use crate::paths;
use crate::sys::Reply;
use crate::text::printable;

impl Interceptor {
    pub(super) fn rename(&self, caller: &Caller, from: At, to: At, flags: u32) -> Answer {
        let (from, to, flags) =
            (self.entry(caller, from)?, self.entry(caller, to)?, RenameFlags::from_bits_retain(flags));
        let swaps = flags.contains(RenameFlags::EXCHANGE);
        if self.context.view.leads_to_mount(&from.path) || (swaps && self.context.view.leads_to_mount(&to.path)) {
            return Err(Halt::Fail(libc::EBUSY));
        }
        if flags.is_empty() && self.rewrite_git_config(&from, &to).is_some() {
            return Ok(Reply::Return(0));
        }
        let ordinary = || {
            let (source, folder) = (self.stat(&from)?, self.stat(&to.parent())?);
            match self.stat(&to) {
                _ if source.st_dev != folder.st_dev => return Err(Halt::Fail(libc::EXDEV)),
                Ok(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Halt::Fail(libc::EEXIST)),
                Ok(old) if !swaps && kind(&old).is_dir() != kind(&source).is_dir() => {
                    return Err(Halt::Fail(if kind(&old).is_dir() { libc::EISDIR } else { libc::ENOTDIR }));
                }
                Err(error) if swaps => return Err(error.into()),
                _ => {}
            }
            self.may_change_folder(&from).and_then(|()| self.may_change_folder(&to))
        };
        self.require(caller, &from, Need::Entry, ordinary)?;
        self.require(caller, &to, Need::Entry, ordinary)?;
        for (from, to) in [(&from, &to), (&to, &from)].into_iter().take(if swaps { 2 } else { 1 }) {
            self.require_movable(caller, from, to)?;
        }
        let known = RenameFlags::EXCHANGE | RenameFlags::NOREPLACE;
        self.across_trees(&from, &to, known.contains(flags), |(a, old), (b, new)| {
            rustix::fs::renameat_with(a, old, b, new, flags)
        })
    }

    pub(super) fn link(&self, caller: &Caller, from: At, to: At, flags: i32) -> Answer {
        let lookup = Lookup { follow: flags & libc::AT_SYMLINK_FOLLOW != 0, ..Lookup::from_at_flags(flags) };
        let (from, to) = (self.locate(caller, from, lookup)?, self.entry(caller, to)?);
        let Some(from) = from else { return Err(Halt::Fail(libc::EXDEV)) };
        // A second name would be a second way to change the file.
        self.require(caller, &from, Need::Metadata, || {
            let source = self.stat(&from)?;
            match self.stat(&to) {
                Ok(_) => Err(Halt::Fail(libc::EEXIST)),
                _ if source.st_dev != self.stat(&to.parent())?.st_dev => Err(Halt::Fail(libc::EXDEV)),
                _ if kind(&source).is_dir()
                    || !(self.owns(&source) || self.permits(&from, rustix::fs::Access::WRITE_OK).is_ok()) =>
                {
                    Err(Halt::Fail(libc::EPERM))
                }
                // A local clone tries to link each object, and copies it when that fails.
                _ if self.decide(&from, Need::Read).is_allowed()
                    && is_git_object(&from)
                    && caller.program() == "git" =>
                {
                    self.context.records.add_quiet(printable(paths::from_bytes(&from.path)));
                    Err(Halt::Fail(libc::EXDEV))
                }
                _ => Ok(()),
            }
        })?;
        self.create(caller, &to)?;
        let source = self.stat(&from);
        if source.is_ok_and(|stat| kind(&stat) == FileType::Symlink) {
            self.require_no_detour(caller, &to)?;
        }
        self.across_trees(&from, &to, source.is_ok(), |(a, old), (b, new)| {
            rustix::fs::linkat(a, old, b, new, AtFlags::empty())
        })
    }

    /// Between two writable trees the kernel would say `EXDEV`, because each is a mount or has rights of its own, and
    /// Landlock's first ABI says it between any two folders. So the supervisor makes the call, on its own copy of the names.
    fn across_trees(
        &self,
        from: &Place,
        to: &Place,
        may: bool,
        call: impl FnOnce((OwnedFd, &Path), (OwnedFd, &Path)) -> Result<(), Errno>,
    ) -> Answer {
        let view = &self.context.view;
        let (old, new) = (view.on_host(&from.path), view.on_host(&to.path));
        let is_on_host = |place: &Place| view.covering(&place.path).is_none_or(|cover| cover == "/tmp");
        let is_apart = view.tree_of(&old) != view.tree_of(&new)
            || (self.context.kernel.abi < 2 && from.parent().path != to.parent().path);
        // What a trailing `/` or `.` means is left to the kernel.
        if from.is_folder || to.is_folder || !(may && is_apart && is_on_host(from) && is_on_host(to)) {
            return Ok(Reply::Continue);
        }
        call(split(paths::from_bytes(&old))?, split(paths::from_bytes(&new))?)?;
        Ok(Reply::Return(0))
    }

    fn guards_below(&self, place: &Place, anchored: bool) -> bool {
        self.context.snapshot.rules.guards_below(&self.context.view.on_host(&place.path), anchored)
    }

    /// A link where a folder on the way to a guarded path belongs would lead the host to some other file.
    pub(super) fn require_no_detour(&self, caller: &Caller, link: &Place) -> Result<(), Halt> {
        if self.guards_below(link, true) {
            Err(self.refuse_move(
                caller,
                link,
                "A link here would stand in for a folder that holds hidden or protected files.".into(),
            ))
        } else {
            Ok(())
        }
    }

    /// Looks through what a rename would take along, as far as any rule could be about it.
    fn require_movable(&self, caller: &Caller, from: &Place, to: &Place) -> Result<(), Halt> {
        let mut pending = vec![(Place::new(from.path.clone()), Place::new(to.path.clone()))];
        while let Some((old, new)) = pending.pop() {
            let guard = |place| match self.decide(place, Need::Write) {
                Verdict::Guarded(rule) => Some(rule.effect),
                _ => None,
            };
            match (guard(&old), guard(&new)) {
                (None, None) => {}
                // A pattern hides it under either name.
                (Some(Effect::Hide), Some(Effect::Hide)) => continue,
                (Some(_), _) => {
                    return Err(self.refuse_move(
                        caller,
                        from,
                        format!("It holds {}, which is hidden or protected.", printable(paths::from_bytes(&old.path))),
                    ));
                }
                (None, _) => {
                    return Err(self.refuse_move(
                        caller,
                        to,
                        format!(
                            "It would replace {}, which is hidden or protected.",
                            printable(paths::from_bytes(&new.path))
                        ),
                    ));
                }
            }
            if self.guards_below(&old, false) || self.guards_below(&new, false) {
                match kind(&self.stat(&old)?) {
                    FileType::Symlink => self.require_no_detour(caller, &new)?,
                    FileType::Directory => {
                        pending.extend(self.names_in(&old)?.map(|name| (old.join(&name), new.join(&name))))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn refuse_move(&self, caller: &Caller, place: &Place, reason: String) -> Halt {
        self.record(
            caller,
            denial(DenialKind::Open, &place.path, Refusal { reason, remedy: None }).with_access(Access::Write),
        );
        Halt::Fail(libc::EACCES)
    }
}

fn is_git_object(place: &Place) -> bool {
    paths::from_bytes(&place.path).iter().any(|name| name == "objects")
}

/// A host path's folder, opened through no link, and its last component.
pub(super) fn split(path: &Path) -> Result<(OwnedFd, &Path), Errno> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    Ok((paths::open_direct(folder, OFlags::PATH | OFlags::DIRECTORY)?, Path::new(name)))
}
