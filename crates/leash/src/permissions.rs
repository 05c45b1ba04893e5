//! The public face of a grant: building it, narrowing it, and asking what it allows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::core::rules::Effect;
use crate::error::{During, Error};
use crate::explain::check::{self, Decision, Request};
use crate::grant::{GrantBuilder, GrantSpec, LOOK, Limits, Narrowing};
use crate::guard::Snapshot;
use crate::host::Host;
use crate::net::NetRules;

/// A validated statement of what commands may do. Cheap to clone.
///
/// It starts as the default grant for a workspace, with whatever the owner adds through [`GrantBuilder`]. Once
/// built, it can only be made narrower.
#[derive(Clone, Debug)]
pub struct Grant(Arc<GrantSpec>);

impl GrantBuilder {
    /// Checks everything and finds the toolchains. It writes nothing: the first command makes the private folders.
    pub fn build(self) -> Result<Grant, Error> {
        self.into_spec().map(|spec| Grant(Arc::new(spec)))
    }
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
        let mut spec = GrantSpec::clone(&self.0);
        narrowing.apply(&mut spec)?;
        Ok(Self(Arc::new(spec)))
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

    /// The path with a leading `~` replaced by the commands' `$HOME`, which is not the owner's in a fresh attempt.
    pub fn expand_home(&self, path: &Path) -> PathBuf {
        match (&self.0.private.home, path.strip_prefix("~")) {
            (Some(home), Ok(rest)) => home.iter().chain(rest).collect(),
            _ => self.0.host.expand_home(path).unwrap_or_else(|| path.to_owned()),
        }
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

    pub(crate) fn spec(&self) -> &GrantSpec {
        &self.0
    }
}
