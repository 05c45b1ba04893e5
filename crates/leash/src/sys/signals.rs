//! Catching the signals that a foreground command should get instead of its supervisor.

use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios;
use tokio::net::unix::pipe::Receiver;

use crate::core::sys::{SignalsBlocked, group_of, raw};

pub(super) const CAUGHT: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGTSTP,
    libc::SIGALRM,
];

/// The end of the pipe that the handler writes to, or -1.
static PIPE: AtomicI32 = AtomicI32::new(-1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Caught {
    pub(crate) signal: u8,
    /// The terminal sent it, to the whole foreground group.
    pub(crate) from_terminal: bool,
}

/// While this lives, the signals are queued for [`Self::next`]. One at a time.
pub(crate) struct Signals {
    queue: Receiver,
    before: Vec<(i32, libc::sigaction)>,
}

extern "C" fn handler(signal: i32, info: &libc::siginfo_t, _: *mut libc::c_void) {
    // A hang-up from the kernel goes to the session's leader alone, so it has to be passed on.
    let from_terminal = info.si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
    _ = raw::write(PIPE.load(SeqCst), &[signal as u8, from_terminal.into()]);
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        let (queue, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        let (queue, writer) = (Receiver::from_owned_fd_unchecked(queue)?, raw::Fd(writer.into_raw_fd()));
        PIPE.compare_exchange(-1, writer.0, SeqCst, SeqCst)
            .map_err(|_| io::Error::other("another command has the foreground"))?;
        std::mem::forget(writer);
        let mut before = Vec::new();
        for signal in CAUGHT {
            // SAFETY: all zeros is a valid `sigaction`, and the handler makes one raw call.
            unsafe {
                let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
                (new.sa_sigaction, new.sa_flags) = (handler as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
                if libc::sigaction(signal, std::ptr::null(), &mut old) == 0 && old.sa_sigaction != libc::SIG_IGN {
                    libc::sigaction(signal, &new, std::ptr::null_mut());
                    before.push((signal, old));
                }
            }
        }
        Ok(Self { queue, before })
    }

    pub(crate) async fn next(&self) -> io::Result<Caught> {
        let mut message = [0; 2];
        while self.queue.try_read(&mut message).is_err() {
            self.queue.readable().await?;
        }
        Ok(Caught { signal: message[0], from_terminal: message[1] != 0 })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (signal, old) in &self.before {
            // SAFETY: this is the action that the kernel gave us.
            unsafe { libc::sigaction(*signal, old, std::ptr::null_mut()) };
        }
        drop(raw::Fd(PIPE.swap(-1, SeqCst)));
    }
}

/// Makes this process's group the terminal's foreground again. A shell inside a PID namespace cannot name that group
/// to hand it back.
pub(crate) fn take_terminal(terminal: BorrowedFd) {
    // From the background, the request would stop us with `SIGTTOU`.
    let _blocked = SignalsBlocked::new();
    if let Some(group) = group_of(0).and_then(rustix::process::Pid::from_raw) {
        _ = termios::tcsetpgrp(terminal, group);
    }
}
