//! Runs a whole agent inside the sandbox: the grant, the variables and the arguments that its profile asks for.

mod apis;
mod presence;
mod sign_ins;
mod trust;

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use envelope_types::{Denial, DenialKind};
use leash::net::socket_name;
use leash::{Command, Host, is_secret_name, printable};
use rustix::fs::Access;

use self::apis::Apis;
use self::sign_ins::SignIns;
use super::client::Client;
use super::clients::CLIENTS;
use super::edit::read_settings;
use super::profile::{PLACEHOLDER, Profile};
use super::setup::{Original, Setup};
use crate::text::from_home;
use crate::{Allowance, Config, Error, Settings, Sources};

/// A client that can run whole inside the sandbox.
#[derive(Clone, Copy)]
pub struct Agent {
    client: &'static Client,
    profile: &'static Profile,
}

/// An agent whose folders are ready.
pub struct Launch {
    agent: Agent,
    host: Host,
    program: PathBuf,
    arguments: Vec<String>,
    /// What it adds to the owner's configuration.
    pub layer: Config,
    /// What the owner should know before it starts.
    pub notes: Vec<String>,
    original: Original,
    sign_ins: Option<SignIns>,
    _presence: Option<File>,
}

impl Agent {
    /// Nothing for a client that can only be connected over MCP.
    pub fn of(client: &'static Client) -> Option<Self> {
        Some(Self { client, profile: client.profile? })
    }

    pub fn name(self) -> &'static str {
        self.client.name
    }

    fn resume(self) -> String {
        format!("leash-cli agent {} -- {}", self.name(), self.profile.resume)
    }

    /// When this denial's remedy would reach the agent.
    pub fn when_granted(self, denial: &Denial) -> String {
        match denial.kind == DenialKind::Net && socket_name(&denial.target).is_none() {
            true => "It takes effect at once.".into(),
            false => format!("It takes effect once they quit and resume: {}", self.resume()),
        }
    }

    /// What flags that were just kept mean for the agents that are running in this repository.
    pub fn notes_on_kept(host: &Host, workspace: &Path, flags: &[Allowance]) -> Vec<String> {
        let is_live = |flag: &Allowance| matches!(flag, Allowance::Host(host) if socket_name(host).is_none());
        let note = |agent: Self| match (flags.iter().all(is_live), agent.client.title) {
            (true, title) => format!("{title} is running here, and has this at once."),
            (false, title) => {
                format!("{title} is running here. To give it this, quit it and resume: {}", agent.resume())
            }
        };
        let agents = CLIENTS.into_iter().filter_map(Self::of);
        agents.filter(|agent| presence::is_running(host, workspace, agent.profile.program)).map(note).collect()
    }

    /// Makes its folders, and works out its grant. With `unbridled` it gets its real keys, and no routes.
    pub fn prepare(self, sources: &Sources, workspace: PathBuf, unbridled: bool) -> Result<Launch> {
        let (profile, title, host) = (self.profile, self.client.title, sources.host.clone());
        let program = find(&host, profile.program).with_context(|| {
            format!("`{}` is not on PATH; install {title} first: npm install -g {}", profile.program, profile.package)
        })?;
        let owners = sources.load().map_err(Error::from)?;
        let apis = Apis::find(profile, &owners)?;
        let mut launch = Launch {
            original: Setup::new(self.client, host.clone(), workspace.clone())?.original()?,
            _presence: presence::announce(&host, &workspace, profile.program),
            sign_ins: profile.sign_ins.and_then(|(file, renewed)| Some(SignIns::read(host.locate(file)?, renewed))),
            agent: self,
            host,
            program,
            arguments: profile.arguments.iter().map(|&word| word.into()).collect(),
            layer: Config::default(),
            notes: Vec::new(),
        };
        launch.layer.report.quiet = profile.quiet.iter().map(|&host| host.into()).collect();
        launch.open_files(&workspace)?;
        launch.pass_variables(&apis, &owners);
        if !unbridled {
            let notes = apis.open(&owners, &mut launch.layer)?;
            launch.disclose(&apis, &owners);
            launch.notes.extend(notes);
        }
        if let Some(trust) = &profile.trust {
            trust::answer(trust, &mut launch, &workspace);
        }
        Ok(launch)
    }
}

impl Launch {
    fn locate(&self, spellings: &[&str]) -> Vec<PathBuf> {
        spellings.iter().filter_map(|spelling| self.host.locate(spelling)).collect()
    }

    fn open_files(&mut self, workspace: &Path) -> Result<()> {
        let profile = self.agent.profile;
        for spelling in profile.files.state {
            let folder =
                self.host.locate(spelling).context("there is no home folder for the agent's state; set HOME")?;
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.with_context(|| format!("cannot make {}", printable(&folder)))?;
            anyhow::ensure!(
                !self.host.is_too_wide(&folder.canonicalize()?),
                "{spelling} is {}, which holds far more than {}'s state; give it a folder of its own",
                printable(&folder),
                self.agent.client.title
            );
            self.layer.fs.write.push(folder);
        }
        // If one cannot be made, the agent says so itself.
        self.locate(profile.expects).iter().for_each(|folder| _ = std::fs::create_dir_all(folder));
        // A grant never follows a link that a command could have made.
        let logins = self.locate(profile.files.logins).into_iter().filter(|file| !file.is_symlink());
        let fixed = self.sign_ins.as_ref().filter(|list| !list.need_renewing()).map(|list| &list.path);
        for file in logins {
            if Some(&file) != fixed {
                self.layer.fs.write.push(file);
            } else if file.exists() {
                self.layer.fs.read.push(file);
            }
        }
        self.layer.fs.protect.extend(fixed.cloned());
        if let Some(copied) = &profile.copied
            && let Some((real, copy)) = self.host.locate(copied.real).zip(self.host.locate(copied.copy))
            && copy.parent().is_some_and(|folder| self.layer.fs.write.iter().any(|state| state == folder))
            && profile.files.state.iter().all(|state| self.host.var(state.trim_start_matches('$')).is_none())
        {
            (copied.refresh)(&real, &copy, &self.host)?;
            self.layer.fs.write.push(copy);
        }
        let installed = self.program.canonicalize().map(|real| installation(&real)).unwrap_or_default().into_iter();
        let reads = self.locate(profile.reads).into_iter().filter(|path| path.exists());
        self.layer.fs.read.extend(reads.chain(installed.filter(|path| !path.starts_with(workspace))));
        Ok(())
    }

    fn pass_variables(&mut self, apis: &Apis, owners: &Settings) {
        let (profile, keys, granted) = (self.agent.profile, apis.keys(), &owners.config.env);
        let names = self.host.vars().iter().filter_map(|(name, _)| name.to_str());
        let own = names.filter(|name| profile.pass.iter().any(|start| name.starts_with(start)) && !keys.contains(name));
        for name in own.filter(|name| !granted.set.contains_key(*name) && !granted.pass.iter().any(|it| it == name)) {
            if is_secret_name(name) {
                self.notes.push(format!("{name} may hold a secret, so it is not passed on. To pass it: --env {name}"));
            } else {
                self.layer.env.pass.push(name.into());
            }
        }
        for (name, value) in profile.set {
            let value = self.host.locate(value).and_then(|path| path.to_str().map(String::from));
            let theirs = granted.set.get(*name).map(String::as_str).or_else(|| self.host.var(name)?.to_str());
            self.layer.env.set.extend(value.map(|value| (name.to_string(), merge_json(theirs, value))));
        }
    }

    /// The agent and its commands are one process tree with one grant, so what it needs, they have.
    fn disclose(&mut self, apis: &Apis, owners: &Settings) {
        let profile = self.agent.profile;
        let short = |path: &PathBuf| from_home(&self.host, path);
        let list = |items: Vec<String>| items.join(", ");
        let mut notes = vec![format!(
            "{} runs confined, with its own sandbox off. Its commands can reach {}, and read {}, with its settings and \
             past conversations.",
            self.agent.client.title,
            list(apis.hosts().into_iter().map(|host| host.trim_end_matches(":443").into()).collect()),
            list(self.locate(profile.files.state).iter().map(short).collect()),
        )];
        let secrets = [self.locate(profile.files.logins), self.locate(profile.dotenvs)].concat();
        let secrets: Vec<_> = secrets.iter().filter(|file| file.exists()).map(short).collect();
        if !secrets.is_empty() {
            notes.push(format!("Its commands can read its saved login too: {}.", list(secrets)));
        }
        let copy = profile.copied.as_ref().map(|copied| copied.copy);
        let files = [self.locate(profile.files.settings), self.locate(copy.as_slice())].concat();
        let files: Vec<_> = files.iter().filter(|file| has_secret(&read_settings(file))).collect();
        if !files.is_empty() {
            notes.push(format!(
                "Its commands can read the keys in {}.",
                list(files.iter().copied().map(short).collect())
            ));
        }
        let readable =
            [self.locate(profile.files.settings), self.locate(profile.files.logins), self.locate(profile.dotenvs)]
                .concat();
        let texts: Vec<_> =
            readable.iter().chain(files).filter(|it| it.is_file()).flat_map(std::fs::read_to_string).collect();
        let is_shown = |key: &&str| {
            self.host
                .var(key)
                .and_then(|key| key.to_str())
                .is_some_and(|key| texts.iter().any(|text| text.contains(key)))
        };
        let (shown, unseen): (Vec<_>, Vec<_>) = apis.keys().into_iter().partition(is_shown);
        notes.extend(
            shown.iter().map(|key| format!("The value of {key} is in its files too, where commands can read it.")),
        );
        if !unseen.is_empty() {
            let keys = unseen.join(", ");
            notes.push(format!("No command sees {keys}. Leash adds the real value to requests for the API."));
        }
        if let Some(timeout) = owners.config.limits.timeout {
            let timeout = humantime::format_duration(timeout);
            notes.push(format!("The time limit of {timeout} is for the whole agent. --timeout sets another."));
        }
        if !self.original.additions.is_empty() {
            let additions = self.original.additions.join(" ");
            notes.push(format!("Leash's MCP server is not used here, so its `{additions}` does not apply."));
        }
        self.notes.splice(..0, notes);
    }

    /// The agent with the owner's arguments after leash's own.
    pub fn command(&self, arguments: &[OsString]) -> Command {
        let profile = self.agent.profile;
        let mut command = Command::new(&self.program).args(&self.arguments).args(arguments);
        command = self.locate(profile.files.state).into_iter().fold(command, Command::unrecorded);
        // What `setup` wrote would switch the client's own shell off, and start a second leash inside this one.
        let names = profile.processes.iter().copied().chain([profile.program]).collect::<Vec<_>>();
        for (file, content) in &self.original.files {
            command = command.stand_in(file, content.as_str(), &names);
        }
        command
    }

    /// For when the agent has ended.
    pub fn closing_notes(&self) -> Vec<String> {
        let has_placeholder = |file: &PathBuf| read_settings(file).to_string().contains(PLACEHOLDER);
        let note = |file| {
            let file = printable(file);
            format!(
                "{file} now holds leash's placeholder for your key. To use the agent without leash, sign in there again."
            )
        };
        let settled =
            self.sign_ins.as_ref().and_then(|list| list.settle().unwrap_or_else(|error| Some(format!("{error:#}"))));
        settled
            .into_iter()
            .chain(self.locate(self.agent.profile.files.logins).into_iter().filter(has_placeholder).map(note))
            .collect()
    }
}

/// Whether settings give text for a name such as `GITHUB_TOKEN` or `primaryApiKey`.
fn has_secret(settings: &serde_json::Value) -> bool {
    settings.as_object().into_iter().flatten().any(|(name, value)| {
        // The last word says what the value is: `auth_method` and `token_env_var` hold no secret.
        let is_named = name.rsplit(['_', '-']).next().is_some_and(is_secret_name) && is_secret_name(name);
        // Codex's `env_key` names a variable.
        let is_value = |text: &str| !text.is_empty() && !text.starts_with(['$', '{']) && name != "env_key";
        is_named && value.as_str().is_some_and(is_value) || has_secret(value)
    })
}

/// A relative folder on `PATH` would let the workspace choose the program.
fn find(host: &Host, program: &str) -> Option<PathBuf> {
    let folders = std::env::split_paths(host.var("PATH")?).filter(|folder| folder.is_absolute());
    let is_program = |file: &PathBuf| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok();
    folders.map(|folder| folder.join(program)).find(is_program)
}

/// A program from npm needs the packages around it, and looks at the manifest that installed them.
fn installation(program: &Path) -> Vec<PathBuf> {
    match program.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        Some(packages) => [packages.to_owned(), packages.with_file_name("package.json")]
            .into_iter()
            .filter(|it| it.exists())
            .collect(),
        None => vec![program.to_owned()],
    }
}

/// A variable that holds settings as JSON keeps the user's other keys.
fn merge_json(theirs: Option<&str>, ours: String) -> String {
    let object = |text: &str| serde_json::from_str::<serde_json::Map<_, _>>(text).ok();
    match theirs.and_then(object).zip(object(&ours)) {
        Some((theirs, ours)) => serde_json::Value::Object(theirs.into_iter().chain(ours).collect()).to_string(),
        None => ours,
    }
}
