//! The interceptor: one thread for each command, which sees its path, exec and socket calls and asks the grant.
//!
//! A refusal is recorded and then failed here, so a record is always a real refusal. An allowed call continues, and
//! the kernel's layers decide again. A program that changes its arguments in between can lose a record, but cannot cross
//! a boundary that the kernel holds.

mod bpf;
mod caller;
mod connect;
mod datagrams;
mod entries;
mod execute;
mod files;
mod filter;
mod git_config;
mod host_tmp;
mod moves;
mod peer;
mod processes;
mod records;
mod refuse;
mod resolve;
mod table;

use std::os::fd::OwnedFd;
use std::sync::Arc;

use envelope_types::{Denial, DenialKind};
pub(crate) use filter::{Watch, filter};
pub(crate) use records::Records;
use rustix::thread::sched_getcpu;

use self::caller::{Caller, Descriptors};
use self::table::Shape;
use crate::error::During;
use crate::grant::Snapshot;
use crate::network::Connections;
use crate::sandbox::{Kernel, SIGNALS, View};
use crate::sys::{Listener, Notification, Reply};
use crate::{Error, Reporting};

/// What the interceptor knows about its command.
pub(crate) struct Context {
    pub(crate) kernel: Kernel,
    pub(crate) reporting: Reporting,
    pub(crate) snapshot: Snapshot,
    pub(crate) view: View,
    pub(crate) records: Arc<Records>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) keeper: i32,
    /// The first program is the shell that leash itself chose.
    pub(crate) is_script: bool,
}

pub(crate) struct Interceptor {
    context: Context,
    listener: Arc<Listener>,
    descriptors: Descriptors,
    /// The command's own root folder, for the parts of its view that are not the host's.
    root: std::cell::OnceCell<Option<OwnedFd>>,
    has_executed: std::cell::Cell<bool>,
}

/// Why a call was not answered in the ordinary way.
#[derive(Debug)]
enum Halt {
    /// With the error that it would have had anyway, or with that of a recorded refusal.
    Fail(i32),
    /// Its arguments could not be read.
    Unreadable,
    /// Something else will answer it.
    Later,
}

impl From<rustix::io::Errno> for Halt {
    fn from(error: rustix::io::Errno) -> Self {
        Self::Fail(error.raw_os_error())
    }
}

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Self {
        Self::Fail(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

type Answer = Result<Reply, Halt>;

static SHAPES: [Option<Shape>; table::LAST_KNOWN as usize + 1] = {
    let mut shapes = [None; table::LAST_KNOWN as usize + 1];
    let mut at = 0;
    while at < table::OBSERVED.len() + table::LEGACY.len() {
        let (number, shape) =
            if at < table::OBSERVED.len() { table::OBSERVED[at] } else { table::LEGACY[at - table::OBSERVED.len()] };
        shapes[number as usize] = Some(shape);
        at += 1;
    }
    shapes
};

impl Interceptor {
    /// The thread ends when the command's last process does. If it dies sooner, every observed call fails.
    ///
    /// It starts while the keeper is still at work, and waits for the listener itself, through `ready`.
    pub(crate) fn start(
        context: Context,
        ready: impl FnOnce() -> Result<Option<OwnedFd>, Error> + Send + 'static,
    ) -> Result<(), Error> {
        const STEP: &str = "start the interceptor";
        let (report, outcome) = std::sync::mpsc::sync_channel(1);
        let work = move || match ready() {
            Ok(Some(listener)) => {
                let listener = Arc::new(Listener::new(listener, context.kernel.abi < SIGNALS));
                _ = report.send(Ok(()));
                let (descriptors, root, has_executed) = Default::default();
                let interceptor = Self { context, listener, descriptors, root, has_executed };
                interceptor.serve();
                // The command's end is more urgent than freeing all this.
                std::thread::yield_now();
            }
            other => _ = report.send(other.map(drop)),
        };
        std::thread::Builder::new().name("leash-intercept".into()).spawn(work).during(STEP)?;
        outcome.recv().map_err(std::io::Error::other).during(STEP)?
    }

    fn serve(&self) {
        let mut last = (0, 0);
        while let Some(call) = self.listener.receive() {
            // A call that finds this thread asleep brings it to the caller's processor. If another caller's turn comes
            // on the same one, handing that over would pile the jobs of a parallel build up there.
            let (caller_before, processor_before) = std::mem::replace(&mut last, (call.thread, sched_getcpu()));
            let is_from_elsewhere = caller_before != last.0 && processor_before == last.1;
            let caller = Caller::new(&call, &self.descriptors);
            let reply = match self.answer(&call, &caller) {
                Ok(reply) => reply,
                Err(Halt::Fail(error)) => Reply::Fail(error),
                Err(Halt::Later) => continue,
                Err(Halt::Unreadable) => {
                    let reason = "Its arguments could not be read, so it could not be judged.";
                    self.record(
                        &caller,
                        Denial::new(DenialKind::Syscall, format!("system call {}", call.number), reason),
                    );
                    Reply::Fail(libc::EACCES)
                }
            };
            match is_from_elsewhere {
                true => self.listener.reply_apart(call.id, reply),
                false => self.listener.reply(call.id, reply),
            }
        }
    }

    fn answer(&self, call: &Notification, caller: &Caller) -> Answer {
        let arguments = &call.arguments;
        if call.architecture != bpf::ARCHITECTURE || call.number as u32 & bpf::X32 != 0 {
            self.record(
                caller,
                Denial::new(DenialKind::Syscall, "32-bit system calls", "Only 64-bit programs can be confined."),
            );
            return Err(Halt::Fail(libc::ENOSYS));
        }
        let types = i64::from(call.number) == libc::SYS_ioctl && table::TYPING_IOCTLS.contains(&(arguments[1] as u32));
        let Some(shape) = SHAPES.get(call.number as usize).and_then(|shape| shape.filter(|_| !types)) else {
            return self.filtered(call, caller);
        };
        match shape {
            Shape::Open(at, flags) => self.open(caller, at, flags.of(arguments), 0),
            Shape::OpenHow => self.open_how(caller),
            Shape::Execute(at, flags) => self.execute(caller, at, flags.of(arguments)),
            Shape::MakeFolder(at) => self.make(caller, at),
            Shape::MakeNode(at, mode) => self.make_node(caller, at, arguments[mode] as u32),
            Shape::MakeSymlink(at) => self.make_symlink(caller, at),
            Shape::Remove(at, flags) => self.remove(caller, at, flags.of(arguments) & libc::AT_REMOVEDIR != 0),
            Shape::Rename(from, to, flags) => self.rename(caller, from, to, flags.of(arguments) as u32),
            Shape::Link(from, to, flags) => self.link(caller, from, to, flags.of(arguments)),
            Shape::Change(at, flags, change) => self.change(caller, at, flags.of(arguments), change),
            Shape::Connect => self.connect(caller),
            Shape::Bind => self.bind(caller),
            Shape::Listen => self.listen(caller),
            Shape::SendTo => self.send_to(caller),
            Shape::SendMessage => self.send_messages(caller, None),
            Shape::SendMessages => self.send_messages(caller, Some(arguments[2] as u32)),
            Shape::Signal(signal) => self.signal(caller, arguments[0] as i32, arguments[signal] as i32),
            Shape::SignalDescriptor => self.signal_descriptor(caller),
            Shape::SetLimit if self.context.view.is_isolated() => self.aim_at(caller, self.context.keeper, "prlimit"),
            Shape::SetLimit => self.aim_at(caller, arguments[0] as i32, "prlimit"),
        }
    }

    fn filtered(&self, call: &Notification, caller: &Caller) -> Answer {
        let refused = table::REFUSED
            .iter()
            .chain(table::REFUSED_AT_TIMES)
            .find(|refused| refused.number == i64::from(call.number));
        let [first, second, ..] = call.arguments.map(|argument| argument as i32);
        let needs_root = match refused.map(|refused| refused.number) {
            Some(libc::SYS_socket) => {
                first == libc::AF_PACKET || (first != libc::AF_NETLINK && second & 0xf == libc::SOCK_RAW)
            }
            Some(libc::SYS_clone | libc::SYS_unshare) => first & libc::CLONE_NEWUSER == 0,
            _ => false,
        };
        if let Some(refused) =
            refused.filter(|refused| self.context.kernel.privileged || !(refused.privileged || needs_root))
        {
            self.record(caller, Denial::new(DenialKind::Syscall, refused.name, refused.reason));
        }
        Err(Halt::Fail(libc::EPERM))
    }

    /// A call that was interrupted meanwhile was refused nothing, and its thread's id may be another's by now.
    fn record(&self, caller: &Caller, denial: Denial) {
        let denial = denial.with_program(caller.program());
        if self.listener.is_waiting(caller.id) {
            self.context.records.add(denial);
        }
    }
}
