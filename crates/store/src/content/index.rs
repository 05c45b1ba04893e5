//! The paths in git's index. Git does not ignore a file that it tracks, whatever the patterns say.

use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::Dir;

use super::file::read_control;

/// Times, device, inode, mode, owner and size, ahead of each entry's object name.
const STAT_BYTES: usize = 40;
const EXTENDED: u16 = 0x4000;
const LENGTH: u16 = 0x0fff;

/// Sorted. The shared parts of a split index are taken whole, which can only count a file too many.
pub(super) fn tracked(git: &OwnedFd) -> io::Result<Vec<Vec<u8>>> {
    let mut paths = Vec::new();
    for entry in Dir::read_from(git)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"index" || name.to_bytes().starts_with(b"sharedindex.") {
            let bytes = read_control(git, name)?;
            // Only the repository's config says whether it uses SHA-1 or SHA-256; the wrong guess does not parse.
            let parsed = parse(&bytes, 20).or_else(|| parse(&bytes, 32));
            paths.extend(parsed.ok_or_else(|| io::Error::other("git's index is damaged or of an unknown version"))?);
        }
    }
    paths.sort();
    Ok(paths)
}

fn parse(bytes: &[u8], hash_bytes: usize) -> Option<Vec<Vec<u8>>> {
    let (&version, rest) = bytes.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (&count, mut rest) = rest.split_first_chunk()?;
    let version = Some(u32::from_be_bytes(version)).filter(|version| (2..=4).contains(version))?;
    let mut paths: Vec<Vec<u8>> = Vec::new();
    for _ in 0..u32::from_be_bytes(count) {
        let (&flags, mut tail) = rest.get(STAT_BYTES + hash_bytes..)?.split_first_chunk()?;
        let flags = u16::from_be_bytes(flags);
        if flags & EXTENDED != 0 {
            tail = tail.get(2..)?;
        }
        // Version 4 gives only how a path differs from the one before it, and has no padding.
        let mut path = Vec::new();
        if version == 4 {
            let previous = paths.last().map_or(&[][..], Vec::as_slice);
            path.extend(&previous[..previous.len().checked_sub(varint(&mut tail)?)?]);
        }
        let name = CStr::from_bytes_until_nul(tail).ok()?.to_bytes();
        path.extend(name);
        if path.len().min(LENGTH.into()) != usize::from(flags & LENGTH) || path.len() > 4096 {
            return None;
        }
        let used = rest.len() - tail.len() + name.len() + 1;
        rest = rest.get(if version == 4 { used } else { used.next_multiple_of(8) }..)?;
        paths.push(path);
    }
    // An extension's name is letters, and without one only the checksum is left.
    (rest.len() == hash_bytes || rest.get(..4)?.iter().all(u8::is_ascii_alphabetic)).then_some(paths)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_mul(128)? | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?;
    }
}
