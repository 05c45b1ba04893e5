//! The datagram sockets that no kernel rule confines, and who may hold one.
//!
//! A send that continues has its descriptor and its address read again, and another thread can swap both. So it may
//! continue only if its process can hold no such socket until the kernel has looked the descriptor up.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::event::epoll;
use rustix::io::Errno;

use crate::core::procfs;
use crate::core::sync::lock;

const PATIENCE: Duration = Duration::from_secs(5);
/// Threads that have ended stay listed until there are this many.
const MAX_SENDERS: usize = 1024;

/// The processes that can hold a socket: those of one command with this mark, or one that was given after it.
pub(crate) type Lineage = (i32, u64);

#[derive(Debug, Default)]
pub(crate) struct LooseSockets {
    sockets: Mutex<Open>,
    /// The threads whose last call was a send that continued.
    senders: Mutex<HashSet<i32>>,
    has_senders: AtomicBool,
}

#[derive(Debug, Default)]
pub(crate) struct Open {
    /// Each is registered here. The kernel takes it out at its last `close`, even if it was in a message then.
    epoll: Option<OwnedFd>,
    /// By inode. With no lineage, any process of the sandbox may hold it.
    open: HashMap<u64, Option<Lineage>>,
}

impl Open {
    /// Those that are open now.
    pub(crate) fn open(&mut self) -> &mut HashMap<u64, Option<Lineage>> {
        let listing =
            |epoll: &OwnedFd| std::fs::read_to_string(format!("/proc/self/fdinfo/{}", epoll.as_raw_fd())).ok();
        if let Some(listing) = self.epoll.as_ref().filter(|_| !self.open.is_empty()).and_then(listing) {
            let data = listing.split("data:").skip(1).filter_map(|rest| rest.split_whitespace().next());
            let listed: HashSet<u64> = data.filter_map(|inode| u64::from_str_radix(inode, 16).ok()).collect();
            self.open.retain(|inode, _| listed.contains(inode));
        }
        &mut self.open
    }
}

impl LooseSockets {
    /// While this is held, no new socket is handed out.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Open> {
        lock(&self.sockets)
    }

    /// Call it before the command gets the socket. It waits until each send that has continued is past its look-up.
    pub(crate) fn add(&self, socket: &OwnedFd, lineage: Option<Lineage>) -> io::Result<()> {
        let (mut sockets, inode) = (self.lock(), rustix::fs::fstat(socket)?.st_ino);
        let registry = sockets.epoll.take().map_or_else(|| epoll::create(epoll::CreateFlags::CLOEXEC), Ok)?;
        epoll::add(
            sockets.epoll.insert(registry),
            socket,
            epoll::EventData::new_u64(inode),
            epoll::EventFlags::empty(),
        )?;
        sockets.open().insert(inode, lineage);
        let senders: Vec<i32> = lock(&self.senders).iter().copied().collect();
        drop(sockets);
        senders.into_iter().try_for_each(|thread| self.await_lookup(thread))
    }

    /// Call it with the lock held from the look at the sockets until the send has been answered.
    pub(crate) fn note_sender(&self, _held: &Open, thread: i32) {
        let mut senders = lock(&self.senders);
        if senders.len() >= MAX_SENDERS {
            senders.retain(|&thread| progress(thread).is_some());
        }
        senders.insert(thread);
        self.has_senders.store(true, SeqCst);
    }

    /// A thread that makes a call is done with the one before.
    pub(crate) fn note_call(&self, thread: i32) {
        if self.has_senders.load(SeqCst) {
            let mut senders = lock(&self.senders);
            senders.remove(&thread);
            self.has_senders.store(!senders.is_empty(), SeqCst);
        }
    }

    /// Between its answer and the look-up, a thread runs for microseconds and never sleeps interruptibly.
    fn await_lookup(&self, thread: i32) -> io::Result<()> {
        let (began, first) = (Instant::now(), progress(thread));
        while lock(&self.senders).contains(&thread)
            && first.zip(progress(thread)).is_some_and(|(first, now)| now < first + 3)
        {
            if began.elapsed() > PATIENCE {
                return Err(Errno::NOBUFS.into());
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }
}

/// The clock ticks that a thread has run for. Nothing if it is asleep, stopped or gone.
fn progress(thread: i32) -> Option<u64> {
    let stat = procfs::read(thread, &format!("task/{thread}/stat"))?;
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let ticks = fields.get(11..13)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    ["R", "D"].contains(fields.first()?).then_some(ticks)
}
