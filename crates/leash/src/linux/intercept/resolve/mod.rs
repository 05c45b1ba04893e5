//! The second step: what a call's names and addresses lead to at this moment. Nothing is remembered between calls.

mod alias;
mod deep;
mod path;
mod peer;
mod process;
mod program;
mod tree;

use rustix::fs::{FileType, RenameFlags};
use rustix::io::Errno;
pub(super) use tree::{Roots, Tree};

use super::caller::{Caller, Halt};
use super::decode::{Call, Last, OpenHow, Spelling};
use super::objects::Objects;
use super::operation::{Ending, Location, Moved, Operation, Processes, Rename};
use crate::fs::parent_of;
use crate::grant::{Need, Snapshot};
use crate::linux::kernel::Capabilities;
use crate::linux::sockets::Connections;
use crate::{fs, git};

pub(super) struct Resolver<'a> {
    pub(super) can: &'a Capabilities,
    pub(super) snapshot: &'a Snapshot,
    pub(super) tree: &'a Tree<'a>,
    pub(super) connections: &'a Connections,
    pub(super) objects: &'a Objects,
    pub(super) caller: &'a Caller<'a>,
    pub(super) is_our_shell: bool,
}

impl Resolver<'_> {
    pub(super) fn resolve(&self, call: Call) -> Result<Operation, Halt> {
        let (entry, file) = (|spelling| path::entry(self, &spelling), |spelling| path::file(self, &spelling));
        Ok(match call {
            Call::Open(spelling, how) => Operation::Open(self.open(&spelling, how)?, how),
            Call::Execute(spelling, arguments) => Operation::Execute(program::execution(self, spelling, arguments)?),
            Call::Create(name, new) => Operation::Create(entry(name)?, new),
            Call::Remove { file, is_folder } => Operation::Remove { file: entry(file)?, is_folder },
            Call::Rename(from, to, flags) => {
                // The kernel looks the first path up before the second, and gives its error first.
                let from = entry(from)?;
                let to = entry(to).or_else(|halt| {
                    let folder = if matches!(from.ending, Ending::Name | Ending::Slash) {
                        parent_of(&from.path)
                    } else {
                        &from.path
                    };
                    self.tree.status(&[folder, b"/."].concat())?;
                    Err(halt)
                })?;
                Operation::Rename(self.rename(from, to, flags)?)
            }
            Call::Link(from, to) => {
                let from = file(from)?;
                from.status?;
                Operation::Link { from, to: entry(to)? }
            }
            Call::Change(spelling, change) => Operation::Change(process::claim_terminal(self, file(spelling)?), change),
            Call::SetHandler(handler) => Operation::SetHandler(handler),
            Call::Status => Operation::Status,
            Call::SetPrivileges => Operation::SetPrivileges,
            Call::RestrictSelf(ruleset) => Operation::RestrictSelf(self.caller.copy(ruleset)?),
            Call::Connect(descriptor, address) => {
                let socket = peer::adopt(self, descriptor)?;
                let peer = peer::find(self, &socket, &address, false)?;
                Operation::Connect(socket, address, peer)
            }
            Call::Bind(descriptor, address) => {
                self.connections.copies().sweep();
                let path = address.unix().filter(|name| !name.starts_with(b"\0"));
                let file = path.map(|path| path::locate(self, &Spelling::plain(path, Last::Entry))).transpose()?;
                Operation::Bind(peer::adopt(self, descriptor)?, address, file)
            }
            Call::MakeSocket(new) => Operation::MakeSocket(new),
            Call::ShareDescriptors => Operation::ShareDescriptors,
            Call::Listen(descriptor, backlog) => Operation::Listen(peer::adopt(self, descriptor)?, backlog),
            Call::Send(descriptor, datagrams) => peer::send(self, descriptor, datagrams)?,
            Call::Signal(_, 0) => Operation::Aim(Processes::Inside, "kill", Some(0)),
            Call::Signal(target, signal) => Operation::Aim(process::aimed_at(self, target)?, "kill", Some(signal)),
            Call::SignalDescriptor(descriptor, signal) => {
                let pid = self.caller.about(descriptor, "Pid")?.parse().unwrap_or(-1);
                Operation::Aim(process::one(self, pid)?, "kill", Some(signal))
            }
            // In a PID namespace the filter sends only those calls that are aimed at the keeper.
            Call::Adjust(name, _) if self.can.private_processes => {
                Operation::Aim(process::one(self, self.tree.keeper)?, name, None)
            }
            Call::Adjust(name, Some(pid)) => Operation::Aim(process::one(self, pid)?, name, None),
            Call::Adjust(name, None) => Operation::Aim(Processes::Outside { is_permitted: true }, name, None),
            Call::Object(kind, call) => Operation::Object(kind, call, self.objects.allows(kind, call)),
            Call::Queue(call) => Operation::Queue(call),
            Call::Forbidden(forbidden) => Operation::Forbidden(forbidden),
        })
    }

    fn open(&self, spelling: &Spelling, how: OpenHow) -> Result<Location, Halt> {
        let mut file = path::locate(self, spelling)?;
        if spelling.resolve & libc::RESOLVE_NO_XDEV != 0 {
            let start = rustix::fs::fstat(self.caller.open_file(spelling.start, false)?)?.st_dev;
            let end = file.status.or_else(|_| self.tree.status(parent_of(&file.path)))?;
            if end.device != start && !spelling.text.starts_with(b"/") {
                return Err(Errno::XDEV.into());
            }
        }
        let on_host = self.tree.view.on_host(&file.path);
        file.may_be_created = how.has(libc::O_CREAT) && self.snapshot.rules.decide(&on_host, Need::Entry).is_allowed();
        Ok(process::claim(self, file, how)?)
    }

    fn rename(&self, from: Location, to: Location, flags: RenameFlags) -> Result<Rename, Halt> {
        let read = |file: &Location| fs::read_direct(file.as_path(), git::MAX_CONFIG).ok();
        let is_config = matches!(to.name(), b"config" | b"config.worktree");
        let is_save = flags.is_empty() && is_config && from.path.strip_suffix(b".lock") == Some(&to.path);
        let old = || if to.status.err() == Some(Errno::NOENT) { Some(vec![]) } else { read(&to) };
        let git_config = if is_save { old().zip(read(&from)).map(Into::into) } else { None };
        let swapped = if flags.contains(RenameFlags::EXCHANGE) { self.contents(&to, &from)? } else { vec![] };
        Ok(Rename { contents: [self.contents(&from, &to)?, swapped], from, to, flags, git_config, has_tokens: false })
    }

    /// Lists what a move would take along, entering only the folders that some rule could be about.
    fn contents(&self, from: &Location, to: &Location) -> Result<Vec<Moved>, Halt> {
        let (snapshot, view) = (self.snapshot, self.tree.view);
        let takes_all =
            from.is(FileType::Directory) && snapshot.move_matters(&view.on_host(&from.path), &view.on_host(&to.path));
        let is_guarded = |path: &[u8]| snapshot.rules.guards_below(&view.on_host(path), false);
        let mut found = Vec::new();
        let mut pending =
            Vec::from_iter(from.kind().map(|kind| Moved { old: from.path.clone(), new: to.path.clone(), kind }));
        while let Some(moved) = pending.pop() {
            let Moved { old: folder, new: target, kind } = &moved;
            let takes_no_link = || snapshot.user_folders.refuses_link(&view.on_host(target));
            if kind.is_dir() && (takes_all || is_guarded(folder) || is_guarded(target) || takes_no_link()) {
                for name in self.tree.names_in(folder)? {
                    let respell = |above: &[u8]| {
                        let path = [above, b"/", &name].concat();
                        alias::respell(self, &path, Some(folder)).map(|respelled| respelled.unwrap_or(path))
                    };
                    let (old, new) = (respell(folder)?, respell(target)?);
                    pending.push(Moved { kind: FileType::from_raw_mode(self.tree.status(&old)?.mode), old, new });
                }
            }
            found.push(moved);
        }
        Ok(found)
    }
}
