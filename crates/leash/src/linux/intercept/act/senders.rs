//! Decides who sends an allowed message, where the kernel does not confine every datagram socket.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use envelope_types::{Denial, DenialKind};
use rustix::io::Errno;

use super::{Actor, Answer, datagrams};
use crate::linux::intercept::caller::Caller;
use crate::linux::intercept::decode::Datagram;
use crate::linux::intercept::operation::{Peer, Socket};
use crate::linux::mark::{self, Mark};
use crate::linux::procfs;
use crate::linux::sockets::{Connections, Lineage};
use crate::linux::sys::{self, Listener, Notification, Reply};
use crate::lock;

/// How long a name look-up has to close its socket.
const TO_CLOSE: Duration = Duration::from_secs(1);
const REASON: &str = "Its process has threads and may hold a datagram socket, so the message could be sent elsewhere \
    than it names. Leash would send it itself, but this machine refuses pidfd_getfd; in a container, add CAP_SYS_PTRACE.";

/// Which of one command's processes can have inherited a datagram socket.
///
/// A process that makes one gets a [`Mark`] of its own, which its children inherit. Marks are free for that only where
/// `pidfd_getfd` is refused, and only there does the answer decide more than who sends.
pub(crate) struct Senders {
    unmarked: u64,
    /// For each mark, counted down from `unmarked`: the process that got it, and the mark that it had before.
    marks: Mutex<Vec<(i32, u64)>>,
    /// Some processes share their descriptors, so having no second thread proves nothing.
    shares_descriptors: AtomicBool,
}

impl Senders {
    pub(crate) fn new(mark: Mark) -> Self {
        Self { unmarked: mark.value, marks: Mutex::default(), shares_descriptors: false.into() }
    }

    pub(super) fn note_sharing(&self) {
        self.shares_descriptors.store(true, SeqCst);
    }

    pub(super) fn is_alone(&self, caller: &Caller) -> bool {
        !self.shares_descriptors.load(SeqCst) && caller.is_alone()
    }

    fn entry(&self, mark: u64) -> Option<(i32, u64)> {
        lock(&self.marks).get(self.unmarked.checked_sub(mark)?.checked_sub(1)? as usize).copied()
    }

    /// Marks the caller, which is about to get a datagram socket. Nothing if it cannot be marked.
    pub(super) fn mark(&self, caller: &Caller, keeper: i32) -> Option<Lineage> {
        let (process, old) = (caller.process(), sys::lock_limit(caller.call.thread, None).ok()?);
        if self.entry(old).is_some_and(|(owner, _)| owner == process) {
            return Some((keeper, old));
        }
        let mut marks = lock(&self.marks);
        let new = self.unmarked.checked_sub(marks.len() as u64 + 1).filter(|_| marks.len() < mark::RANGE as usize)?;
        caller.confirm().ok()?;
        sys::lock_limit(caller.call.thread, Some(new)).ok()?;
        marks.push((process, old));
        Some((keeper, new))
    }

    fn may_hold(&self, thread: i32, keeper: i32, lineage: Option<Lineage>) -> bool {
        let (Some((command, mark)), Ok(own)) = (lineage, sys::lock_limit(thread, None)) else { return true };
        let mut inherited = std::iter::successors(Some(own), |&mark| self.entry(mark).map(|(_, before)| before));
        command == keeper && (self.shares_descriptors.load(SeqCst) || inherited.any(|inherited| inherited == mark))
    }

    /// Lets a thread's send continue, if its process can hold no socket that the kernel would not confine.
    fn continues(&self, connections: &Connections, listener: &Listener, call: &Notification, keeper: i32) -> bool {
        let mut sockets = connections.loose().lock();
        let is_clear = !sockets.open().values().any(|lineage| self.may_hold(call.thread, keeper, *lineage));
        if is_clear {
            connections.loose().note_sender(&sockets, call.thread);
            listener.reply(call.id, Reply::Continue);
        }
        is_clear
    }
}

pub(super) fn send(actor: &Actor, socket: &Socket, datagrams: Vec<(Datagram, Peer)>) -> Answer {
    let Actor { senders, connections, listener, caller, .. } = *actor;
    let (can, keeper, call) = (actor.judge.can, actor.tree.keeper, *caller.call);
    if can.closes_other_sockets() {
        return Ok(Some(Reply::Continue));
    } else if senders.continues(connections, listener, &call, keeper) {
        return Ok(None);
    } else if senders.is_alone(caller) {
        // Nothing can swap its descriptor, so ask again what that is: a second thread may have ended since.
        let (mut sockets, name) = (connections.loose().lock(), caller.name_of(socket.descriptor)?);
        let (open, link) = (sockets.open(), |inode| format!("socket:[{inode}]"));
        if !open.keys().any(|&inode| name == link(inode).as_bytes()) {
            // The message may pass any socket that the process has.
            let held: Vec<_> = procfs::numbered(format!("/proc/{}/fd", call.thread))
                .filter_map(|fd| caller.name_of(fd).ok())
                .collect();
            open.iter_mut()
                .filter(|(inode, _)| held.contains(&link(**inode).into()))
                .for_each(|(_, lineage)| *lineage = None);
            return Ok(Some(Reply::Continue));
        }
    }
    if can.copies_descriptors || connections.copies().get(socket.inode).is_some() {
        return datagrams::send(actor, socket, datagrams);
    }
    let (senders, connections, listener) = (senders.clone(), connections.clone(), listener.clone());
    let (records, refused) = (actor.records.clone(), actor.addressee());
    let denial = Denial::new(DenialKind::Syscall, "sendmsg", REASON).with_program(caller.program());
    actor.waiters.run(move || {
        let began = Instant::now();
        while began.elapsed() < TO_CLOSE && listener.is_waiting(call.id) {
            connections.copies().sweep();
            if senders.continues(&connections, &listener, &call, keeper) {
                return;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        records.add_for(refused.as_deref(), denial);
        listener.reply(call.id, Reply::Fail(Errno::ACCESS));
    })?;
    Ok(None)
}
