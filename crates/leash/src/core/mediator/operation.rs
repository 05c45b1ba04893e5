//! What a call would do, and to which files, sockets or processes.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FileType, RenameFlags, Stat};
use rustix::io::Errno;

use super::decode::{Address, Change, Datagram, New, NewSocket, Object, OpenHow, Queue};
use crate::core::filter::calls::{Forbidden, Ipc};
use crate::core::fs;
use crate::core::sockets::Protocol;

#[derive(Debug)]
pub(crate) enum Operation {
    Open(Location, OpenHow),
    Execute(Execution),
    Create(Location, New),
    Remove {
        file: Location,
        is_folder: bool,
    },
    Rename(Rename),
    Link {
        from: Location,
        to: Location,
    },
    Change(Location, Change),
    MakeSocket(NewSocket),
    ShareDescriptors,
    Connect(Socket, Address, Peer),
    /// With the file that it would create, for a Unix socket.
    Bind(Socket, Address, Option<Location>),
    /// With the backlog.
    Listen(Socket, i32),
    Send(Socket, Vec<(Datagram, Peer)>),
    /// By this call: a signal, or with none a change of limits or of priority.
    Signal(SignalTarget, &'static str, Option<i32>),
    /// With whether the object that it names is the command's own.
    Object(Ipc, Object, bool),
    SetPrivileges,
    /// A call that needs no guard, and is observed for the hooks' sake.
    Notice,
    /// With a copy of the Landlock ruleset.
    RestrictSelf(OwnedFd),
    Queue(Queue),
    Forbidden(Forbidden),
}

/// The parts of `stat` that matter here.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Status {
    pub(crate) mode: u32,
    pub(crate) owner: u32,
    pub(crate) device: u64,
    pub(crate) inode: u64,
    pub(crate) links: u64,
}

impl From<Stat> for Status {
    fn from(stat: Stat) -> Self {
        #[allow(clippy::useless_conversion, reason = "its width differs between architectures")]
        let links = stat.st_nlink.into();
        Self { mode: stat.st_mode, owner: stat.st_uid, device: stat.st_dev, inode: stat.st_ino, links }
    }
}

/// A file, or a name that one could have.
#[derive(Debug)]
pub(crate) struct Location {
    /// Absolute in the command's view, with no link, `.` or `..` in it. Empty for a pipe, a socket or a file in memory.
    pub(crate) path: Vec<u8>,
    /// What is there.
    pub(crate) status: Result<Status, Errno>,
    pub(crate) ending: Ending,
    /// The link that the path named, if it named one.
    pub(crate) link: Option<Vec<u8>>,
    /// It is open on the host's mounts, and its path means another file to the command.
    pub(crate) is_foreign: bool,
    /// It was reached through a descriptor, and has lost this name.
    pub(crate) is_unlinked: bool,
    /// The grant would allow creating it, should it be gone by the time it is opened.
    pub(crate) may_be_created: bool,
    /// It is a terminal or a `/proc` entry of the command's own processes.
    pub(super) is_own: bool,
    /// It is a `/proc` entry of a sibling's processes.
    pub(super) is_siblings: bool,
    /// Its folder, pinned for a call on the name.
    pub(super) parent: Result<OwnedFd, Errno>,
    /// The file itself, pinned for a call that changes it, or because it was reached through a descriptor.
    pub(super) file: Result<OwnedFd, Errno>,
}

/// How a path ends. With any but `Name`, only a folder will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Name,
    Slash,
    Dot,
    DotDot,
}

impl Location {
    pub(super) fn new(path: Vec<u8>, status: Result<Status, Errno>) -> Self {
        Self {
            path,
            status,
            ending: Ending::Name,
            link: None,
            is_foreign: false,
            is_unlinked: false,
            may_be_created: false,
            is_own: false,
            is_siblings: false,
            parent: Err(Errno::BADF),
            file: Err(Errno::BADF),
        }
    }

    /// The file, if the call is bound to it whatever happens to its name.
    pub(crate) fn pinned(&self) -> Option<&OwnedFd> {
        self.file.as_ref().ok()
    }

    pub(crate) fn as_path(&self) -> &Path {
        fs::from_bytes(&self.path)
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub(crate) fn kind(&self) -> Result<FileType, Errno> {
        self.status.map(|status| FileType::from_raw_mode(status.mode))
    }

    pub(crate) fn is(&self, kind: FileType) -> bool {
        self.kind() == Ok(kind)
    }
}

#[derive(Debug)]
pub(crate) struct Rename {
    pub(crate) from: Location,
    pub(crate) to: Location,
    pub(crate) flags: RenameFlags,
    /// What would move, as far as any rule could be about it: from `from`, and in an exchange from `to`.
    pub(crate) contents: [Vec<Moved>; 2],
}

#[derive(Debug)]
pub(crate) struct Moved {
    pub(crate) old: Vec<u8>,
    pub(crate) new: Vec<u8>,
    pub(crate) kind: FileType,
}

#[derive(Debug)]
pub(crate) struct Execution {
    /// The name that the program was asked for by.
    pub(crate) called: Vec<u8>,
    pub(crate) file: Location,
    /// Where the list of arguments is in the caller's memory.
    pub(crate) arguments: u64,
}

#[derive(Debug)]
pub(crate) struct Socket {
    pub(crate) descriptor: i32,
    pub(crate) inode: u64,
    /// Nothing unless it is TCP or UDP.
    pub(crate) protocol: Option<Protocol>,
}

/// Where an address leads.
#[derive(Debug)]
pub(crate) enum Peer {
    Inet(Protocol, SocketAddr, SocketOwner),
    /// With its leading NUL.
    Abstract(Vec<u8>, SocketOwner),
    /// With the socket's file, which pins what is judged.
    Path(Location, OwnedFd, SocketOwner),
    /// Another process's routing socket.
    Netlink,
    /// To no other socket.
    Nowhere,
}

/// Whose socket is at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SocketOwner {
    ThisCommand,
    /// Another command's of this sandbox.
    Sandbox,
    /// A Unix socket that the owner has allowed.
    Granted,
    Nobody,
    Outside,
}

/// What a signal or a change of limits is aimed at.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum SignalTarget {
    Inside,
    /// `is_permitted` says that the call would have worked without the leash.
    Outside {
        is_permitted: bool,
    },
    /// A group with members on both sides, of which these are the command's.
    Mixed(Vec<i32>),
}
