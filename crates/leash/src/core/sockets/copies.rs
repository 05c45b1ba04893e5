//! The supervisor's copies of the sockets that it has made for commands, where `pidfd_getfd` is refused.
//!
//! A copy holds its port and delays the end of a connection, and `close` is not observed. So a stream's copy goes as
//! soon as it connects or listens, and any other once the command is seen not to hold the socket any more.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::io::Errno;

use crate::core::fs::bytes;
use crate::core::procfs::{self, socket_inode};
use crate::core::sync::lock;

/// A quarter of the descriptors that the supervisor asks for.
const MAX_COPIES: usize = 4096;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct Copies {
    /// By inode.
    held: Mutex<HashMap<u64, Held>>,
    is_swept: AtomicBool,
}

#[derive(Debug)]
struct Held {
    socket: OwnedFd,
    keeper: i32,
    /// The thread and the descriptor at which it was last seen.
    seen: (i32, i32),
}

impl Copies {
    pub(crate) fn make_room(&self) -> io::Result<()> {
        let is_full = || lock(&self.held).len() >= MAX_COPIES;
        is_full().then(|| self.sweep());
        if is_full() { Err(Errno::NFILE.into()) } else { Ok(()) }
    }

    /// The command must have the socket already, at `seen`.
    pub(crate) fn keep(self: &Arc<Self>, socket: OwnedFd, keeper: i32, seen: (i32, i32)) -> io::Result<()> {
        let mut held = lock(&self.held);
        held.insert(rustix::fs::fstat(&socket)?.st_ino, Held { socket, keeper, seen });
        if !self.is_swept.swap(true, SeqCst) {
            let copies = self.clone();
            let sweep = move || {
                loop {
                    std::thread::sleep(PAUSE);
                    copies.sweep();
                    let held = lock(&copies.held);
                    if held.is_empty() {
                        return copies.is_swept.store(false, SeqCst);
                    }
                }
            };
            // With no thread, each `bind` still sweeps.
            _ = std::thread::Builder::new().name("leash-sockets".into()).spawn(sweep);
        }
        Ok(())
    }

    pub(crate) fn get(&self, inode: u64) -> Option<io::Result<OwnedFd>> {
        lock(&self.held).get(&inode).map(|held| held.socket.try_clone())
    }

    pub(crate) fn release(&self, inode: u64) {
        lock(&self.held).remove(&inode);
    }

    pub(super) fn release_all(&self, keeper: i32) {
        lock(&self.held).retain(|_, held| held.keeper != keeper);
    }

    /// Lets go of the sockets that their commands have closed.
    pub(crate) fn sweep(&self) {
        let mut held = lock(&self.held);
        let is_there = |inode, (thread, fd)| {
            std::fs::read_link(format!("/proc/{thread}/fd/{fd}"))
                .is_ok_and(|it| socket_inode(bytes(&it)) == Some(inode))
        };
        let mut missing: HashMap<u64, i32> = held
            .iter()
            .filter(|(inode, held)| !is_there(**inode, held.seen))
            .map(|(inode, held)| (*inode, held.keeper))
            .collect();
        let mut keepers: Vec<i32> = missing.values().copied().collect();
        keepers.sort_unstable();
        keepers.dedup();
        // One search can miss a socket that a `fork` and a `close` move meanwhile.
        for &keeper in keepers.iter().chain(&keepers) {
            procfs::tree_holds(keeper, |pid, fd, name| {
                let found = socket_inode(bytes(name)).filter(|inode| missing.remove(inode).is_some());
                found.and_then(|inode| held.get_mut(&inode)).into_iter().for_each(|held| held.seen = (pid, fd));
                missing.is_empty()
            });
        }
        held.retain(|inode, _| !missing.contains_key(inode));
    }
}
