//! The fourth step: refuse and record, continue, or perform.

mod anyway;
mod aside;
mod asking;
mod bind;
mod datagrams;
mod git_config;
mod git_secrets;
mod hard_links;
mod journal;
mod lookups;
mod operands;
mod perform;
mod queues;
mod refuse;
mod rewrites;
mod senders;
mod sockets;
mod waiters;
mod waiting;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use envelope_types::{Denial, DenialKind};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

pub(crate) use self::hard_links::HardLinks;
use self::perform::{Performed, Performer};
pub(crate) use self::queues::Queues;
pub(crate) use self::senders::Senders;
pub(crate) use self::waiters::Waiters;
use super::caller::{Caller, Halt};
use super::decode::{Change, New, OpenHow};
use super::drafts::Drafts;
use super::interruptions::Interruptions;
use super::judge::{Judge, Permit, Veto};
use super::mimic::Mimic;
use super::objects::Objects;
use super::operation::{Operation, Processes};
use super::resolve::Tree;
use crate::changes::Journal;
use crate::environment::record_for_pnpm;
use crate::fs;
use crate::grant::Need;
use crate::host::row::is_one_of;
use crate::host::toolchains::NODE;
use crate::linux::options::{Reporting, StandIn};
use crate::linux::sockets::{Connections, Destination, Protocol};
use crate::linux::sys::{Listener, Reply};
use crate::net::host::Endpoint;
use crate::net::proxy::Client;
use crate::records::{Addressee, Records};

/// Nothing if the answer has been given, or will be by another thread.
type Answer = Result<Option<Reply>, Halt>;

pub(super) struct Actor<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) tree: &'a Tree<'a>,
    pub(super) connections: &'a Arc<Connections>,
    pub(super) records: &'a Arc<Records>,
    pub(super) journal: &'a Option<Arc<Journal>>,
    /// The thread of git that is writing a protected file aside, and that file.
    pub(super) aside: &'a Mutex<Option<(i32, Vec<u8>)>>,
    pub(super) reporting: Reporting,
    pub(super) interruptions: &'a Interruptions,
    pub(super) drafts: &'a Arc<Drafts>,
    pub(super) hard_links: &'a HardLinks,
    pub(super) objects: &'a Objects,
    pub(super) senders: &'a Arc<Senders>,
    pub(super) waiters: &'a Arc<Waiters>,
    pub(super) mimic: &'a Mimic,
    pub(super) queues: &'a Queues,
    pub(super) stand_ins: &'a [StandIn],
    pub(super) listener: &'a Arc<Listener>,
    pub(super) caller: &'a Caller<'a>,
}

fn hand_over(file: OwnedFd, how: OpenHow) -> Reply {
    Reply::Open { file, close_on_exec: how.has(libc::O_CLOEXEC) }
}

impl Actor<'_> {
    pub(super) fn allow(&self, mut operation: Operation, permit: Permit) -> Answer {
        if permit == Permit::Perform {
            hard_links::separate(self, &mut operation)?;
        }
        if let Some(reply) = aside::follow_up(self, &operation) {
            return Ok(Some(reply));
        }
        match &operation {
            Operation::Open(file, how) if let Some(file) = git_secrets::stand_in(self, file, *how)? => {
                return Ok(Some(hand_over(file, *how)));
            }
            Operation::Rename(rename) => git_secrets::before_save(self, rename)?,
            _ => {}
        }
        match (self.journal, journal::Paths::of(self.tree.view, &operation)) {
            (Some(journal), Some(paths)) if permit != Permit::Continue => {
                journal.record(paths.step(), || self.carry_out(operation, permit))
            }
            _ => self.carry_out(operation, permit),
        }
    }

    fn carry_out(&self, operation: Operation, permit: Permit) -> Answer {
        refuse::note_host_tmp(self, &operation);
        operands::note_covered(self, &operation);
        match (permit, operation) {
            (_, Operation::Open(file, how))
                if file.path == self.connections.hosts_path()
                    && !how.writes()
                    && !how.is_for_path
                    && let Some(hosts) = self.connections.hosts_file() =>
            {
                return Ok(Some(hand_over(fs::sealed(&hosts)?, how)));
            }
            (_, Operation::Open(file, how))
                if !how.writes()
                    && !how.is_for_path
                    && let Some(record) = record_for_pnpm(self.judge.snapshot, file.as_path())
                    && is_one_of(self.caller.program(), NODE) =>
            {
                return Ok(Some(hand_over(fs::sealed(record.as_bytes())?, how)));
            }
            (_, Operation::Open(file, how))
                if !how.writes()
                    && !how.is_for_path
                    && let Some(stand_in) = self.stand_ins.iter().find(|it| it.path == file.as_path())
                    && stand_in.programs.iter().any(|program| program == self.caller.program()) =>
            {
                return Ok(Some(hand_over(fs::sealed(&stand_in.content)?, how)));
            }
            (_, Operation::Queue(call)) => return queues::perform(self, call),
            (Permit::Blank, Operation::Open(_, how)) => {
                self.records.add_quiet("/proc/*/cmdline".into());
                return Ok(Some(hand_over(fs::sealed(b"")?, how)));
            }
            (_, Operation::Object(kind, call, _)) => return Ok(Some(self.objects.answer(kind, call)?)),
            (_, Operation::MakeSocket(new)) => return sockets::make(self, &new),
            (_, Operation::ShareDescriptors) => {
                self.senders.note_sharing();
                return Ok(Some(Reply::Continue));
            }
            (permit, Operation::Listen(socket, backlog)) => return sockets::listen(self, &socket, backlog, &permit),
            (Permit::Continue, Operation::Send(socket, datagrams)) => return senders::send(self, &socket, datagrams),
            (_, Operation::SetHandler(Some((address, flags)))) => {
                // The handler is better installed as it is than not at all.
                _ = self.interruptions.before_handler(self.caller, address, flags);
                return Ok(Some(Reply::Continue));
            }
            (_, Operation::SetPrivileges) => {
                self.mimic.note_privileges_vary();
                return Ok(Some(Reply::Continue));
            }
            (_, Operation::RestrictSelf(ruleset)) => {
                return self.mimic.restrict(self.caller, ruleset).map(|()| Some(Reply::Continue));
            }
            (Permit::Ask(run), Operation::Execute(execution)) => {
                // A search along PATH tries many names that do not exist.
                anyway::runs(self, &execution.program.file)?;
                return asking::execute(self, &execution, run);
            }
            (Permit::Continue, _) => return Ok(Some(Reply::Continue)),
            (Permit::Bridge(to), Operation::Connect(socket, address, _)) => {
                return sockets::bridge(self, &socket, &address, to);
            }
            (_, Operation::Connect(socket, address, peer)) => return sockets::connect(self, &socket, address, peer),
            (_, Operation::Send(socket, datagrams)) => return datagrams::send(self, &socket, datagrams),
            (Permit::WritePointer, operation @ Operation::Open(..)) => {
                let Some(Reply::Open { file, close_on_exec }) = self.perform(&operation)? else { return Ok(None) };
                return Ok(Some(Reply::Open { file: self.drafts.add_pointer(file.into())?, close_on_exec }));
            }
            (Permit::SaveGitConfig(text), Operation::Rename(rename)) => git_config::save(&rename, &text)?,
            (Permit::ToggleGitConfig, Operation::Change(file, Change::Mode(mode))) => {
                let file = fs::open_direct(file.as_path(), OFlags::RDONLY | OFlags::NONBLOCK)?;
                rustix::fs::fchmod(file, Mode::from_raw_mode(mode))?;
            }
            (_, Operation::Bind(socket, address, Some(file))) => bind::bind(self, &socket, &address, &file)?,
            (_, Operation::Bind(socket, address, None)) => sockets::bind(self, &socket, &address)?,
            (_, Operation::Aim(Processes::Mixed(members), _, Some(signal))) => {
                let signal = Signal::from_named_raw(signal).ok_or(Errno::PERM)?;
                self.listener.reply(self.caller.call.id, Reply::Return(0));
                members.into_iter().filter_map(Pid::from_raw).for_each(|member| _ = kill_process(member, signal));
                return Ok(None);
            }
            (_, operation) => return self.perform(&operation),
        }
        Ok(Some(Reply::Return(0)))
    }

    fn perform(&self, operation: &Operation) -> Answer {
        let creates = match operation {
            Operation::Create(file, _) if file.status.is_ok() && file.parent.is_ok() => return Err(Errno::EXIST.into()),
            Operation::Open(file, how) => how.creates() && !file.is(FileType::CharacterDevice),
            Operation::Create(_, new) => !matches!(new, New::Symlink(_)),
            _ => false,
        };
        let mask = creates.then(|| self.caller.umask()).transpose()?;
        let performer = Performer { tree: self.tree, umask: self.mimic.umask, mask };
        let (listener, waiters, call) = (self.listener, self.waiters, *self.caller.call);
        let reply = self.mimic.as_caller(self.caller, || match (performer.perform(operation)?, operation) {
            (Performed::Opened(file), Operation::Open(_, how)) => Ok(Some(hand_over(file, *how))),
            (Performed::Waits(file), Operation::Open(_, how)) => {
                waiting::open(listener.clone(), waiters.admit()?, call, file, *how).map(|()| None)
            }
            _ => Ok(Some(Reply::Return(0))),
        })?;
        for file in operation.changed().into_iter().flatten() {
            self.records.note_change(fs::from_bytes(&self.tree.view.on_host(&file.path)));
        }
        Ok(reply)
    }

    /// A call that would have failed anyway gets that error, and leaves no record.
    pub(super) fn refuse(&self, operation: &Operation, veto: Veto) -> Result<Reply, Halt> {
        if let Veto::Fails(error) = veto {
            // The kernel looks at a call's arguments before it asks for a privilege.
            if matches!(operation, Operation::Forbidden(_)) {
                anyway::outcome(self, operation, &veto)?;
            }
            return Err(error.into());
        }
        if let Some(reply) = aside::hold(self, operation, &veto) {
            return Ok(reply);
        }
        anyway::outcome(self, operation, &veto)?;
        if let Veto::Denied(denial, _) = &veto
            && let Some(reply) = lookups::refuse(self, operation, denial)
        {
            return Ok(reply);
        }
        refuse::refuse(self, operation, veto)
    }

    /// The answer to a call that could not be taken through all four steps.
    pub(super) fn halt(&self, halt: Halt) -> Reply {
        Reply::Fail(match halt {
            Halt::Fail(error) => error,
            Halt::HiddenLink(path) => refuse::file(self, &path, Need::Read),
            Halt::Unreadable => {
                let reason = "Its arguments could not be read, so it could not be judged.";
                self.record(Denial::new(
                    DenialKind::Syscall,
                    format!("system call {}", self.caller.call.number),
                    reason,
                ));
                Errno::ACCESS
            }
        })
    }

    /// A call that was interrupted meanwhile was refused nothing.
    fn record(&self, mut denial: Denial) {
        denial.program.get_or_insert_with(|| self.caller.program().to_owned());
        let refused = self.addressee();
        if self.caller.confirm().is_ok() {
            self.records.add_for(refused.as_deref(), denial);
        }
    }

    fn addressee(&self) -> Option<Arc<Addressee>> {
        self.records.addressee(|| self.caller.process())
    }

    /// The caller, for a refusal that may come after this call has been answered.
    fn client(&self) -> Client {
        Client { program: Some(self.caller.program().to_owned()), process: self.addressee() }
    }

    /// Where a refused connection leads, if the owner has allowed that since the command started.
    pub(super) fn allowed_since(&self, operation: &Operation, veto: &Veto) -> Option<Permit> {
        let (Operation::Connect(socket, address, _), Veto::Denied(denial, _)) = (operation, veto) else { return None };
        let to = address.inet(false).filter(|_| socket.protocol == Some(Protocol::Tcp) && denial.remedy.is_some())?;
        let rules = self
            .connections
            .rules
            .granting(self.connections.later_rule(&Endpoint { host: to.ip().into(), port: to.port() })?);
        rules.allows_address(to).then_some(Permit::Bridge(Destination::Address(to)))
    }
}
