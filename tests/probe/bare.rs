//! The least that seeing a program's file calls can cost, for the benchmarks: a listener that reads each call's path and
//! lets the call go on. It judges nothing, performs nothing and records nothing.

use std::io;
use std::process::Command;
use std::sync::mpsc;

use libc::*;

use crate::outer::{install, step};

/// The commonest of the calls that leash observes, each with the argument that holds its path.
const OBSERVED: &[(c_long, Option<usize>)] = &[
    (SYS_openat, Some(1)),
    (SYS_execve, Some(0)),
    (SYS_mkdirat, Some(1)),
    (SYS_unlinkat, Some(1)),
    (SYS_fchmod, None),
    (SYS_fchown, None),
    (SYS_utimensat, None),
];

pub(crate) fn run(program: &str, arguments: &[&str]) -> io::Result<()> {
    let notify = |&(number, _): &(c_long, _)| {
        [step(BPF_JMP | BPF_JEQ, number as u32, 0, 1), step(BPF_RET, SECCOMP_RET_USER_NOTIF, 0, 0)]
    };
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0)];
    filter.extend(OBSERVED.iter().flat_map(notify));
    // A thread that is started before the filter is not under it.
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || receiver.recv().map(answer));
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    sender.send(install(filter, flags)?).unwrap();
    std::process::exit(Command::new(program).args(arguments).status()?.code().unwrap_or(1))
}

fn answer(listener: i32) {
    const SET_FLAGS: Ioctl = 0x4008_2104;
    const SYNC_WAKE_UP: c_ulong = 1;
    let mut path = [0_u8; 256];
    // SAFETY: each request gets its own structure, which is valid as zeros, and the local buffer has the length given.
    unsafe {
        ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
        loop {
            let mut call: seccomp_notif = std::mem::zeroed();
            if ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &mut call) < 0 {
                continue;
            }
            if let Some((_, Some(at))) = OBSERVED.iter().find(|(number, _)| *number == call.data.nr.into()) {
                let local = iovec { iov_base: path.as_mut_ptr().cast(), iov_len: path.len() };
                let remote = iovec { iov_base: call.data.args[*at] as _, ..local };
                process_vm_readv(call.pid as i32, &local, 1, &remote, 1, 0);
            }
            let flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &seccomp_notif_resp { id: call.id, val: 0, error: 0, flags });
        }
    }
}
