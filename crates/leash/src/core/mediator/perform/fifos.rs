//! An open that blocks, as a FIFO's does. It must stall no other caller, and a signal must still end it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use crate::core::mediator::decode::OpenHow;
use crate::core::mediator::waiters::Place;
use crate::core::procfs;
use crate::core::sys::{self, Listener, Notification};

/// The kernel turns this into `EINTR`, or makes the call again, as the signal's handler has asked.
const RESTART: i32 = 512;

pub(super) fn open(
    listener: Arc<Listener>,
    place: Place,
    call: Notification,
    file: OwnedFd,
    how: OpenHow,
) -> io::Result<()> {
    let work = move || {
        let (_place, mut was_signalled) = (place, false);
        let check = || {
            // A signal that is still there at the second look is not one that another thread is about to take.
            let is_signalled = has_signal(call.thread);
            let is_interrupted = std::mem::replace(&mut was_signalled, is_signalled) && is_signalled;
            if is_interrupted || !listener.is_waiting(call.id) {
                Err(io::Error::from_raw_os_error(RESTART))
            } else {
                Ok(())
            }
        };
        let flags = (how.flags & !(libc::O_CREAT | libc::O_NOFOLLOW)) | libc::O_NOCTTY;
        let opened = sys::open_slowly(file.as_fd(), flags, check);
        // This copy must be closed before the caller goes on, or the FIFO's next writer would take it for a reader.
        let installed = opened.and_then(|file| listener.install(call.id, &file, None, how.has(libc::O_CLOEXEC)));
        listener.reply(call.id, installed.map(i64::from).into());
    };
    std::thread::Builder::new().name("leash-open".into()).spawn(work).map(drop)
}

fn has_signal(thread: i32) -> bool {
    let status = procfs::read(thread, "status").unwrap_or_default();
    let set = |name| procfs::field(&status, name).and_then(|bits| u64::from_str_radix(bits, 16).ok()).unwrap_or(0);
    (set("SigPnd") | set("ShdPnd")) & !set("SigBlk") != 0
}
