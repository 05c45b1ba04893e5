//! The fourth step: an allowed operation continues, or the supervisor makes it on what was pinned and judged.

mod bind;
mod fifos;
mod files;
mod messages;
mod queues;
mod save;
mod senders;
mod sockets;

use std::os::fd::OwnedFd;

use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use self::files::{Performed, Performer};
use super::caller::EarlyError;
use super::decode::{Content, New};
use super::judge::{Allowed, Permit};
use super::operation::{Operation, SignalTarget, Socket};
use super::request::{Mediator, Request, Response, hand_over};
use crate::core::fs;
use crate::core::sys::Reply;

/// Nothing if the answer has been given, or will be by another thread.
type Outcome = Result<Option<Reply>, EarlyError>;

const DONE: Outcome = Ok(Some(Reply::Return(0)));

impl Request<'_> {
    pub(crate) fn perform(&self, allowed: Allowed<Operation>) -> Result<Response, EarlyError> {
        let reply = match allowed.into_parts() {
            (Permit::Continue, operation) => let_continue(self, operation),
            (Permit::Perform, operation) => make(self, operation),
            (Permit::Save(text), operation) => save::save(&operation, &text).map_err(Into::into).and(DONE),
            (Permit::Blank, Operation::Open(_, how)) => Ok(Some(hand_over(fs::sealed(b"")?, how))),
            (Permit::Blank, _) => Err(Errno::NOSYS.into()),
        }?;
        self.claim.iter().for_each(|claim| claim.settle(reply.as_ref()));
        Ok(Response(reply))
    }

    /// The caller's socket, to connect it to one of the supervisor's own.
    pub(crate) fn socket(&self, socket: &Socket) -> Result<OwnedFd, EarlyError> {
        sockets::copy(self, socket)
    }

    /// The data of a message that the caller wants to send.
    pub(crate) fn data_of(&self, content: &Content) -> Result<Vec<u8>, EarlyError> {
        messages::data_of(self.caller, content, None)
    }
}

fn let_continue(request: &Request, operation: Operation) -> Outcome {
    let Mediator { credentials, senders, .. } = request.mediator;
    match operation {
        Operation::Send(socket, datagrams) => return senders::send(request, &socket, datagrams),
        Operation::Listen(socket, backlog) => return sockets::listen(request, &socket, backlog, &Permit::Continue),
        Operation::ShareDescriptors => senders.note_sharing(),
        Operation::SetPrivileges => credentials.note_privileges_vary(),
        Operation::RestrictSelf(ruleset) => credentials.restrict(request.caller, ruleset)?,
        _ => {}
    }
    Ok(Some(Reply::Continue))
}

fn make(request: &Request, operation: Operation) -> Outcome {
    match operation {
        Operation::Open(..)
        | Operation::Create(..)
        | Operation::Remove { .. }
        | Operation::Rename(_)
        | Operation::Link { .. }
        | Operation::Change(..) => on_files(request, &operation),
        Operation::MakeSocket(new) => sockets::make(request, &new),
        Operation::Connect(socket, address, peer) => sockets::connect(request, &socket, address, peer),
        Operation::Bind(socket, address, Some(file)) => bind::bind(request, &socket, &address, &file).and(DONE),
        Operation::Bind(socket, address, None) => sockets::bind(request, &socket, &address).and(DONE),
        Operation::Listen(socket, backlog) => sockets::listen(request, &socket, backlog, &Permit::Perform),
        Operation::Send(socket, datagrams) => messages::send(request, &socket, datagrams),
        Operation::Queue(call) => queues::perform(request, call),
        Operation::Object(kind, call, _) => Ok(Some(request.mediator.objects.answer(kind, call)?)),
        Operation::Signal(SignalTarget::Mixed(members), _, Some(signal)) => {
            let signal = Signal::from_named_raw(signal).ok_or(Errno::PERM)?;
            request.mediator.listener.reply(request.caller.call.id, Reply::Return(0));
            members.into_iter().filter_map(Pid::from_raw).for_each(|member| _ = kill_process(member, signal));
            Ok(None)
        }
        _ => Err(Errno::NOSYS.into()),
    }
}

fn on_files(request: &Request, operation: &Operation) -> Outcome {
    let Mediator { credentials, listener, waiters, .. } = request.mediator;
    let creates = match operation {
        Operation::Create(file, _) if file.status.is_ok() && file.parent.is_ok() => return Err(Errno::EXIST.into()),
        Operation::Open(file, how) => how.creates() && !file.is(FileType::CharacterDevice),
        Operation::Create(_, new) => !matches!(new, New::Symlink(_)),
        _ => false,
    };
    let (mask, call) = (creates.then(|| request.caller.umask()).transpose()?, *request.caller.call);
    let performer = Performer { tree: request.tree, umask: credentials.umask, mask };
    Ok(credentials.as_caller(request.caller, || match (performer.perform(operation)?, operation) {
        (Performed::Opened(file), Operation::Open(_, how)) => Ok(Some(hand_over(file, *how))),
        (Performed::Waits(file), Operation::Open(_, how)) => {
            fifos::open(listener.clone(), waiters.admit()?, call, file, *how).map(|()| None)
        }
        _ => Ok(Some(Reply::Return(0))),
    })?)
}
