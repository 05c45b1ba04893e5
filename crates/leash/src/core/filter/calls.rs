//! Every system call that the filter does not simply allow: those that are observed, forbidden, or given a fixed error.

use std::ffi::c_long;

use Flags::{Always, In};
use libc::*;
use rustix::io::Errno;

use crate::core::sys::Notification;

pub(crate) const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// Set in the number of each call of x86-64's 32-bit-pointer interface.
pub(crate) const X32: u32 = 0x4000_0000;

/// Which arguments name a file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct At {
    /// A descriptor: the folder that a relative path starts in, or with no path the file itself.
    pub(crate) descriptor: Option<usize>,
    pub(crate) path: Option<usize>,
}

impl At {
    /// The argument that follows these.
    pub(crate) fn next(self) -> usize {
        self.path.or(self.descriptor).map_or(0, |last| last + 1)
    }
}

const fn path(path: usize) -> At {
    At { descriptor: None, path: Some(path) }
}

const fn at(descriptor: usize) -> At {
    At { descriptor: Some(descriptor), path: Some(descriptor + 1) }
}

const DESCRIPTOR: At = At { descriptor: Some(0), path: None };

/// A call's flags: in an argument, or implied by the call.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Flags {
    In(usize),
    Always(i32),
}

impl Flags {
    pub(crate) fn of(self, arguments: &[u64; 6]) -> i32 {
        match self {
            In(index) => arguments[index] as i32,
            Always(flags) => flags,
        }
    }
}

const FOLLOW: Flags = Always(0);
const NO_FOLLOW: Flags = Always(AT_SYMLINK_NOFOLLOW);

/// What a call changes about a file. The new value follows the arguments that name the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Length,
    Mode,
    Owner,
    /// With how many parts of a second the times count: 1, a million or a billion.
    Times(i64),
    SetAttribute,
    /// The value is in a structure.
    SetAttributeAt,
    RemoveAttribute,
    RemoveAttributeAt,
    FileAttributes,
    Flags,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Open(At, Flags),
    /// The flags are in memory.
    OpenHow(At),
    Execute(At, Flags),
    MakeFolder(At),
    MakeNode(At),
    MakeSymlink(At),
    Remove(At, Flags),
    Rename(At, At, Flags),
    Link(At, At, Flags),
    Change(At, Flags, Change),
    /// `socket`, or `socketpair`.
    MakeSocket {
        is_pair: bool,
    },
    /// A new process that shares its parent's descriptors.
    ShareDescriptors,
    Connect,
    Bind,
    Listen,
    SendTo,
    SendMessage,
    SendMessages,
    /// Aimed at the process in the first argument, with the signal in this one.
    Signal(usize),
    /// Aimed at a process descriptor.
    SignalDescriptor,
    SetLimit,
    /// Changes how the process in the first argument is scheduled.
    Schedule(&'static str),
    /// The same for the second argument, which is a process if the first has this value.
    Prioritize(&'static str, i32),
    /// `F_SETOWN`, which chooses the process that a file sends signals to.
    SetOwner,
    /// Finds or makes a System V object.
    GetObject(Ipc),
    /// Uses the System V object in the first argument. With a command in this argument.
    UseObject(Ipc, Option<usize>),
    /// Opens the other end of a terminal.
    OpenPeer,
    SetPrivileges,
    RestrictSelf,
    SetHandler,
    /// Of [`PENDING_DESCRIPTOR`].
    Status,
    OpenQueue,
    RemoveQueue,
}

/// A kind of System V object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ipc {
    Memory,
    Semaphores,
    Queue,
}

impl Ipc {
    /// How the names of its calls start.
    pub(crate) fn prefix(self) -> &'static str {
        ["shm", "sem", "msg"][self as usize]
    }
}

/// The number at which a program may get a stand-in whose `fstat` matters: the last that the usual limit allows.
pub(crate) const PENDING_DESCRIPTOR: i32 = 1023;

// Calls newer than the C library's list. Their numbers are the same on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const OPEN_TREE_ATTR: c_long = 467;
const FILE_SETATTR: c_long = 469;
/// Later calls answer `ENOSYS`, as on an older kernel: nobody has judged what they can do.
pub(crate) const LAST_KNOWN: c_long = FILE_SETATTR;

pub(crate) const OBSERVED: &[(c_long, Shape)] = &[
    (SYS_openat, Shape::Open(at(0), In(2))),
    (SYS_openat2, Shape::OpenHow(at(0))),
    (SYS_execve, Shape::Execute(path(0), FOLLOW)),
    (SYS_execveat, Shape::Execute(at(0), In(4))),
    (SYS_mkdirat, Shape::MakeFolder(at(0))),
    (SYS_mknodat, Shape::MakeNode(at(0))),
    (SYS_symlinkat, Shape::MakeSymlink(at(1))),
    (SYS_unlinkat, Shape::Remove(at(0), In(2))),
    (RENAMEAT, Shape::Rename(at(0), at(2), Always(0))),
    (SYS_renameat2, Shape::Rename(at(0), at(2), In(4))),
    (SYS_linkat, Shape::Link(at(0), at(2), In(4))),
    (SYS_truncate, Shape::Change(path(0), FOLLOW, Change::Length)),
    // Landlock covers none of the changes from here on.
    (SYS_fchmod, Shape::Change(DESCRIPTOR, FOLLOW, Change::Mode)),
    (SYS_fchmodat, Shape::Change(at(0), FOLLOW, Change::Mode)),
    (FCHMODAT2, Shape::Change(at(0), In(3), Change::Mode)),
    (SYS_fchown, Shape::Change(DESCRIPTOR, FOLLOW, Change::Owner)),
    (SYS_fchownat, Shape::Change(at(0), In(4), Change::Owner)),
    (SYS_utimensat, Shape::Change(at(0), In(3), Change::Times(1_000_000_000))),
    (SYS_setxattr, Shape::Change(path(0), FOLLOW, Change::SetAttribute)),
    (SYS_lsetxattr, Shape::Change(path(0), NO_FOLLOW, Change::SetAttribute)),
    (SYS_fsetxattr, Shape::Change(DESCRIPTOR, FOLLOW, Change::SetAttribute)),
    (SETXATTRAT, Shape::Change(at(0), In(2), Change::SetAttributeAt)),
    (SYS_removexattr, Shape::Change(path(0), FOLLOW, Change::RemoveAttribute)),
    (SYS_lremovexattr, Shape::Change(path(0), NO_FOLLOW, Change::RemoveAttribute)),
    (SYS_fremovexattr, Shape::Change(DESCRIPTOR, FOLLOW, Change::RemoveAttribute)),
    (REMOVEXATTRAT, Shape::Change(at(0), In(2), Change::RemoveAttributeAt)),
    (FILE_SETATTR, Shape::Change(at(0), In(4), Change::FileAttributes)),
    // For the requests in `CHANGING_IOCTLS` alone.
    (SYS_ioctl, Shape::Change(DESCRIPTOR, FOLLOW, Change::Flags)),
    // Landlock refuses to open a message queue, and only after the kernel has created it.
    (SYS_mq_open, Shape::OpenQueue),
    (SYS_mq_unlink, Shape::RemoveQueue),
    // Only where no namespace keeps the host's out of reach.
    (SYS_shmget, Shape::GetObject(Ipc::Memory)),
    (SYS_shmat, Shape::UseObject(Ipc::Memory, None)),
    (SYS_shmctl, Shape::UseObject(Ipc::Memory, Some(1))),
    (SYS_semget, Shape::GetObject(Ipc::Semaphores)),
    (SYS_semop, Shape::UseObject(Ipc::Semaphores, None)),
    (SYS_semtimedop, Shape::UseObject(Ipc::Semaphores, None)),
    (SYS_semctl, Shape::UseObject(Ipc::Semaphores, Some(2))),
    (SYS_msgget, Shape::GetObject(Ipc::Queue)),
    (SYS_msgsnd, Shape::UseObject(Ipc::Queue, None)),
    (SYS_msgrcv, Shape::UseObject(Ipc::Queue, None)),
    (SYS_msgctl, Shape::UseObject(Ipc::Queue, Some(1))),
    (SYS_connect, Shape::Connect),
    (SYS_bind, Shape::Bind),
    (SYS_listen, Shape::Listen),
    (SYS_sendto, Shape::SendTo),
    (SYS_sendmsg, Shape::SendMessage),
    (SYS_sendmmsg, Shape::SendMessages),
    // Only where neither Landlock nor a namespace keeps them inside.
    (SYS_kill, Shape::Signal(1)),
    (SYS_tkill, Shape::Signal(1)),
    (SYS_tgkill, Shape::Signal(2)),
    (SYS_rt_sigqueueinfo, Shape::Signal(1)),
    (SYS_rt_tgsigqueueinfo, Shape::Signal(2)),
    (SYS_pidfd_send_signal, Shape::SignalDescriptor),
    (SYS_fcntl, Shape::SetOwner),
    (SYS_prlimit64, Shape::SetLimit),
    (SYS_sched_setaffinity, Shape::Schedule("sched_setaffinity")),
    (SYS_sched_setattr, Shape::Schedule("sched_setattr")),
    (SYS_sched_setparam, Shape::Schedule("sched_setparam")),
    (SYS_sched_setscheduler, Shape::Schedule("sched_setscheduler")),
    (SYS_setpriority, Shape::Prioritize("setpriority", 0)),
    (SYS_ioprio_set, Shape::Prioritize("ioprio_set", 1)),
    // For `SIGCHLD` alone, whose handler could fail the other observed calls.
    (SYS_rt_sigaction, Shape::SetHandler),
    // For one descriptor alone.
    (SYS_fstat, Shape::Status),
    (SYS_newfstatat, Shape::Status),
    (SYS_statx, Shape::Status),
    // The supervisor must not do for a caller what the caller has given up.
    (SYS_capset, Shape::SetPrivileges),
    (SYS_landlock_restrict_self, Shape::RestrictSelf),
];

const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
pub(super) const SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") { 160 } else { 164 };
const KEXEC_FILE_LOAD: c_long = if cfg!(target_arch = "x86_64") { 320 } else { 294 };

#[cfg(target_arch = "x86_64")]
pub(crate) const LEGACY: &[(c_long, Shape)] = &[
    (SYS_open, Shape::Open(path(0), In(1))),
    (SYS_creat, Shape::Open(path(0), Always(O_CREAT | O_WRONLY | O_TRUNC))),
    (SYS_mkdir, Shape::MakeFolder(path(0))),
    (SYS_mknod, Shape::MakeNode(path(0))),
    (SYS_symlink, Shape::MakeSymlink(path(1))),
    (SYS_unlink, Shape::Remove(path(0), Always(0))),
    (SYS_rmdir, Shape::Remove(path(0), Always(AT_REMOVEDIR))),
    (SYS_rename, Shape::Rename(path(0), path(1), Always(0))),
    (SYS_link, Shape::Link(path(0), path(1), Always(0))),
    (SYS_chmod, Shape::Change(path(0), FOLLOW, Change::Mode)),
    (SYS_chown, Shape::Change(path(0), FOLLOW, Change::Owner)),
    (SYS_lchown, Shape::Change(path(0), NO_FOLLOW, Change::Owner)),
    (SYS_utime, Shape::Change(path(0), FOLLOW, Change::Times(1))),
    (SYS_utimes, Shape::Change(path(0), FOLLOW, Change::Times(1_000_000))),
    (SYS_futimesat, Shape::Change(at(0), FOLLOW, Change::Times(1_000_000))),
];
#[cfg(target_arch = "aarch64")]
pub(crate) const LEGACY: &[(c_long, Shape)] = &[];

/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR`, `FS_IOC_SETVERSION`, `FS_IOC_ENABLE_VERITY` and `FS_IOC_SET_ENCRYPTION_POLICY`:
/// each changes a file through a descriptor that is open for reading only.
pub(crate) const CHANGING_IOCTLS: [u32; 5] = [0x4008_6602, 0x401c_5820, 0x4008_7602, 0x4080_6685, 0x800c_6613];
/// Each types into a terminal, which the owner's shell would then read.
pub(crate) const TYPING_IOCTLS: [u32; 2] = [TIOCSTI as u32, TIOCLINUX as u32];

pub(crate) const NAMESPACE_FLAGS: u32 =
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET) as u32;

/// A call that is refused and recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Forbidden {
    pub(crate) number: c_long,
    pub(crate) name: &'static str,
    pub(crate) reason: &'static str,
    /// Only root could have made it anyway, so for anyone else the refusal is an ordinary error.
    pub(crate) needs_root: bool,
    pub(crate) error: Errno,
}

const fn anyone(number: c_long, name: &'static str, reason: &'static str) -> Forbidden {
    Forbidden { number, name, reason, needs_root: false, error: Errno::PERM }
}

const fn root(number: c_long, name: &'static str, reason: &'static str) -> Forbidden {
    Forbidden { needs_root: true, ..anyone(number, name, reason) }
}

const MOUNTS: &str = "Changing mounts could uncover what is hidden.";
const NAMESPACES: &str = "Namespaces would give a command privileges of its own; run a nested sandbox, such as a browser's, with its sandbox off.";
const KEYS: &str = "The kernel's keyrings hold the user's credentials.";
const KERNEL: &str = "It loads code into the kernel, or watches other processes through it.";
const MACHINE: &str = "It changes the whole machine.";

pub(crate) const FORBIDDEN: &[Forbidden] = &[
    root(SYS_mount, "mount", MOUNTS),
    root(SYS_umount2, "umount2", MOUNTS),
    root(SYS_pivot_root, "pivot_root", MOUNTS),
    root(SYS_chroot, "chroot", MOUNTS),
    root(SYS_open_tree, "open_tree", MOUNTS),
    root(OPEN_TREE_ATTR, "open_tree_attr", MOUNTS),
    root(SYS_move_mount, "move_mount", MOUNTS),
    root(SYS_fsopen, "fsopen", MOUNTS),
    root(SYS_fsconfig, "fsconfig", MOUNTS),
    root(SYS_fsmount, "fsmount", MOUNTS),
    root(SYS_fspick, "fspick", MOUNTS),
    root(SYS_mount_setattr, "mount_setattr", MOUNTS),
    root(SYS_open_by_handle_at, "open_by_handle_at", "It opens a file with no path to judge."),
    anyone(SYS_setns, "setns", NAMESPACES),
    anyone(SYS_keyctl, "keyctl", KEYS),
    anyone(SYS_add_key, "add_key", KEYS),
    anyone(SYS_request_key, "request_key", KEYS),
    anyone(SYS_bpf, "bpf", KERNEL),
    anyone(SYS_perf_event_open, "perf_event_open", KERNEL),
    anyone(SYS_fanotify_init, "fanotify_init", KERNEL),
    anyone(SYS_userfaultfd, "userfaultfd", "It can stall the supervisor while it reads a call's arguments."),
    root(SYS_init_module, "init_module", KERNEL),
    root(SYS_finit_module, "finit_module", KERNEL),
    root(SYS_delete_module, "delete_module", KERNEL),
    root(SYS_kexec_load, "kexec_load", KERNEL),
    root(KEXEC_FILE_LOAD, "kexec_file_load", KERNEL),
    root(SYS_syslog, "syslog", "The kernel's log tells of other processes."),
    root(SYS_reboot, "reboot", MACHINE),
    root(SYS_swapon, "swapon", MACHINE),
    root(SYS_swapoff, "swapoff", MACHINE),
    root(SYS_acct, "acct", MACHINE),
    root(SYS_settimeofday, "settimeofday", MACHINE),
    root(SYS_clock_settime, "clock_settime", MACHINE),
    root(SYS_sethostname, "sethostname", MACHINE),
    root(SYS_setdomainname, "setdomainname", MACHINE),
];

/// Calls that the filter sends here only with certain arguments.
const FORBIDDEN_AT_TIMES: &[Forbidden] = &[
    anyone(SYS_unshare, "unshare", NAMESPACES),
    anyone(SYS_clone, "clone", NAMESPACES),
    anyone(SYS_socket, "socket", "Only Unix, TCP, UDP and routing sockets are allowed: no raw, ICMP or other kinds."),
    anyone(SYS_socketpair, "socketpair", "Only Unix socket pairs are allowed."),
    anyone(SYS_ioctl, "ioctl", "It would type into the terminal, where the owner's shell would read it."),
];

/// A call that the filter fails by itself, so that programs take their usual other way. This is no denial.
pub(crate) struct Fixed {
    /// With 0, the call does nothing and succeeds.
    pub(crate) error: i32,
    pub(crate) number: c_long,
    /// It applies only if each of these arguments, under a mask, has a value.
    pub(crate) when: &'static [(u8, u32, u32)],
}

const fn fixed(error: i32, number: c_long, when: &'static [(u8, u32, u32)]) -> Fixed {
    Fixed { error, number, when }
}

const ALL: u32 = u32::MAX;
const FAST_OPEN: u32 = MSG_FASTOPEN as u32;
const NEW_LISTENER: u32 = SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;

pub(crate) const FIXED: &[Fixed] = &[
    // Its operations never pass the filter.
    fixed(ENOSYS, SYS_io_uring_setup, &[]),
    fixed(ENOSYS, SYS_io_uring_enter, &[]),
    fixed(ENOSYS, SYS_io_uring_register, &[]),
    // Its flags are in memory, where the filter cannot see a new namespace.
    fixed(ENOSYS, SYS_clone3, &[]),
    #[cfg(target_arch = "x86_64")]
    fixed(ENOSYS, SYS_uselib, &[]),
    // Fast Open connects without `connect`, where Landlock does not see it.
    fixed(EOPNOTSUPP, SYS_sendto, &[(3, FAST_OPEN, FAST_OPEN)]),
    fixed(EOPNOTSUPP, SYS_sendmsg, &[(2, FAST_OPEN, FAST_OPEN)]),
    fixed(EOPNOTSUPP, SYS_sendmmsg, &[(3, FAST_OPEN, FAST_OPEN)]),
    // Btrfs makes and removes subvolumes and snapshots by name, where no rule on files sees it.
    fixed(ENOTTY, SYS_ioctl, &[(1, ALL, 0x5000_9401)]),
    fixed(ENOTTY, SYS_ioctl, &[(1, ALL - 1, 0x5000_940e)]),
    fixed(ENOTTY, SYS_ioctl, &[(1, ALL, 0x5000_9417)]),
    fixed(ENOTTY, SYS_ioctl, &[(1, ALL, 0x5000_9418)]),
    fixed(ENOTTY, SYS_ioctl, &[(1, ALL, 0x5000_943f)]),
    // Landlock's TCP rules miss it.
    fixed(EPROTONOSUPPORT, SYS_socket, &[(2, ALL, IPPROTO_MPTCP as u32)]),
];

pub(crate) const FIXED_WITH_LISTENER: &[Fixed] = &[
    // The interceptor could not read the arguments of a process that is not dumpable.
    fixed(0, SYS_prctl, &[(0, ALL, PR_SET_DUMPABLE as u32), (1, ALL, 0)]),
    // The kernel says the same while we listen. This holds for the moment after our death too.
    fixed(EBUSY, SYS_seccomp, &[(1, NEW_LISTENER, NEW_LISTENER)]),
];

/// The supervisor could not take on a command's own Landlock rules, so the calls that it performs would pass them.
pub(crate) const FIXED_WITHOUT_COPIES: &[Fixed] =
    &[fixed(ENOSYS, SYS_landlock_create_ruleset, &[]), fixed(ENOSYS, SYS_landlock_restrict_self, &[])];

/// Each names the process that a file sends signals to in memory, where it could be changed after a check.
pub(crate) const FIXED_WHERE_SIGNALS_LEAK: &[Fixed] = &[
    // `F_SETOWN_EX`, `FIOSETOWN` and `SIOCSPGRP`.
    fixed(EINVAL, SYS_fcntl, &[(1, ALL, 15)]),
    fixed(EINVAL, SYS_ioctl, &[(1, ALL, 0x8901)]),
    fixed(EINVAL, SYS_ioctl, &[(1, ALL, 0x8902)]),
];

/// The family, the type and the protocol of each kind of socket that a command may have. 0 is the usual protocol.
#[rustfmt::skip]
pub(crate) const SOCKETS: &[[i32; 3]] = &[
    [AF_UNIX, SOCK_STREAM, 0], [AF_UNIX, SOCK_SEQPACKET, 0], [AF_UNIX, SOCK_DGRAM, 0], [AF_UNIX, SOCK_RAW, 0],
    [AF_INET, SOCK_STREAM, IPPROTO_TCP], [AF_INET6, SOCK_STREAM, IPPROTO_TCP],
    [AF_INET, SOCK_DGRAM, IPPROTO_UDP], [AF_INET6, SOCK_DGRAM, IPPROTO_UDP],
    [AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG], [AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG],
];
/// A socket's type, without its flags.
pub(crate) const SOCKET_TYPE: i32 = 0xf;

/// Whether such a socket sends to whichever address a message names. Netlink asks for a privilege.
pub(crate) fn is_datagram(family: i32, kind: i32) -> bool {
    family != AF_NETLINK && [SOCK_DGRAM, SOCK_RAW].contains(&(kind & SOCKET_TYPE))
}

/// Why the filter sent this call to the listener.
pub(crate) fn classify(call: &Notification) -> Result<Shape, Forbidden> {
    let (number, [first, second, third, ..]) =
        (c_long::from(call.number), call.arguments.map(|argument| argument as i32));
    if call.architecture != ARCHITECTURE || call.number as u32 & X32 != 0 {
        let reason = "Only 64-bit programs can be confined.";
        return Err(Forbidden { error: Errno::NOSYS, ..anyone(number, "32-bit system calls", reason) });
    }
    if number == SYS_ioctl && second as u32 == TIOCGPTPEER as u32 {
        return Ok(Shape::OpenPeer);
    }
    let is_listed = |known: &[i32; 3]| known[..2] == [first, second & SOCKET_TYPE] && [0, known[2]].contains(&third);
    if (number == SYS_socket || number == SYS_socketpair && first == AF_UNIX) && SOCKETS.iter().any(is_listed) {
        return Ok(Shape::MakeSocket { is_pair: number == SYS_socketpair });
    } else if number == SYS_clone && first as u32 & NAMESPACE_FLAGS == 0 {
        return Ok(Shape::ShareDescriptors);
    }
    let is_typing = number == SYS_ioctl && TYPING_IOCTLS.contains(&(second as u32));
    if !is_typing && let Some((_, shape)) = OBSERVED.iter().chain(LEGACY).find(|(known, _)| *known == number) {
        return Ok(*shape);
    }
    let row = FORBIDDEN.iter().chain(FORBIDDEN_AT_TIMES).find(|row| row.number == number);
    let mut row = row.copied().unwrap_or(anyone(number, "unknown system call", "Nobody has judged what it can do."));
    row.needs_root |= match number {
        libc::SYS_socket => first == AF_PACKET || (first != AF_NETLINK && second & 0xf == SOCK_RAW),
        libc::SYS_clone | libc::SYS_unshare => first & CLONE_NEWUSER == 0,
        _ => false,
    };
    Err(row)
}
