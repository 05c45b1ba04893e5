//! System V shared memory, semaphores and message queues, where a command has no IPC namespace.
//!
//! The supervisor makes each object with no key, and keeps the command's keys itself. So they are private, and end with
//! the command. An object is named by a number in a register, which cannot change after it was judged.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;

use rustix::io::Errno;

use super::decode::Object;
use crate::core::filter::calls::Ipc;
use crate::core::sync::lock;
use crate::core::sys::{self, Reply};

/// By kind and id.
#[derive(Debug, Default)]
pub(crate) struct Objects(Mutex<HashMap<(Ipc, i32), Made>>);

#[derive(Debug)]
struct Made {
    key: i32,
    size: u64,
    /// Memory that has been removed can still be attached for as long as some process has it.
    is_removed: bool,
}

fn getter(kind: Ipc) -> libc::c_long {
    [libc::SYS_shmget, libc::SYS_semget, libc::SYS_msgget][kind as usize]
}

impl Objects {
    pub(super) fn allows(&self, kind: Ipc, call: Object) -> bool {
        match call {
            Object::Use(id) | Object::Remove(id) => lock(&self.0).contains_key(&(kind, id)),
            Object::Get { .. } | Object::Limits => true,
            Object::Nth => false,
        }
    }

    pub(super) fn answer(&self, kind: Ipc, call: Object) -> io::Result<Reply> {
        let mut objects = lock(&self.0);
        let Object::Get { key, size, flags } = call else {
            if let Object::Remove(id) = call {
                objects.entry((kind, id)).and_modify(|made| made.is_removed = true);
                objects.retain(|&(kind, _), made| !made.is_removed || kind == Ipc::Memory);
            }
            return Ok(Reply::Continue);
        };
        let is_it = |made: &Made| key != libc::IPC_PRIVATE && made.key == key && !made.is_removed;
        let (creates, is_exclusive) = (flags & libc::IPC_CREAT != 0, flags & libc::IPC_EXCL != 0);
        let id = match objects.iter().find(|((known, _), made)| *known == kind && is_it(made)) {
            Some(_) if creates && is_exclusive => return Err(Errno::EXIST.into()),
            Some((_, made)) if size > made.size => return Err(Errno::INVAL.into()),
            Some((&(_, id), _)) => id,
            None if key != libc::IPC_PRIVATE && !creates => return Err(Errno::NOENT.into()),
            None => {
                let id = sys::new_object(getter(kind), size, flags)?;
                objects.insert((kind, id), Made { key, size, is_removed: false });
                id
            }
        };
        Ok(Reply::Return(id.into()))
    }

    /// Call it once the command has ended.
    pub(crate) fn remove_all(&self) {
        let mut objects = lock(&self.0);
        objects
            .drain()
            .filter(|(_, made)| !made.is_removed)
            .for_each(|((kind, id), _)| sys::remove_object(getter(kind), id));
    }
}
