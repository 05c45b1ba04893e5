//! A grant's read and write rules, as a Landlock ruleset.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, OFlags};

use super::{Kernel, View};
use crate::error::During;
use crate::grant::{Effect, Origin, Role, Rule, Snapshot};
use crate::{Error, paths};

const STEP: &str = "build the Landlock rules";

pub(super) struct Landlock {
    pub(super) ruleset: Option<OwnedFd>,
    /// For the file systems that the keeper mounts.
    pub(super) late_rules: Vec<(CString, u64)>,
}

struct Builder {
    abi: ABI,
    ruleset: RulesetCreated,
}

fn failed(error: RulesetError) -> Error {
    Error::System { step: STEP.into(), source: std::io::Error::other(error) }
}

pub(super) fn build<'a>(
    kernel: &Kernel,
    snapshot: &Snapshot,
    view: &View,
    streams: impl Iterator<Item = (BorrowedFd<'a>, Rule)>,
    proxy_port: Option<u16>,
) -> Result<Landlock, Error> {
    let abi = ABI::from(kernel.abi as i32);
    // Where the supervisor can neither make a connection in a command's place nor leave it to a namespace, it decides
    // and lets the call continue, and a kernel rule would refuse the sandbox's own servers too.
    let decides_alone = kernel.observes() && !kernel.borrows;
    let mut net = AccessNet::from_all(abi) & (AccessNet::ConnectTcp | AccessNet::ConnectSendUdp);
    let mut scopes = Scope::from_all(abi);
    if view.is_isolated() || decides_alone {
        net = BitFlags::EMPTY;
        scopes.remove(Scope::AbstractUnixSocket);
    }
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))
        .map_err(failed)?;
    if !net.is_empty() {
        ruleset = ruleset.handle_access(net).map_err(failed)?;
    }
    if !scopes.is_empty() {
        ruleset = ruleset.scope(scopes).map_err(failed)?;
    }
    let mut builder = Builder { abi, ruleset: ruleset.create().map_err(failed)? };

    builder.allow(paths::open_direct(Path::new("/"), OFlags::PATH).during(STEP)?, AccessFs::ReadDir.into())?;
    let rules = &snapshot.rules;
    for rule in rules.literal().iter().filter(|rule| !rule.is_guard()) {
        // The wider rule covers it, unless a mount takes it out of that rule's folder.
        if rule.path.parent().is_some_and(|folder| rules.covers(folder, rule.effect)) && !view.is_rebound(&rule.path) {
            continue;
        }
        let sockets =
            if decides_alone && rule.effect == Effect::Write { AccessFs::ResolveUnix.into() } else { BitFlags::EMPTY };
        match paths::open_direct(&rule.path, OFlags::PATH) {
            Ok(fd) => builder.allow(fd, rights(rule) | sockets)?,
            Err(error) if rule.origin == Origin::Explicit || Some(&rule.path) == snapshot.terms.workspace.as_ref() => {
                return Err(Error::Path { path: rule.path.clone(), source: error.into() });
            }
            Err(_) => {}
        }
    }
    for (fd, rule) in streams {
        // Some kinds of file belong to no mount that a rule could name, and Landlock lets those be opened anyway.
        _ = builder.allow(fd, rights(&rule));
    }
    for socket in snapshot.terms.net.unix_paths().filter_map(|path| snapshot.terms.trusted(path)) {
        if let Ok(fd) = paths::open_direct(&socket, OFlags::PATH) {
            builder.allow(fd, AccessFs::ResolveUnix.into())?;
        }
    }
    if let Some(port) = proxy_port.filter(|_| !kernel.observes() && !net.is_empty()) {
        (&mut builder.ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp)).map_err(failed)?;
    }

    let late = |path: &Path| {
        let rule = rules.literal().iter().find(|rule| rule.path == path && !rule.is_guard())?;
        Some((CString::new(paths::bytes(path)).ok()?, (rights(rule) & AccessFs::from_all(abi)).bits()))
    };
    Ok(Landlock { late_rules: view.new_file_systems().filter_map(late).collect(), ruleset: builder.ruleset.into() })
}

fn rights(rule: &Rule) -> BitFlags<AccessFs> {
    let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::IoctlDev;
    match (rule.effect, rule.role) {
        (Effect::Write, Role::Stream) => read | AccessFs::WriteFile | AccessFs::Truncate,
        (Effect::Write, _) => BitFlags::ALL & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix),
        _ => read,
    }
}

impl Builder {
    fn allow(&mut self, fd: impl AsFd, rights: BitFlags<AccessFs>) -> Result<(), Error> {
        let is_folder = FileType::from_raw_mode(rustix::fs::fstat(&fd).during(STEP)?.st_mode).is_dir();
        let rights = rights & if is_folder { AccessFs::from_all(self.abi) } else { AccessFs::from_file(self.abi) };
        if !rights.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(fd, rights)).map_err(failed)?;
        }
        Ok(())
    }
}
