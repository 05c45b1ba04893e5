//! Hints to the scheduler. Where one is refused, that only costs speed.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Keeps a thread to these processors. It only costs speed where that is refused.
pub(crate) fn set_processors<T>(thread: &std::thread::JoinHandle<T>, processors: &rustix::thread::CpuSet) {
    use std::os::unix::thread::JoinHandleExt;
    let set = std::ptr::from_ref(processors).cast();
    // SAFETY: the handle keeps the thread's id valid, and `CpuSet` is the kernel's array of bits.
    unsafe { libc::pthread_setaffinity_np(thread.as_pthread_t() as _, size_of_val(processors), set) };
}

/// A thread, or with none this one, that is kept to one processor until this is dropped.
pub(crate) struct Pinned {
    thread: Option<Pid>,
    before: CpuSet,
    only: CpuSet,
}

impl Pinned {
    pub(crate) fn to(processor: usize, thread: Option<Pid>) -> Option<Self> {
        let before =
            sched_getaffinity(thread).ok().filter(|set| processor < CpuSet::MAX_CPU && set.is_set(processor))?;
        let mut only = CpuSet::new();
        only.set(processor);
        (before != only && sched_setaffinity(thread, &only).is_ok()).then(|| Self { thread, before, only })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // What someone else has set meanwhile stays.
        if self.thread.is_none() || sched_getaffinity(self.thread) == Ok(self.only) {
            _ = sched_setaffinity(self.thread, &self.before);
        }
    }
}
