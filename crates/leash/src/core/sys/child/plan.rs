//! Everything that the keeper and the command need, prepared beforehand, and the messages that they send back.

use core::sync::atomic::AtomicI32;
use core::time::Duration;

use super::super::{CString, Vec};

/// One instruction of a classic BPF program, as the kernel takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Instruction {
    pub(crate) code: u16,
    pub(crate) if_true: u8,
    pub(crate) if_false: u8,
    pub(crate) value: u32,
}

/// Strings, and the null-terminated array of their addresses that `execve` takes.
#[derive(Debug, Default)]
pub(crate) struct Strings {
    pub(crate) _owned: Vec<CString>,
    pub(crate) addresses: Vec<usize>,
}

/// One place where the command's program may be.
pub(crate) type Candidate = (CString, Strings);

#[derive(Debug)]
pub(crate) enum MountKind {
    /// A copy of this part of the host's tree, taken before anything else is changed.
    Host { source: CString, writable: bool },
    /// The target over itself, read-only.
    ReadOnly,
    /// The target over itself, and nothing more. A mount point cannot be renamed, even once a later mount covers it.
    Pin,
    /// A new file system, with `MS_*` flags.
    New { kind: &'static core::ffi::CStr, flags: u64, options: &'static core::ffi::CStr },
    /// Makes the mount at the target read-only, without those below it.
    Seal,
    /// An empty folder or file to mount on.
    Point { is_folder: bool, name: CString },
}

#[derive(Debug)]
pub(crate) struct MountStep {
    pub(crate) kind: MountKind,
    pub(crate) target: CString,
    /// The keeper's descriptor for a `Host` copy, between taking it and attaching it.
    pub(crate) copy: AtomicI32,
}

impl MountStep {
    pub(crate) fn new(kind: MountKind, target: CString) -> Self {
        Self { kind, target, copy: AtomicI32::new(-1) }
    }
}

/// Its descriptors must stay open until the keeper is started, which takes its own copies.
#[derive(Debug, Default)]
pub(crate) struct KeeperPlan {
    /// Each place to look for the program, with the arguments that hand it to `sh` if it is a script with no `#!`.
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) shell: CString,
    pub(crate) arguments: Strings,
    pub(crate) environment: Strings,
    /// The start of the line that says why the program did not run.
    pub(crate) complaint: Vec<u8>,
    pub(crate) folder: CString,
    /// The command's descriptors 0, 1, 2 and so on. Each is above that range here.
    pub(crate) descriptors: Vec<i32>,
    /// Those of them that are `/dev/null`. They are opened again on the read-only mount, where its mode cannot be changed.
    pub(crate) nulls: Vec<i32>,
    /// Whether the command stays in the supervisor's process group, to share its terminal.
    pub(crate) shares_group: bool,
    /// Whether its standard input becomes the controlling terminal of its new session.
    pub(crate) takes_terminal: bool,
    /// Whether the tree lives on after its first process.
    pub(crate) lingers: bool,
    pub(crate) timeout: Option<Duration>,
    /// Whether the keeper is the first process of a PID namespace.
    pub(crate) pid_namespace: bool,
    /// Whether the whole tree is made read-only before the steps.
    pub(crate) read_only_root: bool,
    pub(crate) mounts: Vec<MountStep>,
    /// Each cgroup's file for joining it, its parent folder, and its name there.
    pub(crate) cgroups: Vec<(i32, i32, CString)>,
    pub(crate) ruleset: Option<i32>,
    /// Landlock rules for file systems that exist only once they are mounted.
    pub(crate) late_rules: Vec<(CString, u64)>,
    /// The soft and hard limits on descriptors that the supervisor started with, if it has raised its own.
    pub(crate) descriptor_limit: Option<[u64; 2]>,
    /// The limit on file locks that marks the command's processes.
    pub(crate) mark: u64,
    /// The POSIX capabilities that the command keeps.
    pub(crate) privileges: u32,
    pub(crate) filter: Vec<Instruction>,
    /// The filter's flags that ask for a listener, if there is to be one.
    pub(crate) listener_flags: u64,
    /// With a listener: the secret that lets the one `sendmsg` which hands it over pass the filter unobserved.
    pub(crate) pass: Option<[u64; 2]>,
}

/// What the keeper and the command read, at an address that stays put until the keeper is reaped.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) plan: KeeperPlan,
    pub(crate) channel: i32,
    /// Every descriptor of the supervisor's that stays open in the keeper, in order.
    pub(crate) inherited: Vec<i32>,
    /// The top of the command's stack.
    pub(crate) stack: usize,
}

/// A named step of setting a command up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Keeper,
    ReadOnlyRoot,
    Start,
    Session,
    Cgroup,
    Folder,
    Descriptors,
    Capabilities,
    Landlock,
    Seccomp,
    Listener,
    /// And higher: the mount step with this offset.
    Mount,
}

/// What each [`Step`] before `Mount` does, as a phrase that follows "cannot".
pub(crate) const STEPS: [&str; Step::Mount as usize] = [
    "set up the keeper",
    "make the root read-only",
    "start a process",
    "start a session",
    "join the cgroup",
    "enter the working folder",
    "hand over the standard streams",
    "drop capabilities",
    "apply the Landlock rules",
    "apply the seccomp filter",
    "hand over the seccomp listener",
];

/// A step's number, and the error's.
pub(crate) type Failure = (i32, i32);

/// What a message from the keeper or the command is. Two numbers follow it.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    /// With a step and an error number.
    Failed = 1,
    /// With the listener attached, if there is one.
    Ready,
    /// With the signal.
    Stopped,
    /// With the wait status, and the count of leftovers.
    Exited,
    /// The same, after the timeout.
    TimedOut,
    /// With the wait status of the first process, whose tree lives on.
    Outlived,
}

/// What the supervisor asks of the keeper: one of the constants, or else the number of a signal to pass on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Order(pub(crate) u8);

impl Order {
    /// Stop the timeout's clock.
    pub(crate) const HOLD_CLOCK: Self = Self(252);
    pub(crate) const RUN_CLOCK: Self = Self(253);
    /// Ask the command to end, and end the tree shortly after.
    pub(crate) const END: Self = Self(254);
    /// End the tree now.
    pub(crate) const KILL: Self = Self(255);
}

pub(crate) fn at(step: Step) -> impl Fn(i32) -> Failure {
    move |error| (step as i32, error)
}
