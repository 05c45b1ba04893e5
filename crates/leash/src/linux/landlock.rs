//! A grant's read and write rules, as Landlock rulesets.
//!
//! Where the supervisor performs each change, the command's own ruleset lets it change nothing but its streams and the
//! usual devices. So a call that continues is harmless, whatever its arguments have become.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, OFlags};

use super::kernel::Capabilities;
use super::view::View;
use crate::error::During;
use crate::grant::tmp::{Ledger, TMP};
use crate::grant::{Effect, Origin, Role, Rule, Snapshot};
use crate::{Error, fs};

const STEP: &str = "build the Landlock rules";

pub(crate) struct Landlock {
    pub(crate) command: OwnedFd,
    /// For the file systems that the keeper mounts.
    pub(crate) late_rules: Vec<(CString, u64)>,
    /// For the thread that performs the command's calls, and starts it, so that a fault there stays inside the grant.
    /// Landlock forbids mounting, so where there are mounts, they do this job instead.
    pub(crate) performer: Option<OwnedFd>,
}

pub(crate) struct Inputs<'a> {
    pub(crate) can: &'a Capabilities,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) view: &'a View,
    pub(crate) streams: &'a [(BorrowedFd<'a>, Rule)],
    pub(crate) proxy_port: Option<u16>,
    /// Folders of leash's own that the performer or the keeper changes.
    pub(crate) own_folders: &'a [&'a Path],
}

struct Builder {
    abi: ABI,
    handled: BitFlags<AccessFs>,
    ruleset: RulesetCreated,
}

fn failed(error: RulesetError) -> Error {
    Error::System { step: STEP.into(), source: std::io::Error::other(error) }
}

fn reads() -> BitFlags<AccessFs> {
    AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::IoctlDev
}

fn rights(rule: &Rule) -> BitFlags<AccessFs> {
    match (rule.effect, rule.role) {
        (Effect::Write, Role::Stream) => reads() | AccessFs::WriteFile | AccessFs::Truncate,
        (Effect::Write, _) => BitFlags::ALL & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix),
        _ => reads(),
    }
}

pub(crate) fn build(inputs: &Inputs) -> Result<Landlock, Error> {
    let Inputs { can, snapshot, view, .. } = *inputs;
    let abi = ABI::from(can.landlock_abi as i32);
    let mut net = AccessNet::from_all(abi) & (AccessNet::ConnectTcp | AccessNet::ConnectSendUdp);
    let mut scopes = Scope::from_all(abi);
    if can.private_network {
        net = BitFlags::EMPTY;
        scopes.remove(Scope::AbstractUnixSocket);
    }
    let mut command = Builder::new(abi, AccessFs::from_all(abi), net, scopes)?;
    // Under the first ABI, no confined thread can move a file to another folder.
    let has_performer = can.observes() && !can.mounts && can.moves_between_folders;
    let changes = AccessFs::from_all(abi) & !(reads() | AccessFs::ResolveUnix);
    let mut performer =
        has_performer.then(|| Builder::new(abi, changes, BitFlags::EMPTY, BitFlags::EMPTY)).transpose()?;
    let for_command = |rule: &Rule| match (rule.effect, rule.role) {
        _ if !can.observes() => rights(rule),
        // The host's terminals.
        (_, Role::Stream) if rule.path == *"/dev/pts" && view.covering(b"/dev/pts").is_none() => BitFlags::EMPTY,
        (_, Role::Stream) => rights(rule),
        _ => reads(),
    };

    let open = |path: &Path| fs::open_direct(path, OFlags::PATH);
    if can.mounts || !can.observes() {
        command.allow(open(Path::new("/")).during(STEP)?, AccessFs::ReadDir.into())?;
    }
    let rules = &snapshot.rules;
    for rule in rules.literal().iter().filter(|rule| !rule.is_guard()) {
        // The wider rule covers it, unless a mount takes it out of that rule's folder.
        let is_covered = rule.path.parent().is_some_and(|folder| rules.covers(folder, rule.effect));
        if is_covered && rule.role != Role::Stream && !view.is_rebound(&rule.path) {
            continue;
        }
        match open(&rule.path) {
            Ok(fd) => {
                command.allow(&fd, for_command(rule))?;
                performer.iter_mut().try_for_each(|performer| performer.allow(&fd, rights(rule)))?;
            }
            Err(error) if rule.origin == Origin::Explicit || Some(&rule.path) == snapshot.terms.workspace.as_ref() => {
                return Err(Error::Path { path: rule.path.clone(), source: error.into() });
            }
            Err(_) => {}
        }
    }
    for (fd, rule) in inputs.streams {
        // Some kinds of file belong to no mount that a rule could name, and Landlock lets those be opened anyway.
        performer.iter_mut().chain([&mut command]).for_each(|builder| _ = builder.allow(fd, rights(rule)));
    }
    for socket in snapshot.terms.net.unix_paths().filter_map(|path| snapshot.terms.trusted(path)) {
        if let Ok(fd) = open(&socket) {
            command.allow(fd, AccessFs::ResolveUnix.into())?;
        }
    }
    if let Some(port) = inputs.proxy_port
        && !can.observes()
        && !net.is_empty()
    {
        (&mut command.ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp)).map_err(failed)?;
    }
    if let Some(performer) = &mut performer {
        // A command's own entries, and its memory.
        performer.allow(open(Path::new("/proc")).during(STEP)?, AccessFs::WriteFile | AccessFs::Truncate)?;
        let own = rights(&Rule::new(Effect::Write, "", ""));
        // What commands make in the host's `/tmp`, and the list of it.
        for folder in [Path::new(TMP), &Ledger::folder(&snapshot.terms.private.provided)] {
            open(folder).map_or(Ok(()), |folder| performer.allow(folder, own))?;
        }
        inputs
            .own_folders
            .iter()
            .try_for_each(|folder| performer.allow(open(&fs::resolve(folder)).during(STEP)?, own))?;
    }

    let late = |path: &&str| {
        let rule = rules.literal().iter().find(|rule| rule.path == **path && !rule.is_guard())?;
        Some((CString::new(*path).ok()?, (for_command(rule) & AccessFs::from_all(abi)).bits()))
    };
    let late_rules = view.new.iter().filter_map(late).collect();
    Ok(Landlock { late_rules, command: command.finish()?, performer: performer.map(Builder::finish).transpose()? })
}

impl Builder {
    fn new(
        abi: ABI,
        handled: BitFlags<AccessFs>,
        net: BitFlags<AccessNet>,
        scopes: BitFlags<Scope>,
    ) -> Result<Self, Error> {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(handled)
            .map_err(failed)?;
        if !net.is_empty() {
            ruleset = ruleset.handle_access(net).map_err(failed)?;
        }
        if !scopes.is_empty() {
            ruleset = ruleset.scope(scopes).map_err(failed)?;
        }
        Ok(Self { abi, handled, ruleset: ruleset.create().map_err(failed)? })
    }

    fn allow(&mut self, fd: impl AsFd, rights: BitFlags<AccessFs>) -> Result<(), Error> {
        let mut rights = rights & self.handled;
        if !rights.is_empty() && !FileType::from_raw_mode(rustix::fs::fstat(&fd).during(STEP)?.st_mode).is_dir() {
            rights &= AccessFs::from_file(self.abi);
        }
        if !rights.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(fd, rights)).map_err(failed)?;
        }
        Ok(())
    }

    fn finish(self) -> Result<OwnedFd, Error> {
        Option::from(self.ruleset).ok_or(Error::NoLandlock(std::io::ErrorKind::Unsupported.into()))
    }
}
