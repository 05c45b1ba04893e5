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
        // A redirect from HTTP to HTTPS is no second question.
        let is_web = matches!(to.port, 80 | 443) && asking.ports().len() != 1;
        let opened = if is_web { to.host.to_string() } else { to.to_string() };
        let denial = refusal(to, format!("The [net] rule `{asking}` asks the owner first."));
        Some(Asks { denial: denial.with_remedy(remedy(&opened)), rule: opened.parse().ok()? })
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
