//! The third step: an operation against the plan. Nothing here makes a system call.

mod files;
mod peers;
#[cfg(test)]
mod tests;

use envelope_types::{Denial, DenialKind};
use rustix::io::Errno;

use super::decode::Object;
use super::ledger::OWN_IN_TMP;
use super::operation::{Execution, Operation, SignalTarget};
use crate::core::fs::below;
use crate::core::plan::Plan;
use crate::core::printable::printable;
use crate::core::rules::{Need, Verdict};

#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub(super) plan: &'a Plan,
    /// The paths in the host's `/tmp` that this call may use.
    pub(super) tmp: &'a [Vec<u8>],
}

/// An operation that the plan allows. It cannot be made or changed outside this module.
#[derive(Debug)]
pub(crate) struct Allowed<T> {
    operation: T,
    permit: Permit,
}

impl<T> Allowed<T> {
    pub(crate) fn permit(&self) -> &Permit {
        &self.permit
    }

    pub(super) fn into_parts(self) -> (Permit, T) {
        (self.permit, self.operation)
    }
}

impl<T> std::ops::Deref for Allowed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.operation
    }
}

/// How an allowed operation is carried out.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Permit {
    /// By the kernel, which reads the call's arguments again.
    Continue,
    /// By the supervisor, on what was judged.
    Perform,
    /// The file reads as empty.
    Blank,
    /// See `Request::judge_save`.
    Save(Vec<u8>),
}

/// Why an operation is refused.
#[derive(Debug, PartialEq)]
pub(crate) enum Deny {
    /// The rules on files do not give this path what it needs.
    File(Vec<u8>, Need),
    /// The peer at this place in the operation is not the sandbox's, and not allowed.
    Peer(usize),
    /// For another reason, with the error that the program gets.
    Denied(Box<Denial>, Errno),
    /// It fails as it would have without the leash, which is no denial.
    Fails(Errno),
}

impl From<Denial> for Deny {
    fn from(denial: Denial) -> Self {
        let error = if denial.kind == DenialKind::Syscall { Errno::PERM } else { Errno::ACCESS };
        Self::Denied(denial.into(), error)
    }
}

pub(super) type Judged = Result<Allowed<Operation>, Box<(Operation, Deny)>>;

fn conclude(verdict: Result<Permit, Deny>, operation: Operation) -> Judged {
    match verdict {
        Ok(permit) => Ok(Allowed { operation, permit }),
        Err(deny) => Err((operation, deny).into()),
    }
}

impl<'a> Judge<'a> {
    pub(super) fn allow(self, operation: Operation) -> Judged {
        conclude(self.judge(&operation), operation)
    }

    pub(super) fn allow_save(self, operation: Operation, text: Vec<u8>) -> Judged {
        conclude(files::save(self, &operation).map(|()| Permit::Save(text)), operation)
    }

    fn judge(self, operation: &Operation) -> Result<Permit, Deny> {
        match operation {
            Operation::Open(file, how) => files::open(self, file, *how),
            Operation::Execute(Execution { file, .. }) if !self.tmp.is_empty() => {
                let reason = "No program can be run from /tmp, which the host shares. Put it in $TMPDIR.";
                Err(Denial::new(DenialKind::Exec, printable(file.as_path()), reason).into())
            }
            Operation::Execute(Execution { file, .. }) if file.path.is_empty() => Ok(Permit::Continue),
            Operation::Execute(Execution { file, .. }) => {
                self.require(&file.path, Need::Read).map(|()| Permit::Continue)
            }
            Operation::Create(file, new) => files::create(self, file, new),
            Operation::Remove { file, .. } if self.allows(&file.path, Need::Removal) => Ok(Permit::Perform),
            Operation::Remove { file, .. } => Err(Deny::File(file.path.clone(), Need::Entry)),
            Operation::Rename(rename) => files::rename(self, rename),
            Operation::Link { from, to } => files::link(self, from, to),
            Operation::Change(file, change) => files::change(self, file, change),
            Operation::Connect(_, _, peer) => peers::connect(self, peer),
            Operation::Bind(_, _, Some(file)) => self.require(&file.path, Need::Entry).map(|()| Permit::Perform),
            // On the host's network, a server has to be kept to the loopback interface.
            Operation::Bind(..) | Operation::Listen(..) if !self.plan.features.namespaces => Ok(Permit::Perform),
            Operation::MakeSocket(_) | Operation::Object(_, _, true) => Ok(Permit::Perform),
            Operation::Object(kind, Object::Use(_) | Object::Remove(_), false) => {
                let reason = "It names a System V object that this command did not make.";
                Err(Deny::Denied(
                    Denial::new(DenialKind::Syscall, format!("{}*", kind.prefix()), reason).into(),
                    Errno::ACCESS,
                ))
            }
            Operation::Object(..) => Err(Deny::Fails(Errno::INVAL)),
            Operation::Bind(..)
            | Operation::Listen(..)
            | Operation::ShareDescriptors
            | Operation::SetPrivileges
            | Operation::Notice
            | Operation::RestrictSelf(_) => Ok(Permit::Continue),
            Operation::Queue(_) => Ok(Permit::Perform),
            Operation::Send(_, datagrams) => peers::send(self, datagrams),
            Operation::Signal(SignalTarget::Inside, ..) => Ok(Permit::Continue),
            Operation::Signal(SignalTarget::Mixed(_), ..) => Ok(Permit::Perform),
            Operation::Signal(SignalTarget::Outside { is_permitted: true }, name, _) => {
                Err(Denial::new(DenialKind::Syscall, *name, "It is aimed at a process outside this command.").into())
            }
            Operation::Signal(SignalTarget::Outside { .. }, ..) => Err(Deny::Fails(Errno::PERM)),
            Operation::Forbidden(call) if call.needs_root && !self.plan.features.is_root => {
                Err(Deny::Fails(call.error))
            }
            Operation::Forbidden(call) => {
                Err(Deny::Denied(Denial::new(DenialKind::Syscall, call.name, call.reason).into(), call.error))
            }
        }
    }

    /// What the rules say of a path of the command's.
    pub(super) fn decide(self, path: &[u8], need: Need) -> Verdict<'a> {
        let is_claimed = self.tmp.iter().any(|claimed| below(claimed, path).is_some());
        self.plan.rules.decide_under(is_claimed.then(|| &*OWN_IN_TMP), &self.plan.view.on_host(path), need)
    }

    fn allows(self, path: &[u8], need: Need) -> bool {
        self.decide(path, need).is_allowed()
    }

    fn require(self, path: &[u8], need: Need) -> Result<(), Deny> {
        if self.allows(path, need) { Ok(()) } else { Err(Deny::File(path.to_vec(), need)) }
    }
}
