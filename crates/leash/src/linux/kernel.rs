//! What this run can do: the backend, the Landlock ABI and the probes, turned once into capabilities.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

use super::sys;
use crate::{Error, Host};

/// The newest Landlock ABI whose rights leash knows.
const KNOWN_ABI: u32 = 10;

/// What root keeps, so that it can work on files of any owner inside the grant.
const FILE_PRIVILEGES: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::FOWNER).union(CapabilitySet::CHOWN).union(CapabilitySet::FSETID);

/// Other code asks this for what it needs, and never which backend or kernel it is on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Capabilities {
    /// Each command has mounts of its own.
    pub(crate) mounts: bool,
    /// The sandbox has a network of its own, with only a loopback interface.
    pub(crate) private_network: bool,
    /// Each command has a PID namespace.
    pub(crate) private_processes: bool,
    /// The one user and the one group that a plain user's namespace has.
    pub(crate) only_ids: Option<[u32; 2]>,

    /// For building rulesets. The next six say what it means.
    pub(crate) landlock_abi: u32,
    pub(crate) moves_between_folders: bool,
    pub(crate) truncation_rules: bool,
    pub(crate) tcp_rules: bool,
    pub(crate) signal_rules: bool,
    pub(crate) socket_path_rules: bool,
    pub(crate) udp_rules: bool,

    /// Why system calls cannot be observed, if they cannot.
    pub(crate) no_listener: Option<String>,
    /// Once a call has been received, only a fatal signal ends its wait, as from Linux 5.19.
    pub(crate) waits_through_signals: bool,
    /// A blocked receive notices that the last process has gone, as it does from Linux 6.11.
    pub(crate) listener_sees_exit: bool,
    /// The supervisor can take a copy of a command's descriptor, with `pidfd_getfd`.
    pub(crate) copies_descriptors: bool,
    /// This process could make privileged calls, so refusing one to a command is a denial.
    pub(crate) is_root: bool,
    /// The POSIX capabilities that a command keeps.
    pub(crate) privileges: u32,
}

impl Capabilities {
    pub(crate) fn of_abi(abi: u32) -> Self {
        Self {
            landlock_abi: abi,
            moves_between_folders: abi >= 2,
            waits_through_signals: abi >= 2,
            truncation_rules: abi >= 3,
            tcp_rules: abi >= 4,
            signal_rules: abi >= 6,
            listener_sees_exit: abi >= 6,
            socket_path_rules: abi >= 9,
            udp_rules: abi >= 10,
            copies_descriptors: true,
            ..Self::default()
        }
    }

    pub(crate) fn probe(host: &Host, max_abi: Option<u32>) -> Result<Self, Error> {
        let from_host = host.var("LEASH_MAX_LANDLOCK_ABI").map(|value| {
            let abi = value.to_str().and_then(|value| value.parse().ok());
            abi.ok_or_else(|| Error::Argument("LEASH_MAX_LANDLOCK_ABI must be a whole number".into()))
        });
        let caps = [max_abi, from_host.transpose()?, Some(KNOWN_ABI)];
        let abi = caps.into_iter().flatten().fold(sys::landlock_abi().map_err(Error::NoLandlock)?, u32::min);
        if abi == 0 {
            return Err(Error::NoLandlock(std::io::Error::other("its ABI is capped at 0")));
        }
        let (is_root, no_listener) = (rustix::process::geteuid().is_root(), listener().err());
        Ok(Self {
            copies_descriptors: no_listener.is_none() && sys::can_copy_descriptors(),
            no_listener,
            privileges: if is_root { (own_privileges() & FILE_PRIVILEGES).bits() as u32 } else { 0 },
            is_root,
            ..Self::of_abi(abi)
        })
    }

    pub(crate) fn with_namespaces(self) -> Self {
        let only_ids =
            (!self.is_root).then(|| [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()]);
        Self { mounts: true, private_network: true, private_processes: true, only_ids, ..self }
    }

    pub(crate) fn observes(&self) -> bool {
        self.no_listener.is_none()
    }

    /// Whether commands use the host's `/tmp`, through the supervisor.
    pub(crate) fn shares_tmp(&self) -> bool {
        self.observes() && !self.mounts
    }

    /// Whether the kernel itself can refuse a connection to every socket that is not the sandbox's.
    pub(crate) fn closes_other_sockets(&self) -> bool {
        self.confines_datagrams(true) && self.confines_datagrams(false)
    }

    /// Whether the kernel itself keeps a Unix socket's datagrams, or else those of UDP, inside the sandbox.
    pub(crate) fn confines_datagrams(&self, is_unix: bool) -> bool {
        if is_unix { self.socket_path_rules } else { self.private_network || self.udp_rules }
    }
}

fn own_privileges() -> CapabilitySet {
    rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

/// Each proxied connection takes the supervisor two descriptors, and the usual soft limit is 1,024. Returns the limits as
/// they were, which commands get back.
pub(crate) fn raise_descriptor_limit() -> Option<[u64; 2]> {
    const ENOUGH: u64 = 16_384;
    static BEFORE: OnceLock<Option<[u64; 2]>> = OnceLock::new();
    *BEFORE.get_or_init(|| {
        let limit = getrlimit(Resource::Nofile);
        let (soft, hard) = (limit.current.filter(|&soft| soft < ENOUGH)?, limit.maximum.unwrap_or(u64::MAX));
        setrlimit(Resource::Nofile, Rlimit { current: Some(hard.min(ENOUGH)), ..limit }).ok().map(|()| [soft, hard])
    })
}

/// An error gives the cause, and then its cure.
pub(crate) fn listener() -> Result<(), String> {
    let scope = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if scope.starts_with(b"3") || (scope.starts_with(b"2") && !own_privileges().contains(CapabilitySet::SYS_PTRACE)) {
        return Err("Yama's ptrace_scope forbids reading a child's memory; set kernel.yama.ptrace_scope to 1".into());
    }
    // The interceptor finds a caller's folders and descriptors there, by the ids that the kernel gives it.
    if !std::fs::read_link("/proc/self").is_ok_and(|pid| pid.as_os_str() == std::process::id().to_string().as_str()) {
        return Err("/proc is not mounted for this PID namespace; mount it, as `unshare --mount-proc` does".into());
    }
    sys::can_listen().map_err(|error| match error.raw_os_error() {
        Some(libc::EBUSY) => "another supervisor already holds this process tree's one listener; start leash outside \
            any other sandbox, and on WSL2, where mirrored networking takes it, set networkingMode=nat in .wslconfig"
            .into(),
        _ => format!("seccomp user notification is refused here ({error}); allow it in the seccomp profile"),
    })
}
