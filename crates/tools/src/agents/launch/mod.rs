//! Runs a whole agent inside the sandbox: the grants, the variables and the arguments that its profile asks for.

mod briefing;
mod files;
mod presence;
mod secrets;
mod start_up;
mod trust;
mod variables;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use envelope_types::ToolEnvelope;
use leash::net::{HostRule, socket_name};
use leash::{Command, Host, Narrowing, ProcessGroup, printable, shell_word};

use self::secrets::Masked;
use super::client::Client;
use super::clients::{CLIENTS, OTHER};
use super::keys::KeyRoute;
use super::profile::Profile;
use super::setup::{Original, Setup};
use super::steps::{RunFolder, Step, Steps, explain};
use crate::{Allowance, Config, Error, Session, Sources};

/// A client that can run whole inside the sandbox.
#[derive(Clone)]
pub struct Agent {
    /// Nothing for one that leash does not know.
    client: Option<&'static Client>,
    profile: &'static Profile,
    program: PathBuf,
    /// Its folders, beside those of its profile.
    state: Vec<PathBuf>,
}

/// How much of the sandbox a run has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    Whole,
    /// There is no seccomp listener, so no file can be masked.
    KernelOnly,
    /// The agent gets its real keys, and no routes.
    None,
}

/// An agent whose folders are ready.
pub struct Launch {
    /// The owner's environment, with what their start-up files add.
    pub host: Host,
    /// What the agent adds to the owner's configuration, for the client and its steps alike.
    pub layer: Config,
    /// What the owner should know before it starts.
    pub notes: Vec<String>,
    agent: Agent,
    confinement: Confinement,
    program: PathBuf,
    arguments: Vec<String>,
    owners_arguments: Vec<OsString>,
    /// This and the rest, up to `steps`, are for the client alone.
    own: Config,
    narrowing: Narrowing,
    variables: BTreeMap<String, OsString>,
    unrecorded: Vec<PathBuf>,
    masked: Vec<Masked>,
    stand_ins: Vec<(PathBuf, String)>,
    route: Option<Arc<KeyRoute>>,
    routed: Vec<HostRule>,
    original: Original,
    steps: Steps,
    _presence: Option<File>,
}

impl Agent {
    /// Nothing for a client that can only be connected over MCP.
    pub fn of(client: &'static Client) -> Option<Self> {
        let profile = client.profile?;
        Some(Self { client: Some(client), profile, program: profile.program.into(), state: vec![] })
    }

    /// Any other program, with the folders that it keeps its state in.
    pub fn other(program: PathBuf, state: Vec<PathBuf>) -> Self {
        Self { client: None, profile: &OTHER, program, state }
    }

    /// On the command line.
    pub fn name(&self) -> String {
        self.client.map_or_else(|| format!("--command {}", shell_word(&self.program)), |client| client.name.into())
    }

    fn title(&self) -> String {
        self.client.map_or_else(|| printable(&self.program), |client| client.title.into())
    }

    /// The line that takes up its latest conversation since `time`, with these options of leash's.
    pub fn resume(&self, host: &Host, options: &[String], time: SystemTime) -> Option<String> {
        let start = [&["leash-cli agent".into(), self.client?.name.into()], options].concat().join(" ");
        let exact = std::env::current_dir().ok().and_then(|here| (self.profile.resume_since)(host, &here, time));
        Some(format!("{start} -- {}", exact.as_deref().unwrap_or(self.profile.resume)))
    }

    /// Settings on this machine that it would ignore where root's files show as nobody's.
    pub fn administered_by(&self, host: &Host) -> Option<PathBuf> {
        let places = files::locate(host, self.profile.administered).into_iter();
        places.filter(|_| !rustix::process::geteuid().is_root()).find(|path| path.exists())
    }

    /// What flags that were just kept mean for the agents that are running in this repository.
    pub fn notes_on_kept(host: &Host, workspace: &Path, flags: &[Allowance]) -> Vec<String> {
        let is_live = |flag: &Allowance| matches!(flag, Allowance::Host(host) if socket_name(host).is_none());
        let note = |agent: Self| match (flags.iter().all(is_live), agent.title()) {
            (true, title) => format!("{title} is running here, and has this at once."),
            (false, title) => format!(
                "{title} is running here. Its next command has this, and its own tools once it is resumed: {}",
                agent.resume(host, &[], SystemTime::UNIX_EPOCH).unwrap_or_default()
            ),
        };
        let agents = CLIENTS.into_iter().filter_map(Self::of);
        agents.filter(|agent| presence::is_running(host, workspace, agent.profile.program)).map(note).collect()
    }

    /// Makes its folders, and works out its grant and that of its steps.
    pub async fn prepare(
        self,
        mut sources: Sources,
        workspace: PathBuf,
        arguments: Vec<OsString>,
        confinement: Confinement,
    ) -> Result<Launch> {
        let (profile, mut notes) = (self.profile, Vec::new());
        let (shells, shell) = start_up::shells(&sources.host)?;
        if let Some(shell) = shells.get(OsStr::new(shell)).filter(|_| confinement == Confinement::Whole) {
            match start_up::apply(&sources.host, shell, &workspace).await {
                Ok(host) => sources.host = host,
                Err(error) => notes.push(format!("Commands lack what your shell's start-up files add: {error:#}.")),
            }
        }
        let (host, owners) = (sources.host.clone(), sources.load().map_err(Error::from)?);
        let state = host.state_dir().context("there is no home folder for the agent's state; set HOME")?;
        let binary = std::env::current_exe().context("cannot find leash's own program")?;
        let steps = Steps {
            folder: RunFolder::new(&state, &binary, shells).context("cannot make the run's folder in leash's state")?,
            ledger: Arc::default(),
            narrowing: Narrowing::new(),
            variables: start_up::functions(&host, profile.functions),
            servers: BTreeMap::new(),
            profile,
        };
        let original = self.client.map(|client| Setup::new(client, host.clone(), workspace.clone())?.original());
        let mut launch = Launch {
            program: self.find(&host)?,
            original: original.transpose()?.unwrap_or_default(),
            _presence: self.client.and_then(|_| presence::announce(&host, &workspace, profile.program)),
            agent: self,
            confinement,
            arguments: vec![],
            owners_arguments: arguments,
            layer: Config::default(),
            own: Config::default(),
            narrowing: Narrowing::new(),
            variables: BTreeMap::new(),
            unrecorded: vec![],
            masked: vec![],
            stand_ins: vec![],
            route: None,
            routed: vec![],
            host,
            notes,
            steps,
        };
        let here = std::env::current_dir().ok().filter(|here| here.starts_with(&workspace));
        let roots = [workspace.clone(), leash::repository_of(&launch.host, &workspace)].into_iter().chain(here);
        let (roots, shell) = (Vec::from_iter(roots), launch.steps.folder.shims().join(shell));
        files::open(&mut launch, &roots)?;
        secrets::withhold(&mut launch, &owners, &roots)?;
        launch.open_shim(binary, &shell, owners.config.exec.allow.is_some());
        let briefing = briefing::give(&mut launch, confinement, owners.keeps_changes())?;
        variables::set(&mut launch, &owners, &shell, &briefing)?;
        if let Some(trust) = &profile.trust {
            trust::answer(trust, &mut launch, &workspace);
        }
        if let Some(timeout) = owners.config.limits.timeout.map(humantime::format_duration) {
            launch.notes.push(format!("The time limit of {timeout} is for the whole agent. --timeout sets another."));
        }
        if !launch.original.additions.is_empty() {
            let additions = launch.original.additions.join(" ");
            launch.notes.push(format!("Leash's MCP server is not used here, so its `{additions}` does not apply."));
        }
        Ok(launch)
    }

    fn find(&self, host: &Host) -> Result<PathBuf> {
        let is_path = self.program.components().count() > 1;
        let program = if is_path { std::path::absolute(&self.program)? } else { self.program.clone() };
        start_up::find(host, &program).with_context(|| match self.client {
            Some(Client { title, .. }) => {
                format!(
                    "`{}` is not on PATH; install {title} first: npm install -g {}",
                    self.profile.program, self.profile.package
                )
            }
            None => format!("there is no program `{}`", printable(&program)),
        })
    }
}

impl Launch {
    /// Nothing inside reads the file itself.
    fn mask(&mut self, file: PathBuf, text: String) {
        self.layer.fs.hide.push(file.clone());
        self.masked.push(Masked::Settings(file, text));
    }

    fn open_shim(&mut self, binary: PathBuf, shell: &Path, has_exec_list: bool) {
        self.own.exec.allow = has_exec_list.then(|| vec![binary.to_string_lossy().into_owned()]);
        self.own.fs.read.extend([self.steps.folder.path().to_owned(), binary]);
        self.own.net.allow.push(format!("unix:{}", self.steps.folder.socket().display()));
        if self.agent.profile.reads_passwd {
            self.stand_ins.push(("/etc/passwd".into(), start_up::passwd(&self.host, shell)));
        }
    }

    /// The client, with the owner's arguments after leash's own.
    pub fn command(&mut self) -> Command {
        let profile = self.agent.profile;
        let mut command = Command::new(&self.program).own_program().args(&self.arguments).args(&self.owners_arguments);
        command = self.variables.iter().fold(command, |command, (name, value)| command.env(name, value));
        command = self.unrecorded.iter().fold(command, Command::unrecorded);
        command = self.masked.drain(..).fold(command, |command, masked| masked.apply(command));
        let names = profile.processes.iter().copied().chain([profile.program]).collect::<Vec<_>>();
        // What `setup` wrote would switch the client's own shell off, and start a second leash inside this one.
        for (file, content) in self.original.files.iter().chain(&self.stand_ins) {
            command = command.stand_in(file, content.as_str(), &names);
        }
        for (host, name) in profile.tries.iter().flat_map(|host| names.iter().map(move |name| (host, name))) {
            command = command.quiet(host, name);
        }
        command = files::locate(&self.host, profile.discarded).iter().fold(command, |all, it| all.discard_writes(it));
        if !profile.other_shells.is_empty() {
            command = command.shells_only_from(self.steps.folder.shims(), profile.other_shells, profile.program);
        }
        if profile.tells_pids {
            command = command.group(&ProcessGroup::default());
        }
        command.explain(|denial| explain(denial, false))
    }

    /// Runs the [client](Self::command) in the foreground of a session that has the [`layer`](Self::layer), and gives
    /// the envelope of the whole run. `record` gets each step as it ends. It may block, and may give a note.
    pub async fn run(
        self,
        session: Arc<Session>,
        client: Command,
        record: impl FnMut(Step) -> Option<String> + Send + 'static,
    ) -> Result<ToolEnvelope, Error> {
        let grant = session.grant_adding(self.own, |net| {
            for (rule, route) in self.routed.into_iter().zip(self.route.iter().cycle()) {
                net.route(rule, route.clone());
            }
        })?;
        let outcome = self.steps.run(session, (grant.narrow(&self.narrowing)?, client), record).await;
        if let Some(route) = self.route {
            route.settle().await;
        }
        outcome
    }
}
