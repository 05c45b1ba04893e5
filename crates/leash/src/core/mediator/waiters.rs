//! The threads that wait in a command's place, of which it gets only so many.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

use crate::core::sync::lock;

const MAX_SOCKET_CALLS: usize = 64;
const MAX_OPENS: usize = 256;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Waiters {
    /// The calls that have no thread yet, and how many threads there are.
    queue: Mutex<(VecDeque<Job>, usize)>,
    opens: AtomicUsize,
}

/// The right to one thread for an open.
pub(super) struct Place(Arc<Waiters>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.opens.fetch_sub(1, SeqCst);
    }
}

impl Waiters {
    /// Runs a call on a socket, as soon as a thread is free.
    pub(super) fn run(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (mut queue, waiters) = (lock(&self.queue), self.clone());
        if queue.1 < MAX_SOCKET_CALLS {
            let work = move || std::iter::from_fn(|| waiters.next()).for_each(|job| job());
            std::thread::Builder::new().name("leash-socket".into()).spawn(work)?;
            queue.1 += 1;
        }
        queue.0.push_back(Box::new(job));
        Ok(())
    }

    fn next(&self) -> Option<Job> {
        let mut queue = lock(&self.queue);
        let job = queue.0.pop_front();
        queue.1 -= usize::from(job.is_none());
        job
    }

    /// An open of a FIFO cannot be queued, since the one that ends its wait may be behind it.
    pub(super) fn admit(self: &Arc<Self>) -> Result<Place, Errno> {
        let (before, place) = (self.opens.fetch_add(1, SeqCst), Place(self.clone()));
        if before < MAX_OPENS { Ok(place) } else { Err(Errno::NFILE) }
    }
}
