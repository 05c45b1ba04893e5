//! Which calls go to the interceptor, which get a fixed error, and which never leave the kernel.

use std::collections::BTreeMap;

use libc::*;

use super::bpf::Action::{Allow, Fail, Notify};
use super::bpf::Test::{HasAny, Is, IsHigh, Masked};
use super::bpf::{self, Action, Cases, Test};
use super::table::{self, Flags, Shape};
use crate::sandbox::{Kernel, SIGNALS, UDP};
use crate::sys::Instruction;

/// The first ABI with Landlock's TCP rules.
const TCP: u32 = 4;
const SOCKET_TYPE_MASK: u32 = 0xf;

/// What one command's filter has to watch.
pub(crate) struct Watch<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) isolated: bool,
    pub(crate) reads: bool,
    pub(crate) executions: bool,
    /// Present exactly when there is a listener.
    pub(crate) pass: Option<[u64; 2]>,
}

fn is(argument: usize, value: u64) -> [Test; 2] {
    [Is(argument, value as u32), IsHigh(argument, (value >> 32) as u32)]
}

pub(crate) fn filter(watch: &Watch) -> Vec<Instruction> {
    // A fixed error would leave no record, so a refusal goes to the listener wherever there is one.
    let refuse = if watch.pass.is_some() { Notify } else { Fail(EPERM) };
    let mut calls = BTreeMap::<u32, Cases>::new();
    let mut add = |number: c_long, cases: Cases| calls.entry(number as u32).or_default().extend(cases);

    table::REFUSED.iter().for_each(|call| add(call.number, vec![(vec![], refuse)]));
    table::ABSENT.iter().for_each(|&number| add(number, vec![(vec![], Fail(ENOSYS))]));
    add(SYS_clone, vec![(vec![HasAny(0, table::NAMESPACE_FLAGS)], refuse)]);
    add(SYS_unshare, vec![(vec![HasAny(0, table::NAMESPACE_FLAGS | CLONE_NEWTIME as u32)], refuse)]);
    add(SYS_ioctl, table::TYPING_IOCTLS.map(|request| (vec![Is(1, request)], refuse)).into());
    add(SYS_socket, sockets(watch, refuse));
    add(SYS_socketpair, vec![(vec![Is(0, AF_UNIX as u32)], Allow), (vec![], refuse)]);
    // Fast Open connects without `connect`, where Landlock does not see it. Programs fall back on this error.
    for (number, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
        add(number, vec![(vec![HasAny(flags, MSG_FASTOPEN as u32)], Fail(EOPNOTSUPP))]);
    }
    if watch.isolated {
        // The keeper has the same user, and nothing else stops a command from starving it of descriptors.
        add(SYS_prlimit64, vec![(is(2, 0).into(), Allow), (vec![Is(0, 1)], refuse)]);
    }
    if let Some(pass) = watch.pass {
        // The interceptor could not read the arguments of a process that is not dumpable.
        add(SYS_prctl, vec![(vec![Is(0, PR_SET_DUMPABLE as u32), Is(1, 0)], Fail(0))]);
        // The kernel says the same while we listen. This holds for the moment after our death too.
        add(SYS_seccomp, vec![(vec![HasAny(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)], Fail(EBUSY))]);
        add(SYS_sendmsg, vec![([is(4, pass[0]), is(5, pass[1])].concat(), Allow)]);
        table::OBSERVED
            .iter()
            .chain(table::LEGACY)
            .for_each(|&(number, shape)| add(number, observed(watch, number, shape)));
    }
    bpf::compile(&calls, table::LAST_KNOWN as u32, if watch.pass.is_some() { Notify } else { Fail(ENOSYS) })
}

fn observed(watch: &Watch, number: c_long, shape: Shape) -> Cases {
    let always = (vec![], Notify);
    let signals_leak = watch.kernel.abi < SIGNALS;
    match shape {
        Shape::Open(_, Flags::In(flags)) => {
            let writes = vec![HasAny(flags, (O_ACCMODE | O_CREAT | O_TRUNC) as u32)];
            vec![(vec![HasAny(flags, O_PATH as u32)], Allow), (if watch.reads { vec![] } else { writes }, Notify)]
        }
        Shape::Execute(..) if !watch.executions && !watch.reads => vec![],
        Shape::Change(..) if number == SYS_ioctl => {
            table::CHANGING_IOCTLS.map(|request| (vec![Is(1, request)], Notify)).into()
        }
        Shape::SendTo => vec![(is(4, 0).into(), Allow), always],
        // A process group reaches across a PID namespace.
        Shape::Signal(_) if watch.isolated && signals_leak && number == SYS_kill => vec![(vec![Is(0, 0)], Notify)],
        Shape::Listen | Shape::Signal(_) | Shape::SignalDescriptor | Shape::SetLimit if watch.isolated => vec![],
        Shape::Signal(_) | Shape::SignalDescriptor if !signals_leak => vec![],
        Shape::SetLimit => vec![(vec![Is(0, 0)], Allow), (is(2, 0).into(), Allow), always],
        _ => vec![always],
    }
}

fn sockets(watch: &Watch, refuse: Action) -> Cases {
    let mut cases = vec![(vec![Is(0, AF_UNIX as u32)], Allow)];
    cases.extend(
        [NETLINK_ROUTE, NETLINK_SOCK_DIAG]
            .map(|protocol| (vec![Is(0, AF_NETLINK as u32), Is(2, protocol as u32)], Allow)),
    );
    // Landlock's TCP rules miss it, and programs that try it fall back on this error.
    cases.push((vec![Is(2, IPPROTO_MPTCP as u32)], Fail(EPROTONOSUPPORT)));
    for (kind, protocol, abi) in [(SOCK_STREAM, IPPROTO_TCP, TCP), (SOCK_DGRAM, IPPROTO_UDP, UDP)] {
        // With nothing to judge where it connects to, a socket is not made at all.
        if watch.isolated || watch.pass.is_some() || watch.kernel.abi >= abi {
            for (family, protocol) in [(AF_INET, 0), (AF_INET, protocol), (AF_INET6, 0), (AF_INET6, protocol)] {
                cases.push((
                    vec![Is(0, family as u32), Masked(1, SOCKET_TYPE_MASK, kind as u32), Is(2, protocol as u32)],
                    Allow,
                ));
            }
        }
    }
    cases.push((vec![], refuse));
    cases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn action(abi: u32, pass: Option<[u64; 2]>, reads: bool, number: c_long, arguments: [u64; 6]) -> Action {
        let kernel = Kernel { abi, no_listener: None, borrows: true, capabilities: 0, privileged: false };
        let program = filter(&Watch { kernel: &kernel, isolated: false, reads, executions: true, pass });
        bpf::run(&program, bpf::ARCHITECTURE, number as u32, arguments)
    }

    const PASS: Option<[u64; 2]> = Some([1 << 40 | 1, 2]);

    #[test]
    fn every_number_gets_its_tables_action() {
        let kernel = Kernel { abi: 1, no_listener: None, borrows: true, capabilities: 0, privileged: false };
        let program = filter(&Watch { kernel: &kernel, isolated: false, reads: true, executions: true, pass: PASS });
        for number in 0..600 {
            let observed =
                table::OBSERVED.iter().chain(table::LEGACY).any(|(known, _)| *known == number) && number != SYS_ioctl;
            let refused = table::REFUSED.iter().any(|call| call.number == number)
                || [SYS_socket, SYS_socketpair].contains(&number);
            let expected = match number {
                _ if number > table::LAST_KNOWN || table::ABSENT.contains(&number) => Fail(ENOSYS),
                _ if observed || refused => Notify,
                _ => Allow,
            };
            assert_eq!(bpf::run(&program, bpf::ARCHITECTURE, number as u32, [5; 6]), expected, "call {number}");
        }
        assert_eq!(bpf::run(&program, 0x4000_0003, SYS_read as u32, [0; 6]), Notify);
        assert_eq!(bpf::run(&program, bpf::ARCHITECTURE, bpf::X32 | SYS_read as u32, [0; 6]), Notify);
    }

    #[test]
    fn arguments_decide_where_they_should() {
        let stream = (SOCK_STREAM | SOCK_CLOEXEC) as u64;
        assert_eq!(action(10, PASS, false, SYS_openat, [0, 0, O_RDONLY as u64, 0, 0, 0]), Allow);
        assert_eq!(action(10, PASS, false, SYS_openat, [0, 0, O_TRUNC as u64, 0, 0, 0]), Notify);
        assert_eq!(action(10, PASS, true, SYS_ioctl, [0, 1 << 32 | TIOCSTI, 0, 0, 0, 0]), Notify);
        assert_eq!(action(10, PASS, true, SYS_sendto, [0, 0, 0, 0, 1 << 32, 0]), Notify);
        assert_eq!(action(10, PASS, true, SYS_sendmsg, [0, 0, 0, 0, 1 << 40 | 1, 2]), Allow);
        assert_eq!(action(10, PASS, true, SYS_sendmsg, [0, 0, 0, 0, 1, 2]), Notify);
        assert_eq!(action(4, None, true, SYS_socket, [AF_INET as u64, stream, 0, 0, 0, 0]), Allow);
        assert_eq!(action(3, None, true, SYS_socket, [AF_INET as u64, stream, 0, 0, 0, 0]), Fail(EPERM));
        assert_eq!(action(10, None, true, SYS_socket, [AF_INET as u64, SOCK_RAW as u64, 1, 0, 0, 0]), Fail(EPERM));
    }
}
