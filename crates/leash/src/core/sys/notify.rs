//! The seccomp listener: receiving a command's system calls, and answering them.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::child::raw::{Raw, syscall};

/// One system call that is waiting for an answer. The layout is the kernel's `seccomp_notif`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Notification {
    pub(crate) id: u64,
    /// The calling thread, as the supervisor numbers it.
    pub(crate) thread: i32,
    flags: u32,
    pub(crate) number: i32,
    pub(crate) architecture: u32,
    instruction_pointer: u64,
    pub(crate) arguments: [u64; 6],
}

#[derive(Debug)]
pub(crate) enum Reply {
    /// Let the kernel carry the call out, under its own rules.
    Continue,
    /// The supervisor carried it out, with this result.
    Return(i64),
    Fail(Errno),
    /// The call returns a new descriptor for this file.
    Open {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

impl From<io::Result<i64>> for Reply {
    fn from(result: io::Result<i64>) -> Self {
        result.map_or_else(|error| Self::Fail(Errno::from_io_error(&error).unwrap_or(Errno::IO)), Self::Return)
    }
}

#[derive(Debug)]
pub(crate) struct Listener {
    fd: OwnedFd,
    /// Before Linux 6.11, a blocked receive does not notice that the last process has gone.
    must_poll: bool,
}

impl Listener {
    /// Blocks this thread's signals for good. One that interrupted a hand-over would leave the call answered, and with
    /// no descriptor.
    pub(crate) fn new(fd: OwnedFd, must_poll: bool) -> Self {
        super::child::raw::set_signal_mask(u64::MAX);
        let listener = Self { fd, must_poll };
        listener.set_sync_wake_up(true);
        listener
    }

    /// Whether caller and supervisor wake each other on one processor. It only costs speed where the kernel cannot.
    fn set_sync_wake_up(&self, sync_wake_up: bool) {
        const SET_FLAGS: usize = 0x4008_2104;
        // SAFETY: this request takes a number.
        _ = unsafe { syscall!(SYS_ioctl, self.fd.as_raw_fd(), SET_FLAGS, usize::from(sync_wake_up)) };
    }

    /// # Safety
    ///
    /// `T` must be the structure that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Raw {
        loop {
            // SAFETY: the caller vouches for the type.
            match unsafe { syscall!(SYS_ioctl, self.fd.as_raw_fd(), request as u32, std::ptr::from_mut(argument)) } {
                Err(libc::EINTR) => {}
                result => return result,
            }
        }
    }

    fn poll(&self, wait: bool) -> PollFlags {
        let mut polled = [PollFd::new(&self.fd, PollFlags::IN)];
        let now = rustix::event::Timespec::default();
        _ = rustix::io::retry_on_intr(|| poll(&mut polled, (!wait).then_some(&now)));
        polled[0].revents()
    }

    /// Whether some call has not been received yet.
    pub(crate) fn has_calls(&self) -> bool {
        self.poll(false).contains(PollFlags::IN)
    }

    /// Blocks for the next call. Nothing means that no process is left to make one.
    pub(crate) fn receive(&self) -> Option<Notification> {
        while !(self.must_poll && self.poll(true).contains(PollFlags::HUP)) {
            let mut call = Notification::default();
            // SAFETY: `Notification` is `seccomp_notif`, zeroed as the kernel demands.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
                Ok(_) => return Some(call),
                // The caller was killed or interrupted first.
                Err(libc::ENOENT) if !self.poll(false).contains(PollFlags::HUP) => {}
                Err(_) => break,
            }
        }
        None
    }

    /// Whether the call still waits, so that what was read under its thread's id was really that thread's.
    pub(crate) fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: this request takes the id.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.is_ok()
    }

    /// Copies a descriptor into the caller: at `number`, or at a free one.
    pub(crate) fn install(&self, id: u64, file: &OwnedFd, number: Option<i32>, close_on_exec: bool) -> io::Result<i32> {
        let flags = if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD } else { 0 };
        self.add(id, file, flags, number.unwrap_or(0), close_on_exec).map(|fd| fd as i32).map_err(super::os_error)
    }

    fn add(&self, id: u64, file: &OwnedFd, flags: libc::c_ulong, number: i32, close_on_exec: bool) -> Raw {
        let mut request = libc::seccomp_notif_addfd {
            id,
            flags: flags as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request takes that structure.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    /// Like [`Self::reply`], and lets the scheduler choose where the caller wakes.
    pub(crate) fn reply_apart(&self, id: u64, reply: Reply) -> Option<Reply> {
        self.set_sync_wake_up(false);
        let unheard = self.reply(id, reply);
        self.set_sync_wake_up(true);
        unheard
    }

    /// Answers with a descriptor in two steps, and drops `held` between them. No signal may be able to end the call.
    pub(crate) fn open_holding<T>(&self, id: u64, file: OwnedFd, close_on_exec: bool, held: T) {
        let installed = self.install(id, &file, None, close_on_exec);
        drop((held, file));
        self.reply(id, installed.map(i64::from).into());
    }

    /// Gives the reply back if the call no longer waits for it.
    pub(crate) fn reply(&self, id: u64, reply: Reply) -> Option<Reply> {
        let (val, error, flags) = match &reply {
            Reply::Continue => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Reply::Return(value) => (*value, 0, 0),
            Reply::Fail(error) => (0, -error.raw_os_error(), 0),
            Reply::Open { file, close_on_exec } => {
                let added = match self.add(id, file, libc::SECCOMP_ADDFD_FLAG_SEND, 0, *close_on_exec) {
                    Ok(_) => return None,
                    // Linux 5.13 takes two steps.
                    Err(libc::EINVAL) => self.add(id, file, 0, 0, *close_on_exec),
                    failed => failed,
                };
                added.map_or_else(|error| (0, -error, 0), |fd| (fd as i64, 0, 0))
            }
        };
        let mut response = libc::seccomp_notif_resp { id, val, error, flags };
        // SAFETY: this request takes that structure.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }.is_err().then_some(reply)
    }
}
