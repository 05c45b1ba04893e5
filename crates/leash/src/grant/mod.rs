//! The owner's settings, the defaults and the toolchains, turned into plain rules.

mod arguments;
mod builder;
pub(crate) mod defaults;
mod exec;
mod fresh;
mod guards;
mod narrowing;
pub(crate) mod pattern;
mod private;
pub(crate) mod tmp;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::core::rules::{Effect, Origin, Role, Rule};
use crate::error::Error;
use crate::fs;
use crate::git::{Repository, UserConfig};
use crate::grant::pattern::{Pattern, has_wildcard};
use crate::host::Host;
use crate::net::NetRules;
#[cfg(fuzzing)]
pub(crate) use arguments::Wanted;
pub(crate) use builder::validate_variable;
pub use builder::{GrantBuilder, Retention};
pub(crate) use defaults::quiet::Quiet;
pub(crate) use exec::{ExecRules, RuleMatch};
pub use fresh::Fresh;
pub use narrowing::{Limits, Narrowing};
pub(crate) use private::Private;
pub use private::{PrivateFolders, private_folders};

/// The step that fails when a file that the rules depend on could not be looked at.
pub(crate) const LOOK: &str = "look for the files to hide and protect";

/// Everything in a grant that does not depend on what the workspace holds at the moment.
#[derive(Clone, Debug)]
pub(crate) struct GrantSpec {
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
    pub(crate) hides_secrets: bool,
    /// The real names of the toolchains' readable settings.
    pub(crate) may_hold_tokens: Vec<PathBuf>,
    /// The repository outside the workspace that it was found to belong to, when the grant was made.
    pub(crate) repository: Option<Repository>,
    /// The read and write rules.
    pub(crate) allow: Vec<Rule>,
    /// The owner's hide and protect rules.
    pub(crate) guards: Vec<(Effect, Pattern)>,
    /// The owner's variables, which are set last.
    pub(crate) variables: Vec<(OsString, OsString)>,
}

impl GrantSpec {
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
        if !has_wildcard(glob.as_os_str()) || spelled.symlink_metadata().is_ok() {
            Pattern::new(&spelled, Path::new(""))
        } else if typed.components().count() == 1 {
            Pattern::new(&folder, &Path::new("**").join(glob))
        } else {
            Pattern::new(&folder, glob)
        }
        .map_err(|reason| Error::Pattern { pattern: glob.to_string_lossy().into_owned(), reason })
    }

    pub(crate) fn is_writable(&self, real: &Path) -> bool {
        self.allow
            .iter()
            .any(|rule| rule.effect == Effect::Write && rule.role != Role::Stream && real.starts_with(&rule.path))
            || tmp::is_made(&self.private.provided, real)
    }

    /// Whether following this path takes a link that a confined command could have written. Granting its target would
    /// let that command choose what the next one may touch.
    pub(crate) fn has_planted_link(&self, path: &Path, depth: u8) -> bool {
        path.ancestors().any(|spelled| {
            let (Some(folder), Ok(target)) = (spelled.parent(), std::fs::read_link(spelled)) else { return false };
            let folder = fs::resolve(folder);
            self.is_writable(&folder) || depth > 8 || self.has_planted_link(&folder.join(target), depth + 1)
        })
    }

    /// The socket of the host's SSH agent, if the owner has allowed it.
    pub(crate) fn ssh_agent(&self) -> Option<&Path> {
        let socket = self.host.absolute("SSH_AUTH_SOCK")?;
        self.net.unix_paths().find(|allowed| fs::resolve(allowed) == fs::resolve(socket))
    }

    /// The real name of a default path, if it exists and no confined command chose where it leads.
    pub(crate) fn trusted(&self, path: &Path) -> Option<PathBuf> {
        fs::existing(path).ok().filter(|real| real == path || !self.has_planted_link(path, 0))
    }

    /// Whether the owner has granted this very path for writing. A link to such a path does not count.
    pub(crate) fn grants_exactly(&self, path: &Path) -> bool {
        let clean = fs::lexical(path);
        let is_it = |rule: &Rule| rule.origin == Origin::Explicit && rule.effect == Effect::Write && rule.path == clean;
        self.allow.iter().any(is_it) && fs::links_on(path).is_empty()
    }
}
