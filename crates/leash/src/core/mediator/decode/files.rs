//! The arguments of calls on files. Each is checked as the kernel would, since the kernel may never see it.

use rustix::io::Errno;

use super::Call;
use crate::core::filter::calls::{self, At};
use crate::core::mediator::caller::{Caller, EarlyError};
use crate::core::sys::IOCTL_ARGUMENT;

const LARGEST_ATTRIBUTE: u64 = 64 << 10;
const PAGE: u64 = 4096;
/// `O_LARGEFILE` as the kernel has it, which the C library gives as 0.
const LARGE_FILE: i32 = if cfg!(target_arch = "x86_64") { 0o100_000 } else { 0o400_000 };
const OPEN_FLAGS: i32 = {
    use libc::*;
    O_ACCMODE
        | O_CREAT
        | O_EXCL
        | O_NOCTTY
        | O_TRUNC
        | O_APPEND
        | O_NONBLOCK
        | O_SYNC
        | O_ASYNC
        | O_DIRECT
        | LARGE_FILE
        | O_NOFOLLOW
        | O_NOATIME
        | O_CLOEXEC
        | O_PATH
        | O_TMPFILE
};

/// A path as a program gave it.
#[derive(Debug)]
pub(crate) struct RawPath {
    /// The descriptor that a relative path starts at.
    pub(crate) start: i32,
    /// Empty for the descriptor itself.
    pub(crate) text: Vec<u8>,
    pub(crate) last: Last,
    /// `openat2`'s `RESOLVE_*` flags.
    pub(crate) resolve: u64,
}

/// What a call means by the last component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Last {
    /// The file that a link there leads to.
    Target,
    /// A link itself, unless a slash follows it.
    Link,
    /// The name in its folder.
    Entry,
    /// There is no path, and the descriptor must be open for more than its path.
    OpenFile,
}

impl RawPath {
    pub(crate) fn plain(text: &[u8], last: Last) -> Self {
        Self { start: libc::AT_FDCWD, text: text.to_vec(), last, resolve: 0 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OpenHow {
    pub(crate) flags: i32,
    pub(crate) mode: u32,
    /// The flags are in memory, where another thread could change them.
    pub(crate) is_in_memory: bool,
    /// It asked for `O_PATH`, and may get a descriptor that can read too.
    pub(crate) is_for_path: bool,
    /// It is a request to a terminal's master.
    pub(crate) is_by_ioctl: bool,
}

impl OpenHow {
    /// `open` ignores what it does not know or need.
    pub(crate) fn lenient(flags: i32, mode: u32) -> Self {
        let how = Self { flags: flags & OPEN_FLAGS, ..Self::default() };
        Self { mode: if how.creates() { mode & 0o7777 } else { 0 }, ..how }
    }

    /// `openat2` refuses it. With the `RESOLVE_*` flags.
    pub(super) fn strict(caller: &Caller) -> Result<(Self, u64), EarlyError> {
        const KNOWN: u64 = 0x3f;
        let words = extensible(caller, caller.call.arguments[2], caller.call.arguments[3], 3)?;
        let (how, scopes) =
            (Self::lenient(words[0] as i32, words[1] as u32), libc::RESOLVE_BENEATH | libc::RESOLVE_IN_ROOT);
        if [how.flags as u64, how.mode.into(), words[2] & KNOWN] != words[..] || words[2] & scopes == scopes {
            return Err(Errno::INVAL.into());
        }
        // The supervisor cannot hand over a descriptor with that flag.
        let is_for_path = how.has(libc::O_PATH);
        if is_for_path && how.flags & !(libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW | libc::O_CLOEXEC) != 0 {
            return Err(Errno::INVAL.into());
        }
        Ok((Self { flags: how.flags & !libc::O_PATH, is_in_memory: true, is_for_path, ..how }, words[2]))
    }

    pub(crate) fn has(self, bits: i32) -> bool {
        self.flags & bits == bits
    }

    pub(crate) fn writes(self) -> bool {
        self.flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0
    }

    pub(crate) fn creates(self) -> bool {
        self.has(libc::O_CREAT) || self.has(libc::O_TMPFILE)
    }
}

/// With its mode, or its target.
#[derive(Debug)]
pub(crate) enum New {
    Folder(u32),
    Node(u32),
    Symlink(Vec<u8>),
}

#[derive(Debug)]
pub(crate) enum Change {
    Length(u64),
    Mode(u32),
    Owner(u32, u32),
    /// Of access and of modification, as `utimensat` takes them.
    Times([[i64; 2]; 2]),
    SetAttribute {
        name: Vec<u8>,
        value: Vec<u8>,
        flags: u32,
    },
    RemoveAttribute(Vec<u8>),
    FileAttributes(Vec<u8>),
    /// An `ioctl`'s request and argument.
    Flags(u32, [u8; IOCTL_ARGUMENT]),
}

pub(super) fn within(flags: i32, known: i32) -> Result<i32, Errno> {
    if flags & !known == 0 { Ok(flags) } else { Err(Errno::INVAL) }
}

/// The first words of a structure that newer programs may make longer, with zeros.
fn extensible(caller: &Caller, address: u64, size: u64, known: usize) -> Result<Vec<u64>, EarlyError> {
    if size < known as u64 * 8 {
        Err(Errno::INVAL.into())
    } else if size > PAGE
        || caller
            .bytes(address.wrapping_add(known as u64 * 8), size as usize - known * 8)?
            .iter()
            .any(|&byte| byte != 0)
    {
        Err(Errno::TOOBIG.into())
    } else {
        caller.words(address, known)
    }
}

/// `flags` are the `AT_*` ones.
pub(super) fn raw_path(caller: &Caller, at: At, flags: i32) -> Result<RawPath, EarlyError> {
    let arguments = &caller.call.arguments;
    let start = at.descriptor.map_or(libc::AT_FDCWD, |index| arguments[index] as i32);
    let text = caller.string(at.path.map_or(0, |index| arguments[index]))?;
    if text.is_empty() && flags & libc::AT_EMPTY_PATH == 0 {
        return Err(Errno::NOENT.into());
    }
    let last = if flags & libc::AT_SYMLINK_NOFOLLOW == 0 { Last::Target } else { Last::Link };
    Ok(RawPath { start, text, last, resolve: 0 })
}

pub(super) fn open(raw_path: RawPath, how: OpenHow) -> Result<Call, Errno> {
    if how.has(libc::O_CREAT | libc::O_DIRECTORY) || (how.has(libc::O_TMPFILE) && how.flags & libc::O_ACCMODE == 0) {
        return Err(Errno::INVAL);
    }
    let follows = !how.has(libc::O_NOFOLLOW) && !how.has(libc::O_CREAT | libc::O_EXCL);
    // To create a name that ends in a slash is an error, whatever is there.
    let is_entry = how.has(libc::O_CREAT) && raw_path.text.ends_with(b"/");
    let last = if is_entry {
        Last::Entry
    } else if follows {
        Last::Target
    } else {
        Last::Link
    };
    Ok(Call::Open(RawPath { last, ..raw_path }, how))
}

pub(super) fn change(caller: &Caller, at: At, flags: i32, what: calls::Change) -> Result<Call, EarlyError> {
    use calls::Change as Kind;
    let arguments = &caller.call.arguments;
    let value = |offset: usize| arguments[at.next() + offset];
    let flags = within(flags, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH)?;
    let attribute = |name, value, size, flags| -> Result<_, EarlyError> {
        if size > LARGEST_ATTRIBUTE {
            return Err(Errno::TOOBIG.into());
        }
        Ok(Change::SetAttribute { name: caller.string(name)?, value: caller.bytes(value, size as usize)?, flags })
    };
    let change = match what {
        Kind::Length if (value(0) as i64) < 0 => return Err(Errno::INVAL.into()),
        Kind::Length => Change::Length(value(0)),
        Kind::Mode => Change::Mode(value(0) as u32 & 0o7777),
        Kind::Owner => Change::Owner(value(0) as u32, value(1) as u32),
        Kind::Times(parts) => Change::Times(times(caller, value(0), parts)?),
        Kind::SetAttribute => attribute(value(0), value(1), value(2), value(3) as u32)?,
        Kind::SetAttributeAt => {
            let words = extensible(caller, value(2), value(3), 2)?;
            attribute(value(1), words[0], words[1] & u64::from(u32::MAX), (words[1] >> 32) as u32)?
        }
        Kind::RemoveAttribute => Change::RemoveAttribute(caller.string(value(0))?),
        Kind::RemoveAttributeAt => Change::RemoveAttribute(caller.string(value(1))?),
        Kind::FileAttributes if value(1) > PAGE => return Err(Errno::TOOBIG.into()),
        Kind::FileAttributes => Change::FileAttributes(caller.bytes(value(0), value(1) as usize)?),
        Kind::Flags => {
            // Two requests give the size of a `long`, and read an `int`.
            let (request, mut argument) = (value(0) as u32, [0; IOCTL_ARGUMENT]);
            let size = match (request >> 16) as usize & 0x3fff {
                8 => 4,
                size => size.min(IOCTL_ARGUMENT),
            };
            argument[..size].copy_from_slice(&caller.bytes(value(1), size)?);
            Change::Flags(request, argument)
        }
    };
    // `utimensat` and the newest calls take a null path for the descriptor itself.
    let takes_null = matches!(what, Kind::Times(_)) || flags & libc::AT_EMPTY_PATH != 0;
    let raw_path = match (at.descriptor.map(|index| arguments[index] as i32), at.path.map(|index| arguments[index])) {
        (Some(libc::AT_FDCWD), None) => return Err(Errno::BADF.into()),
        (Some(start), path) if path.is_none() || (path == Some(0) && takes_null && start != libc::AT_FDCWD) => {
            RawPath { start, ..RawPath::plain(b"", Last::OpenFile) }
        }
        _ => raw_path(caller, at, flags)?,
    };
    Ok(Call::Change(raw_path, change))
}

/// `parts` is how many parts of a second the structure counts.
fn times(caller: &Caller, address: u64, parts: i64) -> Result<[[i64; 2]; 2], EarlyError> {
    const BILLION: i64 = 1_000_000_000;
    if address == 0 {
        return Ok([[0, libc::UTIME_NOW]; 2]);
    }
    let words: Vec<_> =
        caller.words(address, if parts == 1 { 2 } else { 4 })?.into_iter().map(|word| word as i64).collect();
    match words[..] {
        [access, modification] => Ok([[access, 0], [modification, 0]]),
        [a, b, c, d] if parts == BILLION || [b, d].iter().all(|part| (0..parts).contains(part)) => {
            Ok([[a, b * (BILLION / parts)], [c, d * (BILLION / parts)]])
        }
        _ => Err(Errno::INVAL.into()),
    }
}
