//! Ends what is left of the keeper's tree, by killing the keeper's own children until it has none.
//!
//! Each death hands the next generation to the keeper. Only unreaped children are signalled, so an id can never have
//! passed to a stranger.

use core::ffi::CStr;

use super::raw::{self, syscall};

/// Returns how many processes were ended, and fills in the command's status if it was one of them.
pub(crate) fn end_all(command: i32, status: &mut Option<i32>) -> i32 {
    let mut ended = 0_i32;
    let mut flags = libc::WNOHANG;
    loop {
        match raw::wait(-1, flags) {
            Err(_) => return ended,
            Ok((0, _)) => {
                if status.is_none() {
                    raw::kill(command, libc::SIGKILL);
                } else if !kill_listed_children() && !kill_found_children() {
                    // With no /proc there is no way to find them. As PID 1, our exit ends them all the same.
                    return ended;
                }
                flags = 0;
            }
            Ok((pid, how)) => {
                if pid == command && status.is_none() {
                    *status = Some(how);
                }
                ended = ended.saturating_add(i32::from(libc::WIFSIGNALED(how)));
                flags = libc::WNOHANG;
            }
        }
    }
}

fn number(digits: &[u8]) -> Option<i32> {
    core::str::from_utf8(digits).ok()?.parse().ok().filter(|&pid| pid > 0)
}

/// Kills `pid` if it is our child. `WNOWAIT` asks without reaping.
fn kill_child(pid: i32) -> bool {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: the kernel accepts null for both results.
    let is_ours = unsafe { syscall!(SYS_waitid, libc::P_PID, pid, 0, flags, 0) }.is_ok();
    if is_ours {
        raw::kill(pid, libc::SIGKILL);
    }
    is_ours
}

fn kill_listed_children() -> bool {
    let mut buffer = [0; 4096];
    let Ok(file) = raw::open(libc::AT_FDCWD, c"/proc/thread-self/children", libc::O_RDONLY) else { return false };
    let list = raw::read(file.0, &mut buffer).unwrap_or_default();
    list.split(|&byte| byte == b' ').filter_map(number).filter(|&pid| kill_child(pid)).count() > 0
}

/// For kernels built without the list above.
fn kill_found_children() -> bool {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let (mut buffer, mut any) = ([0_u8; 4096], false);
    let Ok(proc) = raw::open(libc::AT_FDCWD, c"/proc", libc::O_RDONLY | libc::O_DIRECTORY) else { return false };
    // SAFETY: the kernel writes at most the buffer's length.
    while let Ok(length @ 1..) = unsafe { syscall!(SYS_getdents64, proc.0, buffer.as_mut_ptr(), buffer.len()) } {
        let mut rest = buffer.get(..length).unwrap_or_default();
        while let Some(&[low, high]) = rest.get(LENGTH_AT..LENGTH_AT + 2) {
            let name = rest.get(NAME_AT..).and_then(|name| CStr::from_bytes_until_nul(name).ok());
            any |= name.and_then(|name| number(name.to_bytes())).is_some_and(kill_child);
            rest = rest.get(usize::from(u16::from_ne_bytes([low, high])).max(1)..).unwrap_or_default();
        }
    }
    any
}
