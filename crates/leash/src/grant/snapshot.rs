//! A grant as it stands at one moment. Each command gets its own.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io;
use std::sync::{Arc, Mutex};

use super::defaults::credentials;
use super::host_runs::{Baseline, UserFolders};
use super::memo::Memo;
use super::{Effect, Origin, Role, Rule, Rules, Terms};
use crate::git::Repository;
use crate::{fs, lock};

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) terms: Arc<Terms>,
    pub(crate) rules: Rules,
    pub(crate) repository: Option<Repository>,
    /// The names of the package manifests in the workspace.
    pub(crate) manifests: BTreeSet<&'static str>,
    pub(super) memo: Mutex<Memo>,
    /// The folders whose marker as rebuildable this command has removed, each with that marker.
    pub(super) removed_markers: Mutex<Vec<(File, Metadata)>>,
    pub(super) baseline: Baseline,
    pub(crate) user_folders: UserFolders,
}

impl Snapshot {
    /// Writes nothing. A command's start calls [`Private::create`](super::Private::create) before, and [`Self::persist`] after.
    pub(super) fn take(terms: Arc<Terms>) -> io::Result<Self> {
        let mut rules = Rules::default();
        terms.allow.iter().for_each(|rule| rules.add(rule.clone()));
        credentials::add(&mut rules, &terms.host);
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
        let user_folders = UserFolders::protect(&mut rules, &terms)?;
        let mut memo =
            terms.workspace.as_ref().map_or(Ok(Memo::default()), |folder| Memo::load(&terms.host, folder))?;
        let baseline = Baseline::protect(&mut rules, &terms, &mut memo, repository.as_ref(), &user_folders)?;
        let (workspace, (manifests, removed_markers)) = (terms.workspace.clone(), Default::default());
        let mut snapshot =
            Self { terms, rules, repository, manifests, memo: memo.into(), removed_markers, baseline, user_folders };
        workspace.map_or(Ok(()), |workspace| snapshot.survey(&workspace))?;
        Ok(snapshot)
    }

    /// Saves what the next start need not read again.
    pub(crate) fn persist(&self) {
        lock(&self.memo).save();
    }
}
