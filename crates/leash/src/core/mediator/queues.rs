//! POSIX message queues. The supervisor keeps each command's names itself, so they are private and end with it.

use std::collections::HashMap;
use std::ffi::CString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::core::mediator::decode::OpenHow;
use crate::core::sync::lock;
use crate::core::sys::{self};

/// The kernel's own limit, as it usually is.
const MAX_QUEUES: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Queues(Arc<Mutex<HashMap<Vec<u8>, OwnedFd>>>);

impl Queues {
    pub(super) fn remove(&self, name: &[u8]) -> Result<(), Errno> {
        lock(&self.0).remove(name).map(drop).ok_or(Errno::NOENT)
    }

    pub(super) fn open(&self, name: Vec<u8>, how: OpenHow, sizes: Option<&[u64; 8]>) -> io::Result<OwnedFd> {
        let (mut queues, flags) = (lock(&self.0), how.flags & (libc::O_ACCMODE | libc::O_NONBLOCK));
        match queues.get(&name) {
            Some(_) if how.has(libc::O_CREAT | libc::O_EXCL) => Err(Errno::EXIST.into()),
            Some(_) if how.has(libc::O_ACCMODE) => Err(Errno::INVAL.into()),
            Some(queue) => Ok(crate::core::fs::reopen(queue, OFlags::from_bits_retain(flags as u32))?),
            None if !how.has(libc::O_CREAT) => Err(Errno::NOENT.into()),
            None if queues.len() >= MAX_QUEUES => Err(Errno::NOSPC.into()),
            None => {
                let passing = CString::new(format!("leash-{:x}", RandomState::new().hash_one(0)))?;
                let queue = sys::new_queue(&passing, flags, sizes)?;
                rustix::fs::fchmod(&queue, Mode::from_raw_mode(how.mode))?;
                queues.insert(name, queue.try_clone()?);
                Ok(queue)
            }
        }
    }
}
