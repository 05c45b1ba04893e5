//! From settings to a grant.

use std::path::{Path, PathBuf};
use std::sync::Weak;

use leash::net::{NetRules, RuleError, canonical_host};
use leash::{ChangeLog, Grant, Host, Narrowing, Request, Retention, is_secret_name};

use crate::config::Settings;
use crate::policy::{Policies, SharedState, encodings, known_secrets};
use crate::runner::DEFAULT_CAP;
use crate::{ConfigError, Error};

impl Settings {
    /// The default grant for the workspace, with all that the configuration adds and takes away.
    ///
    /// Its routes count requests afresh, and their `command` nodes fail: both need a [`Session`](crate::Session).
    pub fn grant(&self) -> Result<Grant, Error> {
        self.grant_with(&SharedState::new(Weak::new()))
    }

    pub(crate) fn grant_with(&self, shared_state: &SharedState) -> Result<Grant, Error> {
        self.grant_on(self.net_rules(shared_state)?)
    }

    pub(super) fn grant_on(&self, net: NetRules) -> Result<Grant, Error> {
        let config = &self.config;
        let mut grant = Grant::builder(self.host_without_credentials()).net(net).narrow(self.narrowing());
        grant = grant.hide_secrets(config.fs.secrets != Some(false));
        grant = self.workspace.iter().fold(grant, |grant, folder| grant.workspace(folder));
        grant = config.fs.read.iter().fold(grant, |grant, path| grant.read(path));
        grant = config.fs.write.iter().fold(grant, |grant, path| grant.write(path));
        grant = config.report.quiet.iter().fold(grant, |grant, target| grant.quiet(target));
        grant = self.from_files.iter().fold(grant, |grant, (name, value)| grant.set_env(name, value));
        grant = config.env.pass.iter().fold(grant, |grant, name| grant.pass_env(name));
        grant = config.env.set.iter().fold(grant, |grant, (name, value)| grant.set_env(name, value));
        if self.keeps_changes() {
            grant = grant.keep_changes(self.retention());
        }
        self.hide_variable_files(grant.build()?)
    }

    /// Whether the old content of what commands change is kept.
    pub(crate) fn keeps_changes(&self) -> bool {
        self.config.undo.enabled != Some(false) && self.config.history.record != Some(false)
    }

    fn retention(&self) -> Retention {
        let (undo, mut retention) = (&self.config.undo, Retention::default());
        retention.max_size = undo.max_size.unwrap_or(retention.max_size);
        retention.keep_for = undo.keep_for.unwrap_or(retention.keep_for);
        retention
    }

    /// The workspace's kept changes.
    pub fn change_log(&self) -> ChangeLog {
        ChangeLog::new(&self.host, self.workspace.as_deref(), self.retention())
    }

    /// A command's text for history, if the owner wants it kept. The values of credentials and of the variables that are
    /// passed on, or that are named like secrets, are taken out.
    #[doc(hidden)]
    pub fn command_for_history(&self, command: &str) -> Option<String> {
        const LONGEST: usize = 4096;
        /// A shorter value would be found in any text.
        const SHORTEST: usize = 6;
        self.config.history.commands.filter(|&is_on| is_on)?;
        let (env, mut secrets) = (&self.config.env, known_secrets(self));
        let host = self.host.vars().iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        let host = host.filter(|(name, _)| is_secret_name(name) || env.pass.iter().any(|passed| passed == name));
        let given = env.set.iter().chain(self.from_files.iter().map(|(name, value)| (name, value)));
        let values = host.map(|(_, value)| value).chain(given.map(|(_, value)| value.as_str()));
        values.filter(|value| value.len() >= SHORTEST).flat_map(encodings).for_each(|secret| secrets.add(&secret));
        Some(envelope_types::abridge(&secrets.text(command), LONGEST).into_owned())
    }

    /// How many bytes of each stream a result keeps.
    pub(crate) fn cap(&self) -> usize {
        self.config.limits.output.map_or(DEFAULT_CAP, |bytes| usize::try_from(bytes).unwrap_or(usize::MAX))
    }

    /// What the grant does not know, no allow-list or flag can pass on.
    fn host_without_credentials(&self) -> Host {
        if self.config.credentials.is_empty() {
            return self.host.clone();
        }
        Host::from_vars(self.host.vars().iter().filter(|(name, _)| !self.config.holds_credential(name)).cloned())
    }

    /// Each credential's file, under the name that was given and under its real one.
    fn credential_files(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.config.credentials.values().filter_map(|credential| credential.file.as_deref());
        files.map(|typed| self.locate(typed)).flat_map(|file| file.canonicalize().into_iter().chain([file]))
    }

    fn narrowing(&self) -> Narrowing {
        let (fs, exec, limits) = (&self.config.fs, &self.config.exec, &self.config.limits);
        let mut narrowing = Narrowing::new().deny_exec(&exec.deny).ask_exec(&exec.ask);
        narrowing = exec.allow.iter().fold(narrowing, Narrowing::allow_exec);
        narrowing = fs.hide.iter().fold(narrowing, Narrowing::hide);
        narrowing = self.credential_files().fold(narrowing, Narrowing::hide);
        // A command that could change the roots could choose whom leash believes.
        let roots = self.config.net.ca.as_deref().map(|typed| self.locate(typed));
        narrowing = roots.into_iter().fold(narrowing, Narrowing::protect);
        narrowing = fs.protect.iter().fold(narrowing, Narrowing::protect);
        narrowing = limits.timeout.into_iter().fold(narrowing, Narrowing::timeout);
        narrowing = limits.memory.into_iter().fold(narrowing, Narrowing::memory);
        limits.processes.into_iter().map(u32::from).fold(narrowing, Narrowing::processes)
    }

    pub(super) fn net_rules(&self, shared_state: &SharedState) -> Result<NetRules, Error> {
        let invalid = |error: RuleError| Error::invalid_input(error.to_string());
        let (net, mut rules) = (&self.config.net, NetRules::default());
        for rule in &net.allow {
            rules.allow(rule.parse().map_err(invalid)?);
        }
        for rule in &net.deny {
            rules.deny(rule.parse().map_err(invalid)?);
        }
        for rule in &net.ask {
            rule.parse().and_then(|rule| rules.ask(rule)).map_err(invalid)?;
        }
        for (name, address) in &net.resolve {
            rules.pin(canonical_host(name).map_err(invalid)?, *address);
        }
        net.publish.iter().for_each(|port| rules.publish(port.get()));
        if let Some(path) = net.ca.as_deref().map(|typed| self.locate(typed)) {
            path.metadata().map_err(|cause| ConfigError::Unreadable { path: path.clone(), cause })?;
            rules.trust_ca(path);
        }
        Policies::new(self)?.add_routes(&mut rules, shared_state);
        Ok(rules)
    }

    /// A file that `from_file` names stays hidden, whatever it is called, unless the owner grants it by name.
    fn hide_variable_files(&self, mut grant: Grant) -> Result<Grant, Error> {
        let fs = &self.config.fs;
        for file in self.config.env.from_file.keys().map(|file| self.locate(Path::new(file))) {
            let is_granted = fs.read.iter().chain(&fs.write).any(|path| self.locate(path) == file);
            if !is_granted && file.is_file() && grant.check(&Request::Read(file.clone()))?.allowed {
                grant = grant.narrow(&Narrowing::new().hide(file))?;
            }
        }
        Ok(grant)
    }
}
