//! One sandbox that serves many calls, and follows the configuration as it changes.

mod approvals;
mod grant;
mod jobs;
mod observer;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use capture::{Keep, SpillStore};
use envelope_types::{Strength, ToolEnvelope};
use leash::net::NetRules;
use leash::{Checkpoint, Command, Grant, Owner, Sandbox, SandboxBuilder, UndoOptions, Which};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::approvals::Approvals;
use self::jobs::Jobs;
pub use self::observer::{OnVerdict, VerifyObserver};
use crate::control::Identity;
use crate::policy::SharedState;
use crate::{Config, Error, Reach, Runner, Settings, Sources, describe_changes, lock};

/// The most commands that run at once.
const MAX_RUNNING: usize = 64;
/// The folder for saved output, in leash's state.
const OUTPUT: &str = "output";

/// What the tools of one agent share: a sandbox, its jobs and its spilled output.
///
/// The configuration is read again for each call, so what the owner allows or mends counts at once, while running
/// jobs go on under the grant that they began with. Dropping the session ends them.
pub struct Session {
    mode: Mode,
    pub(crate) jobs: Jobs,
    pub(crate) approvals: Arc<Approvals>,
    /// Held while a file tool writes.
    pub(crate) write_lock: Arc<tokio::sync::Mutex<()>>,
    /// The commands that may leave processes running, which later ones have to find and signal.
    pub(crate) daemons: leash::ProcessGroup,
    /// Each with the number of jobs before it. It is held while one is taken or used.
    pub(crate) checkpoints: Arc<tokio::sync::Mutex<Vec<(Checkpoint, u64)>>>,
    slots: Arc<Semaphore>,
    pub(crate) observer: Option<Arc<dyn VerifyObserver>>,
    /// Until there is a sandbox to serve it for.
    identity: Mutex<Option<Identity>>,
}

enum Mode {
    Fixed(Runner),
    Configured(Box<Configured>),
}

struct Configured {
    sources: Sources,
    choices: Box<dyn Fn(SandboxBuilder) -> SandboxBuilder + Send + Sync>,
    /// Found once: a command must not move it by making a `.git` further down.
    workspace: OnceLock<PathBuf>,
    spill: Option<SpillStore>,
    /// The sandbox, and the settings that its grant was made from.
    current: Mutex<Option<(Settings, Sandbox)>>,
    /// The same sandbox, for the commands of policies.
    shared: Arc<OnceLock<Sandbox>>,
    shared_state: SharedState,
}

impl Session {
    /// A session that follows these sources. Nothing is read or made until the first call, so this cannot fail.
    pub fn new(sources: Sources) -> Self {
        Self::with_choices(sources, |sandbox| sandbox)
    }

    /// As [`new`](Self::new), with choices for the sandbox, such as its backend.
    pub fn with_choices(
        sources: Sources,
        choices: impl Fn(SandboxBuilder) -> SandboxBuilder + Send + Sync + 'static,
    ) -> Self {
        let (spill, choices) = (Self::spill_store(&sources.host), Box::new(choices));
        let shared = Arc::new(OnceLock::new());
        let shared_state = SharedState::new(Arc::downgrade(&shared));
        let configured = Configured {
            sources,
            choices,
            shared,
            shared_state,
            workspace: OnceLock::new(),
            spill,
            current: Mutex::new(None),
        };
        Self::of(Mode::Configured(Box::new(configured)))
    }

    /// A session that reads no configuration, and runs everything as `runner` does.
    pub(crate) fn with_runner(runner: Runner) -> Self {
        Self::of(Mode::Fixed(runner))
    }

    fn of(mode: Mode) -> Self {
        let (jobs, approvals, write_lock, daemons, checkpoints, identity) = Default::default();
        Self {
            mode,
            jobs,
            approvals,
            write_lock,
            daemons,
            checkpoints,
            slots: Arc::new(Semaphore::new(MAX_RUNNING)),
            observer: None,
            identity,
        }
    }

    /// Tells `observer` of every verification that the session's `[verify]` table runs.
    #[must_use]
    #[doc(hidden)]
    pub fn with_verify_observer(self, observer: impl VerifyObserver + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Has `owner` decide what `ask` rules leave open, and what `request_access` asks for. A remedy that they grant
    /// holds until the session ends, and what they refuse is not asked again. The first owner stays.
    #[must_use]
    pub fn with_owner(self, owner: impl Owner + 'static) -> Self {
        _ = self.approvals.owner.set(Arc::new(owner));
        self
    }

    /// Shows the session to `leash-cli watch`, from its first command on. That must be asked for on the runtime.
    #[must_use]
    #[doc(hidden)]
    pub fn with_control(self, identity: Identity) -> Self {
        *lock(&self.identity) = Some(identity);
        self
    }

    /// Removes the socket of [`with_control`](Self::with_control), for a process that ends without dropping this.
    #[doc(hidden)]
    pub fn close_control(&self) {
        self.approvals.control.get().inspect(|control| control.close());
    }

    /// A fixed runner's grant is its maker's to change.
    pub(crate) fn can_widen(&self) -> bool {
        matches!(self.mode, Mode::Configured(_))
    }

    /// Removes saved output that is older than `age`, or past its usual retention. Gives the bytes freed.
    pub(crate) fn prune_output(host: &leash::Host, age: std::time::Duration) -> std::io::Result<u64> {
        let mut retention = capture::Retention::default();
        retention.max_age = retention.max_age.min(age);
        host.state_dir().map_or(Ok(0), |state| SpillStore::new(state.join(OUTPUT), retention).prune())
    }

    /// Where sessions under this environment save output: `output` in leash's state.
    pub(crate) fn spill_store(host: &leash::Host) -> Option<SpillStore> {
        Some(SpillStore::new(host.records_dir()?.join(OUTPUT), capture::Retention::default()))
    }

    /// The configuration as it stands now. A session with a fixed runner has an empty one.
    pub fn settings(&self) -> Result<Settings, Error> {
        match &self.mode {
            Mode::Configured(configured) => configured.settings(),
            Mode::Fixed(runner) => {
                let grant = runner.sandbox().grant();
                Ok(Settings::new(grant.host().clone(), grant.workspace().map(PathBuf::from)))
            }
        }
    }

    /// The runner for a command that starts now. With a broken configuration there is none.
    pub fn runner(&self) -> Result<Runner, Error> {
        let runner = match &self.mode {
            Mode::Configured(configured) => configured.runner(&self.approvals)?,
            Mode::Fixed(runner) => runner.clone(),
        };
        if let Some(identity) = lock(&self.identity).take() {
            self.approvals.serve(runner.sandbox(), identity);
        }
        Ok(runner.within(self.approvals.clone()))
    }

    /// The grant as it stands with more added, for one command of the owner's choosing.
    pub(crate) fn grant_adding(&self, layer: Config, routes: impl FnOnce(&mut NetRules)) -> Result<Grant, Error> {
        let Mode::Configured(configured) = &self.mode else { return Err(Error::failed("this grant is fixed")) };
        let mut settings = configured.settings()?;
        settings.config.add(layer);
        let mut net = settings.net_rules(&configured.shared_state)?;
        routes(&mut net);
        settings.grant_on(net)
    }

    /// Lets a long command reach the hosts that the owner allows while it runs.
    pub(crate) fn follow_hosts(self: &Arc<Self>, command: Command) -> Command {
        let session = self.clone();
        command.later_hosts(move || {
            let allowed = session.settings().map(|settings| settings.config.net.allow).unwrap_or_default();
            allowed.iter().filter_map(|rule| rule.parse().ok()).collect()
        })
    }

    /// Fails unless [`revert`](Self::revert) could take back a command that starts now.
    #[doc(hidden)]
    pub fn check_revertible(&self) -> Result<(), Error> {
        self.check_content_is_kept("--revert")
    }

    pub(crate) fn check_content_is_kept(&self, needed_by: &str) -> Result<(), Error> {
        let is_observed = self.runner()?.sandbox().forecast()?.enforcement.fs_protect != Some(Strength::Advisory);
        if is_observed && self.settings()?.keeps_changes() {
            return Ok(());
        }
        Err(Error::invalid_input(format!(
            "{needed_by} needs the old content, which is not kept with --no-record, with [undo] or [history] switched \
             off, or with no seccomp listener",
        )))
    }

    /// Takes a command's changes back, and notes that in its envelope. It says whether all of them came back, and
    /// gives nothing if there were none.
    #[doc(hidden)]
    pub fn revert(&self, envelope: &mut ToolEnvelope) -> Result<Option<bool>, Error> {
        // With changes and no id, nothing could be stored, which a note says already.
        let Some(id) = envelope.change_id.clone() else { return Ok(describe_changes(envelope).map(|_| false)) };
        let (is_whole, notes) = match self.settings()?.change_log().undo(&Which::One(id).into(), UndoOptions::default())
        {
            Ok(undone) => {
                let part = if undone.is_whole { "" } else { " in part" };
                let said = format!("The changes have been taken back{part}. `leash-cli redo` makes them again.");
                (undone.is_whole, [vec![said], undone.notes].concat())
            }
            Err(error) => (false, vec![format!("The changes were not taken back: {error}.")]),
        };
        envelope.disclosure.notes.extend(notes);
        Ok(Some(is_whole))
    }

    /// The grant in a few lines, with anything that is amiss, for an agent's instructions.
    pub fn describe(&self) -> Result<String, Error> {
        let runner = self.runner()?;
        let grant = match runner.sandbox().backend() {
            Some(_) => runner.sandbox().grant().summary(),
            None => "The owner has switched the sandbox off, so nothing is refused.".into(),
        };
        Ok(crate::text::bounded(&[vec![grant], self.settings()?.notes].concat().join("\n")))
    }

    /// Ends every job, and waits until their processes are gone.
    pub async fn end_jobs(&self) {
        self.jobs.end_all().await;
    }

    /// Waits until no command runs, not even one whose call has been cancelled.
    pub async fn idle(&self) {
        _ = self.slots.acquire_many(MAX_RUNNING as u32).await;
    }

    /// The denials that no result has listed, of the jobs that were ended or forgotten since the last time.
    #[doc(hidden)]
    pub fn take_unseen_denials(&self) -> Vec<envelope_types::Denial> {
        self.jobs.take_unseen_denials()
    }

    /// What a command in the sandbox can affect.
    pub(crate) fn reach(&self) -> Reach {
        match self.runner() {
            Ok(runner) if runner.sandbox().backend().is_none() => Reach::Unconfined,
            Ok(runner) if runner.sandbox().grant().net().is_closed() => Reach::Confined,
            _ => Reach::Networked,
        }
    }

    /// The store and the cap. Reading what was saved needs no sandbox.
    pub(crate) fn spilled_output(&self) -> Result<(Option<SpillStore>, usize), Error> {
        match &self.mode {
            Mode::Configured(configured) => Ok((configured.spill.clone(), configured.settings()?.cap())),
            Mode::Fixed(runner) => Ok((runner.spill.clone(), runner.cap)),
        }
    }

    /// How many calls and jobs are running something.
    pub(crate) fn running(&self) -> usize {
        MAX_RUNNING - self.slots.available_permits()
    }

    /// Room for one more running command. It refuses at once, where a queue would look like a hang.
    pub(crate) fn reserve(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.slots.clone().try_acquire_owned().map_err(|_| Error::Busy(MAX_RUNNING))
    }
}

impl Configured {
    fn settings(&self) -> Result<Settings, Error> {
        let workspace = match self.workspace.get() {
            Some(found) => Some(found.clone()),
            None => self.sources.find_workspace()?.map(|found| self.workspace.get_or_init(|| found).clone()),
        };
        Ok(self.sources.load_for(workspace)?)
    }

    fn runner(&self, approvals: &Approvals) -> Result<Runner, Error> {
        let mut settings = self.settings()?;
        approvals.widen(&mut settings);
        let (cap, notes) = (settings.cap(), std::mem::take(&mut settings.notes));
        let mut current = lock(&self.current);
        let sandbox = match &*current {
            Some((applied, sandbox)) if applied.grants_as(&settings) => sandbox.clone(),
            Some((_, sandbox)) => {
                sandbox.set_grant(settings.grant_with(&self.shared_state)?);
                sandbox.clone()
            }
            None => (self.choices)(Sandbox::builder(settings.grant_with(&self.shared_state)?)).build()?,
        };
        self.shared.get_or_init(|| sandbox.clone());
        *current = Some((settings, sandbox.clone()));

        let runner = Runner::new(sandbox).with_cap(cap, Keep::HeadAndTail).with_notes(notes);
        Ok(self.spill.iter().cloned().fold(runner, Runner::with_spill))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
