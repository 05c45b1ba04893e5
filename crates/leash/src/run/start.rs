//! Starting one command: everything is prepared here, so that the keeper and the command only make system calls.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use envelope_types::{Axis, Denial, Strength, ToolEnvelope};

use super::child::Running;
use super::events::Event;
use super::interceptor::Interceptor;
use super::launch_plan::{LaunchPlan, Sharing};
use super::network::Connections;
use super::post_run::PostRun;
use super::questions::Questions;
use super::streams::Streams;
use super::usage::Meter;
use super::{Child, Command, Handle, ProcessGroup, Sandbox, Shared, invocation, machine};
use crate::changes::{Journal, Store};
use crate::compat::environment;
use crate::compat::environment::Environment;
use crate::core::confine;
use crate::core::mark::Mark;
use crate::core::mediator::{Ledger, Mediator, SharedTmp};
use crate::error::{During, Error};
use crate::grant::{Quiet, validate_variable};
use crate::guard::drafts::Drafts;
use crate::permissions::Grant;
use crate::records::Records;
use crate::sys::{Keeper, KeeperPlan};
use crate::{fs, lock};

pub(super) const STEP: &str = "start the command's thread";

const UNRECORDED: &str = "What the command changes is not recorded, so it cannot be undone.";

pub(super) fn forecast(sandbox: &Shared, grant: &Grant) -> Result<ToolEnvelope, Error> {
    Ok(LaunchPlan::claim(
        LaunchPlan::new(sandbox, grant, None, Sharing::default())?.as_ref(),
        grant.limits(),
        Meter::new(grant.limits()).strength(),
    ))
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
    Ok(fs::resolve(&asked.map_or(base.clone(), |asked| base.join(asked))))
}

/// Starts the thread that prepares a command, reports its start, and then answers its calls until it has ended.
pub(super) fn supervise(
    sandbox: &Sandbox,
    grant: Grant,
    command: Command,
    report: impl FnOnce(Result<Child, Error>) + Send + 'static,
) -> Result<(), Error> {
    let (shared, runtime) = (sandbox.0.clone(), tokio::runtime::Handle::current());
    let work = move || {
        let _entered = runtime.enter();
        match start(&shared, &grant, command) {
            Ok((child, listening)) => {
                let _post_run = child.post_run.clone();
                report(Ok(child));
                listening.into_iter().for_each(|(mediator, hooks)| super::dispatch::serve(&mediator, &hooks));
            }
            Err(error) => report(Err(error)),
        }
    };
    std::thread::Builder::new().name("leash-intercept".into()).spawn(work).map(drop).during(STEP)
}

fn start(sandbox: &Shared, grant: &Grant, command: Command) -> Result<(Child, Option<(Mediator, Interceptor)>), Error> {
    let (started, events, line) = (Instant::now(), sandbox.events.next_command(), command.line());
    command.variables.iter().try_for_each(|(name, value)| validate_variable(name, value))?;
    let (spec, limits) = (grant.spec(), grant.limits().within(command.timeout));
    let folder = working_folder(grant, command.folder.as_deref())?;
    spec.private.create().during_on("make the private folder", &spec.private.provided)?;
    let mut streams = match command.terminal {
        Some(size) => Streams::on_terminal(size).during("open a terminal")?,
        None => Streams::open(command.streams, command.merge_stderr).during("open the standard streams")?,
    };
    let attended = streams.has_terminal();
    let shares_group = streams.inherits && std::fs::File::open("/dev/tty").is_ok();

    let meter = Meter::new(limits);
    let store = spec.retention.and_then(|retention| Store::of(&spec.host, grant.workspace(), retention));
    let store = store.map(|store| store.telling(sandbox.change_ids.clone()));
    // If the folder cannot be made, the result of a command that changes something says so.
    let store_folder = store.as_ref().and_then(|store| store.prepare().ok().map(Path::to_owned));
    let sharing = Sharing { processes: command.group.is_some(), terminals: command.is_private };
    let mut launch = LaunchPlan::new(sandbox, grant, Some(&streams), sharing)?;
    let mut claim = LaunchPlan::claim(launch.as_ref(), limits, meter.strength());
    require(&sandbox.required, &claim)?;
    launch.iter().for_each(|launch| launch.snapshot.persist());

    let observed = launch.as_ref().filter(|launch| launch.plan.features.observes());
    let journal = observed.map(|launch| {
        let (writable, unrecorded) = (&launch.plan.view.writable, &command.unrecorded);
        let journal = Journal::for_command(&launch.snapshot, writable, unrecorded, command.run.clone(), store.clone());
        Arc::new(journal.with_scratch(
            &spec.private,
            launch.plan.features.shares_tmp(),
            sandbox.records_scratch.clone(),
        ))
    });
    if let (None, Some(store)) = (&journal, &store) {
        store.mark_unrecorded();
        claim.disclosure.notes.push(UNRECORDED.into());
    }

    let (quiet, told) = (spec.quiet.clone(), events.clone());
    let tell = move |denial: &Denial| told.emit(Event::Denied(denial));
    let is_expected = move |denial: &Denial| {
        let tried = denial.target.rsplit_once(':').map(|(host, _)| host).zip(denial.program.as_deref());
        Quiet::expects_peer(denial) || command.quiet.iter().any(|(host, program)| tried == Some((host, program)))
    };
    let records = Records::new(move |denial| quiet.has_name(denial.kind, &denial.target) || is_expected(denial), tell);
    let records = Arc::new(records.explaining(command.wording));
    let questions = Questions::new(command.owner, records.clone(), sandbox.trees.clone());
    let mut environment = Environment::default();
    let mut connections = None;
    match &mut launch {
        Some(LaunchPlan { confinement, snapshot, plan }) => {
            environment = environment::environment(snapshot, plan.view.scratch(&plan.folders), attended)?;
            connections = Some(Connections::open(
                &confinement.network,
                &confinement.features,
                spec,
                &records,
                &questions,
                command.later_hosts,
                &mut environment,
            )?);
            plan.proxy = connections.as_ref().and_then(|connections| connections.proxy);
        }
        None => environment.extend(spec.host.vars().iter().cloned()),
    }
    environment.set("PWD", &folder);
    environment.extend(spec.variables.iter().cloned().chain(command.variables));
    command.unset.iter().for_each(|name| _ = environment.0.remove(name));

    let host_path = spec.host.var("PATH");
    let (plan, script) = invocation::plan(&command.program, &command.arguments, &environment, host_path, &folder)?;
    script.map_or(Ok(()), |script| streams.push(script)).during("hold the script")?;
    let mark = Mark::new(confine::random()?[0]).during("mark the command")?;
    let mut plan = KeeperPlan {
        mark: mark.value,
        descriptors: streams.theirs.iter().map(AsRawFd::as_raw_fd).collect(),
        nulls: if launch.as_ref().is_some_and(|it| it.plan.features.namespaces) { streams.nulls() } else { vec![] },
        shares_group,
        takes_terminal: command.terminal.is_some() || command.takes_terminal,
        lingers: command.lingers,
        descriptor_limit: machine::raise_descriptor_limit(),
        timeout: limits.timeout,
        cgroups: meter.cgroup.as_ref().map(|cgroup| cgroup.for_plan()).unwrap_or_default(),
        ..plan
    };
    let tmp = launch
        .as_ref()
        .filter(|launch| launch.plan.features.shares_tmp())
        .map(|_| SharedTmp::open(&spec.private.provided));
    let tmp = tmp.transpose().during("open the list of what commands have made in /tmp")?.flatten();
    let lock_file =
        launch.as_ref().map(|_| spec.private.open_lock()).transpose().during("open the repository's lock file")?;
    let ledger = tmp.as_ref().map(|_| Ledger::folder(&spec.private.provided));
    let mut own_folders: Vec<_> = meter.cgroup.iter().flat_map(|cgroup| cgroup.parents()).collect();
    own_folders.extend([store_folder.as_deref(), ledger.as_deref()].into_iter().flatten());
    own_folders.extend([&*spec.private.pending_writes, &spec.private.made]);
    let own_folders = Vec::from_iter(own_folders.into_iter().map(fs::resolve));
    let confine =
        |launch: &LaunchPlan| confine::confine(&launch.plan, &mut plan, &Vec::from_iter(streams.rules()), &own_folders);
    let _rules = launch.as_ref().map(confine).transpose()?.unwrap_or_default();

    let sockets = sandbox.confinement.as_ref().map(|confinement| confinement.network.sockets.clone());
    let keeper = Keeper::start(plan, sockets.as_ref().and_then(|sockets| sockets.namespaces.as_ref()))?;
    let ([stdin, stdout, stderr], pid) = (streams.ours, keeper.pid());
    let ProcessGroup(siblings, aliases) = command.group.unwrap_or_default();
    drop(streams.theirs);
    lock(&siblings).push(pid);
    questions.serve(pid);
    connections.iter().for_each(|connections| connections.serve(pid, command.is_private));
    let running = Running {
        keeper,
        records: records.clone(),
        questions,
        events,
        _rules,
        journal: journal.clone(),
        claim,
        mark,
        started,
        environment,
        outlived: Default::default(),
        longest: command.timeout.map(|_| grant.limits().timeout.unwrap_or(Duration::MAX)),
    };
    let mut child = Child {
        stdin,
        stdout,
        stderr,
        handle: Handle(running.into()),
        meter,
        connections: connections.clone(),
        shares_group,
        post_run: None,
        siblings: siblings.clone(),
    };
    let listener = child.handle.0.keeper.ready()?;
    let handle = child.handle();
    child.handle.0.events.started(&line, move || handle.kill());
    let (Some(LaunchPlan { confinement, snapshot, plan }), Some(connections), Some(sockets), Some(lock_file)) =
        (launch, connections, sockets, lock_file)
    else {
        return Ok((child, None));
    };
    let interceptor = Interceptor {
        drafts: Drafts::new(snapshot.clone(), records.clone(), pid),
        snapshot,
        reporting: confinement.reporting,
        records,
        journal,
        connections,
        stand_ins: command.stand_ins,
        masks: command.masks,
        shimmed: command.shimmed,
        aliases,
        exempt: command.exempt.into(),
        memory: Default::default(),
    };
    let mediator =
        listener.map(|listener| Mediator::new(plan, (pid, mark, listener), sockets, siblings, tmp, lock_file));
    let mediator = mediator.transpose().during("drop the interceptor's privileges")?;
    child.post_run = Some(PostRun::of(&interceptor, mediator.as_ref()));
    Ok((child, mediator.map(|mediator| (mediator, interceptor))))
}
