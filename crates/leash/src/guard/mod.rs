//! The second tier: guards that depend on what the workspace holds, or on what a program would make of a file.
//!
//! They add rules when a command starts, and refuse more of what the core allows while it runs.

pub(crate) mod context;
pub(crate) mod drafts;
pub(crate) mod git_calls;
pub(crate) mod hard_links;
pub(crate) mod host_runs;
pub(crate) mod links;
mod memo;
pub(crate) mod programs;
pub(crate) mod secret_calls;
pub(crate) mod secrets;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

use self::host_runs::{Baseline, UserFolders};
use self::memo::Memo;
use crate::core::rules::{Effect, Origin, Role, Rule, Rules};
use crate::git::Repository;
use crate::grant::GrantSpec;
use crate::grant::defaults::credentials;
use crate::{fs, lock};

/// The names in a git folder that leash looks for in any repository, where no rule lists them.
const IN_GIT: &[&str] = &[
    "HEAD",
    "commondir",
    "config",
    "config.lock",
    "config.worktree",
    "config.worktree.lock",
    "hooks",
    "index",
    "index.lock",
];

/// A grant as it stands at one moment. Each command gets its own.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) spec: Arc<GrantSpec>,
    pub(crate) rules: Arc<Rules>,
    pub(crate) repository: Option<Repository>,
    /// The names of the package manifests in the workspace.
    pub(crate) manifests: BTreeSet<&'static str>,
    pub(crate) memo: Mutex<Memo>,
    secrets: secrets::Seen,
    pub(crate) baseline: Baseline,
    pub(crate) user_folders: UserFolders,
}

impl Snapshot {
    /// Writes nothing. A command's start calls [`Private::create`](crate::grant::Private::create) before, and [`Self::persist`] after.
    pub(crate) fn take(spec: Arc<GrantSpec>) -> io::Result<Self> {
        let mut rules = Rules::default();
        rules.known_anywhere = (".git", IN_GIT);
        spec.allow.iter().for_each(|rule| rules.add(rule.clone()));
        credentials::add(&mut rules, &spec.host);
        if let Some(state) = spec.host.state_dir() {
            // A grant of the state lifts its hiding, but never that of the kept content or the owner's sockets.
            let is_lifted = |rule: &Rule| rule.origin == Origin::Explicit && rule.path.starts_with(fs::resolve(&state));
            let kept = Some(state.join("changes")).filter(|_| spec.allow.iter().any(is_lifted));
            let sockets = spec.host.control_dir().filter(|_| kept.is_some() || spec.net.unix_paths().next().is_some());
            for (folder, what) in
                [(kept, "the content that leash keeps for undo"), (sockets, "the owner's way to leash")]
            {
                let hide = |folder| Rule::new(Effect::Hide, folder, what).role(Role::Credentials).from(Origin::Fixed);
                folder.into_iter().for_each(|folder| rules.guard(hide(folder)));
            }
            rules.guard(Rule::new(Effect::Hide, &state, "leash's own state").role(Role::Credentials));
            rules.guard(Rule::new(Effect::Protect, state, "leash's own state").from(Origin::Fixed));
        }
        if let Some(records) = spec.host.records_dir().filter(|_| spec.host.is_fresh()) {
            rules.listable = Some(&[b"/", b"/dev"]);
            rules.guard(
                Rule::new(Effect::Hide, records, "leash's own state").role(Role::Credentials).from(Origin::Fixed),
            );
        }
        for own in spec.host.config_dir().iter().chain([&spec.private.provided]) {
            rules.guard(Rule::new(Effect::Protect, own, "leash's own configuration").from(Origin::Fixed));
        }
        for (effect, pattern) in &spec.guards {
            let what = if *effect == Effect::Hide { "a hide rule" } else { "a protect rule" };
            rules.guard_pattern(pattern, Rule::new(*effect, "", what).from(Origin::Explicit));
        }

        // A command may have made a repository since the grant was built. It is guarded from the next command on.
        let repository = match (&spec.repository, &spec.workspace) {
            (None, Some(workspace)) => match Repository::find(&spec.host, workspace)? {
                None => Repository::named_by(workspace)?.filter(|separate| spec.is_writable(&separate.common)),
                found => found,
            },
            (known, _) => known.clone(),
        };
        let user_folders = UserFolders::protect(&mut rules, &spec)?;
        let mut memo = spec.workspace.as_ref().map_or(Ok(Memo::default()), |folder| Memo::load(&spec.host, folder))?;
        let baseline = Baseline::protect(&mut rules, &spec, &mut memo, repository.as_ref(), &user_folders)?;
        let (workspace, (manifests, secrets)) = (spec.workspace.clone(), Default::default());
        let mut snapshot = Self {
            spec,
            rules: rules.into(),
            repository,
            manifests,
            memo: memo.into(),
            secrets,
            baseline,
            user_folders,
        };
        workspace.map_or(Ok(()), |workspace| secrets::survey(&mut snapshot, &workspace))?;
        Ok(snapshot)
    }

    /// Saves what the next start need not read again.
    pub(crate) fn persist(&self) {
        lock(&self.memo).save();
    }
}
