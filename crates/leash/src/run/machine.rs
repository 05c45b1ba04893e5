//! What this machine offers a sandbox.

use std::io;
use std::sync::OnceLock;

use landlock::{ABI, Access, AccessFs, AccessNet, BitFlags, Scope};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

use super::cgroup::Cgroup;
use crate::core::features::Features;
use crate::error::Error;
use crate::grant::Limits;
use crate::host::Host;
use crate::sys;

/// The newest Landlock ABI whose rights leash knows.
const KNOWN_ABI: u32 = 10;

/// What root keeps, so that it can work on files of any owner inside the grant.
const FILE_PRIVILEGES: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::FOWNER).union(CapabilitySet::CHOWN).union(CapabilitySet::FSETID);

/// The result of trying each mechanism on this machine. An `Err` says why it is missing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// The Landlock ABI that leash will use. Without one, nothing can be confined.
    pub landlock_abi: Result<u32, String>,
    /// Unprivileged namespaces, for backend `namespaces`.
    pub namespaces: Result<(), String>,
    /// A seccomp listener, for guards, denials and undo. Without one, only a best-effort sandbox can be made.
    pub listener: Result<(), String>,
    /// `pidfd_getfd`, with which the supervisor makes connections in a command's place.
    pub borrows_descriptors: bool,
    /// A cgroup, for memory and process limits in the kernel.
    pub cgroup: Result<(), String>,
}

/// The host's variable can lower the Landlock ABI, as `max_abi` does.
pub(super) fn features(host: &Host, max_abi: Option<u32>) -> Result<Features, Error> {
    let from_host = host.var("LEASH_MAX_LANDLOCK_ABI").map(|value| {
        let abi = value.to_str().and_then(|value| value.parse().ok());
        abi.ok_or_else(|| Error::Argument("LEASH_MAX_LANDLOCK_ABI must be a whole number".into()))
    });
    let max_abi = max_abi.into_iter().chain(from_host.transpose()?).fold(KNOWN_ABI, u32::min);
    let reported = sys::landlock_abi().map_err(Error::NoLandlock)?.min(max_abi);
    let Some((abi, signal_rules)) = tried_abi(reported) else {
        return Err(Error::NoLandlock(io::Error::other(if max_abi == 0 {
            "its ABI is capped at 0"
        } else {
            "it takes no ruleset"
        })));
    };
    let (is_root, no_listener) = (rustix::process::geteuid().is_root(), listener().err());
    Ok(Features {
        pidfd_getfd: no_listener.is_none() && sys::can_copy_descriptors(),
        no_listener,
        signal_rules,
        // A cap stands for a kernel of that age.
        waits_through_signals: max_abi >= 2 && sys::can_wait_killably(),
        listener_sees_exit: max_abi >= 6 && release() >= [6, 11],
        privileges: if is_root { (own_privileges() & FILE_PRIVILEGES).bits() as u32 } else { 0 },
        is_root,
        ..Features::of_abi(abi)
    })
}

/// The newest ABI whose rights the kernel really takes, and whether it scopes signals.
fn tried_abi(reported: u32) -> Option<(u32, bool)> {
    (1..=reported).rev().find_map(|number| {
        let abi = ABI::from(number as i32);
        let takes = |scopes: &BitFlags<Scope>| {
            sys::takes_ruleset([AccessFs::from_all(abi).bits(), AccessNet::from_all(abi).bits(), scopes.bits()])
        };
        let scopes = [Scope::from_all(abi), Scope::from_all(abi) & !Scope::Signal].into_iter().find(takes)?;
        Some((number, scopes.contains(Scope::Signal)))
    })
}

/// For the one feature that only a hang would show missing. A backport that this misses costs a `poll` for each call.
fn release() -> [u32; 2] {
    let name = rustix::system::uname();
    let mut numbers = name.release().to_bytes().split(|byte| !byte.is_ascii_digit());
    [(); 2].map(|()| numbers.next().and_then(|number| str::from_utf8(number).ok()?.parse().ok()).unwrap_or(0))
}

impl Machine {
    /// Tries everything, and leaves nothing behind.
    pub fn probe(host: &Host) -> Self {
        let limits = Limits { timeout: None, memory: Some(1 << 30), processes: Some(64) };
        Self {
            landlock_abi: features(host, None).map(|features| features.landlock_abi).map_err(|error| error.to_string()),
            namespaces: sys::Namespaces::create().map(drop).map_err(|error| error.to_string()),
            listener: listener(),
            borrows_descriptors: sys::can_copy_descriptors(),
            cgroup: Cgroup::create(limits).map(drop).map_err(|error| error.to_string()),
        }
    }
}

fn own_privileges() -> CapabilitySet {
    rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

/// An error gives the cause, and then its cure.
fn listener() -> Result<(), String> {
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
