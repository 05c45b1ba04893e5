//! Which calls go to the interceptor, which get a fixed error, and which never leave the kernel.

mod bpf;
pub(crate) mod calls;

use std::collections::{BTreeMap, BTreeSet};

use libc::*;

use self::bpf::Action::{self, Allow, Fail, Notify};
use self::bpf::Cases;
use self::bpf::Test::{self, HasAny, Is, IsHigh, Masked, Neither};
use self::calls as table;
use self::calls::{Flags, Shape};
use super::features::Features;
use super::sys::Instruction;

/// `RLIMIT_LOCKS`, whose type differs between C libraries.
const LOCKS: u32 = 10;

/// What one command's filter has to watch.
pub(crate) struct Watch<'a> {
    pub(crate) features: &'a Features,
    /// `/dev/pts` is the host's.
    pub(crate) terminals: bool,
    /// Present exactly when there is a listener.
    pub(crate) pass: Option<[u64; 2]>,
}

fn is(argument: usize, value: u64) -> [Test; 2] {
    [Is(argument, value as u32), IsHigh(argument, (value >> 32) as u32)]
}

pub(crate) fn filter(watch: &Watch) -> std::io::Result<Vec<Instruction>> {
    // A fixed error would leave no record, so a refusal goes to the listener wherever there is one.
    let refuse = if watch.pass.is_some() { Notify } else { Fail(EPERM) };
    let mut calls = BTreeMap::<u32, Cases>::new();
    let mut add = |number: c_long, cases: Cases| calls.entry(number as u32).or_default().extend(cases);

    table::FORBIDDEN.iter().for_each(|call| add(call.number, vec![(vec![], refuse)]));
    add(SYS_clone, vec![(vec![HasAny(0, table::NAMESPACE_FLAGS)], refuse)]);
    if watch.pass.is_some() && !watch.features.closes_other_sockets() {
        add(SYS_clone, vec![(vec![Masked(0, (CLONE_FILES | CLONE_THREAD) as u32, CLONE_FILES as u32)], Notify)]);
    }
    add(SYS_unshare, vec![(vec![HasAny(0, table::NAMESPACE_FLAGS | CLONE_NEWTIME as u32)], refuse)]);
    add(SYS_ioctl, table::TYPING_IOCTLS.map(|request| (vec![Is(1, request)], refuse)).into());
    add(SYS_socket, sockets(watch, false, refuse));
    add(SYS_socketpair, sockets(watch, true, refuse));
    // Processes are marked with this limit.
    add(SYS_prlimit64, vec![(is(2, 0).into(), Allow), (vec![Is(1, LOCKS)], Fail(0))]);
    add(table::SETRLIMIT, vec![(vec![Is(0, LOCKS)], Fail(0))]);
    if watch.features.pid_namespace {
        // The keeper has the same user, and nothing else stops a command from starving it of descriptors.
        add(SYS_prlimit64, vec![(is(2, 0).into(), Allow), (vec![Is(0, 1)], refuse)]);
    }
    if let Some([user, group]) = watch.features.only_ids {
        // The kernel says EINVAL for an id that the user namespace lacks, where the host says EPERM.
        for (calls, own) in
            [([SYS_setuid, SYS_setreuid, SYS_setresuid], user), ([SYS_setgid, SYS_setregid, SYS_setresgid], group)]
        {
            for (last, number) in calls.into_iter().enumerate() {
                add(number, (0..=last).map(|at| (vec![Neither(at, own, u32::MAX)], Fail(EPERM))).collect());
            }
        }
    }
    if let Some(pass) = watch.pass {
        add(SYS_sendmsg, vec![([is(4, pass[0]), is(5, pass[1])].concat(), Allow)]);
        table::OBSERVED
            .iter()
            .chain(table::LEGACY)
            .for_each(|&(number, shape)| add(number, observed(watch, number, shape)));
    }
    let mut fixed = Vec::from_iter(table::FIXED);
    if watch.pass.is_some() {
        fixed.extend(table::FIXED_WITH_LISTENER);
        fixed.extend(if watch.features.pidfd_getfd { &[] } else { table::FIXED_WITHOUT_COPIES });
        let keeps_signals = watch.features.signal_rules || watch.features.pid_namespace;
        fixed.extend(if keeps_signals { &[] } else { table::FIXED_WHERE_SIGNALS_LEAK });
    }
    let foreign = if watch.pass.is_some() { Notify } else { Fail(ENOSYS) };
    bpf::compile(&fixed, &calls, foreign).map_err(std::io::Error::other)
}

fn observed(watch: &Watch, number: c_long, shape: Shape) -> Cases {
    let always = (vec![], Notify);
    let signals_leak = !watch.features.signal_rules;
    match shape {
        Shape::Open(_, Flags::In(flags)) => vec![(vec![HasAny(flags, O_PATH as u32)], Allow), always],
        Shape::Change(..) if number == SYS_ioctl => {
            let requests = table::CHANGING_IOCTLS.into_iter().chain(watch.terminals.then_some(TIOCGPTPEER as u32));
            requests.map(|request| (vec![Is(1, request)], Notify)).collect()
        }
        Shape::SetPrivileges if watch.features.privileges == 0 => vec![],
        Shape::SetHandler => vec![(is(1, 0).into(), Allow), (vec![Is(0, SIGCHLD as u32)], Notify)],
        Shape::Status => vec![(vec![Is(0, table::PENDING_DESCRIPTOR as u32)], Notify)],
        Shape::SendTo => vec![(is(4, 0).into(), Allow), always],
        // A process group reaches across a PID namespace.
        Shape::Signal(_) if watch.features.pid_namespace && signals_leak && number == SYS_kill => {
            vec![(vec![Is(0, 0)], Notify)]
        }
        // Without `pidfd_getfd`, this is when the supervisor lets go of its copy of a server's socket.
        Shape::Listen if watch.features.namespaces && watch.features.pidfd_getfd => vec![],
        Shape::Signal(_) | Shape::SignalDescriptor | Shape::SetOwner if !signals_leak => vec![],
        Shape::Signal(_)
        | Shape::SignalDescriptor
        | Shape::SetOwner
        | Shape::SetLimit
        | Shape::Schedule(_)
        | Shape::Prioritize(..)
            if watch.features.pid_namespace =>
        {
            vec![]
        }
        Shape::GetObject(_) | Shape::UseObject(..) if watch.features.namespaces => vec![],
        Shape::SetOwner => vec![(vec![Is(2, 0)], Allow), (vec![Is(1, F_SETOWN as u32)], Notify)],
        Shape::Schedule(_) => vec![(vec![Is(0, 0)], Allow), always],
        Shape::Prioritize(_, process) => vec![(vec![Is(0, process as u32), Is(1, 0)], Allow), always],
        Shape::SetLimit => vec![(vec![Is(0, 0)], Allow), (is(2, 0).into(), Allow), always],
        _ => vec![always],
    }
}

fn sockets(watch: &Watch, is_pair: bool, refuse: Action) -> Cases {
    let (features, mut cases) = (watch.features, Cases::new());
    for &[family, kind, protocol] in table::SOCKETS.iter().filter(|[family, ..]| !is_pair || *family == AF_UNIX) {
        let is_loose = table::is_datagram(family, kind) && !features.confines_datagrams(family == AF_UNIX);
        // A connected pair of streams has no call left to make.
        let needs_copy = !features.pidfd_getfd && (!is_pair || table::is_datagram(family, kind));
        let has_rules =
            features.namespaces || if kind == SOCK_STREAM { features.tcp_rules } else { features.udp_rules };
        let action = match watch.pass {
            Some(_) if is_loose || needs_copy => Notify,
            // With nothing to judge where it connects to, a socket is not made at all.
            None if [AF_INET, AF_INET6].contains(&family) && !has_rules => continue,
            _ => Allow,
        };
        let is_it = |protocol| {
            vec![Is(0, family as u32), Masked(1, table::SOCKET_TYPE as u32, kind as u32), Is(2, protocol as u32)]
        };
        cases.extend(BTreeSet::from([0, protocol]).into_iter().map(|protocol| (is_it(protocol), action)));
    }
    cases.push((vec![], refuse));
    cases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn action(abi: u32, pass: Option<[u64; 2]>, number: c_long, arguments: [u64; 6]) -> Action {
        let program = filter(&Watch { features: &Features::of_abi(abi), terminals: true, pass }).unwrap();
        bpf::run(&program, table::ARCHITECTURE, number as u32, arguments)
    }

    const PASS: Option<[u64; 2]> = Some([1 << 40 | 1, 2]);

    #[test]
    fn every_number_gets_its_tables_action() {
        let program = filter(&Watch { features: &Features::of_abi(1), terminals: true, pass: PASS }).unwrap();
        for number in 0..600 {
            let observed = table::OBSERVED.iter().chain(table::LEGACY).any(|(known, _)| *known == number)
                && ![SYS_ioctl, SYS_capset, SYS_rt_sigaction, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_fcntl]
                    .contains(&number);
            let refused = table::FORBIDDEN.iter().any(|call| call.number == number)
                || [SYS_socket, SYS_socketpair].contains(&number);
            let expected = match number {
                _ if number > table::LAST_KNOWN
                    || table::FIXED.iter().any(|row| row.number == number && row.when.is_empty()) =>
                {
                    Fail(ENOSYS)
                }
                _ if observed || refused => Notify,
                _ => Allow,
            };
            assert_eq!(bpf::run(&program, table::ARCHITECTURE, number as u32, [5; 6]), expected, "call {number}");
        }
        assert_eq!(bpf::run(&program, 0x4000_0003, SYS_read as u32, [0; 6]), Notify);
        assert_eq!(bpf::run(&program, table::ARCHITECTURE, table::X32 | SYS_read as u32, [0; 6]), Notify);
    }

    #[test]
    fn arguments_decide_where_they_should() {
        let stream = (SOCK_STREAM | SOCK_CLOEXEC) as u64;
        assert_eq!(action(10, PASS, SYS_openat, [0, 0, O_PATH as u64, 0, 0, 0]), Allow);
        assert_eq!(action(10, PASS, SYS_openat, [0, 0, O_RDONLY as u64, 0, 0, 0]), Notify);
        assert_eq!(action(10, PASS, SYS_ioctl, [0, 1 << 32 | TIOCSTI, 0, 0, 0, 0]), Notify);
        assert_eq!(action(10, PASS, SYS_sendto, [0, 0, 0, 0, 1 << 32, 0]), Notify);
        assert_eq!(action(10, PASS, SYS_sendmsg, [0, 0, 0, 0, 1 << 40 | 1, 2]), Allow);
        assert_eq!(action(10, PASS, SYS_sendmsg, [0, 0, 0, 0, 1, 2]), Notify);
        assert_eq!(action(10, PASS, SYS_sendmsg, [0, 0, MSG_FASTOPEN as u64 | 1, 0, 0, 0]), Fail(EOPNOTSUPP));
        assert_eq!(action(10, PASS, SYS_prctl, [PR_SET_DUMPABLE as u64, 0, 0, 0, 0, 0]), Fail(0));
        assert_eq!(action(4, None, SYS_socket, [AF_INET as u64, stream, 0, 0, 0, 0]), Allow);
        assert_eq!(action(3, None, SYS_socket, [AF_INET as u64, stream, 0, 0, 0, 0]), Fail(EPERM));
        assert_eq!(action(10, None, SYS_socket, [AF_INET as u64, SOCK_RAW as u64, 1, 0, 0, 0]), Fail(EPERM));
    }
}
