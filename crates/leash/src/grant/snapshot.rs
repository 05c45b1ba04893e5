//! A grant as it stands at one moment. Each command gets its own.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::defaults::{dotenv, secrets};
use super::host_runs::{Baseline, UserFolders};
use super::{Effect, Origin, Role, Rule, Rules, Terms};
use crate::fs;
use crate::git::Repository;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) terms: Arc<Terms>,
    pub(crate) rules: Rules,
    pub(crate) repository: Option<Repository>,
    /// The names of the package manifests in the workspace.
    pub(crate) manifests: BTreeSet<&'static str>,
    dotenv_memo: Option<(PathBuf, Vec<u8>)>,
    pub(super) baseline: Baseline,
    pub(crate) user_folders: UserFolders,
}

impl Snapshot {
    /// Writes nothing. A command's start calls [`Private::create`](super::Private::create) before, and [`Self::persist`] after.
    pub(super) fn take(terms: Arc<Terms>) -> io::Result<Self> {
        let mut rules = Rules::default();
        terms.allow.iter().for_each(|rule| rules.add(rule.clone()));
        secrets::add(&mut rules, &terms.host);
        if let Some(state) = terms.host.state_dir() {
            // A grant of the state lifts its hiding, but never that of the kept content.
            let is_lifted = |rule: &Rule| rule.origin == Origin::Explicit && rule.path.starts_with(fs::resolve(&state));
            if let Some(kept) = terms.host.changes_dir().filter(|_| terms.allow.iter().any(is_lifted)) {
                let what = "the content that leash keeps for undo";
                rules.guard(Rule::new(Effect::Hide, kept, what).role(Role::Credentials).from(Origin::Fixed));
            }
            rules.guard(Rule::new(Effect::Hide, &state, "leash's own state").role(Role::Credentials));
            rules.guard(Rule::new(Effect::Protect, state, "leash's own state").from(Origin::Fixed));
        }
        for own in terms.host.config_dir().iter().chain([&terms.private.provided]) {
            rules.guard(Rule::new(Effect::Protect, own, "leash's own configuration").from(Origin::Fixed));
        }
        for (effect, pattern) in &terms.guards {
            let what = if *effect == Effect::Hide { "a hide rule" } else { "a protect rule" };
            rules.guard_pattern(pattern, Rule::new(*effect, "", what).from(Origin::Explicit));
        }

        // A command may have made a repository since the grant was built. It is guarded from the next command on.
        let repository = match (&terms.repository, &terms.workspace) {
            (None, Some(workspace)) => match Repository::find(&terms.host, workspace)? {
                None => Repository::named_by(workspace)?.filter(|separate| terms.is_writable(&separate.common)),
                found => found,
            },
            (known, _) => known.clone(),
        };
        let (mut survey, mut baseline) = (dotenv::Survey::default(), Baseline::default());
        let user_folders = UserFolders::protect(&mut rules, &terms)?;
        if let Some(workspace) = &terms.workspace {
            baseline = Baseline::protect(&mut rules, &terms, workspace, repository.as_ref(), &user_folders)?;
            survey = dotenv::survey(&terms.host, workspace, repository.as_ref())?;
            for path in &survey.hidden {
                rules.guard(Rule::new(Effect::Hide, path, "a dotenv file that git does not track").role(Role::Dotenv));
            }
            survey.folders.iter().for_each(|folder| rules.guard_if_closed(folder));
        }
        Ok(Self {
            terms,
            rules,
            repository,
            manifests: survey.manifests,
            dotenv_memo: survey.memo,
            baseline,
            user_folders,
        })
    }

    /// Saves which dotenv files are hidden, before a command runs that could edit git's index to expose them.
    pub(crate) fn persist(&self) {
        self.baseline.persist();
        if let Some((file, content)) = &self.dotenv_memo {
            // With no state folder to write to, the index alone decides.
            _ = fs::replace(file, content);
        }
    }

    /// The hidden paths in the worktree, relative to its root.
    pub(crate) fn hidden_from_git(&self) -> impl Iterator<Item = &Path> {
        let root = self.repository.as_ref().map(|repository| &repository.worktree).or(self.terms.workspace.as_ref());
        let hidden = self.rules.literal().iter().filter(|rule| rule.effect == Effect::Hide && self.rules.holds(rule));
        hidden.filter_map(move |rule| {
            let relative = rule.path.strip_prefix(root?).ok()?;
            rule.path.exists().then_some(relative)
        })
    }
}
