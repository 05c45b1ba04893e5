//! The first step: a call's registers, and what they point to, copied into a value that the caller cannot change.

mod files;
mod sockets;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

pub(crate) use self::files::{Change, Last, New, OpenHow, RawPath};
use self::files::{change, open, raw_path, within};
pub(crate) use self::sockets::{Address, Content, Datagram, MAX_PARTS};
use self::sockets::{address, messages};
use super::caller::{Caller, EarlyError};
use crate::core::filter::calls::{self, Forbidden, Ipc, Shape};

#[derive(Debug)]
pub(crate) enum Call {
    Open(RawPath, OpenHow),
    /// With the address of the arguments.
    Execute(RawPath, u64),
    Create(RawPath, New),
    Remove {
        file: RawPath,
        is_folder: bool,
    },
    Rename(RawPath, RawPath, RenameFlags),
    Link(RawPath, RawPath),
    Change(RawPath, Change),
    MakeSocket(NewSocket),
    ShareDescriptors,
    Connect(i32, Address),
    Bind(i32, Address),
    /// With the backlog.
    Listen(i32, i32),
    Send(i32, Vec<Datagram>),
    /// A process or a group as `kill` takes it, and the signal.
    Signal(i32, i32),
    SignalDescriptor(i32, i32),
    /// The call's name, and the process whose limits, priority or signals it sets. Nothing for a group or a user.
    Adjust(&'static str, Option<i32>),
    Object(Ipc, Object),
    SetPrivileges,
    Notice,
    RestrictSelf(i32),
    Queue(Queue),
    Forbidden(Forbidden),
}

impl Call {
    /// Whether it only reads or runs a file.
    pub(crate) fn only_looks(&self) -> bool {
        matches!(self, Self::Execute(..)) || matches!(self, Self::Open(_, how) if !how.writes() && !how.creates())
    }
}

#[derive(Debug)]
pub(crate) struct NewSocket {
    pub(crate) family: i32,
    /// With its flags.
    pub(crate) kind: i32,
    pub(crate) protocol: i32,
    /// Where the caller wants the descriptors of a pair.
    pub(crate) pair_at: Option<u64>,
}

/// A call on a System V object.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Object {
    Get {
        key: i32,
        size: u64,
        flags: i32,
    },
    Use(i32),
    Remove(i32),
    /// It asks for the machine's limits.
    Limits,
    /// It names an object by its place in the machine's table.
    Nth,
}

/// A call on a POSIX message queue's name.
#[derive(Debug)]
pub(crate) enum Queue {
    /// With the kernel's `mq_attr`, if it gives one for a new queue.
    Open(Vec<u8>, OpenHow, Option<[u64; 8]>),
    Remove(Vec<u8>),
}

pub(crate) fn decode(caller: &Caller) -> Result<Call, EarlyError> {
    let arguments = &caller.call.arguments;
    let shape = match calls::classify(caller.call) {
        Ok(shape) => shape,
        Err(forbidden) => return Ok(Call::Forbidden(forbidden)),
    };
    let int = |index: usize| arguments[index] as i32;
    let entry = |at| raw_path(caller, at, 0).map(|raw_path| RawPath { last: Last::Entry, ..raw_path });
    Ok(match shape {
        Shape::Open(at, flags) => {
            let mode = arguments[at.next() + usize::from(matches!(flags, calls::Flags::In(_)))];
            open(raw_path(caller, at, 0)?, OpenHow::lenient(flags.of(arguments), mode as u32))?
        }
        Shape::OpenHow(at) => {
            let (how, resolve) = OpenHow::strict(caller)?;
            open(RawPath { resolve, ..raw_path(caller, at, 0)? }, how)?
        }
        Shape::OpenPeer => {
            let path = format!("/dev/pts/{}", caller.about(int(0), "tty-index").map_err(|_| Errno::NOTTY)?);
            open(
                RawPath::plain(path.as_bytes(), Last::Target),
                OpenHow { is_by_ioctl: true, ..OpenHow::lenient(int(2), 0) },
            )?
        }
        Shape::Execute(at, flags) => Call::Execute(raw_path(caller, at, flags.of(arguments))?, arguments[at.next()]),
        Shape::MakeFolder(at) => Call::Create(entry(at)?, New::Folder(arguments[at.next()] as u32)),
        Shape::MakeNode(at) => Call::Create(entry(at)?, New::Node(arguments[at.next()] as u32)),
        Shape::MakeSymlink(at) => match caller.string(arguments[0])? {
            target if target.is_empty() => return Err(Errno::NOENT.into()),
            target => Call::Create(entry(at)?, New::Symlink(target)),
        },
        Shape::Remove(at, flags) => {
            let is_folder = within(flags.of(arguments), libc::AT_REMOVEDIR)? != 0;
            Call::Remove { file: entry(at)?, is_folder }
        }
        Shape::Rename(from, to, flags) => {
            Call::Rename(entry(from)?, entry(to)?, RenameFlags::from_bits_retain(flags.of(arguments) as u32))
        }
        Shape::Link(from, to, flags) => {
            let flags = within(flags.of(arguments), libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH)?;
            let last = if flags & libc::AT_SYMLINK_FOLLOW != 0 { Last::Target } else { Last::Link };
            Call::Link(RawPath { last, ..raw_path(caller, from, flags)? }, entry(to)?)
        }
        Shape::Change(at, flags, what) => change(caller, at, flags.of(arguments), what)?,
        Shape::SetHandler | Shape::Status => Call::Notice,
        Shape::SetPrivileges => Call::SetPrivileges,
        // With no ruleset, it only sets what is logged.
        Shape::RestrictSelf if int(0) == -1 => Call::SetPrivileges,
        Shape::RestrictSelf => Call::RestrictSelf(int(0)),
        Shape::MakeSocket { is_pair } => {
            let kind = within(int(1), calls::SOCKET_TYPE | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
            Call::MakeSocket(NewSocket {
                family: int(0),
                kind,
                protocol: int(2),
                pair_at: is_pair.then_some(arguments[3]),
            })
        }
        Shape::ShareDescriptors => Call::ShareDescriptors,
        Shape::Connect => Call::Connect(int(0), address(caller, arguments[1], arguments[2])?),
        Shape::Bind => Call::Bind(int(0), address(caller, arguments[1], arguments[2])?),
        Shape::Listen => Call::Listen(int(0), int(1)),
        Shape::SendTo => {
            let (address, content) =
                (address(caller, arguments[4], arguments[5])?, Content::Buffer([arguments[1], arguments[2]]));
            Call::Send(int(0), vec![Datagram { address, content, flags: int(3), length_at: None }])
        }
        Shape::SendMessage => Call::Send(int(0), messages(caller, None, int(2))?),
        Shape::SendMessages => Call::Send(int(0), messages(caller, Some(arguments[2] as u32), int(3))?),
        Shape::Signal(signal) => Call::Signal(int(0), int(signal)),
        // A flag would widen it to the process's group.
        Shape::SignalDescriptor if int(3) != 0 => return Err(Errno::INVAL.into()),
        Shape::SignalDescriptor => Call::SignalDescriptor(int(0), int(1)),
        Shape::OpenQueue => {
            let how = OpenHow::lenient(int(1), arguments[2] as u32);
            let sizes = (arguments[3] != 0).then(|| caller.words(arguments[3], 8)).transpose()?;
            Call::Queue(Queue::Open(caller.string(arguments[0])?, how, sizes.and_then(|words| words.try_into().ok())))
        }
        Shape::RemoveQueue => Call::Queue(Queue::Remove(caller.string(arguments[0])?)),
        Shape::SetLimit => Call::Adjust("prlimit", Some(int(0))),
        Shape::Schedule(name) => Call::Adjust(name, Some(int(0))),
        Shape::Prioritize(name, process) => Call::Adjust(name, (int(0) == process).then_some(int(1))),
        Shape::SetOwner => Call::Adjust("fcntl", Some(int(2)).filter(|owner| *owner > 0)),
        Shape::GetObject(Ipc::Queue) => Call::Object(Ipc::Queue, Object::Get { key: int(0), size: 0, flags: int(1) }),
        Shape::GetObject(kind) => {
            let size = if kind == Ipc::Memory { arguments[1] } else { u64::from(int(1) as u32) };
            Call::Object(kind, Object::Get { key: int(0), size, flags: int(2) })
        }
        // `*_INFO`, and on both sides of it `*_STAT` and `*_STAT_ANY`, have other numbers for each kind.
        Shape::UseObject(kind, command) => match (command.map(int), [14, 19, 12][kind as usize]) {
            (Some(libc::IPC_RMID), _) => Call::Object(kind, Object::Remove(int(0))),
            (Some(command), info) if command == info || command == libc::IPC_INFO => Call::Object(kind, Object::Limits),
            (Some(command), info) if command.abs_diff(info) == 1 => Call::Object(kind, Object::Nth),
            _ => Call::Object(kind, Object::Use(int(0))),
        },
    })
}
