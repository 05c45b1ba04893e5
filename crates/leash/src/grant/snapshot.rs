//! A grant as it stands at one moment. Each command gets its own.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::{Effect, Origin, Role, Rule, Rules, Terms, dotenv, repository, secrets};
use crate::git::Repository;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) terms: Arc<Terms>,
    pub(crate) rules: Rules,
    pub(super) repository: Option<Repository>,
    /// The names of the package manifests in the workspace.
    pub(crate) manifests: BTreeSet<&'static str>,
}

impl Snapshot {
    pub(super) fn take(terms: Arc<Terms>) -> Self {
        let mut rules = Rules::default();
        terms.reach.iter().for_each(|rule| rules.add(rule.clone()));
        secrets::add(&mut rules, &terms.host);
        if let Some(state) = terms.host.state_dir() {
            rules.guard(Rule::new(Effect::Hide, &state, "leash's own state").role(Role::Credentials));
            rules.guard(Rule::new(Effect::Protect, state, "leash's own state").from(Origin::Fixed));
        }
        for own in terms.host.config_dir().iter().chain([&terms.private.given]) {
            rules.guard(Rule::new(Effect::Protect, own, "leash's own configuration").from(Origin::Fixed));
        }
        for (effect, pattern) in &terms.guards {
            let what = if *effect == Effect::Hide { "a hide rule" } else { "a protect rule" };
            rules.guard_pattern(pattern, Rule::new(*effect, "", what).from(Origin::Explicit));
        }

        // A command may have made a repository since the grant was built. It is guarded from the next command on.
        let repository =
            terms.repository.clone().or_else(|| Repository::find(&terms.host, terms.workspace.as_deref()?));
        let mut manifests = BTreeSet::new();
        if let Some(workspace) = &terms.workspace {
            repository::protect(&mut rules, &terms, workspace, repository.as_ref());
            let survey = dotenv::survey(&terms.host, workspace, repository.as_ref());
            for path in survey.hidden {
                rules.guard(Rule::new(Effect::Hide, path, "a dotenv file that git does not track").role(Role::Dotenv));
            }
            survey.folders.iter().for_each(|folder| rules.guard_if_closed(folder));
            manifests = survey.manifests;
        }
        Self { terms, rules, repository, manifests }
    }

    /// The hidden paths in the worktree, relative to its root.
    pub(super) fn hidden_from_git(&self) -> impl Iterator<Item = &Path> {
        let root = self.repository.as_ref().map(|repository| &repository.worktree).or(self.terms.workspace.as_ref());
        let hidden = self.rules.literal().iter().filter(|rule| rule.effect == Effect::Hide && self.rules.holds(rule));
        hidden.filter_map(move |rule| rule.path.strip_prefix(root?).ok().filter(|_| rule.path.exists()))
    }
}
