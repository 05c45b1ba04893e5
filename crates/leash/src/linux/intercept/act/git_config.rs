//! Git saves its configuration by renaming `config.lock` over it. The supervisor saves its own copy of the new text
//! instead, so that nothing can change it after it was judged.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::fs::split;
use crate::linux::intercept::operation::Rename;

pub(super) fn save(Rename { from, to, git_config, .. }: &Rename, new: &[u8]) -> io::Result<()> {
    let (folder, name) = split(to.as_path())?;
    if git_config.as_ref().is_some_and(|[old, _]| old != new) {
        let draft = format!("config.{:x}", RandomState::new().hash_one(0));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(to.status.or(from.status)?.mode & 0o664);
        let mut file = File::from(rustix::fs::openat(&folder, &draft, flags, mode)?);
        let saved = file.write_all(new).and_then(|()| Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?));
        saved.inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty()))?;
    }
    Ok(rustix::fs::unlinkat(&folder, from.name(), AtFlags::empty())?)
}
