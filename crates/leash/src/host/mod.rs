//! The owner's side: their environment, and the folders that it names.

pub(crate) mod agents;
pub(crate) mod row;
pub(crate) mod settings;
pub(crate) mod toolchains;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::fs;

/// The environment that grants are derived from. Cheap to clone.
#[derive(Clone)]
pub struct Host {
    vars: Arc<[(OsString, OsString)]>,
    home: Option<PathBuf>,
    pub(crate) fresh: Option<Arc<FreshPaths>>,
}

/// Where a [`Fresh`](crate::Fresh) attempt keeps its things.
#[derive(Debug)]
pub(crate) struct FreshPaths {
    pub(crate) root: PathBuf,
    /// The folder with the lock that it shares with the repository's other sandboxes, if there can be any.
    pub(crate) shared: Option<PathBuf>,
}

impl Host {
    /// This process's environment.
    pub fn current() -> Self {
        Self::from_vars(std::env::vars_os())
    }

    /// An environment made of just these variables.
    pub fn from_vars(vars: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        let vars = vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut host = Self { vars, home: None, fresh: None };
        host.home = host.absolute("HOME").map(fs::resolve).filter(|home| home.parent().is_some() && home.is_dir());
        host
    }

    /// The value of one variable.
    pub fn var(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.vars.iter().rev().find(|(key, _)| key == name.as_ref()).map(|(_, value)| value.as_os_str())
    }

    /// Every variable.
    pub fn vars(&self) -> &[(OsString, OsString)] {
        &self.vars
    }

    /// The home folder, with its links resolved. `/` counts as none, and so does a folder that does not exist.
    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// The path with a leading `~` replaced by the home folder. Any other path, `~user` too, comes back as it is.
    /// `None` if the path needs a home folder and there is none.
    pub fn expand_home(&self, path: &Path) -> Option<PathBuf> {
        match path.strip_prefix("~") {
            Ok(rest) => Some(self.home()?.iter().chain(rest).collect()),
            Err(_) => Some(path.to_owned()),
        }
    }

    /// Where leash keeps its state: `$XDG_STATE_HOME/leash`. It may not exist yet.
    pub fn state_dir(&self) -> Option<PathBuf> {
        Some(self.locate("$XDG_STATE_HOME")?.join("leash"))
    }

    /// Where history, saved output and changes are kept: with the state, or with a [`Fresh`](crate::Fresh) attempt.
    pub fn records_dir(&self) -> Option<PathBuf> {
        self.fresh.as_ref().map(|fresh| fresh.root.join("state")).or_else(|| self.state_dir())
    }

    /// Whether this is the host of a [`Fresh`](crate::Fresh) attempt.
    pub fn is_fresh(&self) -> bool {
        self.fresh.is_some()
    }

    /// Where the old content of changed files is kept.
    pub(crate) fn changes_dir(&self) -> Option<PathBuf> {
        Some(self.records_dir()?.join("changes"))
    }

    /// Where each running leash and each `watch` has its socket.
    #[doc(hidden)]
    pub fn control_dir(&self) -> Option<PathBuf> {
        Some(self.state_dir()?.join("control"))
    }

    /// Where the user's own configuration is: `$XDG_CONFIG_HOME/leash`. It may not exist.
    pub fn config_dir(&self) -> Option<PathBuf> {
        Some(self.locate("$XDG_CONFIG_HOME")?.join("leash"))
    }

    /// The workspace of a command started in `folder`: the nearest folder upward with `leash.toml` or `.git`, else
    /// `folder` itself. The home folder and what holds it, `/`, `/tmp` and `/var/tmp` are never chosen.
    pub fn find_workspace(&self, folder: &Path) -> Option<PathBuf> {
        let folder = fs::resolve(folder);
        let marked = |dir: &&Path| ["leash.toml", ".git"].iter().any(|name| dir.join(name).symlink_metadata().is_ok());
        let found = folder.ancestors().take_while(|dir| !self.is_too_wide(dir)).find(marked).unwrap_or(&folder);
        (!self.is_too_wide(found)).then(|| found.to_owned())
    }

    /// Whether a folder is one that nothing but the owner's own word may open.
    pub fn is_too_wide(&self, folder: &Path) -> bool {
        ["/", "/tmp", "/var/tmp"].iter().any(|wide| folder == Path::new(wide))
            || self.home().is_some_and(|home| home.starts_with(folder))
    }

    pub(crate) fn absolute(&self, name: &str) -> Option<&Path> {
        self.var(name).map(Path::new).filter(|path| path.is_absolute())
    }

    /// A path that is absolute, or under `~` or a `$VARIABLE`. One that leash knows, such as `$XDG_DATA_HOME`, has its
    /// usual default. `None` if it starts from a folder that there is none of.
    pub fn locate(&self, spelling: &str) -> Option<PathBuf> {
        let (first, rest) = spelling.split_once('/').unwrap_or((spelling, ""));
        let Some(name) = first.strip_prefix('$') else { return self.expand_home(Path::new(spelling)) };
        let base = match self.absolute(name) {
            Some(path) => path.to_owned(),
            None => self.locate(toolchains::column(|row| row.folders).find(|(variable, _)| *variable == name)?.1)?,
        };
        Some(if rest.is_empty() { base } else { base.join(rest) })
    }

    /// The absolute folders on `PATH`, in order.
    pub(crate) fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.var("PATH").unwrap_or(OsStr::new(DEFAULT_PATH))).filter(|dir| dir.is_absolute())
    }
}

/// The environment holds secrets, so it is never printed.
impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("home", &self.home).finish_non_exhaustive()
    }
}

/// The search path of an environment that has none.
pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";
