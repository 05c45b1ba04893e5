//! Starts commands under a grant, and watches them to their end.

mod cgroup;
mod checkpoint;
mod child;
mod command;
mod dispatch;
mod events;
mod exec_question;
mod freeze;
mod interceptor;
mod invocation;
mod launch_plan;
mod machine;
mod masks;
mod network;
mod options;
mod post_run;
mod questions;
mod shims;
mod start;
mod streams;
mod usage;
mod warm_up;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use envelope_types::{Axis, Strength, ToolEnvelope};

use self::events::Events;
use self::freeze::ProcessTrees;
use self::network::Network;
use crate::changes::ChangeLog;
use crate::core::features::Features;
use crate::core::rules::Need;
use crate::core::view::View;
use crate::error::{During, Error};
use crate::explain::Reporting;
use crate::explain::check::{self, Decision, Request};
use crate::permissions::Grant;
use crate::{fs, lock};
pub use checkpoint::Checkpoint;
pub use child::{Child, Handle};
pub use command::{Command, ProcessGroup, Stdio};
pub use events::Event;
pub use freeze::Frozen;
pub use machine::Machine;
pub use options::Backend;
pub use questions::{Answer, Owner, Question};

const NOT_DUMPABLE: &str = "Backend landlock is in use. Backend namespaces needs a supervisor that is dumpable (PR_SET_DUMPABLE), and this one is not.";

/// Runs any number of commands, side by side, under one grant. Cheap to clone.
///
/// Its commands share a scratch folder and a loopback network, so a server that one starts can be reached by the next.
#[derive(Clone, Debug)]
pub struct Sandbox(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    grant: Mutex<Grant>,
    /// Nothing for an unbridled sandbox.
    confinement: Option<Confinement>,
    required: Vec<(Axis, Strength)>,
    change_ids: Arc<Mutex<Vec<String>>>,
    /// Set by the first checkpoint.
    records_scratch: Arc<AtomicBool>,
    events: Arc<Events>,
    trees: Arc<ProcessTrees>,
}

#[derive(Debug)]
struct Confinement {
    features: Features,
    reporting: Reporting,
    /// Why the better backend is not in use, where the owner could not know.
    note: Option<&'static str>,
    network: Arc<Network>,
    /// What the host's `/dev/shm` held when the sandbox was made, where commands have to share it.
    shared_memory: Vec<std::path::PathBuf>,
}

/// The choices for a new [`Sandbox`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SandboxBuilder {
    grant: Grant,
    backend: Backend,
    reporting: Reporting,
    required: Vec<(Axis, Strength)>,
    max_abi: Option<u32>,
    best_effort: bool,
    unbridled: bool,
}

impl SandboxBuilder {
    /// The backend. The default is `auto`.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Which refusals are recorded. The default is all.
    pub fn reporting(self, reporting: Reporting) -> Self {
        Self { reporting, ..self }
    }

    /// Refuses to start any command whose `axis` would be enforced more weakly than this, or not at all.
    pub fn require(mut self, axis: Axis, strength: Strength) -> Self {
        self.required.push((axis, strength));
        self
    }

    /// Uses no more of Landlock than an older kernel has, and reports strengths to match. The host's variable
    /// `LEASH_MAX_LANDLOCK_ABI` does the same.
    pub fn max_landlock_abi(self, abi: u32) -> Self {
        Self { max_abi: Some(abi), ..self }
    }

    /// With `true`, runs commands even where there is no seccomp listener, which is otherwise [`Error::NoListener`].
    /// Only the kernel's rules hold there: guards are advisory, no denial or change is recorded, and each envelope says so.
    pub fn best_effort(self, best_effort: bool) -> Self {
        Self { best_effort, ..self }
    }

    /// With `true`, confines nothing: commands get this process's authority and the host's whole environment, and each
    /// envelope discloses it. Limits still hold, and each command's tree still ends with it.
    pub fn unbridled(self, unbridled: bool) -> Self {
        Self { unbridled, ..self }
    }

    /// Finds out what the kernel offers, and makes the namespaces.
    pub fn build(self) -> Result<Sandbox, Error> {
        let confinement = (!self.unbridled).then(|| self.confinement()).transpose()?;
        Ok(Sandbox(Arc::new(Shared {
            grant: Mutex::new(self.grant),
            confinement,
            required: self.required,
            change_ids: Arc::default(),
            records_scratch: Arc::default(),
            events: Arc::default(),
            trees: Arc::default(),
        })))
    }

    fn confinement(&self) -> Result<Confinement, Error> {
        let features = machine::features(self.grant.host(), self.max_abi)?;
        if let Some(cause) = features.no_listener.as_ref().filter(|_| !self.best_effort) {
            return Err(Error::NoListener(cause.clone()));
        }
        let namespaces = match self.backend {
            Backend::Landlock => None,
            Backend::Auto => warm_up::namespaces().ok(),
            Backend::Namespaces => Some(warm_up::namespaces().map_err(|error| Error::NoNamespaces(error.to_string()))?),
        };
        let features = if namespaces.is_some() { features.with_namespaces() } else { features };
        let entries =
            if features.namespaces { vec![] } else { fs::entries("/dev/shm".as_ref()).during("list /dev/shm")? };
        let shared_memory = entries.iter().map(|entry| entry.path()).collect();
        // A process that is not dumpable cannot write its child's id maps.
        let is_dumpable = || rustix::process::dumpable_behavior() == Ok(rustix::process::DumpableBehavior::Dumpable);
        let note = (self.backend == Backend::Auto && !features.namespaces && !is_dumpable()).then_some(NOT_DUMPABLE);
        let network = Arc::new(Network::new(self.grant.host(), namespaces));
        Ok(Confinement { features, reporting: self.reporting, note, network, shared_memory })
    }
}

impl Sandbox {
    /// Starts making the next sandbox's namespaces on another thread. A short-lived program that calls this before it
    /// builds its grant saves about a millisecond. It is never needed.
    pub fn warm_up() {
        warm_up::begin();
    }

    /// A sandbox with the best backend that works here.
    pub fn new(grant: Grant) -> Result<Self, Error> {
        Self::builder(grant).build()
    }

    /// A sandbox with choices to make.
    pub fn builder(grant: Grant) -> SandboxBuilder {
        let (backend, reporting) = Default::default();
        SandboxBuilder {
            grant,
            backend,
            reporting,
            required: vec![],
            max_abi: None,
            best_effort: false,
            unbridled: false,
        }
    }

    /// Starts a command under the grant as it stands now. The work is done on a thread of the command's own.
    ///
    /// The first start raises this process's soft limit on open files, if it is low. Commands get the old one.
    ///
    /// A program that is missing or cannot be run is no error here: the command ends with 127 or 126, as in a shell.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    pub async fn start(&self, command: Command) -> Result<Child, Error> {
        self.start_under(self.grant(), command).await
    }

    /// Like [`start`](Self::start), under a grant of the command's own. It still shares the sandbox's network. Never pass
    /// a grant that an agent chose, unless it is a [narrowing](Grant::narrow).
    pub async fn start_under(&self, grant: Grant, command: Command) -> Result<Child, Error> {
        let (report, outcome) = tokio::sync::oneshot::channel();
        start::supervise(self, grant, command, move |child| _ = report.send(child))?;
        outcome.await.map_err(std::io::Error::other).during(start::STEP)?
    }

    /// Tells `observer` what the commands do from now on, each by its number, from 1. The first observer stays.
    ///
    /// It is called on any thread, a confined one too, while a command waits. So it must not block, open a file or
    /// start a thread.
    pub fn observe(&self, observer: impl Fn(u64, Event) + Send + Sync + 'static) {
        _ = self.0.events.observer.set(Box::new(observer));
    }

    /// [Ends](Handle::kill) the command with this number, and says whether it ran.
    pub fn kill(&self, number: u64) -> bool {
        self.0.events.kill(number)
    }

    /// Like [`start`](Self::start), for code that cannot await. It sleeps until the command is confined, which takes a
    /// few milliseconds, because it has to return the errors of the set-up.
    pub fn spawn(&self, command: Command) -> Result<Child, Error> {
        let (report, outcome) = std::sync::mpsc::sync_channel(1);
        start::supervise(self, self.grant(), command, move |child| _ = report.send(child))?;
        outcome.recv().map_err(std::io::Error::other).during(start::STEP)?
    }

    /// The kind, strengths and disclosure that a command started now would report, in an otherwise empty envelope.
    pub fn forecast(&self) -> Result<ToolEnvelope, Error> {
        start::forecast(&self.0, &self.grant())
    }

    /// Like [`Grant::check`], and knows what commands may use in `/tmp` on this backend.
    pub fn check(&self, request: &Request) -> Result<Decision, Error> {
        let grant = self.grant();
        let decision = grant.check(request)?;
        let (Request::Read(path) | Request::Write(path)) = request else { return Ok(decision) };
        let Some(confinement) = &self.0.confinement else { return Ok(decision) };
        let snapshot = grant.snapshot()?;
        let view = View::new(&snapshot.rules, &launch_plan::folders(&snapshot), &confinement.features, false);
        let path = fs::resolve(&std::path::absolute(path).unwrap_or_default());
        if !decision.allowed && confinement.features.shares_tmp() {
            let need = if matches!(request, Request::Write(_)) { Need::Write } else { Need::Read };
            if check::allows_in_tmp(&snapshot, &path, need) {
                let reason = "Commands may take a free name in /tmp, and use what they have made there.".into();
                return Ok(Decision { allowed: true, reason, remedy: None, ..decision });
            }
        }
        let own = fs::from_bytes(&view.on_host(fs::bytes(&path))).to_owned();
        let request = match request {
            Request::Read(_) if own != path && own.exists() => Request::Read(own),
            Request::Write(_) if own != path && own.parent().is_some_and(std::path::Path::is_dir) => {
                Request::Write(own)
            }
            _ => return Ok(decision),
        };
        let own = grant.check(&request)?;
        let reason = format!("{} The sandbox has a /tmp of its own, without the host's files.", own.reason);
        Ok(Decision { reason, target: decision.target, ..own })
    }

    /// The ids that the changes of this sandbox's commands have got, and the undos of its [`change_log`](Self::change_log).
    pub fn change_ids(&self) -> Vec<String> {
        lock(&self.0.change_ids).iter().filter(|id| !id.is_empty()).cloned().collect()
    }

    /// Its workspace's changes. What is undone through this is known to its [`Checkpoint`]s.
    pub fn change_log(&self) -> ChangeLog {
        let grant = self.grant();
        let log = ChangeLog::new(grant.host(), grant.workspace(), grant.spec().retention.unwrap_or_default());
        log.telling(self.0.change_ids.clone())
    }

    /// The grant that the next command gets.
    pub fn grant(&self) -> Grant {
        lock(&self.0.grant).clone()
    }

    /// Replaces the grant for commands that start later. Running commands and their servers go on under their own.
    /// It speaks for the owner: never pass it anything that an agent chose.
    pub fn set_grant(&self, grant: Grant) {
        *lock(&self.0.grant) = grant;
    }

    /// The backend in use, never `Auto`; nothing if the sandbox is unbridled.
    pub fn backend(&self) -> Option<Backend> {
        let confinement = self.0.confinement.as_ref()?;
        Some(if confinement.features.namespaces { Backend::Namespaces } else { Backend::Landlock })
    }
}
