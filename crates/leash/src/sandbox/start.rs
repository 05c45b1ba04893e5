//! Starting one command: everything is prepared here, so that the keeper and the command only make system calls.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use envelope_types::{Axis, Strength, ToolEnvelope};

use super::child::Running;
use super::command::Program;
use super::invocation::{Invocation, c_string};
use super::streams::Streams;
use super::usage::Meter;
use super::{Child, Command, Confinement, Handle, Reporting, Shared, View, ruleset, strength};
use crate::error::During;
use crate::grant::{Effect, Environment, Rule, Snapshot, validate_variable};
use crate::intercept::{self, Interceptor, Records, Watch};
use crate::network::Connections;
use crate::sys::{Keeper, Plan};
use crate::{Error, Grant, paths, shortage};

/// What confines one command.
struct Cage<'a> {
    confinement: &'a Confinement,
    snapshot: Snapshot,
    view: View,
}

impl<'a> Cage<'a> {
    fn new(confinement: &'a Confinement, grant: &Grant, has_terminal: bool) -> Result<Self, Error> {
        let mut snapshot = grant.snapshot()?;
        let isolated = confinement.namespaces().is_some();
        if !isolated {
            hide_shared_memory(&mut snapshot, confinement);
        }
        let view = shortage::without(|| View::new(&snapshot, isolated, has_terminal))?;
        Ok(Self { confinement, view, snapshot })
    }

    /// Adds the mounts, the Landlock rules and the filter. The ruleset must stay open until the keeper has started.
    fn enclose(
        &mut self,
        plan: &mut Plan,
        streams: &Streams,
        proxy_port: Option<u16>,
    ) -> Result<Option<OwnedFd>, Error> {
        let (kernel, reporting) = (&self.confinement.kernel, self.confinement.reporting);
        if self.view.is_isolated() {
            (plan.mounts, plan.read_only_root) = self.view.steps(&self.snapshot)?;
            plan.nulls = streams.nulls();
        }
        let stream_rules: Vec<_> = streams.rules().collect();
        let landlock = ruleset::build(kernel, &self.snapshot, &self.view, stream_rules.iter().cloned(), proxy_port)?;
        stream_rules.into_iter().for_each(|(_, rule)| self.snapshot.rules.add(rule));
        plan.ruleset = Some(
            landlock.ruleset.as_ref().ok_or(Error::NoLandlock(std::io::ErrorKind::Unsupported.into()))?.as_raw_fd(),
        );
        plan.late_rules = landlock.late_rules;
        plan.capabilities = kernel.capabilities;
        plan.pass = kernel.observes().then(secret).transpose()?;
        let watch = Watch {
            kernel,
            isolated: self.view.is_isolated(),
            reads: reporting == Reporting::All || strength::needs_reads(&self.snapshot, &self.view),
            executions: reporting == Reporting::All
                || !self.view.is_isolated()
                || self.snapshot.terms.exec.is_restricted(),
            pass: plan.pass,
        };
        plan.filter = intercept::filter(&watch);
        Ok(landlock.ruleset)
    }
}

/// With no `/dev/shm` of its own, a command shares the host's. What others had there when the sandbox was made is hidden.
fn hide_shared_memory(snapshot: &mut Snapshot, confinement: &Confinement) {
    for path in confinement.shared_memory.iter().filter(|path| path.exists()) {
        let is_granted = |rule: &Rule| {
            !rule.is_guard()
                && (rule.path.starts_with(path)
                    || (path.starts_with(&rule.path)
                        && rule.origin != crate::grant::Origin::Default
                        && (rule.effect == Effect::Write || rule.path == *"/dev/shm")))
        };
        if !snapshot.rules.literal().iter().any(is_granted) {
            snapshot.rules.add(Rule::new(Effect::Hide, path, "another program's shared memory"));
        }
    }
}

fn secret() -> Result<[u64; 2], Error> {
    let mut bytes = [0; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).during("get random bytes")?;
    let value = u128::from_ne_bytes(bytes);
    Ok([value as u64, (value >> 64) as u64])
}

pub(super) fn forecast(sandbox: &Shared, grant: &Grant) -> Result<ToolEnvelope, Error> {
    let Some(confinement) = &sandbox.confinement else { return Ok(strength::unbridled(grant.limits())) };
    let cage = Cage::new(confinement, grant, false)?;
    Ok(strength::claim(confinement, &cage.snapshot, &cage.view, grant.limits(), Meter::new(grant.limits()).strength()))
}

fn require(required: &[(Axis, Strength)], claim: &ToolEnvelope) -> Result<(), Error> {
    match required.iter().find(|(axis, strength)| claim.enforcement.get(*axis) < Some(*strength)) {
        Some(&(axis, required)) => {
            let actual = claim.enforcement.get(axis).map_or("nothing".into(), |strength| strength.to_string());
            Err(Error::TooWeak { axis, required, actual })
        }
        None => Ok(()),
    }
}

fn working_folder(grant: &Grant, asked: Option<&Path>) -> Result<PathBuf, Error> {
    let base = match grant.workspace() {
        _ if asked.is_some_and(Path::is_absolute) => Ok(PathBuf::new()),
        Some(workspace) => Ok(workspace.to_owned()),
        None => std::env::current_dir(),
    };
    let base = base.map_err(|source| Error::WorkingDirectory { path: ".".into(), source })?;
    Ok(paths::resolve(&asked.map_or(base.clone(), |asked| base.join(asked))))
}

pub(super) fn start(sandbox: &Shared, grant: &Grant, command: Command) -> Result<Child, Error> {
    let started = Instant::now();
    command.variables.iter().try_for_each(|(name, value)| validate_variable(name, value))?;
    let (terms, limits) = (grant.terms(), grant.limits().within(command.timeout));
    let folder = working_folder(grant, command.folder.as_deref())?;
    terms.private.create().during_on("make the private folder", &terms.private.given)?;
    let mut streams = Streams::open(command.streams, command.merge_stderr).during("open the standard streams")?;
    let attended = streams.has_terminal();
    let shares_group = streams.inherits && std::fs::File::open("/dev/tty").is_ok();

    let meter = Meter::new(limits);
    let mut cage =
        sandbox.confinement.as_ref().map(|confinement| Cage::new(confinement, grant, attended)).transpose()?;
    let claim = match &cage {
        Some(cage) => strength::claim(cage.confinement, &cage.snapshot, &cage.view, limits, meter.strength()),
        None => strength::unbridled(limits),
    };
    require(&sandbox.required, &claim)?;

    let records = Arc::new(Records::new(terms.quiet.clone()));
    let mut environment = Environment::default();
    let mut connections = None;
    match &cage {
        Some(Cage { confinement, snapshot, view }) => {
            environment = snapshot.environment(view.scratch(snapshot), attended);
            connections =
                Some(Connections::open(&confinement.network, &confinement.kernel, terms, &records, &mut environment)?);
        }
        None => environment.extend(terms.host.vars().iter().cloned()),
    }
    environment.set("PWD", &folder);
    environment.extend(terms.variables.iter().cloned().chain(command.variables));

    let invocation =
        Invocation::new(&command.program, &command.arguments, &environment, terms.host.var("PATH"), &folder)?;
    invocation.script.map_or(Ok(()), |script| streams.push(script)).during("hold the script")?;
    let mut plan = Plan {
        candidates: invocation.candidates,
        shell: invocation.shell,
        arguments: invocation.arguments,
        environment: invocation.environment,
        complaint: invocation.complaint,
        folder: c_string(&folder)?,
        descriptors: streams.theirs.iter().map(AsRawFd::as_raw_fd).collect(),
        shares_group,
        descriptor_limit: super::machine::raise_descriptor_limit(),
        timeout: limits.timeout,
        cgroups: meter.cgroup.as_ref().map(|cgroup| cgroup.for_plan()).unwrap_or_default(),
        ..Plan::default()
    };
    let proxy_port = connections.as_ref().and_then(|connections| connections.proxy_port());
    let _ruleset = cage.as_mut().map(|cage| cage.enclose(&mut plan, &streams, proxy_port)).transpose()?;

    let keeper = Keeper::start(plan, sandbox.confinement.as_ref().and_then(Confinement::namespaces))?;
    let [stdin, stdout, stderr] = streams.ours;
    drop(streams.theirs);
    let handle = Handle(Arc::new(Running { keeper, records: records.clone(), claim, started }));
    let child = Child { stdin, stdout, stderr, handle, meter, connections: connections.clone(), shares_group };
    let (running, keeper) = (child.handle.0.clone(), child.handle.0.keeper.pid());
    connections.iter().for_each(|connections| connections.serve(keeper));
    match cage.zip(connections) {
        Some((Cage { confinement, snapshot, view }, connections)) => {
            let (kernel, reporting) = (confinement.kernel.clone(), confinement.reporting);
            let is_script = matches!(command.program, Program::Script(_));
            let context =
                intercept::Context { kernel, reporting, snapshot, view, records, connections, keeper, is_script };
            Interceptor::start(context, move || running.keeper.ready())?;
        }
        None => drop(running.keeper.ready()?),
    }
    Ok(child)
}
