//! Reads a flood of output in large pieces.
//!
//! A reader that keeps up is woken for every write, which costs the writer more than writing. So the runtime watches the
//! pipe only while the flood has stopped, and after a small read the next one waits a moment.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

const PIECE: usize = 256 << 10;
/// The runtime's own timers count whole milliseconds, in which a flood would fill the pipe.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000 };

/// Reads a non-blocking pipe until EOF.
pub(super) async fn drain(pipe: &OwnedFd, sink: impl Fn(&[u8])) {
    let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK);
    let mut timer = timer.ok().and_then(|timer| Receiver::from_owned_fd_unchecked(timer).ok());
    let mut buffer = vec![0; PIECE];
    loop {
        let waited = match rustix::io::read(pipe, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => readable(pipe).await,
            Ok(0) | Err(_) => return,
            Ok(length) => {
                sink(&buffer[..length]);
                match timer.as_mut().filter(|_| length < PIECE / 2) {
                    Some(timer) => pause(timer).await,
                    None => {
                        tokio::task::yield_now().await;
                        Ok(())
                    }
                }
            }
        };
        if waited.is_err() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

async fn readable(pipe: &OwnedFd) -> io::Result<()> {
    Receiver::from_owned_fd_unchecked(pipe.try_clone()?)?.readable().await
}

async fn pause(timer: &mut Receiver) -> io::Result<()> {
    let once = Itimerspec { it_interval: Timespec::default(), it_value: PAUSE };
    timerfd_settime(&*timer, TimerfdTimerFlags::empty(), &once)?;
    timer.read_u64().await.map(drop)
}
