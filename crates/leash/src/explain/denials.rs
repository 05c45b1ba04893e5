//! Turning a refusal into a record, and into the error that the program gets.

use std::path::Path;

use envelope_types::{Access, Denial, DenialKind};
use rustix::io::Errno;

use super::remedy::refusal;
use super::{Reporting, peers};
use crate::core::mediator::{Deny, EarlyError, Operation};
use crate::core::procfs;
use crate::core::rules::{Need, Verdict};
use crate::fs;
use crate::grant::Quiet;
use crate::guard::context::{CallContext, peers_of};
use crate::host::row::is_one_of;
use crate::host::toolchains::column;
use crate::text::printable;

#[derive(Clone, Copy)]
pub(crate) struct Reporter<'a> {
    pub(crate) context: &'a CallContext<'a>,
    pub(crate) reporting: Reporting,
}

fn direction(need: Need) -> Access {
    if matches!(need, Need::Read | Need::List) { Access::Read } else { Access::Write }
}

impl Reporter<'_> {
    /// Records a refusal, and gives its error.
    pub(crate) fn report(self, operation: &Operation, deny: Deny) -> Errno {
        let context = self.context;
        let (mut denial, error) = match (deny, operation) {
            (Deny::Fails(error), _) => return error,
            (Deny::File(path, need), Operation::Execute(_)) if self.is_reported(need, context.decide(&path, need)) => {
                let refusal = refusal(context.snapshot, fs::from_bytes(&path), need, context.decide(&path, need));
                (refusal.of(DenialKind::Exec, &path), Errno::ACCESS)
            }
            (
                Deny::File(path, need),
                Operation::Open(..)
                | Operation::Create(..)
                | Operation::Remove { .. }
                | Operation::Rename(_)
                | Operation::Link { .. }
                | Operation::Change(..)
                | Operation::Bind(..),
            ) => {
                return self.file(context.caller.program(), &path, need);
            }
            (Deny::Peer(place), _) => match peers_of(operation).nth(place) {
                Some(peer) => (peers::denial(context, peer), Errno::ACCESS),
                None => return Errno::ACCESS,
            },
            (Deny::File(..), _) => return Errno::ACCESS,
            (Deny::Denied(denial, error), _) => (*denial, error),
        };
        if denial.kind == DenialKind::Syscall && ["clone", "unshare", "setns", "chroot"].contains(&&*denial.target) {
            // The setting that stops a program from starting a sandbox of its own.
            let known =
                column(|row| row.own_sandbox).find(|(programs, _)| is_one_of(context.caller.program(), programs));
            denial.reason.extend(known.map(|(_, advice)| format!(" {advice}")));
        }
        // Browsers and SDL listen for devices that are plugged in, and do without.
        let [family, _, protocol, ..] = context.caller.call.arguments.map(|argument| argument as i32);
        let is_udev = i64::from(context.caller.call.number) == libc::SYS_socket
            && (family, protocol) == (libc::AF_NETLINK, libc::NETLINK_KOBJECT_UEVENT);
        if is_udev || denial.kind == DenialKind::Exec && context.snapshot.spec.quiet.has_path(Path::new(&denial.target))
        {
            context.records.add_quiet(denial.target);
        } else {
            context.record(denial);
        }
        error
    }

    /// The same for a call that got no verdict.
    pub(crate) fn report_early(self, error: EarlyError) -> Errno {
        let (denial, error) = match error {
            EarlyError::Fail(error) => return error,
            EarlyError::HiddenLink(path) => return self.file(self.context.caller.program(), &path, Need::Read),
            EarlyError::Denied(denial, error) => (*denial, error),
            EarlyError::Unreadable => {
                let target = format!("system call {}", self.context.caller.call.number);
                (
                    Denial::new(
                        DenialKind::Syscall,
                        target,
                        "Its arguments could not be read, so it could not be judged.",
                    ),
                    Errno::ACCESS,
                )
            }
        };
        self.context.record(denial);
        error
    }

    fn is_reported(self, need: Need, verdict: Verdict) -> bool {
        match self.reporting {
            _ if matches!(verdict, Verdict::Guarded(_)) => true,
            Reporting::All => true,
            Reporting::Writes => direction(need) == Access::Write,
            Reporting::Off => false,
        }
    }

    fn is_indexing(self, program: &str) -> bool {
        let thread = || procfs::read(self.context.caller.call.thread, "comm").unwrap_or_default();
        column(|row| row.indexers).any(|(programs, start)| is_one_of(program, programs) && thread().starts_with(start))
    }

    /// Records that the rules on files refuse this to a program, and gives the error for it.
    pub(crate) fn file(self, program: &str, bytes: &[u8], need: Need) -> Errno {
        let (context, path, access) = (self.context, fs::from_bytes(bytes), direction(need));
        let (spec, verdict) = (&context.snapshot.spec, context.decide(bytes, need));
        let is_expected = Quiet::expects(&spec.host, path, access, program);
        if is_expected || spec.quiet.has_path(path) || access == Access::Read && self.is_indexing(program) {
            context.records.add_quiet(printable(path));
        } else if self.is_reported(need, verdict) {
            let refusal = refusal(context.snapshot, &context.on_host(bytes), need, verdict);
            context.record(refusal.of(DenialKind::Open, bytes).with_access(access).with_program(program));
        }
        // Every program copes with an optional file that is missing. Fewer cope with one that they may not read.
        if is_expected && access == Access::Read { Errno::NOENT } else { Errno::ACCESS }
    }

    /// The private `/tmp` lacks the host's files. Where an allowed call would have found one, that is a refusal.
    pub(crate) fn note_host_tmp(self, operation: &Operation) {
        let (file, kind, need) = match operation {
            Operation::Open(file, how) if how.has(libc::O_CREAT) => (file, DenialKind::Open, Need::Entry),
            Operation::Open(file, how) => (file, DenialKind::Open, if how.writes() { Need::Write } else { Need::Read }),
            Operation::Execute(execution) => (&execution.file, DenialKind::Exec, Need::Read),
            _ => return,
        };
        if file.status.err() != Some(Errno::NOENT) || self.context.tree.view.covering(&file.path) != Some("/tmp") {
            return;
        }
        let (path, folder) = (file.as_path(), fs::parent_of(&file.path));
        let (missing, need) = match need {
            Need::Entry if self.context.tree.status(folder).is_ok() || !fs::from_bytes(folder).is_dir() => return,
            Need::Entry => (fs::from_bytes(folder), if path.exists() { Need::Write } else { need }),
            _ if path.is_file() => (path, need),
            _ => return,
        };
        self.host_tmp(self.context.caller.program(), kind, path, missing, need);
    }

    /// Records that a path could not be used, because the private `/tmp` lacks the host's file or folder `missing`.
    pub(crate) fn host_tmp(self, program: &str, kind: DenialKind, path: &Path, missing: &Path, need: Need) {
        let access = if need == Need::Read { rustix::fs::Access::READ_OK } else { rustix::fs::Access::WRITE_OK };
        let verdict = self.context.snapshot.rules.decide(fs::bytes(path), need);
        if rustix::fs::access(missing, access).is_ok() && !verdict.is_allowed() && self.is_reported(need, verdict) {
            let mut denial = refusal(self.context.snapshot, path, need, verdict).of(kind, fs::bytes(path));
            denial.reason += " The sandbox has a /tmp of its own, without the host's files.";
            denial.access = (kind == DenialKind::Open).then_some(direction(need));
            self.context.record(denial.with_program(program));
        }
    }
}
