//! Decides who sends an allowed message, where the kernel does not confine every datagram socket.

use std::time::{Duration, Instant};

use envelope_types::{Denial, DenialKind};
use rustix::io::Errno;

use super::{Outcome, messages};
use crate::core::mediator::decode::Datagram;
use crate::core::mediator::operation::{Peer, Socket};
use crate::core::mediator::request::{Mediator, Request};
use crate::core::procfs;
use crate::core::sys::Reply;

/// How long a name look-up has to close its socket.
const TO_CLOSE: Duration = Duration::from_secs(1);
const REASON: &str = "Its process has threads and may hold a datagram socket, so the message could be sent elsewhere \
    than it names. Leash would send it itself, but this machine refuses pidfd_getfd; in a container, add CAP_SYS_PTRACE.";

pub(super) fn send(request: &Request, socket: &Socket, datagrams: Vec<(Datagram, Peer)>) -> Outcome {
    let (Mediator { senders, sockets: shared, listener, .. }, caller) = (request.mediator, request.caller);
    let (features, keeper, call) = (request.features, request.tree.keeper, *caller.call);
    if features.closes_other_sockets() {
        return Ok(Some(Reply::Continue));
    } else if senders.continues(shared, listener, &call, keeper) {
        return Ok(None);
    } else if senders.is_alone(caller) {
        // Nothing can swap its descriptor, so ask again what that is: a second thread may have ended since.
        let (mut sockets, name) = (shared.loose.lock(), caller.name_of(socket.descriptor)?);
        let open = sockets.open();
        if !procfs::socket_inode(&name).is_some_and(|inode| open.contains_key(&inode)) {
            // The message may pass any socket that the process has.
            let held: Vec<_> = procfs::numbered(format!("/proc/{}/fd", call.thread))
                .filter_map(|fd| caller.socket_inode(fd).ok())
                .collect();
            open.iter_mut().filter(|(inode, _)| held.contains(inode)).for_each(|(_, lineage)| *lineage = None);
            return Ok(Some(Reply::Continue));
        }
    }
    if features.pidfd_getfd || shared.copies.get(socket.inode).is_some() {
        return messages::send(request, socket, datagrams);
    }
    let (senders, shared, listener) = (senders.clone(), shared.clone(), listener.clone());
    let record = request.hooks.refuse_later(request, Denial::new(DenialKind::Syscall, "sendmsg", REASON));
    request.mediator.waiters.run(move || {
        let began = Instant::now();
        while began.elapsed() < TO_CLOSE && listener.is_waiting(call.id) {
            shared.copies.sweep();
            if senders.continues(&shared, &listener, &call, keeper) {
                return;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        record();
        listener.reply(call.id, Reply::Fail(Errno::ACCESS));
    })?;
    Ok(None)
}
