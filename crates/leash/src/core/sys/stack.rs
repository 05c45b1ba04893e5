//! What a thread needs in order to start a child in this address space.

use std::{io, ptr};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::child::raw::set_signal_mask;

/// The address of memory for a child to run on, above a guard page.
#[derive(Debug)]
pub(super) struct Stack(usize);

impl Stack {
    const SIZE: usize = 256 << 10;
    /// The largest page size of either architecture.
    const GUARD: usize = 64 << 10;

    pub(super) fn new() -> io::Result<Self> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::STACK);
        // SAFETY: with no address given, the kernel picks a range that nothing else uses.
        let base = unsafe { mm::mmap_anonymous(ptr::null_mut(), Self::SIZE, access, flags) }?;
        let stack = Self(base.expose_provenance());
        // SAFETY: the range is the start of the mapping just made, which holds nothing yet.
        unsafe { mm::mprotect(base, Self::GUARD, MprotectFlags::empty()) }?;
        Ok(stack)
    }

    pub(super) fn top(&self) -> usize {
        self.0 + Self::SIZE
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: callers of `clone` keep the stack until its child is gone, so nothing runs on it.
        _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.0), Self::SIZE) };
    }
}

/// Blocks every signal on this thread until it is dropped.
pub(crate) struct SignalsBlocked(u64);

impl SignalsBlocked {
    pub(crate) fn new() -> Self {
        Self(set_signal_mask(u64::MAX))
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        set_signal_mask(self.0);
    }
}
