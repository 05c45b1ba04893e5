//! Hints to the scheduler. Where one is refused, that only costs speed.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::core::sys::raw::syscall;

/// Keeps a thread to these processors. It only costs speed where that is refused.
pub(crate) fn set_processors<T>(thread: &std::thread::JoinHandle<T>, processors: &rustix::thread::CpuSet) {
    use std::os::unix::thread::JoinHandleExt;
    let set = std::ptr::from_ref(processors).cast();
    // SAFETY: the handle keeps the thread's id valid, and `CpuSet` is the kernel's array of bits.
    unsafe { libc::pthread_setaffinity_np(thread.as_pthread_t() as _, size_of_val(processors), set) };
}

/// Asks the scheduler to run this thread soon after it wakes, in exchange for a short time slice. Kernels before 6.12 ignore it.
pub(crate) fn prefer_short_time_slice() {
    const SHORTEST: u64 = 100_000;
    const RESET_ON_FORK: u64 = 1;
    // The kernel's `sched_attr`: size and policy, flags, nice value and priority, time slice, and two more.
    let mut attributes = [0_u64; 6];
    // SAFETY: the array has the size that is given, and the first call writes that size into it for the second.
    unsafe {
        let is_read = syscall!(SYS_sched_getattr, 0, attributes.as_mut_ptr(), size_of_val(&attributes), 0).is_ok();
        if is_read && attributes[0] >> 32 == libc::SCHED_OTHER as u64 {
            (attributes[1], attributes[3]) = (attributes[1] & RESET_ON_FORK, SHORTEST);
            _ = syscall!(SYS_sched_setattr, 0, attributes.as_ptr(), 0);
        }
    }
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
