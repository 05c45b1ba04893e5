//! Calls on POSIX message queues.

use rustix::io::Errno;

use super::{DONE, Outcome};
use crate::core::mediator::decode::{OpenHow, Queue};
use crate::core::mediator::request::Request;
use crate::core::sys::Reply;

pub(super) fn perform(request: &Request, call: Queue) -> Outcome {
    let (Queue::Open(name, ..) | Queue::Remove(name)) = &call;
    match &name[..] {
        [] => return Err(Errno::NOENT.into()),
        name if name.contains(&b'/') || name == b"." || name == b".." => return Err(Errno::ACCESS.into()),
        name if name.len() > libc::NAME_MAX as usize => return Err(Errno::NAMETOOLONG.into()),
        _ => {}
    }
    let Queue::Open(name, how, sizes) = call else {
        return request.mediator.queues.remove(name).map_err(Into::into).and(DONE);
    };
    let how = OpenHow { mode: how.mode & !request.caller.umask()?, ..how };
    let (queues, listener, id) =
        (request.mediator.queues.clone(), request.mediator.listener.clone(), request.caller.call.id);
    // This thread may be under Landlock, which has no rule for a queue. The runtime's threads are not.
    tokio::spawn(async move {
        let opened = queues.open(name, how, sizes.as_ref());
        listener
            .reply(id, opened.map_or_else(|error| Err(error).into(), |file| Reply::Open { file, close_on_exec: true }));
    });
    Ok(None)
}
