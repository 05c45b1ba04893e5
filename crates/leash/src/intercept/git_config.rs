//! The changes to a repository's protected configuration that the supervisor makes on git's behalf.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use rustix::fs::{AtFlags, Mode, OFlags};

use super::Interceptor;
use super::moves::split;
use super::resolve::Place;
use crate::grant::{Need, Role, Verdict};
use crate::{git, paths};

impl Interceptor {
    fn is_git_config(&self, place: &Place) -> bool {
        matches!(self.decide(place, Need::Write), Verdict::Guarded(rule) if rule.role == Role::GitConfig && paths::bytes(&rule.path) == place.path)
    }

    /// `git init` flips this file's executable bit and back, to learn whether the file system keeps modes. If that
    /// failed, it would switch `core.filemode` off.
    pub(super) fn toggle_git_config(&self, config: &Place, mode: u32) -> Option<()> {
        self.is_git_config(config).then_some(())?;
        let file = paths::open_direct(paths::from_bytes(&config.path), OFlags::RDONLY | OFlags::NONBLOCK).ok()?;
        let changed = (rustix::fs::fstat(&file).ok()?.st_mode ^ mode) & 0o7777;
        (changed & !libc::S_IXUSR == 0).then(|| rustix::fs::fchmod(file, Mode::from_raw_mode(mode)).ok())?
    }

    /// Git saves its configuration by renaming `config.lock` over it. If only harmless keys differ, the supervisor saves
    /// its own copy of the new text instead, so that nothing can change it after the comparison.
    pub(super) fn rewrite_git_config(&self, lock: &Place, config: &Place) -> Option<()> {
        if lock.path.strip_suffix(b".lock") != Some(&config.path)
            || !self.is_git_config(config)
            || !self.decide(lock, Need::Entry).is_allowed()
        {
            return None;
        }
        let (lock, config) = (paths::from_bytes(&lock.path), paths::from_bytes(&config.path));
        let (old, new) =
            (paths::read_direct(config, git::MAX_CONFIG).ok()?, paths::read_direct(lock, git::MAX_CONFIG).ok()?);
        git::is_harmless_change(&old, &new).then_some(())?;
        let (folder, name) = split(config).ok()?;
        if old != new {
            let mode = Mode::from_raw_mode(rustix::fs::statat(&folder, name, AtFlags::empty()).ok()?.st_mode);
            let draft = PathBuf::from(format!(
                "config.{:x}",
                std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0)
            ));
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(&folder, &draft, flags, mode).ok()?);
            let saved = file.write_all(&new).and_then(|()| Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?));
            saved.inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty())).ok()?;
        }
        rustix::fs::unlinkat(&folder, lock.file_name()?, AtFlags::empty()).ok()
    }
}
