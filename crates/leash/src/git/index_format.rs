//! Parses git's index, in formats 2, 3 and 4.

use std::ffi::CStr;

/// Times, device, inode, mode, owner and size, ahead of each entry's object name.
const STAT_SIZE: usize = 40;
const MODE_AT: usize = 24;
const EXTENDED: u16 = 0x4000;
const LENGTH: u16 = 0x0fff;
const PATH_MAX: usize = 4096;

/// One tracked file.
pub(crate) struct Entry<'a> {
    /// Relative to the worktree. Empty where a split index replaces an entry of its shared part.
    pub(crate) path: &'a [u8],
    /// The name of its content.
    pub(crate) object: &'a [u8],
    /// Its kind and permissions.
    pub(crate) mode: u32,
    /// Its stage and marks, such as that it is only meant to be added.
    pub(crate) flags: u32,
    /// Where the four bytes of its size are in the index.
    pub(crate) size_at: usize,
    /// Where it begins in the index, unless its path depends on the entry before it.
    pub(crate) start: Option<usize>,
}

/// Calls `visit` with each entry, and returns the extensions and checksum that follow them.
/// `None` if the index is damaged, after the entries ahead of the damage have been visited.
pub(crate) fn walk_entries(index: &[u8], hash_size: usize, mut visit: impl FnMut(Entry)) -> Option<&[u8]> {
    let (&version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (&count, mut rest) = rest.split_first_chunk()?;
    let version = Some(u32::from_be_bytes(version)).filter(|version| (2..=4).contains(version))?;
    let mut path = Vec::new();
    for _ in 0..u32::from_be_bytes(count) {
        let (object, tail) = rest.get(STAT_SIZE..)?.split_at_checked(hash_size)?;
        let (&flags, mut tail) = tail.split_first_chunk()?;
        let flags = u16::from_be_bytes(flags);
        let more = if flags & EXTENDED == 0 { 0 } else { u16::from_be_bytes(*tail.split_off(..2)?.first_chunk()?) };
        // Version 4 gives only how a path differs from the one before it, and has no padding.
        let shared = if version == 4 { path.len().checked_sub(varint(&mut tail)?)? } else { 0 };
        let name = CStr::from_bytes_until_nul(tail).ok()?.to_bytes();
        path.truncate(shared);
        path.extend_from_slice(name);
        if path.len().min(LENGTH.into()) != usize::from(flags & LENGTH) || path.len() > PATH_MAX {
            return None;
        }
        let mode = u32::from_be_bytes(*rest[MODE_AT..].first_chunk()?);
        visit(Entry {
            path: &path,
            object,
            mode,
            flags: u32::from(flags) << 16 | u32::from(more),
            size_at: index.len() - rest.len() + STAT_SIZE - 4,
            start: (shared == 0).then_some(index.len() - rest.len()),
        });
        let used = rest.len() - tail.len() + name.len() + 1;
        rest = rest.get(if version == 4 { used } else { used.next_multiple_of(8) }..)?;
    }
    Some(rest)
}

/// Git's offset encoding: seven bits a byte, and one more for each continuation.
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
