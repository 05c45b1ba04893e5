//! The rules that hold back: hosts that are denied, and hosts that the owner is asked about.

use std::path::Path;

use envelope_types::Denial;

use super::host::Endpoint;
use super::{HostRule, NetRules, RuleError, refusal, remedy};
use crate::fs;

/// What the owner is asked before a connection is made.
#[derive(Debug)]
pub(crate) struct Asks {
    /// What it is without a yes.
    pub(crate) denial: Denial,
    /// What a yes allows.
    pub(crate) rule: HostRule,
    pub(crate) implied: Option<Implied>,
}

/// The kind of host that is asked about though no rule says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Implied {
    /// One that `*` would reach.
    Public,
    /// One of this machine or its network.
    Local,
}

impl Asks {
    /// With `joins_web`, a redirect from HTTP to HTTPS is no second question.
    fn of(to: &Endpoint, denial: Denial, joins_web: bool, implied: Option<Implied>) -> Option<Self> {
        let opened = if joins_web && matches!(to.port, 80 | 443) { to.host.to_string() } else { to.to_string() };
        Some(Self { denial: denial.with_remedy(remedy(&opened)), rule: opened.parse().ok()?, implied })
    }
}

impl NetRules {
    /// Refuses what the rule covers, whatever allows or routes it. A rule with no port covers every port here.
    pub fn deny(&mut self, rule: HostRule) {
        self.denied.push(rule.on_every_port());
    }

    /// Lets a connection wait while the [`Owner`](crate::Owner) is asked, unless a rule at least as narrow allows it.
    /// With nobody to ask, it is refused.
    pub fn ask(&mut self, rule: HostRule) -> Result<(), RuleError> {
        if rule.unix_path().is_some() {
            return Err(RuleError::new(&rule.to_string(), "a socket cannot be asked about; allow it or leave it out"));
        }
        self.asked.push(rule);
        Ok(())
    }

    pub(crate) fn denied(&self) -> &[HostRule] {
        &self.denied
    }

    pub(crate) fn asked(&self) -> &[HostRule] {
        &self.asked
    }

    /// Why the deny list refuses this socket.
    pub(crate) fn denies_socket(&self, path: &Path) -> Option<String> {
        let is_it = |rule: &&HostRule| rule.unix_path().is_some_and(|denied| fs::resolve(denied) == fs::resolve(path));
        self.denied.iter().find(is_it).map(reason)
    }

    /// Refuses an endpoint that is on the deny list, by its name or by every address that it is known to have.
    pub(crate) fn check_denied(&self, to: &Endpoint) -> Result<(), Box<Denial>> {
        let covering = |to: &Endpoint| self.denied.iter().find(|rule| rule.covers(to));
        let by_address = || {
            let known = self.known_addresses(&to.host)?.into_iter();
            known.map(|ip| covering(&Endpoint { host: ip.into(), port: to.port })).collect::<Option<Vec<_>>>()?.pop()
        };
        covering(to).or_else(by_address).map_or(Ok(()), |rule| Err(refusal(to, reason(rule)).into()))
    }

    /// Present if the owner decides this endpoint.
    pub(crate) fn asks(&self, to: &Endpoint) -> Option<Asks> {
        let asking = self.asked.iter().filter(|rule| rule.covers(to)).max_by_key(|rule| rule.narrowness())?;
        let is_allowed = |rule: &HostRule| rule.covers(to) && rule.narrowness() >= asking.narrowness();
        if self.allowed.iter().any(is_allowed) || self.route_for(to).is_some() || self.check_denied(to).is_err() {
            return None;
        }
        // A wildcard reaches as far here as on the allow list, so `*` never asks about this machine's own services.
        if self.known_addresses(&to.host).is_some_and(|known| self.vet(to, asking, &known).is_err()) {
            return None;
        }
        let denial = refusal(to, format!("The [net] rule `{asking}` asks the owner first."));
        Asks::of(to, denial, asking.ports().len() != 1, None)
    }

    /// Present if no rule is about this endpoint, and the owner has not chosen what to be asked about.
    pub(crate) fn asks_unlisted(&self, to: &Endpoint) -> Option<Asks> {
        let is_unlisted = self.asked.is_empty() && !self.allowed.iter().any(|rule| rule.covers(to));
        let denial = self.rule_for(to).err().filter(|denial| is_unlisted && denial.remedy.is_some())?;
        let all = "*".parse().ok()?;
        let is_local = self.known_addresses(&to.host).is_some_and(|known| self.vet(to, &all, &known).is_err());
        Asks::of(to, *denial, true, Some(if is_local { Implied::Local } else { Implied::Public }))
    }

    /// These rules, after the owner has allowed this one.
    pub(crate) fn granting(&self, rule: HostRule) -> Self {
        let mut rules = Self { asked: vec![], ..self.clone() };
        rules.allow(rule);
        rules
    }
}

fn reason(rule: &HostRule) -> String {
    format!("It is on the [net] deny list, as {rule}.")
}
