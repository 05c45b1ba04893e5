//! POSIX message queues. The supervisor keeps each command's names itself, so they are private and end with it.

use std::collections::HashMap;
use std::ffi::CString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::{Actor, Answer};
use crate::linux::intercept::decode::{OpenHow, Queue};
use crate::linux::sys::{self, Reply};
use crate::lock;

/// The kernel's own limits, as they usually are.
const MAX_QUEUES: usize = 256;
const LONGEST_NAME: usize = 255;

#[derive(Clone, Default)]
pub(crate) struct Queues(Arc<Mutex<HashMap<Vec<u8>, OwnedFd>>>);

pub(super) fn perform(actor: &Actor, call: Queue) -> Answer {
    let (Queue::Open(name, ..) | Queue::Remove(name)) = &call;
    match &name[..] {
        [] => return Err(Errno::NOENT.into()),
        name if name.contains(&b'/') || name == b"." || name == b".." => return Err(Errno::ACCESS.into()),
        name if name.len() > LONGEST_NAME => return Err(Errno::NAMETOOLONG.into()),
        _ => {}
    }
    let Queue::Open(name, how, sizes) = call else {
        return Ok(lock(&actor.queues.0).remove(name).map(|_| Some(Reply::Return(0))).ok_or(Errno::NOENT)?);
    };
    let how = OpenHow { mode: how.mode & !actor.caller.umask()?, ..how };
    let (queues, listener, id) = (actor.queues.clone(), actor.listener.clone(), actor.caller.call.id);
    // This thread may be under Landlock, which has no rule for a queue. The runtime's threads are not.
    tokio::spawn(async move {
        let opened = queues.open(name, how, sizes.as_ref());
        listener
            .reply(id, opened.map_or_else(|error| Err(error).into(), |file| Reply::Open { file, close_on_exec: true }));
    });
    Ok(None)
}

impl Queues {
    fn open(&self, name: Vec<u8>, how: OpenHow, sizes: Option<&[u64; 8]>) -> io::Result<OwnedFd> {
        let (mut queues, flags) = (lock(&self.0), how.flags & (libc::O_ACCMODE | libc::O_NONBLOCK));
        match queues.get(&name) {
            Some(_) if how.has(libc::O_CREAT | libc::O_EXCL) => Err(Errno::EXIST.into()),
            Some(_) if how.has(libc::O_ACCMODE) => Err(Errno::INVAL.into()),
            Some(queue) => {
                let flags = OFlags::from_bits_retain(flags as u32) | OFlags::CLOEXEC;
                Ok(rustix::fs::open(crate::fs::link_to(queue), flags, Mode::empty())?)
            }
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
