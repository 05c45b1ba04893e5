//! What this machine offers a sandbox.

use crate::Host;
use crate::grant::Limits;
use crate::linux::cgroup::Cgroup;
use crate::linux::kernel::{self, Capabilities};
use crate::linux::sys;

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

impl Machine {
    /// Tries everything, and leaves nothing behind.
    pub fn probe(host: &Host) -> Self {
        let limits = Limits { timeout: None, memory: Some(1 << 30), processes: Some(64) };
        Self {
            landlock_abi: Capabilities::probe(host, None)
                .map(|can| can.landlock_abi)
                .map_err(|error| error.to_string()),
            namespaces: sys::Namespaces::create().map(drop).map_err(|error| error.to_string()),
            listener: kernel::listener(),
            borrows_descriptors: sys::can_copy_descriptors(),
            cgroup: Cgroup::create(limits).map(drop).map_err(|error| error.to_string()),
        }
    }
}
