//! What this machine offers a sandbox.

use std::fs;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

use super::cgroup::Cgroup;
use crate::grant::Limits;
use crate::{Error, Host, sys};

/// The newest Landlock ABI whose rights leash knows.
const KNOWN_ABI: u32 = 10;

/// What root keeps, so that it can work on files of any owner inside the grant.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::FOWNER).union(CapabilitySet::CHOWN).union(CapabilitySet::FSETID);

/// The mechanisms that one sandbox works with.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub(crate) abi: u32,
    /// Why system calls cannot be observed, if they cannot.
    pub(crate) no_listener: Option<String>,
    /// The supervisor can take a copy of a command's socket, and so make a call in its place.
    pub(crate) borrows: bool,
    pub(crate) capabilities: u32,
    /// This process could make privileged calls, so refusing one to a command is a denial.
    pub(crate) privileged: bool,
}

impl Kernel {
    pub(super) fn probe(host: &Host, max_abi: Option<u32>) -> Result<Self, Error> {
        let from_host = host.var("LEASH_MAX_LANDLOCK_ABI").map(|value| {
            let abi = value.to_str().and_then(|value| value.parse().ok());
            abi.ok_or_else(|| Error::Argument("LEASH_MAX_LANDLOCK_ABI must be a whole number".into()))
        });
        let caps = [max_abi, from_host.transpose()?, Some(KNOWN_ABI)];
        let abi = caps.into_iter().flatten().fold(sys::landlock_abi().map_err(Error::NoLandlock)?, u32::min);
        if abi == 0 {
            return Err(Error::NoLandlock(std::io::Error::other("its ABI is capped at 0")));
        }
        let own = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        let privileged = rustix::process::geteuid().is_root();
        let no_listener = listener(own).err();
        Ok(Self {
            abi,
            borrows: no_listener.is_none() && sys::can_borrow_descriptors(),
            no_listener,
            capabilities: if privileged { (own & FILE_CAPABILITIES).bits() as u32 } else { 0 },
            privileged,
        })
    }

    pub(crate) fn observes(&self) -> bool {
        self.no_listener.is_none()
    }
}

/// Each proxied connection takes the supervisor two descriptors, and the usual soft limit is 1,024. Returns the limits as
/// they were, which commands get back.
pub(super) fn raise_descriptor_limit() -> Option<[u64; 2]> {
    const ENOUGH: u64 = 16_384;
    static BEFORE: OnceLock<Option<[u64; 2]>> = OnceLock::new();
    *BEFORE.get_or_init(|| {
        let limit = getrlimit(Resource::Nofile);
        let (soft, hard) = (limit.current.filter(|&soft| soft < ENOUGH)?, limit.maximum.unwrap_or(u64::MAX));
        setrlimit(Resource::Nofile, Rlimit { current: Some(hard.min(ENOUGH)), ..limit }).ok().map(|()| [soft, hard])
    })
}

fn listener(own: CapabilitySet) -> Result<(), String> {
    let scope = fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if scope.starts_with(b"3") || (scope.starts_with(b"2") && !own.contains(CapabilitySet::SYS_PTRACE)) {
        return Err("Yama's ptrace_scope forbids reading a child's memory".into());
    }
    // The interceptor finds a caller's folders and descriptors there, by the ids that the kernel gives it.
    if !fs::read_link("/proc/self").is_ok_and(|pid| pid.as_os_str() == std::process::id().to_string().as_str()) {
        return Err("/proc is not mounted for this PID namespace".into());
    }
    sys::can_listen().map_err(|error| match error.raw_os_error() {
        Some(libc::EBUSY) => "another supervisor already holds this process tree's seccomp listener".into(),
        _ => format!("seccomp user notification is refused here ({error})"),
    })
}

/// The result of trying each mechanism on this machine. An `Err` says why it is missing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// The Landlock ABI that leash will use. Without one, nothing can be confined.
    pub landlock_abi: Result<u32, String>,
    /// Unprivileged namespaces, for backend `namespaces`.
    pub namespaces: Result<(), String>,
    /// A seccomp listener, for the denial records and every rule of strength `interceptor`.
    pub listener: Result<(), String>,
    /// `pidfd_getfd`, with which the supervisor makes connections in a command's place.
    pub borrows_descriptors: bool,
    /// A cgroup, for memory and process limits in the kernel.
    pub cgroup: Result<(), String>,
}

impl Machine {
    /// Tries everything, and leaves nothing behind.
    pub fn probe(host: &Host) -> Self {
        let own = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        let limits = Limits { timeout: None, memory: Some(1 << 30), processes: Some(64) };
        Self {
            landlock_abi: Kernel::probe(host, None).map(|kernel| kernel.abi).map_err(|error| error.to_string()),
            namespaces: sys::Namespaces::create().map(drop).map_err(|error| error.to_string()),
            listener: listener(own),
            borrows_descriptors: sys::can_borrow_descriptors(),
            cgroup: Cgroup::create(limits).map(drop).map_err(|error| error.to_string()),
        }
    }
}
