//! Changing an editable file. The command's mounts have it read-only, so this goes through the host's.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::core::fs;
use crate::core::mediator::decode::Change;
use crate::core::mediator::operation::{Operation, Rename};

pub(super) fn save(operation: &Operation, text: &[u8]) -> io::Result<()> {
    match operation {
        Operation::Rename(rename) => replace(rename, text),
        Operation::Change(file, Change::Mode(mode)) => {
            let file = fs::open_direct(file.as_path(), OFlags::RDONLY | OFlags::NONBLOCK)?;
            Ok(rustix::fs::fchmod(file, Mode::from_raw_mode(*mode))?)
        }
        _ => Err(Errno::NOSYS.into()),
    }
}

/// The text goes into a new file, since the command may still have its own draft open.
fn replace(Rename { from, to, .. }: &Rename, text: &[u8]) -> io::Result<()> {
    let (folder, name) = fs::split(to.as_path())?;
    if std::fs::read(to.as_path()).unwrap_or_default() != text {
        let draft = format!("{}.{:x}", name.display(), RandomState::new().hash_one(0));
        let mut file = fs::create_new(&folder, &draft, to.status.or(from.status)?.mode & 0o664)?;
        let saved = file.write_all(text).and_then(|()| Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?));
        saved.inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty()))?;
    }
    Ok(rustix::fs::unlinkat(&folder, from.name(), AtFlags::empty())?)
}
