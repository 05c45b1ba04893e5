//! Runs a program under the seccomp filters that other software would have put on it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::*;

use crate::calls::checked;

pub(crate) fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

fn fail(number: c_long, error: i32) -> [sock_filter; 2] {
    [step(BPF_JMP | BPF_JEQ, number as u32, 0, 1), step(BPF_RET, SECCOMP_RET_ERRNO | error as u32, 0, 0)]
}

pub(crate) fn run(place: &str, program: &str, arguments: &[&str]) -> io::Result<()> {
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0)];
    match place {
        // What a container engine's default profile refuses.
        "container" => {
            let refused = [SYS_unshare, SYS_setns, SYS_mount, SYS_mount_setattr, SYS_pidfd_getfd, SYS_keyctl, SYS_bpf];
            filter.extend(refused.into_iter().flat_map(|number| fail(number, EPERM)).chain(fail(SYS_clone3, ENOSYS)));
            let namespaces = (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET) as u32;
            filter.extend([step(BPF_JMP | BPF_JEQ, SYS_clone as u32, 0, 3), step(BPF_LD | BPF_W | BPF_ABS, 16, 0, 0)]);
            filter.extend([
                step(BPF_JMP | BPF_JSET, namespaces, 0, 1),
                step(BPF_RET, SECCOMP_RET_ERRNO | EPERM as u32, 0, 0),
            ]);
        }
        // Ubuntu's AppArmor rule: a namespace can be made, and nothing can be done in it.
        "apparmor" => filter.extend([SYS_mount, SYS_mount_setattr].into_iter().flat_map(|number| fail(number, EACCES))),
        // RHEL 9.6 has the Landlock of Linux 6.10, and the seccomp of 5.14.
        "backported" => filter.extend([
            step(BPF_JMP | BPF_JEQ, SYS_seccomp as u32, 0, 3),
            step(BPF_LD | BPF_W | BPF_ABS, 24, 0, 0),
            step(BPF_JMP | BPF_JSET, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV as u32, 0, 1),
            step(BPF_RET, SECCOMP_RET_ERRNO | EINVAL as u32, 0, 0),
        ]),
        "no-copies" => filter.extend(fail(SYS_pidfd_getfd, EPERM)),
        "no-landlock" => filter.extend(fail(SYS_landlock_create_ruleset, ENOSYS)),
        _ => {}
    }
    let listens = place == "listener";
    let listener = install(filter, if listens { SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 })?;
    // The listener counts as taken for as long as it is open.
    if listens {
        // SAFETY: no memory is involved.
        checked(unsafe { fcntl(listener, F_SETFD, 0) })?;
    }
    Err(Command::new(program).args(arguments).exec())
}

/// Puts a filter on this thread, which allows all else. It gives the listener, if the flags ask for one.
pub(crate) fn install(mut filter: Vec<sock_filter>, flags: c_ulong) -> io::Result<i32> {
    filter.push(step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0));
    let filter = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program outlives the call, and nothing else takes a pointer.
    let result = unsafe {
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter)
    };
    Ok(checked(result)? as i32)
}
