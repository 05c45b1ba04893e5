//! What any client has to be told about this machine and this workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use leash::{Host, printable};

use crate::options::Place;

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
    pub(super) hidden: Vec<Hidden>,
    pub(super) notes: Vec<String>,
}

/// A pattern in the manner of `.gitignore`, under one of the places that clients can name.
#[derive(PartialEq)]
pub(super) enum Hidden {
    Workspace(String),
    Home(String),
    Root(String),
}

impl Facts {
    pub(super) fn gather(place: &Place) -> Result<Self> {
        let (host, workspace) = place.require_workspace()?;
        // As the server will load them: with the workspace named.
        let mut sources = place.sources();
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

        let mut hidden: Vec<_> = DOTENV.iter().map(|&glob| Hidden::Workspace(glob.into())).collect();
        for (folder, glob) in settings.grant()?.hidden()? {
            let glob = glob.or(folder.is_dir().then(|| "**".into()));
            for glob in glob.as_deref().map_or(vec![String::new()], without_braces) {
                let pattern = Hidden::new(&host, &workspace, &folder, &glob);
                if !hidden.contains(&pattern) {
                    hidden.push(pattern);
                }
            }
        }
        let binary = std::env::current_exe().context("cannot tell where leash-cli itself is")?;
        Ok(Self { binary, workspace, host, written, passed, hidden, notes: settings.notes })
    }
}

impl Hidden {
    fn new(host: &Host, workspace: &Path, path: &Path, glob: &str) -> Self {
        let under = |place: &Path| {
            let literal = escaped(path.strip_prefix(place).ok()?);
            Some([literal.as_str(), glob].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"))
        };
        (under(workspace).map(Self::Workspace))
            .or_else(|| host.home().and_then(under).map(Self::Home))
            .unwrap_or_else(|| Self::Root(under(Path::new("/")).unwrap_or_default()))
    }
}

/// A pattern that matches this name. What a line cannot hold becomes a wildcard.
pub(super) fn escaped(path: &Path) -> String {
    let escape = |letter: char| match letter {
        '*' | '?' | '[' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() || letter == char::REPLACEMENT_CHARACTER => "*".into(),
        _ => letter.into(),
    };
    path.to_string_lossy().chars().map(escape).collect()
}

/// `.gitignore` has no `{a,b}`, so each choice becomes a pattern of its own.
fn without_braces(glob: &str) -> Vec<String> {
    const MOST: usize = 256;
    let Some((head, tail)) = glob.split_once('}') else { return vec![glob.to_owned()] };
    let Some((head, choices)) = head.rsplit_once('{') else { return vec![glob.to_owned()] };
    let rest = without_braces(tail);
    match choices.split(',').count() * rest.len() <= MOST && !head.contains('{') {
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
