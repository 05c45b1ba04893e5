//! Reading and saving whole files, beside the core's ways to look at them.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

pub(crate) use crate::core::fs::*;

/// The content of a regular file of at most `limit` bytes, reached through no link.
pub(crate) fn read_direct(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::from(open_direct(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut content = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(limit).read_to_end(&mut content)?;
    Ok(content)
}

/// Replaces a file in one of leash's own folders, so that a reader sees all of it or none.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    create_private_dir(path.parent().unwrap_or(path))?;
    let draft = path.with_extension(format!("{}-{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed)));
    let written = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&draft)
        .and_then(|mut file| file.write_all(content))
        .and_then(|()| std::fs::rename(&draft, path));
    written.inspect_err(|_| _ = std::fs::remove_file(&draft))
}

/// What changes whenever a file or a folder's list of names does. No program can set the change time.
pub(crate) fn stamp(metadata: &Metadata) -> String {
    format!("{}:{}:{}.{}", metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

/// A short name for some bytes, fit for a file name.
pub(crate) fn short_hash(parts: &[&[u8]]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part).update(b"\0");
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

/// A descriptor for the same file, open for its path alone.
pub(crate) fn pin(file: &OwnedFd) -> Result<File, Errno> {
    reopen(file, OFlags::PATH).map(File::from)
}

/// The real name that an absolute path has, or would have once it is created.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    resolve_through(path, &|_| true)
}

/// Like [`resolve`], following only the links whose folders `is_open`.
pub(crate) fn resolve_through(path: &Path, is_open: &dyn Fn(&Path) -> bool) -> PathBuf {
    fn follow(path: &Path, is_open: &dyn Fn(&Path) -> bool, links: &mut u8) -> PathBuf {
        if !open_direct(path, OFlags::PATH).is_err_and(may_hold_links) {
            return lexical(path);
        }
        let (Some(parent), Some(name)) = (path.parent(), path.components().next_back()) else { return lexical(path) };
        let parent = follow(parent, is_open, links);
        let here = lexical(&parent.join(name));
        match std::fs::read_link(&here) {
            Ok(target) if *links > 0 && is_open(&parent) => {
                *links -= 1;
                follow(&parent.join(target), is_open, links)
            }
            _ => here,
        }
    }
    follow(path, is_open, &mut 40)
}

/// The links that following a path takes, each by its real name.
pub(crate) fn links_on(path: &Path) -> Vec<PathBuf> {
    let (mut links, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop() {
        if !open_direct(&path, OFlags::PATH).is_err_and(may_hold_links) {
            continue;
        }
        for spelled in path.ancestors() {
            let (Some(folder), Some(name)) = (spelled.parent(), spelled.file_name()) else { continue };
            let Ok(target) = std::fs::read_link(folder.join(name)) else { continue };
            let link = resolve(folder).join(name);
            if !links.contains(&link) {
                pending.push(link.with_file_name(target));
                links.push(link);
            }
        }
    }
    links
}

/// Whether both are one file.
pub(crate) fn is_same(a: io::Result<Metadata>, b: &Metadata) -> bool {
    a.is_ok_and(|a| (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

pub(crate) fn is_dev_null(file: &OwnedFd) -> bool {
    let null = (FileType::CharacterDevice, rustix::fs::makedev(1, 3));
    rustix::fs::fstat(file).is_ok_and(|stat| (FileType::from_raw_mode(stat.st_mode), stat.st_rdev) == null)
}
