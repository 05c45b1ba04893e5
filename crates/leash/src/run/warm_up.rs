//! Making a sandbox's namespaces on another processor, while the caller builds its grant.

use std::io;
use std::sync::Mutex;
use std::thread::JoinHandle;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

use crate::lock;
use crate::sys::{self, Namespaces};

static BEGUN: Mutex<Option<JoinHandle<io::Result<Namespaces>>>> = Mutex::new(None);

pub(super) fn begin() {
    let mut begun = lock(&BEGUN);
    if begun.is_none() {
        *begun = std::thread::Builder::new().spawn(Namespaces::create).ok();
        // A new thread often waits behind its parent, though another processor is idle.
        if let (Some(thread), Ok(mut others)) = (&*begun, sched_getaffinity(None)) {
            others.unset(sched_getcpu().min(CpuSet::MAX_CPU - 1));
            sys::set_processors(thread, &others);
        }
    }
}

/// Those that were begun, or else new ones.
pub(super) fn namespaces() -> io::Result<Namespaces> {
    let begun = lock(&BEGUN).take();
    begun.and_then(|thread| thread.join().ok()).unwrap_or_else(Namespaces::create)
}
