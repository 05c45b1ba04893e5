//! What a process needs to take the place of a command that runs elsewhere: its signals, its terminal and its death.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::{DumpableBehavior, getpid, set_dumpable_behavior};

use super::signals::CAUGHT;

/// The signals that would have ended this process. Its descriptor is readable while one waits.
#[derive(Debug)]
pub struct SignalQueue(OwnedFd);

fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and `sigaddset` refuses a number that is no signal.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

impl SignalQueue {
    /// Blocks them for good. Call it while the process has one thread.
    pub fn open() -> io::Result<Self> {
        let set = set_of(CAUGHT.into_iter().filter(|&signal| signal != libc::SIGTSTP).chain([libc::SIGWINCH]));
        // SAFETY: both calls only read the set, and the descriptor is new.
        unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC) {
                -1 => Err(io::Error::last_os_error()),
                queue => Ok(Self(OwnedFd::from_raw_fd(queue))),
            }
        }
    }

    /// Waits for one, and gives its number.
    pub fn take(&self) -> io::Result<u8> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info)?;
        Ok(u32::from_ne_bytes([info[0], info[1], info[2], info[3]]) as u8)
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// If this process leads the session that its standard input is the terminal of, frees that terminal for another
/// session, and says so.
pub fn release_terminal() -> bool {
    if rustix::termios::tcgetsid(io::stdin()) != Ok(getpid()) {
        return false;
    }
    // SAFETY: the request takes no argument. It sends this process `SIGHUP`, whose old action is then put back.
    unsafe {
        let before = libc::signal(libc::SIGHUP, libc::SIG_IGN);
        let is_released = libc::ioctl(0, libc::TIOCNOTTY) == 0;
        libc::signal(libc::SIGHUP, before);
        is_released
    }
}

/// Ends this process by a signal, with no core dump. It returns only if that signal ends no process.
pub fn die_of(signal: i32) {
    _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: the default action runs none of this process's code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([signal]), std::ptr::null_mut());
        libc::raise(signal);
    }
}
