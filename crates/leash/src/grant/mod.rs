//! What a command may read, write, run and reach.

mod arguments;
mod builder;
mod check;
mod defaults;
mod exec;
mod host_runs;
mod memo;
mod narrowing;
mod pattern;
mod private;
mod remedy;
mod retention;
mod rules;
mod secrets;
mod snapshot;
pub(crate) mod tmp;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(fuzzing)]
pub(crate) use arguments::Wanted;
pub use builder::GrantBuilder;
pub(crate) use builder::validate_variable;
pub use check::{Decision, Request};
pub(crate) use defaults::quiet::Quiet;
pub(crate) use exec::{ExecRules, RuleMatch};
pub(crate) use host_runs::Arming;
pub use narrowing::{Limits, Narrowing};
#[cfg(fuzzing)]
pub(crate) use pattern::Match;
pub(crate) use pattern::{Pattern, below};
pub(crate) use private::Private;
pub use private::{PrivateFolders, private_folders};
pub(crate) use remedy::{Refusal, refusal};
pub use retention::Retention;
pub(crate) use rules::{Effect, Need, Origin, Role, Rule, Rules, Verdict};
pub(crate) use secrets::{Row as Suspect, Secret, restore_git_tokens};
pub(crate) use snapshot::Snapshot;

use crate::error::During;
use crate::git::{Repository, UserConfig};
use crate::net::NetRules;
use crate::{Error, Host};

/// The step that fails when a file that the rules depend on could not be looked at.
const LOOK: &str = "look for the files to hide and protect";

/// A validated statement of what commands may do. Cheap to clone.
///
/// It starts as the default grant for a workspace, with whatever the owner adds through [`GrantBuilder`]. Once
/// built, it can only be made narrower.
#[derive(Clone, Debug)]
pub struct Grant(Arc<Terms>);

/// Everything in a grant that does not depend on what the workspace holds at the moment.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub(crate) host: Host,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) private: Private,
    pub(crate) net: Arc<NetRules>,
    pub(crate) exec: ExecRules,
    pub(crate) quiet: Quiet,
    pub(crate) limits: Limits,
    /// Nothing if changes are only listed.
    pub(crate) retention: Option<Retention>,
    pub(crate) git: UserConfig,
    /// The workspace's secrets are hidden by their names.
    hides_secrets: bool,
    /// The real names of the toolchains' readable settings.
    may_hold_tokens: Vec<PathBuf>,
    /// The repository outside the workspace that it was found to belong to, when the grant was made.
    repository: Option<Repository>,
    /// The read and write rules.
    allow: Vec<Rule>,
    /// The owner's hide and protect rules.
    guards: Vec<(Effect, Pattern)>,
    /// The owner's variables, which are set last.
    pub(crate) variables: Vec<(OsString, OsString)>,
}

impl Grant {
    /// The default grant for a workspace, under this process's environment.
    pub fn for_workspace(workspace: impl Into<PathBuf>) -> Result<Self, Error> {
        Self::builder(Host::current()).workspace(workspace).build()
    }

    /// Starts from the default grant, with no workspace.
    pub fn builder(host: Host) -> GrantBuilder {
        GrantBuilder::new(host)
    }

    /// This grant with more restrictions. Nothing that was refused becomes allowed.
    pub fn narrow(&self, narrowing: &Narrowing) -> Result<Self, Error> {
        let mut terms = Terms::clone(&self.0);
        narrowing.apply(&mut terms)?;
        Ok(Self(Arc::new(terms)))
    }

    /// Says whether a command started now would be allowed this, and by which rule.
    pub fn check(&self, request: &Request) -> Result<Decision, Error> {
        check::check(&self.snapshot()?, request)
    }

    /// As [`check`](Self::check), for many requests: the workspace is looked at once, now.
    pub fn checker(&self) -> Result<impl Fn(&Request) -> Result<Decision, Error> + use<>, Error> {
        let snapshot = self.snapshot()?;
        Ok(move |request: &Request| check::check(&snapshot, request))
    }

    /// The grant in a few lines, for an agent's instructions.
    pub fn summary(&self) -> String {
        check::summary(&self.0)
    }

    /// What is hidden now, for a program that has to close the same files by its own means.
    ///
    /// Each is an absolute path, which need not exist, and the glob below it if not all of it is hidden. Of the
    /// secrets that are known by name, it has those at the workspace's root and beside a package's manifest.
    pub fn hidden(&self) -> Result<Vec<(PathBuf, Option<String>)>, Error> {
        Ok(self.snapshot()?.rules.guarded(Effect::Hide))
    }

    /// What is protected now, in the same form as [`hidden`](Self::hidden).
    pub fn protected(&self) -> Result<Vec<(PathBuf, Option<String>)>, Error> {
        Ok(self.snapshot()?.rules.guarded(Effect::Protect))
    }

    /// The workspace, with its links resolved.
    pub fn workspace(&self) -> Option<&Path> {
        self.0.workspace.as_deref()
    }

    /// The environment that the grant was derived from.
    pub fn host(&self) -> &Host {
        &self.0.host
    }

    /// The limits on each command's process tree.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// What may be reached over the network.
    pub fn net(&self) -> &NetRules {
        &self.0.net
    }

    /// The host's name for the commands' `$TMPDIR`. This makes the folder if it is missing, so that the caller can fill it.
    pub fn scratch_dir(&self) -> &Path {
        // If it cannot be made, the caller's own use of it fails, and so does the next command.
        _ = self.0.private.create();
        &self.0.private.scratch
    }

    /// The rules as they stand now, with what the workspace holds at this moment.
    pub(crate) fn snapshot(&self) -> Result<Snapshot, Error> {
        Snapshot::take(self.0.clone()).during(LOOK)
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.0
    }
}

impl Terms {
    /// Splits a path as people type it into the folder that it starts from, and the rest.
    fn anchor<'a>(&self, typed: &'a Path) -> Result<(PathBuf, &'a Path), Error> {
        let unusable = |source| Error::Path { path: typed.to_owned(), source };
        if typed.as_os_str().is_empty() {
            return Err(Error::Argument("a path is empty; write `.` for the workspace".into()));
        }
        if let Ok(rest) = typed.strip_prefix("~") {
            let home = self
                .host
                .expand_home(Path::new("~"))
                .ok_or_else(|| unusable(std::io::Error::other("HOME is not set")))?;
            return Ok((home, rest));
        }
        match &self.workspace {
            _ if typed.is_absolute() => Ok((PathBuf::from("/"), typed)),
            Some(workspace) => Ok((workspace.clone(), typed)),
            None => Ok((std::env::current_dir().map_err(unusable)?, typed)),
        }
    }

    fn is_in_workspace(&self, name: &Path) -> bool {
        self.workspace.as_ref().is_some_and(|workspace| workspace.join(name).symlink_metadata().is_ok())
    }

    /// A wildcard with no folder in it, such as `*.pem`, matches at any depth, as it does for git.
    fn pattern(&self, typed: &Path) -> Result<Pattern, Error> {
        let (folder, glob) = self.anchor(typed)?;
        let spelled = folder.join(glob);
        if !pattern::has_wildcard(glob.as_os_str()) || spelled.symlink_metadata().is_ok() {
            Pattern::new(&spelled, Path::new(""))
        } else if typed.components().count() == 1 {
            Pattern::new(&folder, &Path::new("**").join(glob))
        } else {
            Pattern::new(&folder, glob)
        }
    }
}
