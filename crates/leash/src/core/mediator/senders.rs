//! Which of one command's processes can hold a datagram socket that the kernel does not confine.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::caller::Caller;
use crate::core::mark::{self, Mark};
use crate::core::sockets::{Lineage, Sockets};
use crate::core::sync::lock;
use crate::core::sys::{self, Listener, Notification, Reply};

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
    pub(super) fn continues(&self, shared: &Sockets, listener: &Listener, call: &Notification, keeper: i32) -> bool {
        let mut sockets = shared.loose.lock();
        let is_clear = !sockets.open().values().any(|lineage| self.may_hold(call.thread, keeper, *lineage));
        if is_clear {
            shared.loose.note_sender(&sockets, call.thread);
            listener.reply(call.id, Reply::Continue);
        }
        is_clear
    }
}
