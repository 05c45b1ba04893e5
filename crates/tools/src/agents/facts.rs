//! What any client has to be told about this machine and this workspace.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use leash::{Host, printable};
use serde_json::Value;

use super::edit::read_settings;
use crate::Sources;
use crate::config::ExecConfig;
use crate::text::is_unprintable;

/// These say where things are. A client started from a desktop has other values or none, so theirs are written down.
#[rustfmt::skip]
const LOCATIONS: &[&str] = &[
    "HOME", "PATH", "LANG", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME",
    "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "NVM_DIR", "VOLTA_HOME", "GOPATH", "GOROOT", "JAVA_HOME",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
];

/// A proxy's address may hold a password, so the client passes these on by name.
const PROXIES: &[&str] =
    &["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "all_proxy", "no_proxy"];

/// The usual dotenv files are closed even before they exist.
const DOTENV: &[&str] = &["**/.env", "**/.env.local", "**/.env.*.local"];

pub(super) struct Facts {
    pub(super) binary: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) host: Host,
    /// Variables whose values are written into the file.
    pub(super) written: Vec<(&'static str, String)>,
    /// Variables of which only the names are.
    pub(super) passed: Vec<String>,
    pub(super) hidden: Vec<Place>,
    /// Those in the workspace or the home folder.
    pub(super) protected: Vec<Place>,
    pub(super) exec: ExecConfig,
    pub(super) notes: Vec<String>,
}

/// A pattern in the manner of `.gitignore`, under one of the places that clients can name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Workspace(String),
    Home(String),
    Root(String),
}

impl Facts {
    pub(super) fn gather(host: Host, workspace: PathBuf) -> Result<Self> {
        // As the server will load them: with the workspace named.
        let mut sources = Sources::new(host.clone());
        sources.workspace = Some(workspace.clone());
        let settings = sources.load()?;

        let written = LOCATIONS.iter().filter_map(|&name| Some(text(host.var(name)?).map(|value| (name, value))));
        let written = written.collect::<Result<Vec<_>>>()?;
        let proxies = PROXIES.iter().filter(|name| host.var(name).is_some()).map(|&name| name.to_owned());
        let credentials = settings.config.credentials.values().filter_map(|credential| credential.env.clone());
        let mut passed: Vec<_> = settings.config.env.pass.iter().cloned().chain(credentials).chain(proxies).collect();
        passed.retain(|name| written.iter().all(|(other, _)| name != other));
        passed.sort();
        passed.dedup();

        let places = |first: &[&str], guarded: Vec<(PathBuf, Option<String>)>| {
            let mut places: Vec<_> = first.iter().map(|&glob| Place::Workspace(glob.into())).collect();
            for (folder, glob) in guarded {
                for glob in glob.as_deref().map_or(vec![String::new()], without_braces) {
                    places.push(Place::new(&host, &workspace, &folder, &on_one_line(&glob)));
                }
            }
            let mut seen = HashSet::new();
            places.retain(|pattern| seen.insert(pattern.clone()));
            places
        };
        let grant = settings.grant()?;
        let with_content = |(path, glob): (PathBuf, Option<String>)| {
            let glob = glob.or(path.is_dir().then(|| "**".into()));
            (path, glob)
        };
        let hidden = places(DOTENV, grant.hidden()?.into_iter().map(with_content).collect());
        let mut protected = places(&[], grant.protected()?);
        protected.retain(|place| !matches!(place, Place::Root(_)));
        let binary = std::env::current_exe().context("cannot tell where leash-cli itself is")?;
        let (exec, notes) = (settings.config.exec, settings.notes);
        Ok(Self { binary, workspace, host, written, passed, hidden, protected, exec, notes })
    }

    /// A path under `~` or a variable, or in the workspace.
    pub(super) fn locate(&self, name: &str) -> Option<PathBuf> {
        Some(self.workspace.join(self.host.locate(name)?))
    }

    /// The lines of an ignore file that cover what is hidden. Such a file reaches only into its own folder.
    pub(super) fn ignore_lines(&self) -> Vec<String> {
        let line = |glob: &str| if glob.starts_with("**/") { glob.to_owned() } else { format!("/{glob}") };
        in_workspace(&self.hidden).map(line).collect()
    }

    pub(super) fn settings(&self, name: &str) -> Value {
        self.locate(name).map(|path| read_settings(&path)).unwrap_or_default()
    }
}

impl Place {
    fn new(host: &Host, workspace: &Path, path: &Path, glob: &str) -> Self {
        let under = |place: &Path| {
            let literal = escaped(path.strip_prefix(place).ok()?);
            let whole =
                [literal.as_str(), glob].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
            // Readers of such files trim each line.
            Some(
                whole
                    .strip_suffix(char::is_whitespace)
                    .map(|start| format!("{}*", start.trim_end_matches('\\')))
                    .unwrap_or(whole),
            )
        };
        (under(workspace).map(Self::Workspace))
            .or_else(|| host.home().and_then(under).map(Self::Home))
            .unwrap_or_else(|| Self::Root(under(Path::new("/")).unwrap_or_default()))
    }
}

pub(super) fn in_workspace(places: &[Place]) -> impl Iterator<Item = &str> {
    places.iter().filter_map(|place| match place {
        Place::Workspace(glob) if !glob.is_empty() => Some(glob.as_str()),
        _ => None,
    })
}

/// A pattern that matches this name. What a line cannot hold becomes a wildcard.
pub(super) fn escaped(path: &Path) -> String {
    let escape = |letter: char| match letter {
        '*' | '?' | '[' | '\\' => format!("\\{letter}"),
        _ if is_unwritable(letter) => "*".into(),
        _ => letter.into(),
    };
    path.to_string_lossy().chars().map(escape).collect()
}

fn is_unwritable(letter: char) -> bool {
    is_unprintable(letter) || letter == char::REPLACEMENT_CHARACTER
}

/// A glob that matches at least as much, and that can neither end its line nor drive a terminal.
fn on_one_line(glob: &str) -> String {
    let component = |name: &str| match name.find(['[', '\\']).filter(|_| name.contains(is_unwritable)) {
        // In a class or after a backslash, a star would be no wildcard.
        Some(at) => name[..at].replace(is_unwritable, "*") + "*",
        None => name.replace(is_unwritable, "*"),
    };
    glob.split('/').map(component).collect::<Vec<_>>().join("/")
}

/// `.gitignore` has no `{a,b}`, so each choice becomes a pattern of its own.
fn without_braces(glob: &str) -> Vec<String> {
    const MOST: usize = 256;
    let Some((head, tail)) = glob.split_once('}') else { return vec![glob.to_owned()] };
    let Some((head, choices)) = head.rsplit_once('{') else { return vec![glob.to_owned()] };
    let is_simple = !head.contains('{') && tail.matches('}').count() < MOST;
    let rest = if is_simple { without_braces(tail) } else { Vec::new() };
    match is_simple && choices.split(',').count() * rest.len() <= MOST {
        true => {
            choices.split(',').flat_map(|choice| rest.iter().map(move |rest| format!("{head}{choice}{rest}"))).collect()
        }
        // Too many, or nested: closing more than was asked is the safe side.
        false => vec![format!("{}*", head.split('{').next().unwrap_or(head))],
    }
}

pub(super) fn text(value: impl AsRef<OsStr>) -> Result<String> {
    let value = value.as_ref();
    let failure =
        || format!("a client's configuration cannot hold {}, which is not UTF-8; rename it", printable(value));
    value.to_str().map(String::from).with_context(failure)
}
