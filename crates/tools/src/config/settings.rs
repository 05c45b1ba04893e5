//! Adds up the layers: the user's config, the workspace's, the one that was named, the kept flags and the flags.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use leash::net::is_proxy_variable;
use leash::{Host, printable};

use super::state::expanded;
use super::{Config, KeptFlags, WorkspaceFile, dotenv, parse, state};
use crate::ConfigError;

/// Where the configuration comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sources {
    /// The owner's environment, which locates the user's config and leash's state.
    pub host: Host,
    /// The workspace. Without one, it is found from the current folder.
    pub workspace: Option<PathBuf>,
    /// One more config file, which is trusted because the owner names it.
    pub config_file: Option<PathBuf>,
    /// The last layer.
    pub flags: Config,
}

impl Sources {
    /// The usual files under this environment, with no flags.
    pub fn new(host: Host) -> Self {
        Self { host, workspace: None, config_file: None, flags: Config::default() }
    }

    /// The workspace, with its links resolved. There is none in the home folder, `/` or `/tmp` unless it is named.
    pub fn find_workspace(&self) -> Result<Option<PathBuf>, ConfigError> {
        let folder = self.workspace.as_deref().unwrap_or(Path::new("."));
        let unusable = |cause| ConfigError::Workspace { path: folder.to_owned(), cause };
        if self.workspace.is_none() {
            return Ok(self.host.find_workspace(&std::env::current_dir().map_err(unusable)?));
        }
        match expanded(&self.host, folder).canonicalize().map_err(unusable)? {
            real if real.is_dir() => Ok(Some(real)),
            _ => Err(unusable(io::ErrorKind::NotADirectory.into())),
        }
    }

    /// Reads every layer as it stands now.
    pub fn load(&self) -> Result<Settings, ConfigError> {
        self.load_for(self.find_workspace()?)
    }

    pub(crate) fn load_for(&self, workspace: Option<PathBuf>) -> Result<Settings, ConfigError> {
        let mut settings = Settings::new(self.host.clone(), workspace);
        let named = self.config_file.as_deref().map(|path| expanded(&self.host, path));
        let named_real = named.as_ref().and_then(|path| path.canonicalize().ok()).filter(|real| real.is_file());

        settings.add_user_file()?;
        if self.workspace.is_none() {
            settings.add_enclosing_restrictions()?;
        }
        settings.add_workspace_file(named_real.as_deref())?;
        if let Some(path) = named {
            let bytes = parse::read(&path).map_err(|cause| ConfigError::Unreadable { path: path.clone(), cause })?;
            settings.config.add(parse::parse(&path, &bytes)?);
        }
        settings.add_kept_flags(KeptFlags::global(&self.host), "--global ");
        if let Some(workspace) = &settings.workspace {
            settings.add_kept_flags(KeptFlags::of(&self.host, workspace), "");
        }
        settings.config.add(self.flags.clone());
        // It is trusted whatever it says, so no command may rewrite it for the next.
        settings.config.fs.protect.extend(named_real);
        settings.gather_variables();
        settings.notes = crate::text::bounded_list(&settings.notes);
        Ok(settings)
    }
}

/// The configuration in force.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The owner's environment.
    pub host: Host,
    /// The workspace, if there is one.
    pub workspace: Option<PathBuf>,
    /// Every layer, added up.
    pub config: Config,
    /// What each result should disclose, such as a `leash.toml` that is not trusted.
    pub notes: Vec<String>,
    /// The values that `[env] from_file` names.
    pub(crate) from_files: Vec<(String, String)>,
}

impl Settings {
    /// The defaults alone, with no file read.
    pub fn new(host: Host, workspace: Option<PathBuf>) -> Self {
        Self { host, workspace, config: Config::default(), notes: Vec::new(), from_files: Vec::new() }
    }

    fn add_user_file(&mut self) -> Result<(), ConfigError> {
        let Some(path) = self.host.config_dir().map(|folder| folder.join("config.toml")) else { return Ok(()) };
        if let Some(bytes) = state::if_present(&path, parse::read(&path))? {
            self.config.add(parse::parse(&path, &bytes)?);
        }
        Ok(())
    }

    /// A command can make a `.git` in a subfolder, and the next one started there then has that as its workspace.
    /// What the files above take away must not be lost by that.
    fn add_enclosing_restrictions(&mut self) -> Result<(), ConfigError> {
        let Some(workspace) = &self.workspace else { return Ok(()) };
        let mut up = PathBuf::new();
        for folder in workspace.ancestors().skip(1).take_while(|folder| !self.host.is_too_wide(folder)) {
            up.push("..");
            let path = folder.join(WorkspaceFile::NAME);
            let Some(bytes) = state::if_present(&path, parse::read_untrusted(&path))? else { continue };
            let mut layer = parse::parse(&path, &bytes)?;
            for guards in [&mut layer.fs.hide, &mut layer.fs.protect] {
                // No command could have made a workspace inside what is guarded, so that one is the owner's.
                guards.retain(|guard| {
                    !workspace.starts_with(folder.join(guard.to_string_lossy().trim_end_matches("/**")))
                });
                guards.iter_mut().filter(|guard| is_anchored(guard)).for_each(|guard| *guard = up.join(&*guard));
            }
            self.config.narrow(layer);
        }
        Ok(())
    }

    fn add_workspace_file(&mut self, named: Option<&Path>) -> Result<(), ConfigError> {
        let Some(workspace) = &self.workspace else {
            self.notes.push(NO_WORKSPACE.into());
            return Ok(());
        };
        if named.is_some() && workspace.join(WorkspaceFile::NAME).canonicalize().ok().as_deref() == named {
            return Ok(());
        }
        let Some(file) = WorkspaceFile::read(&self.host, workspace)? else { return Ok(()) };
        if file.is_trusted() {
            self.config.add(file.config().clone());
        } else if self.config.narrow(file.config().clone()) {
            self.notes.push(format!(
                "{} is not trusted, so only its restrictions apply. Its owner can review and accept it with \
                 `leash-cli trust`.",
                printable(file.path())
            ));
        }
        Ok(())
    }

    fn add_kept_flags(&mut self, kept: KeptFlags, option: &str) {
        // They only widen, so going without them is safe.
        let kept = kept.list().unwrap_or_else(|error| {
            self.notes.push(format!("The flags kept with `leash-cli allow` do not apply: {error}."));
            Vec::new()
        });
        for allowance in kept {
            // A path that has gone since must not stop every later command.
            if allowance.is_gone(self.workspace.as_deref()) {
                self.notes.push(format!(
                    "A kept flag names a path that no longer exists. \
                     Drop it with `leash-cli allow {option}--remove {allowance}`."
                ));
            } else {
                self.config.allow(allowance);
            }
        }
    }

    fn gather_variables(&mut self) {
        let env = &self.config.env;
        let is_missing =
            |name: &&String| self.host.var(name).is_none() && !env.set.contains_key(*name) && !is_proxy_variable(name);
        for name in env.pass.iter().filter(is_missing) {
            let name = printable(name);
            self.notes
                .push(format!("{name} is to be passed on, but it is not set in the environment that started leash."));
        }
        self.notes.extend(self.notes_on_withheld_variables());
        for (file, names) in &env.from_file {
            let shown = printable(file);
            match read_secret_file(&self.locate(Path::new(file)), self.workspace.as_deref()) {
                Ok(text) => {
                    let values = dotenv::parse(&text);
                    for name in names {
                        match values.get(name.as_str()) {
                            Some(value) => self.from_files.push((name.clone(), value.clone())),
                            None => {
                                self.notes.push(format!("{} is not in {shown}, so it is not set.", printable(name)))
                            }
                        }
                    }
                }
                Err(error) => self.notes.push(format!("No variable was taken from {shown}: {error}.")),
            }
        }
    }

    /// Those of the notes that say that a variable is not passed on, which holds for confined commands alone.
    pub(crate) fn notes_on_withheld_variables(&self) -> Vec<String> {
        let note = |name: &String| match printable(name) {
            shown if self.config.holds_credential(name.as_ref()) => {
                Some(format!("{shown} holds a credential, so it is not passed on."))
            }
            shown => is_proxy_variable(name).then(|| {
                format!("{shown} is not passed on to the sandbox, where commands must use leash's own proxy.")
            }),
        };
        self.config.env.pass.iter().filter_map(note).collect()
    }

    /// A path of the config as an absolute one: it may be under `~`, or relative to the workspace.
    pub fn locate(&self, typed: &Path) -> PathBuf {
        let path = expanded(&self.host, typed);
        match &self.workspace {
            Some(workspace) => workspace.join(path),
            None => std::path::absolute(&path).unwrap_or(path),
        }
    }

    /// Whether both give the same grant.
    pub(crate) fn grants_as(&self, other: &Self) -> bool {
        (&self.workspace, &self.config, &self.from_files) == (&other.workspace, &other.config, &other.from_files)
    }
}

/// Leaves out the values taken from files, which are secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { workspace, config, notes, .. } = self;
        let mut fields = f.debug_struct("Settings");
        fields.field("workspace", workspace).field("config", config).field("notes", notes).finish_non_exhaustive()
    }
}

const NO_WORKSPACE: &str = "There is no workspace, because leash was started in the home folder, / or /tmp, so only \
    $TMPDIR is writable. Start it in a project, or name one with --workspace.";

/// Whether a guard starts at its file's folder. One such as `*.pem` matches at any depth instead.
fn is_anchored(guard: &Path) -> bool {
    let floats = guard.components().count() == 1 && guard.to_string_lossy().contains(['*', '?', '[', '{']);
    guard.is_relative() && !guard.starts_with("~") && !floats
}

/// The text of a file with secrets in it. A link in the workspace could be a command's, and lead to any other.
pub(crate) fn read_secret_file(path: &Path, workspace: Option<&Path>) -> io::Result<String> {
    let in_workspace = |part: &&Path| workspace.is_some_and(|workspace| part.starts_with(workspace));
    if path.ancestors().take_while(in_workspace).any(Path::is_symlink) {
        return Err(io::Error::other("leash follows no link in the workspace, so name the file that it leads to"));
    }
    parse::decode(&parse::read_untrusted(&path.canonicalize()?)?).map_err(|_| io::Error::other("it is not UTF-8 text"))
}
