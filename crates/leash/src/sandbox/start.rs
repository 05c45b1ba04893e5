//! Starting one command: everything is prepared here, so that the keeper and the command only make system calls.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use envelope_types::{Axis, Strength, ToolEnvelope};

use super::aftermath::Aftermath;
use super::cage::{Cage, secret};
use super::child::Running;
use super::command::Program;
use super::streams::Streams;
use super::usage::Meter;
use super::{Child, Command, Handle, Sandbox, Shared, invocation};
use crate::changes::{Journal, Store};
use crate::environment::Environment;
use crate::error::During;
use crate::grant::validate_variable;
use crate::linux::asking::Asking;
use crate::linux::intercept::{self, Context, Drafts, Mimic, Queues, Senders, SharedTmp};
use crate::linux::kernel;
use crate::linux::mark::Mark;
use crate::linux::sockets::Connections;
use crate::linux::sys::{self, Keeper, Plan};
use crate::records::Records;
use crate::{Error, Grant, fs};

pub(super) const STEP: &str = "start the command's thread";

const UNRECORDED: &str = "What the command changes is not recorded, so it cannot be undone.";

pub(super) fn forecast(sandbox: &Shared, grant: &Grant) -> Result<ToolEnvelope, Error> {
    Ok(Cage::claim(Cage::new(sandbox, grant, false)?.as_ref(), grant.limits(), Meter::new(grant.limits()).strength()))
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
    command: Command,
    report: impl FnOnce(Result<Child, Error>) + Send + 'static,
) -> Result<(), Error> {
    let (shared, grant, runtime) = (sandbox.0.clone(), sandbox.grant(), tokio::runtime::Handle::current());
    let work = move || {
        let _entered = runtime.enter();
        match start(&shared, &grant, command) {
            Ok((child, listening)) => {
                let _aftermath = child.aftermath.clone();
                report(Ok(child));
                listening.into_iter().for_each(|(context, listener)| intercept::serve(&context, listener));
            }
            Err(error) => report(Err(error)),
        }
    };
    std::thread::Builder::new().name("leash-intercept".into()).spawn(work).map(drop).during(STEP)
}

fn start(sandbox: &Shared, grant: &Grant, command: Command) -> Result<(Child, Option<(Context, OwnedFd)>), Error> {
    let started = Instant::now();
    command.variables.iter().try_for_each(|(name, value)| validate_variable(name, value))?;
    let (terms, limits) = (grant.terms(), grant.limits().within(command.timeout));
    let folder = working_folder(grant, command.folder.as_deref())?;
    terms.private.create().during_on("make the private folder", &terms.private.provided)?;
    let mut streams = match command.terminal {
        Some(size) => Streams::on_terminal(size).during("open a terminal")?,
        None => Streams::open(command.streams, command.merge_stderr).during("open the standard streams")?,
    };
    let attended = streams.has_terminal();
    let shares_group = streams.inherits && std::fs::File::open("/dev/tty").is_ok();

    let meter = Meter::new(limits);
    let store = terms.retention.and_then(|retention| Store::of(&terms.host, grant.workspace(), retention));
    let store = store.map(|store| store.telling(sandbox.change_ids.clone()));
    // If the folder cannot be made, the result of a command that changes something says so.
    let store_folder = store.as_ref().and_then(|store| store.prepare().ok().map(Path::to_owned));
    let mut cage = Cage::new(sandbox, grant, attended)?;
    let mut claim = Cage::claim(cage.as_ref(), limits, meter.strength());
    require(&sandbox.required, &claim)?;
    cage.iter().for_each(|cage| cage.snapshot.persist());

    let observed = cage.as_ref().filter(|cage| cage.confinement.can.observes());
    let journal = observed.map(|cage| {
        let (writable, unrecorded) = (&cage.view.writable, &command.unrecorded);
        Arc::new(Journal::for_command(&cage.snapshot, writable, unrecorded, store.clone(), sys::is_open_for_writing))
    });
    if let (None, Some(store)) = (&journal, &store) {
        store.mark_unrecorded();
        claim.disclosure.notes.push(UNRECORDED.into());
    }

    let quiet = terms.quiet.clone();
    let records = Records::new(move |denial| quiet.has_name(denial.kind, &denial.target));
    let records = Arc::new(records.explaining(command.wording));
    let asking = Asking::new(command.owner, records.clone());
    let mut environment = Environment::default();
    let mut connections = None;
    match &cage {
        Some(Cage { confinement, snapshot, view, .. }) => {
            environment = snapshot.environment(view.scratch(snapshot), attended)?;
            connections = Some(Connections::open(
                &confinement.network,
                &confinement.can,
                terms,
                &records,
                &asking,
                command.later_hosts,
                &mut environment,
            )?);
        }
        None => environment.extend(terms.host.vars().iter().cloned()),
    }
    environment.set("PWD", &folder);
    environment.extend(terms.variables.iter().cloned().chain(command.variables));

    let host_path = terms.host.var("PATH");
    let (plan, script) = invocation::plan(&command.program, &command.arguments, &environment, host_path, &folder)?;
    script.map_or(Ok(()), |script| streams.push(script)).during("hold the script")?;
    let mark = Mark::new(secret()?[0]).during("mark the command")?;
    let mut plan = Plan {
        mark: mark.value,
        descriptors: streams.theirs.iter().map(AsRawFd::as_raw_fd).collect(),
        shares_group,
        takes_terminal: command.terminal.is_some(),
        descriptor_limit: kernel::raise_descriptor_limit(),
        timeout: limits.timeout,
        cgroups: meter.cgroup.as_ref().map(|cgroup| cgroup.for_plan()).unwrap_or_default(),
        ..plan
    };
    let proxy_port = connections.as_ref().and_then(|connections| connections.proxy_port());
    let mut own_folders: Vec<_> = meter.cgroup.iter().flat_map(|cgroup| cgroup.parents()).collect();
    own_folders.extend(store_folder.as_deref().into_iter().chain([&*terms.private.aside, &terms.private.made]));
    let tmp = match &cage {
        Some(cage) if cage.confinement.can.shares_tmp() => {
            SharedTmp::open(&terms.private).during("open the list of what commands have made in /tmp")?
        }
        _ => None,
    };
    let rulesets = cage.as_mut().map(|cage| cage.enclose(&mut plan, &streams, proxy_port, &own_folders)).transpose()?;
    let lock =
        cage.as_ref().map(|_| terms.private.open_lock()).transpose().during("open the repository's lock file")?;
    if let Some((_, Some(performer))) = &rulesets {
        // The command's domain must nest under this thread's, or its memory could not be read from here.
        sys::restrict_this_thread(performer.as_fd()).during("confine the interceptor")?;
    }

    let keeper =
        Keeper::start(plan, sandbox.confinement.as_ref().and_then(|confinement| confinement.network.namespaces()))?;
    let [stdin, stdout, stderr] = streams.ours;
    drop(streams.theirs);
    asking.serve(keeper.pid());
    let handle = Handle(Arc::new(Running { keeper, records: records.clone(), asking, journal, claim, mark, started }));
    let mut child =
        Child { stdin, stdout, stderr, handle, meter, connections: connections.clone(), shares_group, aftermath: None };
    let keeper = child.handle.0.keeper.pid();
    connections.iter().for_each(|connections| connections.serve(keeper));
    let context = match (cage, connections, lock) {
        (Some(Cage { confinement, snapshot, view }), Some(connections), Some(lock)) => {
            let snapshot = Arc::new(snapshot);
            Some(Context {
                mimic: Mimic::for_this_thread(&confinement.can, mark).during("drop the interceptor's privileges")?,
                can: confinement.can.clone(),
                reporting: confinement.reporting,
                awaits_shell: matches!(command.program, Program::Script(_)).into(),
                is_own_script: command.is_own_script,
                drafts: Drafts::new(snapshot.clone(), records.clone(), keeper),
                snapshot,
                view,
                records,
                journal: child.handle.0.journal.clone(),
                aside: Default::default(),
                connections,
                keeper,
                lock,
                tmp,
                hard_links: Default::default(),
                objects: Default::default(),
                senders: Arc::new(Senders::new(mark)),
                waiters: Default::default(),
                queues: Queues::default(),
                stand_ins: command.stand_ins,
            })
        }
        _ => None,
    };
    let listener = child.handle.0.keeper.ready()?;
    child.aftermath = context.as_ref().map(Aftermath::of);
    Ok((child, context.zip(listener)))
}
