//! What this kernel, and whatever already confines this process, will allow.

use std::io;
use std::os::fd::AsRawFd;

use rustix::process::{self, PidfdFlags, PidfdGetfdFlags};

use crate::core::sys::raw::{self, Fd, syscall};
use crate::core::sys::{Instruction, apply_filter, in_child, read_memory};

pub(crate) fn landlock_abi() -> io::Result<u32> {
    const VERSION: usize = 1;
    // SAFETY: with this flag the kernel reads no memory.
    unsafe { syscall!(SYS_landlock_create_ruleset, 0, 0, VERSION) }
        .map(|abi| abi as u32)
        .map_err(io::Error::from_raw_os_error)
}

/// Whether the kernel makes a ruleset with these rights on files, rights on the network, and scopes.
pub(crate) fn takes_ruleset(attributes: [u64; 3]) -> bool {
    // SAFETY: the array is the kernel's `landlock_ruleset_attr`, with its size.
    let made = unsafe { syscall!(SYS_landlock_create_ruleset, attributes.as_ptr(), size_of_val(&attributes), 0) };
    made.map(|ruleset| drop(Fd(ruleset as i32))).is_ok()
}

/// Whether a listener can have `SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV`. The flags are checked before the program is read.
pub(crate) fn can_wait_killably() -> bool {
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: with a null program the call fails, and installs nothing.
    unsafe { syscall!(SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, 0) == Err(libc::EFAULT) }
}

/// Whether a child could have a seccomp listener, and have its memory read.
pub(crate) fn can_listen() -> io::Result<()> {
    // SAFETY: this option takes no argument.
    if unsafe { syscall!(SYS_prctl, libc::PR_GET_SECCOMP) } == Ok(0) {
        return Ok(());
    }
    let mut byte = [0];
    read_memory(process::getpid().as_raw_pid(), c"".as_ptr() as u64, &mut byte)?;
    let allow = [Instruction {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        if_true: 0,
        if_false: 0,
        value: libc::SECCOMP_RET_ALLOW,
    }];
    let listen = || {
        raw::set(raw::Setting::NoNewPrivileges, 1)?;
        apply_filter(&allow, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)
            .map(|listener| drop(Fd(listener as i32)))
            .map(|()| 0)
    };
    // SAFETY: the closure makes raw calls only.
    unsafe { in_child(&listen) }.map(drop)
}

/// Whether `pidfd_getfd` works, which a container's default filter refuses.
pub(crate) fn can_copy_descriptors() -> bool {
    let own = process::pidfd_open(process::getpid(), PidfdFlags::empty());
    own.and_then(|own| process::pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok()
}
