//! A plan's read and write rules, as Landlock rulesets.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, OFlags};

use super::error::{During, SetupError};
use super::fs;
use super::plan::{Plan, Rights};
use super::rules::{Origin, Role, Rule};

const STEP: &str = "build the Landlock rules";

pub(crate) struct Landlock {
    pub(crate) command: OwnedFd,
    /// The files whose rules would lapse if they were closed.
    pub(crate) held: Vec<OwnedFd>,
    /// For the file systems that the keeper mounts.
    pub(crate) late_rules: Vec<(CString, u64)>,
    /// For the thread that performs the command's calls, and starts it, so that a fault there stays inside the grant.
    pub(crate) performer: Option<OwnedFd>,
}

struct Builder {
    abi: ABI,
    handled: BitFlags<AccessFs>,
    ruleset: RulesetCreated,
}

fn failed(error: RulesetError) -> SetupError {
    SetupError::Step(STEP, std::io::Error::other(error))
}

/// 9p drops an inode that nobody has open, and its rule with it. It passes for its server's file system, so all with no
/// disk of their own are taken for it.
fn must_stay_open(file: &OwnedFd) -> bool {
    rustix::fs::fstat(file).is_ok_and(|found| rustix::fs::major(found.st_dev) == 0)
}

fn reads() -> BitFlags<AccessFs> {
    AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::IoctlDev
}

fn access(rights: Rights) -> BitFlags<AccessFs> {
    match rights {
        Rights::Nothing => BitFlags::EMPTY,
        Rights::Read => reads(),
        Rights::Stream => reads() | AccessFs::WriteFile | AccessFs::Truncate,
        Rights::Write => BitFlags::ALL & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix),
    }
}

/// `streams` are those of the rules that stand for the command's descriptors. `own_folders` are the real names of
/// those that the supervisor's threads change while they answer calls.
pub(crate) fn build(
    plan: &Plan,
    streams: &[(BorrowedFd, Rule)],
    own_folders: &[PathBuf],
) -> Result<Landlock, SetupError> {
    let Plan { features, rules, view, .. } = plan;
    let abi = ABI::from(features.landlock_abi as i32);
    let mut net = AccessNet::from_all(abi) & (AccessNet::ConnectTcp | AccessNet::ConnectSendUdp);
    let mut scopes = Scope::from_all(abi);
    if plan.command_uses_network() {
        net = BitFlags::EMPTY;
        scopes.remove(Scope::AbstractUnixSocket);
    }
    if !features.signal_rules {
        scopes.remove(Scope::Signal);
    }
    let mut command = Builder::new(abi, AccessFs::from_all(abi), net, scopes)?;
    let changes = AccessFs::from_all(abi) & !(reads() | AccessFs::ResolveUnix);
    let performer = plan.confines_performer().then(|| Builder::new(abi, changes, BitFlags::EMPTY, BitFlags::EMPTY));
    let mut performer = performer.transpose()?;
    let (for_command, rights) =
        (|rule: &Rule| access(plan.command_rights(rule)), |rule: &Rule| access(Rights::of(rule)));

    let open = |path: &Path| fs::open_direct(path, OFlags::PATH);
    if (features.namespaces || !features.observes()) && rules.listable.is_none() {
        command.allow(open(Path::new("/")).during(STEP)?, AccessFs::ReadDir.into())?;
    }
    let is_stream =
        |rule: &Rule| rule.role == Role::Stream && streams.iter().any(|(_, stream)| stream.what == rule.what);
    let mut held = Vec::new();
    for rule in rules.literal().iter().filter(|rule| !rule.is_guard() && !is_stream(rule)) {
        // The wider rule covers it, unless a mount takes it out of that rule's folder.
        let is_covered = rule.path.parent().is_some_and(|folder| rules.covers(folder, rule.effect));
        if is_covered && rule.role != Role::Stream && !view.is_rebound(&rule.path) {
            continue;
        }
        match open(&rule.path) {
            Ok(fd) => {
                command.allow(&fd, for_command(rule))?;
                performer.iter_mut().try_for_each(|performer| performer.allow(&fd, rights(rule)))?;
                held.extend(must_stay_open(&fd).then_some(fd));
            }
            Err(error) if rule.origin == Origin::Explicit || Some(&rule.path) == plan.folders.workspace.as_ref() => {
                return Err(SetupError::Grant(rule.path.clone(), error.into()));
            }
            Err(_) => {}
        }
    }
    for (fd, rule) in streams {
        // Some kinds of file belong to no mount that a rule could name, and Landlock lets those be opened anyway.
        performer.iter_mut().chain([&mut command]).for_each(|builder| _ = builder.allow(fd, rights(rule)));
    }
    for socket in (plan.unix_sockets)() {
        if let Ok(fd) = open(&socket) {
            command.allow(fd, AccessFs::ResolveUnix.into())?;
        }
    }
    if let Some(proxy) = plan.proxy
        && !features.observes()
        && !net.is_empty()
    {
        (&mut command.ruleset).add_rule(NetPort::new(proxy.port(), AccessNet::ConnectTcp)).map_err(failed)?;
    }
    if let Some(performer) = &mut performer {
        // A command's own entries, and its memory.
        performer.allow(open(Path::new("/proc")).during(STEP)?, AccessFs::WriteFile | AccessFs::Truncate)?;
        // What commands make in the host's `/tmp`.
        open(Path::new("/tmp")).map_or(Ok(()), |folder| performer.allow(folder, access(Rights::Write)))?;
        for folder in own_folders {
            let fd = open(folder).during(STEP)?;
            performer.allow(&fd, access(Rights::Write))?;
            held.extend(must_stay_open(&fd).then_some(fd));
        }
    }

    let late = |path: &&str| {
        let rule = rules.literal().iter().find(|rule| rule.path == **path && !rule.is_guard())?;
        Some((CString::new(*path).ok()?, (for_command(rule) & AccessFs::from_all(abi)).bits()))
    };
    let late_rules = view.new.iter().filter_map(late).collect();
    Ok(Landlock {
        late_rules,
        held,
        command: command.finish()?,
        performer: performer.map(Builder::finish).transpose()?,
    })
}

impl Builder {
    fn new(
        abi: ABI,
        handled: BitFlags<AccessFs>,
        net: BitFlags<AccessNet>,
        scopes: BitFlags<Scope>,
    ) -> Result<Self, SetupError> {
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

    fn allow(&mut self, fd: impl AsFd, rights: BitFlags<AccessFs>) -> Result<(), SetupError> {
        let mut rights = rights & self.handled;
        if !rights.is_empty() && !FileType::from_raw_mode(rustix::fs::fstat(&fd).during(STEP)?.st_mode).is_dir() {
            rights &= AccessFs::from_file(self.abi);
        }
        if !rights.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(fd, rights)).map_err(failed)?;
        }
        Ok(())
    }

    fn finish(self) -> Result<OwnedFd, SetupError> {
        Option::from(self.ruleset).ok_or(std::io::ErrorKind::Unsupported).during(STEP)
    }
}
