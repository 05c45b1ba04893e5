//! From the owner's settings to a validated grant.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::defaults::{credentials, system, toolchains};
use super::{GrantSpec, LOOK, Narrowing, Private};
use crate::core::rules::{Effect, Origin, Rule};
use crate::error::{During, Error};
use crate::fs;
use crate::git::{Repository, UserConfig};
use crate::host::Host;
use crate::host::toolchains::column;
use crate::net::{HostRule, NetRules, proxy};
use crate::text::printable;

/// Collects what the owner adds to the default grant. Nothing is checked until [`build`](Self::build).
///
/// A path is absolute, under `~`, or relative to the workspace.
#[derive(Clone, Debug)]
#[must_use]
pub struct GrantBuilder {
    host: Host,
    workspace: Option<PathBuf>,
    paths: Vec<(Effect, PathBuf)>,
    net: NetRules,
    variables: Vec<(OsString, OsString)>,
    quiet: Vec<String>,
    narrowings: Vec<Narrowing>,
    retention: Option<Retention>,
    hides_secrets: bool,
}

impl GrantBuilder {
    pub(crate) fn new(host: Host) -> Self {
        let net = NetRules::default();
        Self {
            host,
            workspace: None,
            paths: vec![],
            net,
            variables: vec![],
            quiet: vec![],
            narrowings: vec![],
            retention: None,
            hides_secrets: true,
        }
    }

    /// The folder that commands work in, and may change.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace = Some(folder.into());
        self
    }

    /// Lets commands read and run a file, or all that a folder holds. It must exist.
    pub fn read(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push((Effect::Read, path.into()));
        self
    }

    /// Lets commands read and change a file, or all that a folder holds. It must exist, unless the grant only lifts a
    /// default protection inside a folder that is writable already.
    pub fn write(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push((Effect::Write, path.into()));
        self
    }

    /// What commands may reach over the network. The default is the sandbox's own servers alone.
    pub fn net(mut self, rules: NetRules) -> Self {
        self.net = rules;
        self
    }

    /// Passes one of the host's variables on, if it is set and does not [choose a proxy](crate::net::is_proxy_variable).
    pub fn pass_env(self, name: impl Into<OsString>) -> Self {
        let name = name.into();
        match self.host.var(&name).map(ToOwned::to_owned) {
            Some(value) if !crate::net::is_proxy_variable(&name) => self.set_env(name, value),
            _ => self,
        }
    }

    /// Sets a variable for every command.
    pub fn set_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Counts the refusals of a path, a glob or a host instead of listing them. They are still refused.
    pub fn quiet(mut self, target: impl Into<String>) -> Self {
        self.quiet.push(target.into());
        self
    }

    /// Whether the workspace's secrets, such as `.env`, are hidden by their names. They are unless this says otherwise.
    pub fn hide_secrets(mut self, hides: bool) -> Self {
        self.hides_secrets = hides;
        self
    }

    /// Adds restrictions: hidden and protected paths, program lists, limits. All that are added hold together.
    pub fn narrow(mut self, narrowing: Narrowing) -> Self {
        self.narrowings.push(narrowing);
        self
    }

    /// Keeps the old content of what commands change, in leash's state, so that a [`ChangeLog`](crate::ChangeLog) can show
    /// and undo it. Without this, results list the changes and nothing is stored.
    pub fn keep_changes(mut self, retention: Retention) -> Self {
        self.retention = Some(retention);
        self
    }

    pub(crate) fn into_spec(self) -> Result<GrantSpec, Error> {
        let needs_proxy = |rule: &&HostRule| rule.exact().is_none() && rule.unix_path().is_none();
        if !proxy::HAS_SERVER
            && let Some(rule) = self.net.allowed().iter().chain(self.net.asked()).find(needs_proxy)
        {
            return Err(Error::Argument(format!(
                "the rule {rule} needs the proxy, which this build leaves out; name each host, or turn on the feature `proxy`"
            )));
        }
        let host = self.host;
        let workspace = self.workspace.as_deref().map(real_folder).transpose()?;
        let repository =
            workspace.as_deref().map_or(Ok(None), |workspace| Repository::find(&host, workspace)).during(LOOK)?;
        let identity = repository.as_ref().map(Repository::identity).or(workspace.as_deref());
        let private = Private::choose(&host, identity, workspace.as_deref())?;
        self.variables.iter().try_for_each(|(name, value)| validate_variable(name, value))?;

        let mut spec = GrantSpec {
            git: UserConfig::load(&host).during(LOOK)?,
            may_hold_tokens: column(|row| row.may_hold_tokens)
                .filter_map(|file| Some(fs::resolve(&host.locate(file)?)))
                .collect(),
            allow: private.rules().collect(),
            host,
            workspace,
            private,
            repository,
            net: Arc::new(self.net),
            variables: self.variables,
            exec: Default::default(),
            quiet: Default::default(),
            limits: Default::default(),
            retention: self.retention,
            hides_secrets: self.hides_secrets,
            guards: vec![],
        };
        spec.allow.extend(spec.workspace.iter().map(|path| Rule::new(Effect::Write, path, "the workspace")));
        let outside = spec.repository.as_ref().filter(|repository| !spec.is_writable(&repository.common));
        spec.allow.extend(outside.map(|it| Rule::new(Effect::Write, &it.common, "the workspace's git folder")));
        add_explicit(&mut spec, &self.paths)?;
        if spec.ssh_agent().is_some() {
            // The owner has asked for SSH, which refuses a host that it does not know.
            let files = credentials::public_files(&spec.host).during(LOOK)?.into_iter();
            let what = "what SSH needs beside its agent";
            spec.allow.extend(files.map(|file| Rule::new(Effect::Read, file, what).from(Origin::Explicit)));
        }
        let defaults = system::rules().chain(toolchains::rules(&spec).during(LOOK)?).collect::<Vec<_>>();
        spec.allow.extend(defaults);
        spec.quiet = super::Quiet::new(&spec, &self.quiet)?;
        self.narrowings.iter().try_for_each(|narrowing| narrowing.apply(&mut spec))?;
        Ok(spec)
    }
}

pub(crate) fn validate_variable(name: &OsStr, value: &OsStr) -> Result<(), Error> {
    if name.is_empty() || name.as_bytes().iter().any(|byte| b"=\0".contains(byte)) {
        return Err(Error::Argument(format!(
            "{:?} cannot be a variable's name: it is empty, or holds `=` or NUL",
            printable(name)
        )));
    }
    if value.as_bytes().contains(&0) {
        return Err(Error::Argument(format!(
            "the value of {} holds a NUL byte, which no program can be given",
            printable(name)
        )));
    }
    Ok(())
}

fn real_folder(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path)
        .and_then(|path| fs::existing(&path))
        .and_then(|real| if real.is_dir() { Ok(real) } else { Err(io::ErrorKind::NotADirectory.into()) })
        .map_err(|source| Error::Path { path: path.to_owned(), source })
}

fn add_explicit(spec: &mut GrantSpec, typed: &[(Effect, PathBuf)]) -> Result<(), Error> {
    let mut spelled = Vec::with_capacity(typed.len());
    for (effect, path) in typed {
        let (folder, rest) = spec.anchor(path)?;
        let spelling = folder.join(rest);
        let real = match fs::existing(&spelling) {
            Ok(real) => real,
            Err(_) if *effect == Effect::Write && spec.is_writable(&fs::resolve(&spelling)) => fs::resolve(&spelling),
            Err(source) => return Err(Error::Path { path: path.clone(), source }),
        };
        let flag = if *effect == Effect::Read { "the read grant" } else { "the write grant" };
        spec.allow.push(Rule::new(*effect, &real, flag).from(Origin::Explicit));
        spelled.push((path, spelling, real));
    }
    match spelled.into_iter().find(|(_, spelling, real)| spelling != real && spec.has_planted_link(spelling, 0)) {
        Some((path, _, target)) => Err(Error::UntrustedLink { path: path.clone(), target }),
        None => Ok(()),
    }
}

/// Bounds on what is kept so that changes can be undone. What cannot be made again goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Bytes for one workspace's earlier changes, and for one copy of an ignored file. 1 GiB by default.
    pub max_size: u64,
    /// How long a change is kept. A week by default.
    pub keep_for: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_size: 1 << 30, keep_for: Duration::from_secs(7 * 24 * 3600) }
    }
}
