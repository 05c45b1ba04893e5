//! The second step: what a call's names and addresses lead to at this moment. No lookup is remembered.

mod alias;
mod deep;
mod path;
mod peer;
mod process;

use rustix::fs::{FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::caller::EarlyError;
use super::decode::{Call, Last, OpenHow, RawPath};
use super::operation::{Ending, Execution, Location, Moved, Operation, Rename, SignalTarget, Status};
use super::request::Request;
use crate::core::fs::parent_of;
use crate::core::rules::Need;

pub(super) fn resolve(request: &Request, call: Call) -> Result<Operation, EarlyError> {
    let (entry, file) = (|raw_path| path::entry(request, &raw_path), |raw_path| path::file(request, &raw_path));
    Ok(match call {
        Call::Open(raw_path, how) => Operation::Open(open(request, &raw_path, how)?, how),
        Call::Execute(raw_path, arguments) => {
            Operation::Execute(Execution { file: path::locate(request, &raw_path)?, called: raw_path.text, arguments })
        }
        Call::Create(name, new) => Operation::Create(entry(name)?, new),
        Call::Remove { file, is_folder } => Operation::Remove { file: entry(file)?, is_folder },
        Call::Rename(from, to, flags) => {
            // The kernel looks the first path up before the second, and gives its error first.
            let from = entry(from)?;
            let to = entry(to).or_else(|early| {
                let folder = if matches!(from.ending, Ending::Name | Ending::Slash) {
                    parent_of(&from.path)
                } else {
                    &from.path
                };
                request.tree.status(&[folder, b"/."].concat())?;
                Err(early)
            })?;
            Operation::Rename(rename(request, from, to, flags)?)
        }
        Call::Link(from, to) => {
            let from = file(from)?;
            from.status?;
            Operation::Link { from, to: entry(to)? }
        }
        Call::Change(raw_path, change) => Operation::Change(process::claim_terminal(request, file(raw_path)?), change),
        Call::Notice => Operation::Notice,
        Call::SetPrivileges => Operation::SetPrivileges,
        Call::RestrictSelf(ruleset) => Operation::RestrictSelf(request.caller.copy(ruleset)?),
        Call::Connect(descriptor, address) => {
            let socket = peer::adopt(request, descriptor)?;
            let peer = peer::find(request, &socket, &address, false)?;
            Operation::Connect(socket, address, peer)
        }
        Call::Bind(descriptor, address) => {
            request.mediator.sockets.copies.sweep();
            let path = address.unix().filter(|name| !name.starts_with(b"\0"));
            let file = path.map(|path| path::locate(request, &RawPath::plain(path, Last::Entry))).transpose()?;
            Operation::Bind(peer::adopt(request, descriptor)?, address, file)
        }
        Call::MakeSocket(new) => Operation::MakeSocket(new),
        Call::ShareDescriptors => Operation::ShareDescriptors,
        Call::Listen(descriptor, backlog) => Operation::Listen(peer::adopt(request, descriptor)?, backlog),
        Call::Send(descriptor, datagrams) => peer::send(request, descriptor, datagrams)?,
        Call::Signal(_, 0) => Operation::Signal(SignalTarget::Inside, "kill", Some(0)),
        Call::Signal(target, signal) => Operation::Signal(process::aimed_at(request, target)?, "kill", Some(signal)),
        Call::SignalDescriptor(descriptor, signal) => {
            let pid = request.caller.about(descriptor, "Pid")?.parse().unwrap_or(-1);
            let is_kept_inside = request.features.signal_rules || request.features.pid_namespace || signal == 0;
            let target = match process::one(request, pid)? {
                // Another thread could put a descriptor for any process at that number.
                SignalTarget::Inside if !is_kept_inside => SignalTarget::Mixed(vec![pid]),
                target => target,
            };
            Operation::Signal(target, "kill", Some(signal))
        }
        // In a PID namespace the filter sends only those calls that are aimed at the keeper.
        Call::Adjust(name, _) if request.features.pid_namespace => {
            Operation::Signal(process::one(request, request.tree.keeper)?, name, None)
        }
        Call::Adjust(name, Some(pid)) => Operation::Signal(process::one(request, pid)?, name, None),
        Call::Adjust(name, None) => Operation::Signal(SignalTarget::Outside { is_permitted: true }, name, None),
        Call::Object(kind, call) => Operation::Object(kind, call, request.mediator.objects.allows(kind, call)),
        Call::Queue(call) => Operation::Queue(call),
        Call::Forbidden(forbidden) => Operation::Forbidden(forbidden),
    })
}

fn open(request: &Request, raw_path: &RawPath, how: OpenHow) -> Result<Location, EarlyError> {
    let mut file = path::locate(request, raw_path)?;
    if raw_path.resolve & libc::RESOLVE_NO_XDEV != 0 {
        let start = rustix::fs::fstat(request.caller.open_file(raw_path.start, false)?)?.st_dev;
        let end = file.status.or_else(|_| request.tree.status(parent_of(&file.path)))?;
        if end.device != start && !raw_path.text.starts_with(b"/") {
            return Err(Errno::XDEV.into());
        }
    }
    let on_host = request.tree.view.on_host(&file.path);
    file.may_be_created = how.has(libc::O_CREAT) && request.plan.rules.decide(&on_host, Need::Entry).is_allowed();
    Ok(process::claim(request, file, how)?)
}

fn rename(request: &Request, from: Location, to: Location, flags: RenameFlags) -> Result<Rename, EarlyError> {
    let is_guarded = |path: &[u8]| request.plan.rules.guards_below(&request.plan.view.on_host(path), false);
    let moved = |from, to| request.moved(from, to, &|folder| is_guarded(&folder.old) || is_guarded(&folder.new));
    let swapped = if flags.contains(RenameFlags::EXCHANGE) { moved(&to, &from)? } else { vec![] };
    Ok(Rename { contents: [moved(&from, &to)?, swapped], from, to, flags })
}

impl Request<'_> {
    /// What a path leads to, as the caller would find it.
    pub(crate) fn locate(&self, path: &[u8]) -> Result<Location, EarlyError> {
        path::locate(self, &RawPath::plain(path, Last::Target))
    }

    /// Binds a call to the file that has this name now, even if the host then saves another there.
    pub(crate) fn pin(&self, file: &mut Location) {
        file.file = self.tree.open_inside(&file.path, OFlags::PATH | OFlags::NOFOLLOW);
        file.status = file.file.as_ref().map_err(|error| *error).and_then(rustix::fs::fstat).map(Status::from);
    }

    /// Lists what a move would take along, in the folders that it `enters`.
    pub(crate) fn moved(
        &self,
        from: &Location,
        to: &Location,
        enters: &dyn Fn(&Moved) -> bool,
    ) -> Result<Vec<Moved>, EarlyError> {
        let top = from.kind().map(|kind| Moved { old: from.path.clone(), new: to.path.clone(), kind });
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(top));
        while let Some(moved) = pending.pop() {
            if moved.kind.is_dir() && enters(&moved) {
                for name in self.tree.names_in(&moved.old)? {
                    let respell = |above: &[u8]| {
                        let path = [above, b"/", &name].concat();
                        alias::respell(self, &path, Some(&moved.old)).map(|respelled| respelled.unwrap_or(path))
                    };
                    let (old, new) = (respell(&moved.old)?, respell(&moved.new)?);
                    pending.push(Moved { kind: FileType::from_raw_mode(self.tree.status(&old)?.mode), old, new });
                }
            }
            found.push(moved);
        }
        Ok(found)
    }
}
