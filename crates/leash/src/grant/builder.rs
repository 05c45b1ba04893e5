//! From the operator's words to a validated grant.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::{Effect, Grant, Narrowing, Origin, Private, Rule, Terms, environment, system, toolchains};
use crate::git::{Repository, UserConfig};
use crate::net::NetRules;
use crate::{Error, Host, paths, shortage};

/// Collects what the operator adds to the default grant. Nothing is checked until [`build`](Self::build).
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
}

impl GrantBuilder {
    pub(super) fn new(host: Host) -> Self {
        let net = NetRules::default();
        Self { host, workspace: None, paths: vec![], net, variables: vec![], quiet: vec![], narrowings: vec![] }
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
        match self.host.var(&name).filter(|_| !crate::net::is_proxy_variable(&name)).map(ToOwned::to_owned) {
            Some(value) => self.set_env(name, value),
            None => self,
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

    /// Adds restrictions: hidden and protected paths, program lists, limits. All that are added hold together.
    pub fn narrow(mut self, narrowing: Narrowing) -> Self {
        self.narrowings.push(narrowing);
        self
    }

    /// Checks everything, finds the toolchains, and makes the private scratch and cache folders.
    pub fn build(self) -> Result<Grant, Error> {
        shortage::without(|| self.terms())?.map(|terms| Grant(Arc::new(terms)))
    }

    fn terms(self) -> Result<Terms, Error> {
        let host = self.host;
        let workspace = self.workspace.as_deref().map(real_folder).transpose()?;
        let repository = workspace.as_deref().and_then(|workspace| Repository::find(&host, workspace));
        let identity = repository.as_ref().map(Repository::identity).or(workspace.as_deref());
        let private = Private::make(&host, identity, workspace.as_deref())?;
        self.variables.iter().try_for_each(|(name, value)| environment::validate(name, value))?;

        let mut terms = Terms {
            git: UserConfig::load(&host),
            reach: private.rules().into(),
            host,
            workspace,
            private,
            repository,
            net: Arc::new(self.net),
            variables: self.variables,
            exec: Default::default(),
            quiet: Default::default(),
            limits: Default::default(),
            guards: vec![],
        };
        terms.reach.extend(terms.workspace.iter().map(|path| Rule::new(Effect::Write, path, "the workspace")));
        terms.reach.extend(super::repository::reach(&terms));
        add_explicit(&mut terms, &self.paths)?;
        let defaults = system::reach().chain(toolchains::reach(&terms)).collect::<Vec<_>>();
        terms.reach.extend(defaults);
        terms.quiet = super::Quiet::new(&terms, &self.quiet)?;
        self.narrowings.iter().try_for_each(|narrowing| narrowing.apply(&mut terms))?;
        Ok(terms)
    }
}

fn real_folder(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path)
        .and_then(|path| paths::existing(&path))
        .and_then(|real| if real.is_dir() { Ok(real) } else { Err(io::ErrorKind::NotADirectory.into()) })
        .map_err(|source| Error::Path { path: path.to_owned(), source })
}

fn add_explicit(terms: &mut Terms, typed: &[(Effect, PathBuf)]) -> Result<(), Error> {
    let mut spelled = Vec::with_capacity(typed.len());
    for (effect, path) in typed {
        let (folder, rest) = terms.anchor(path)?;
        let spelling = folder.join(rest);
        let real = match paths::existing(&spelling) {
            Ok(real) => real,
            Err(_) if *effect == Effect::Write && terms.is_writable(&paths::resolve(&spelling)) => {
                paths::resolve(&spelling)
            }
            Err(source) => return Err(Error::Path { path: path.clone(), source }),
        };
        let flag = if *effect == Effect::Read { "the read grant" } else { "the write grant" };
        terms.reach.push(Rule::new(*effect, &real, flag).from(Origin::Explicit));
        spelled.push((path, spelling, real));
    }
    match spelled.into_iter().find(|(_, spelling, real)| spelling != real && terms.has_planted_link(spelling, 0)) {
        Some((path, _, target)) => Err(Error::UntrustedLink { path: path.clone(), target }),
        None => Ok(()),
    }
}

impl Terms {
    pub(super) fn is_writable(&self, real: &Path) -> bool {
        self.reach.iter().any(|rule| {
            rule.effect == Effect::Write && rule.role != super::Role::Stream && real.starts_with(&rule.path)
        })
    }

    /// Whether following this path takes a link that a confined command could have written. Granting its target would
    /// let that command choose what the next one may touch.
    pub(super) fn has_planted_link(&self, path: &Path, depth: u8) -> bool {
        path.ancestors().any(|spelled| {
            let (Some(folder), Ok(target)) = (spelled.parent(), fs::read_link(spelled)) else { return false };
            let folder = paths::resolve(folder);
            self.is_writable(&folder) || depth > 8 || self.has_planted_link(&folder.join(target), depth + 1)
        })
    }

    /// The real name of a default path, if it exists and no confined command chose where it leads.
    pub(crate) fn trusted(&self, path: &Path) -> Option<PathBuf> {
        paths::existing(path).ok().filter(|real| real == path || !self.has_planted_link(path, 0))
    }
}
