//! What this run can do: the backend, the Landlock ABI and the probes, turned once into capabilities.

/// Other code asks this for what it needs, and never which backend or kernel it is on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Features {
    /// Each command has mounts and System V objects of its own, and the sandbox a network with only loopback.
    pub(crate) namespaces: bool,
    /// Each command has a PID namespace.
    pub(crate) pid_namespace: bool,
    /// The command sees only its group's processes, and some of the sandbox's sockets may be closed to it. No kernel
    /// rule can say either.
    pub(crate) is_grouped: bool,
    /// The one user and the one group that a plain user's namespace has.
    pub(crate) only_ids: Option<[u32; 2]>,

    /// The newest whose rights the kernel has taken in a trial. The next six say what those are.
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
    pub(crate) pidfd_getfd: bool,
    /// This process could make privileged calls, so refusing one to a command is a denial.
    pub(crate) is_root: bool,
    /// The POSIX capabilities that a command keeps.
    pub(crate) privileges: u32,
}

impl Features {
    /// The rest has to be probed, since distributions backport in pieces.
    pub(crate) fn of_abi(abi: u32) -> Self {
        Self {
            landlock_abi: abi,
            moves_between_folders: abi >= 2,
            truncation_rules: abi >= 3,
            tcp_rules: abi >= 4,
            socket_path_rules: abi >= 9,
            udp_rules: abi >= 10,
            pidfd_getfd: true,
            ..Self::default()
        }
    }

    pub(crate) fn with_namespaces(self) -> Self {
        let only_ids =
            (!self.is_root).then(|| [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()]);
        Self { namespaces: true, pid_namespace: true, only_ids, ..self }
    }

    /// For a command that other commands are to see and signal. The mediator then keeps their signals among them.
    pub(crate) fn sharing_processes(self) -> Self {
        Self { pid_namespace: false, signal_rules: false, is_grouped: true, ..self }
    }

    pub(crate) fn observes(&self) -> bool {
        self.no_listener.is_none()
    }

    /// Whether commands use the host's `/tmp`, through the supervisor.
    pub(crate) fn shares_tmp(&self) -> bool {
        self.observes() && !self.namespaces
    }

    /// Whether the kernel itself can refuse a connection to every socket that is not the sandbox's.
    pub(crate) fn closes_other_sockets(&self) -> bool {
        self.confines_datagrams(true) && self.confines_datagrams(false)
    }

    /// Whether the kernel itself keeps a Unix socket's datagrams, or else those of UDP, inside the sandbox.
    pub(crate) fn confines_datagrams(&self, is_unix: bool) -> bool {
        if is_unix { self.socket_path_rules } else { self.namespaces || self.udp_rules }
    }
}
