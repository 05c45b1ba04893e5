//! Every system call that the filter does not simply allow: those that are observed, and those that are refused.

use std::ffi::c_long;

use libc::*;

/// Which arguments name a file.
#[derive(Clone, Copy, Debug)]
pub(super) struct At {
    /// A descriptor: the folder that a relative path starts in, or with no path the file itself.
    pub(super) descriptor: Option<usize>,
    pub(super) path: Option<usize>,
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
pub(super) enum Flags {
    In(usize),
    Always(i32),
}
use Flags::{Always, In};

impl Flags {
    pub(super) fn of(self, arguments: &[u64; 6]) -> i32 {
        match self {
            In(index) => arguments[index] as i32,
            Always(flags) => flags,
        }
    }
}

const FOLLOW: Flags = Always(0);
const NO_FOLLOW: Flags = Always(AT_SYMLINK_NOFOLLOW);

/// Who may make a change, without the leash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    /// Whoever may write the file.
    Length,
    /// The owner. The new mode is in this argument.
    Mode(usize),
    /// The owner.
    Identity,
    /// The owner, or whoever may write the file.
    Attribute,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Open(At, Flags),
    /// The flags are in memory.
    OpenHow,
    Execute(At, Flags),
    MakeFolder(At),
    /// With the argument that holds the mode.
    MakeNode(At, usize),
    MakeSymlink(At),
    Remove(At, Flags),
    Rename(At, At, Flags),
    Link(At, At, Flags),
    Change(At, Flags, Change),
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
}

// Calls newer than the C library's list. Their numbers are the same on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const OPEN_TREE_ATTR: c_long = 467;
const FILE_SETATTR: c_long = 469;
/// Later calls answer `ENOSYS`, as on an older kernel: nobody has judged what they can do.
pub(super) const LAST_KNOWN: c_long = FILE_SETATTR;

pub(super) const OBSERVED: &[(c_long, Shape)] = &[
    (SYS_openat, Shape::Open(at(0), In(2))),
    (SYS_openat2, Shape::OpenHow),
    (SYS_execve, Shape::Execute(path(0), FOLLOW)),
    (SYS_execveat, Shape::Execute(at(0), In(4))),
    (SYS_mkdirat, Shape::MakeFolder(at(0))),
    (SYS_mknodat, Shape::MakeNode(at(0), 2)),
    (SYS_symlinkat, Shape::MakeSymlink(at(1))),
    (SYS_unlinkat, Shape::Remove(at(0), In(2))),
    (RENAMEAT, Shape::Rename(at(0), at(2), Always(0))),
    (SYS_renameat2, Shape::Rename(at(0), at(2), In(4))),
    (SYS_linkat, Shape::Link(at(0), at(2), In(4))),
    (SYS_truncate, Shape::Change(path(0), FOLLOW, Change::Length)),
    // Landlock covers none of the changes from here on.
    (SYS_fchmod, Shape::Change(DESCRIPTOR, FOLLOW, Change::Mode(1))),
    (SYS_fchmodat, Shape::Change(at(0), FOLLOW, Change::Mode(2))),
    (FCHMODAT2, Shape::Change(at(0), In(3), Change::Mode(2))),
    (SYS_fchown, Shape::Change(DESCRIPTOR, FOLLOW, Change::Identity)),
    (SYS_fchownat, Shape::Change(at(0), In(4), Change::Identity)),
    (SYS_utimensat, Shape::Change(at(0), In(3), Change::Attribute)),
    (SYS_setxattr, Shape::Change(path(0), FOLLOW, Change::Attribute)),
    (SYS_lsetxattr, Shape::Change(path(0), NO_FOLLOW, Change::Attribute)),
    (SYS_fsetxattr, Shape::Change(DESCRIPTOR, FOLLOW, Change::Attribute)),
    (SETXATTRAT, Shape::Change(at(0), In(2), Change::Attribute)),
    (SYS_removexattr, Shape::Change(path(0), FOLLOW, Change::Attribute)),
    (SYS_lremovexattr, Shape::Change(path(0), NO_FOLLOW, Change::Attribute)),
    (SYS_fremovexattr, Shape::Change(DESCRIPTOR, FOLLOW, Change::Attribute)),
    (REMOVEXATTRAT, Shape::Change(at(0), In(2), Change::Attribute)),
    (FILE_SETATTR, Shape::Change(at(0), In(4), Change::Identity)),
    // For the requests in `CHANGING_IOCTLS` alone.
    (SYS_ioctl, Shape::Change(DESCRIPTOR, FOLLOW, Change::Identity)),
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
    (SYS_prlimit64, Shape::SetLimit),
];

#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = SYS_renameat;
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
const KEXEC_FILE_LOAD: c_long = if cfg!(target_arch = "x86_64") { 320 } else { 294 };

#[cfg(target_arch = "x86_64")]
pub(super) const LEGACY: &[(c_long, Shape)] = &[
    (SYS_open, Shape::Open(path(0), In(1))),
    (SYS_creat, Shape::Open(path(0), Always(O_CREAT | O_WRONLY | O_TRUNC))),
    (SYS_mkdir, Shape::MakeFolder(path(0))),
    (SYS_mknod, Shape::MakeNode(path(0), 1)),
    (SYS_symlink, Shape::MakeSymlink(path(1))),
    (SYS_unlink, Shape::Remove(path(0), Always(0))),
    (SYS_rmdir, Shape::Remove(path(0), Always(AT_REMOVEDIR))),
    (SYS_rename, Shape::Rename(path(0), path(1), Always(0))),
    (SYS_link, Shape::Link(path(0), path(1), Always(0))),
    (SYS_chmod, Shape::Change(path(0), FOLLOW, Change::Mode(1))),
    (SYS_chown, Shape::Change(path(0), FOLLOW, Change::Identity)),
    (SYS_lchown, Shape::Change(path(0), NO_FOLLOW, Change::Identity)),
    (SYS_utime, Shape::Change(path(0), FOLLOW, Change::Attribute)),
    (SYS_utimes, Shape::Change(path(0), FOLLOW, Change::Attribute)),
    (SYS_futimesat, Shape::Change(at(0), FOLLOW, Change::Attribute)),
];
#[cfg(target_arch = "aarch64")]
pub(super) const LEGACY: &[(c_long, Shape)] = &[];

/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR`, `FS_IOC_SETVERSION`, `FS_IOC_ENABLE_VERITY` and `FS_IOC_SET_ENCRYPTION_POLICY`:
/// each changes a file through a descriptor that is open for reading only.
pub(super) const CHANGING_IOCTLS: [u32; 5] = [0x4008_6602, 0x401c_5820, 0x4008_7602, 0x4080_6685, 0x800c_6613];
/// Each types into a terminal, which the owner's shell would then read.
pub(super) const TYPING_IOCTLS: [u32; 2] = [TIOCSTI as u32, TIOCLINUX as u32];

pub(super) const NAMESPACE_FLAGS: u32 =
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET) as u32;

/// A call that is refused and recorded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refused {
    pub(super) number: c_long,
    pub(super) name: &'static str,
    pub(super) reason: &'static str,
    /// Only root could have made it anyway, so for anyone else the refusal is an ordinary error.
    pub(super) privileged: bool,
}

const fn anyone(number: c_long, name: &'static str, reason: &'static str) -> Refused {
    Refused { number, name, reason, privileged: false }
}

const fn root(number: c_long, name: &'static str, reason: &'static str) -> Refused {
    Refused { number, name, reason, privileged: true }
}

const MOUNTS: &str = "Changing mounts could uncover what is hidden.";
const NAMESPACES: &str = "Namespaces would give a command privileges of its own; run a nested sandbox, such as a browser's, with its sandbox off.";
const KEYS: &str = "The kernel's keyrings hold the user's credentials.";
const KERNEL: &str = "It loads code into the kernel, or watches other processes through it.";
const MACHINE: &str = "It changes the whole machine.";

pub(super) const REFUSED: &[Refused] = &[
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
pub(super) const REFUSED_AT_TIMES: &[Refused] = &[
    anyone(SYS_unshare, "unshare", NAMESPACES),
    anyone(SYS_clone, "clone", NAMESPACES),
    anyone(SYS_socket, "socket", "Only Unix, TCP, UDP and routing sockets are allowed: no raw, ICMP or other kinds."),
    anyone(SYS_socketpair, "socketpair", "Only Unix socket pairs are allowed."),
    anyone(SYS_ioctl, "ioctl", "It would type into the terminal, where the owner's shell would read it."),
];

/// Calls that fail as on a kernel without them, so that programs take their usual other way. These are no denials.
pub(super) const ABSENT: &[c_long] = &[
    // Its operations never pass the filter.
    SYS_io_uring_setup,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    // Its flags are in memory, where the filter cannot see a new namespace.
    SYS_clone3,
    #[cfg(target_arch = "x86_64")]
    SYS_uselib,
];
