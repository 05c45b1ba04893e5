//! The third step: an operation against the grant. Nothing here makes a system call.

mod files;
mod peers;
mod programs;
#[cfg(test)]
mod tests;

use envelope_types::{Access, Denial, DenialKind};
use rustix::io::Errno;

use super::decode::Object;
use super::operation::{Operation, Processes};
use crate::fs;
use crate::grant::{Need, Refusal, RuleMatch, Secret, Snapshot, Verdict, below, tmp};
use crate::linux::kernel::Capabilities;
use crate::linux::sockets::Destination;
use crate::linux::view::View;
use crate::text::printable;

#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub(super) can: &'a Capabilities,
    pub(super) snapshot: &'a Snapshot,
    pub(super) view: &'a View,
    /// Those of this call's files that no rule hides, and that have been found to be secrets.
    pub(super) secrets: &'a [Secret],
    /// The paths in the host's `/tmp` that this call may use.
    pub(super) tmp: &'a [Vec<u8>],
}

/// How an allowed operation is carried out.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Permit {
    /// By the kernel, which reads the call's arguments again.
    Continue,
    /// By the supervisor, on what was judged.
    Perform,
    /// It reads as empty.
    Blank,
    /// The supervisor changes the mode of git's configuration, on the host's mounts.
    ToggleGitConfig,
    /// The supervisor saves this text as git's new configuration.
    SaveGitConfig(Vec<u8>),
    /// The supervisor opens a file that points git to a repository, and the command writes to a copy that is checked.
    WritePointer,
    /// The supervisor connects from the host's network, and joins the command's socket to that.
    Bridge(Destination),
    /// By the kernel, once the owner has said yes.
    Ask(RuleMatch),
}

/// Why an operation is refused.
#[derive(Debug)]
pub(super) enum Veto {
    /// The rules on files do not give this path what it needs.
    File(Vec<u8>, Need),
    /// For another reason, with the error that the program gets.
    Denied(Box<Denial>, Errno),
    /// It fails as it would have without the leash, which is no denial.
    Fails(Errno),
}

impl From<Denial> for Veto {
    fn from(denial: Denial) -> Self {
        let error = if denial.kind == DenialKind::Syscall { Errno::PERM } else { Errno::ACCESS };
        Self::Denied(denial.into(), error)
    }
}

pub(super) fn denial(kind: DenialKind, path: &[u8], Refusal { reason, remedy }: Refusal) -> Denial {
    let mut denial = Denial::new(kind, printable(fs::from_bytes(path)), reason);
    denial.remedy = remedy;
    denial
}

pub(super) fn direction(need: Need) -> Access {
    if matches!(need, Need::Read | Need::List) { Access::Read } else { Access::Write }
}

impl<'a> Judge<'a> {
    pub(super) fn judge(self, operation: &Operation) -> Result<Permit, Veto> {
        match operation {
            Operation::Open(file, how) => files::open(self, file, *how),
            Operation::Execute(execution) if !self.tmp.is_empty() => {
                let reason = "No program can be run from /tmp, which the host shares. Put it in $TMPDIR.".into();
                Err(denial(DenialKind::Exec, &execution.program.file.path, Refusal { reason, remedy: None }).into())
            }
            Operation::Execute(execution) => programs::execute(self, execution),
            Operation::Create(file, new) => files::create(self, file, new),
            Operation::Remove { file, .. } if self.allows(&file.path, Need::Removal) => Ok(Permit::Perform),
            Operation::Remove { file, .. } => Err(Veto::File(file.path.clone(), Need::Entry)),
            Operation::Rename(rename) => files::rename(self, rename),
            Operation::Link { from, to } => files::link(self, from, to),
            Operation::Change(file, change) => files::change(self, file, change),
            Operation::Connect(_, _, peer) => peers::connect(self, peer),
            Operation::Bind(_, _, Some(file)) => self.require(&file.path, Need::Entry).map(|()| Permit::Perform),
            // On the host's network, a server has to be kept to the loopback interface.
            Operation::Bind(..) | Operation::Listen(..) if !self.can.private_network => Ok(Permit::Perform),
            Operation::MakeSocket(_) | Operation::Object(_, _, true) => Ok(Permit::Perform),
            Operation::Object(kind, Object::Use(_) | Object::Remove(_), false) => {
                let reason = "It names a System V object that this command did not make.";
                Err(Veto::Denied(
                    Denial::new(DenialKind::Syscall, format!("{}*", kind.prefix()), reason).into(),
                    Errno::ACCESS,
                ))
            }
            Operation::Object(..) => Err(Veto::Fails(Errno::INVAL)),
            Operation::Bind(..)
            | Operation::Listen(..)
            | Operation::ShareDescriptors
            | Operation::SetPrivileges
            | Operation::Status
            | Operation::SetHandler(_)
            | Operation::RestrictSelf(_) => Ok(Permit::Continue),
            Operation::Queue(_) => Ok(Permit::Perform),
            Operation::Send(_, datagrams) => peers::send(self, datagrams),
            Operation::Aim(Processes::Inside, ..) => Ok(Permit::Continue),
            Operation::Aim(Processes::Mixed(_), ..) => Ok(Permit::Perform),
            Operation::Aim(Processes::Outside { is_permitted: true }, name, _) => {
                Err(Denial::new(DenialKind::Syscall, *name, "It is aimed at a process outside this command.").into())
            }
            Operation::Aim(Processes::Outside { .. }, ..) => Err(Veto::Fails(Errno::PERM)),
            Operation::Forbidden(call) if call.needs_root && !self.can.is_root => Err(Veto::Fails(call.error)),
            Operation::Forbidden(call) => {
                Err(Veto::Denied(Denial::new(DenialKind::Syscall, call.name, call.reason).into(), call.error))
            }
        }
    }

    /// What the rules say of a path of the command's.
    pub(super) fn decide(self, path: &[u8], need: Need) -> Verdict<'a> {
        let is_claimed = self.tmp.iter().any(|claimed| below(claimed, path).is_some());
        let verdict = self.snapshot.rules.decide_under(is_claimed.then(|| &*tmp::OWN), &self.view.on_host(path), need);
        self.secret(path).map_or(verdict, |secret| secret.over(verdict, need))
    }

    pub(super) fn secret(self, path: &[u8]) -> Option<&'a Secret> {
        self.secrets.iter().find(|secret| *fs::bytes(&secret.rule.path) == *self.view.on_host(path))
    }

    pub(super) fn allows(self, path: &[u8], need: Need) -> bool {
        self.decide(path, need).is_allowed()
    }

    fn require(self, path: &[u8], need: Need) -> Result<(), Veto> {
        if self.allows(path, need) { Ok(()) } else { Err(Veto::File(path.to_vec(), need)) }
    }
}
