//! System calls and `clone` without the C library, which keeps `errno` in storage that a child in our address space
//! does not own.

use core::arch::asm;
use core::ffi::{CStr, c_long};

/// A call's value, or its error number.
pub(crate) type Raw<T = usize> = Result<T, i32>;

/// Makes a system call with up to six arguments, each cast to a word.
macro_rules! syscall {
    ($name:ident $(, $argument:expr)* $(,)?) => {{
        let mut words = [0_usize; 6];
        let given: &[usize] = &[$($argument as usize),*];
        words.iter_mut().zip(given).for_each(|(word, given)| *word = *given);
        $crate::core::sys::raw::invoke(libc::$name, words)
    }};
}
pub(crate) use syscall;

fn decode(value: isize) -> Raw {
    if (-4095..0).contains(&value) { Err(value.wrapping_neg() as i32) } else { Ok(value as usize) }
}

/// # Safety
///
/// The arguments must be what the call expects: each pointer valid for what the kernel reads or writes through it.
pub(crate) unsafe fn invoke(number: c_long, words: [usize; 6]) -> Raw {
    let value: isize;
    // SAFETY: this is the kernel's calling convention, with each register that it changes declared.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number as isize => value, in("rdi") words[0], in("rsi") words[1],
            in("rdx") words[2], in("r10") words[3], in("r8") words[4], in("r9") words[5],
            lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") words[0] => value, in("x1") words[1], in("x2") words[2],
            in("x3") words[3], in("x4") words[4], in("x5") words[5], options(nostack));
    }
    decode(value)
}

/// Starts a process that runs `entry(argument)` on the stack below `top` in this address space, and returns its id.
///
/// # Safety
///
/// The stack and `argument` must outlive the child's use of this address space, every signal must be blocked so that no
/// handler runs in the child, and `entry` must keep to the rules in this module's parent.
pub(crate) unsafe fn clone<T>(flags: i32, top: usize, entry: extern "C" fn(&T) -> !, argument: &T) -> Raw<i32> {
    let flags = (flags | libc::CLONE_VM) as u32 as usize;
    let value: isize;
    // SAFETY: the parent falls through like any system call. The child has only the new stack and these registers, and
    // `entry` never returns into this frame.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", "test rax, rax", "jnz 2f", "xor ebp, ebp", "mov rdi, r13", "call r12", "ud2", "2:",
            inlateout("rax") libc::SYS_clone as isize => value, in("rdi") flags, in("rsi") top, in("rdx") 0_usize,
            in("r10") 0_usize, in("r8") 0_usize, in("r12") entry, in("r13") argument, out("rcx") _, out("r11") _);
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", "cbnz x0, 2f", "mov x29, xzr", "mov x0, x10", "blr x9", "brk 0", "2:",
            in("x8") libc::SYS_clone, inlateout("x0") flags => value, in("x1") top, in("x2") 0_usize,
            in("x3") 0_usize, in("x4") 0_usize, in("x9") entry, in("x10") argument);
    }
    decode(value).map(|pid| pid as i32)
}

/// Returns the mask that it replaces.
pub(crate) fn set_signal_mask(mask: u64) -> u64 {
    let mut old = 0_u64;
    // SAFETY: both pointers are to the 8 bytes of the kernel's signal set.
    _ = unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut old, 8) };
    old
}

/// A descriptor that is closed without the C library.
pub(crate) struct Fd(pub(crate) i32);

impl Drop for Fd {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        _ = unsafe { syscall!(SYS_close, self.0) };
    }
}

pub(crate) fn open(folder: i32, path: &CStr, flags: i32) -> Raw<Fd> {
    // SAFETY: the path ends in NUL.
    unsafe { syscall!(SYS_openat, folder, path.as_ptr(), flags | libc::O_CLOEXEC) }.map(|fd| Fd(fd as i32))
}

pub(crate) fn read(fd: i32, buffer: &mut [u8]) -> Raw<&[u8]> {
    // SAFETY: the kernel writes at most the buffer's length.
    let length = unsafe { syscall!(SYS_read, fd, buffer.as_mut_ptr(), buffer.len()) }?;
    buffer.get(..length).ok_or(libc::EIO)
}

pub(crate) fn write(fd: i32, bytes: &[u8]) -> Raw {
    // SAFETY: the kernel reads at most the slice's length.
    unsafe { syscall!(SYS_write, fd, bytes.as_ptr(), bytes.len()) }
}

/// The `prctl` options that are used, none of which takes an address.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Setting {
    SignalOnParentsDeath = libc::PR_SET_PDEATHSIG,
    NoNewPrivileges = libc::PR_SET_NO_NEW_PRIVS,
    Subreaper = libc::PR_SET_CHILD_SUBREAPER,
}

pub(crate) fn set(setting: Setting, value: i32) -> Raw {
    // SAFETY: each of these options takes a number.
    unsafe { syscall!(SYS_prctl, setting as i32, value) }
}

pub(crate) fn kill(pid: i32, signal: i32) {
    // SAFETY: no memory is involved.
    _ = unsafe { syscall!(SYS_kill, pid, signal) };
}

/// A child's id and status, or id 0 under `WNOHANG` while all still run.
pub(crate) fn wait(pid: i32, flags: i32) -> Raw<(i32, i32)> {
    let mut status = 0_i32;
    loop {
        // SAFETY: the pointer is to an `int`.
        match unsafe { syscall!(SYS_wait4, pid, &raw mut status, flags | libc::__WALL) } {
            Err(libc::EINTR) => {}
            result => return result.map(|pid| (pid as i32, status)),
        }
    }
}

pub(crate) fn exit(code: i32) -> ! {
    loop {
        // SAFETY: no memory is involved.
        _ = unsafe { syscall!(SYS_exit_group, code) };
    }
}
