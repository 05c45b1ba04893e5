//! The variables that a confined command starts with.

mod caches;
mod node;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

pub(crate) use self::caches::record_for_pnpm;
use crate::error::{During, Error};
use crate::git::{self, Repository};
use crate::guard::Snapshot;
use crate::host::settings::holds_login;
use crate::host::toolchains::column;
use crate::host::{DEFAULT_PATH, Host};
use crate::secret_name::is_secret_name;

#[derive(Default)]
pub(crate) struct Environment(pub(crate) BTreeMap<OsString, OsString>);

/// Leaves out the values, which may be secrets.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Environment {
    pub(crate) fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Adds words to a variable that holds a list of options.
    pub(crate) fn append(&mut self, name: &str, words: String) {
        let value = self.0.entry(name.into()).or_default();
        value.extend([OsStr::new(if value.is_empty() { "" } else { " " }), words.as_ref()]);
    }

    pub(crate) fn extend<N: Into<OsString>, V: Into<OsString>>(&mut self, pairs: impl IntoIterator<Item = (N, V)>) {
        pairs.into_iter().for_each(|(name, value)| self.set(name, value));
    }
}

/// Whether commands get this variable of the host's without being granted it.
pub fn is_inherited(name: &OsStr, value: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    let listed = column(|row| row.pass)
        .chain(column(|row| row.certificates))
        .any(|entry| entry.strip_suffix('*').map_or(*entry == name, |prefix| name.starts_with(prefix)));
    listed && !is_secret_name(name) && !holds_login(&value.to_string_lossy())
}

/// The environment before the proxy's variables and the owner's own. `scratch` is `$TMPDIR` as the command sees it.
pub(crate) fn environment(snapshot: &Snapshot, scratch: &Path, attended: bool) -> Result<Environment, Error> {
    let spec = &snapshot.spec;
    let mut environment = Environment::default();
    environment.extend([("PATH", OsStr::new(DEFAULT_PATH)), ("HOME", scratch.as_os_str())]);
    environment.extend(spec.host.vars().iter().filter(|(name, value)| is_inherited(name, value)).cloned());
    environment.extend(column(|row| row.set).copied());
    environment.extend([("TMPDIR", scratch), ("XDG_CACHE_HOME", &spec.private.cache)]);
    spec.private.home.iter().for_each(|home| move_home(&spec.host, home, &mut environment));
    environment.extend(column(|row| row.temporary).map(|name| (name, scratch)));
    if !attended {
        environment.extend(column(|row| row.unattended).copied());
    }
    environment.extend(spec.ssh_agent().map(|socket| ("SSH_AUTH_SOCK", socket)));
    caches::prepare(snapshot, &mut environment);
    node::use_proxy(spec, &mut environment);
    let settings = git_settings(snapshot).during("read git's configuration")?;
    environment.set("GIT_CONFIG_COUNT", settings.len().to_string());
    for (at, (key, value)) in settings.into_iter().enumerate() {
        environment.extend([(format!("GIT_CONFIG_KEY_{at}"), key.into()), (format!("GIT_CONFIG_VALUE_{at}"), value)]);
    }
    Ok(environment)
}

/// Settings go with the new home. Toolchains that would look for themselves in it are told where they are.
fn move_home(host: &Host, home: &Path, environment: &mut Environment) {
    const SETTINGS: [&str; 4] = ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "GIT_CONFIG_GLOBAL"];
    for (place, _) in column(|row| row.read) {
        let Some(name) = place.strip_prefix('$').and_then(|rest| rest.split('/').next()) else { continue };
        if environment.get(name).is_none()
            && is_inherited(name.as_ref(), "".as_ref())
            && host.locate(place).is_some_and(|path| path.exists())
        {
            environment.extend(host.locate(&format!("${name}")).map(|folder| (name, folder)));
        }
    }
    environment.0.retain(|name, _| !SETTINGS.iter().any(|setting| name == setting));
    environment.set("HOME", home);
}

fn git_settings(snapshot: &Snapshot) -> io::Result<Vec<(&'static str, OsString)>> {
    // Housekeeping that went to the background would be ended with the command, and leave its locks behind.
    let mut settings = vec![("gc.autoDetach", "false".into()), ("maintenance.autoDetach", "false".into())];
    // A command may push to a remote that a command has added.
    settings.push(("url..insteadOf", git::HELD_BACK.into()));
    let local = snapshot.repository.as_ref().map(Repository::config).transpose()?.unwrap_or_default();
    let setting = |key| local.get(key).or(snapshot.spec.git.config.get(key));

    let has_agent = snapshot.spec.ssh_agent().is_some()
        || snapshot.spec.net.unix_paths().any(|path| path.to_string_lossy().contains("agent"));
    let signing = ["commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"];
    settings.extend(
        signing.into_iter().filter(|key| !has_agent && setting(key).is_some()).map(|key| (key, "false".into())),
    );
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_name_passes_unless_it_carries_a_secret() {
        let passes = |name: &str, value: &str| is_inherited(name.as_ref(), value.as_ref());
        assert!(passes("LC_ALL", "C") && passes("PIP_INDEX_URL", "https://example.com/a@b"));
        assert!(!passes("PIP_INDEX_URL", "https://user:pw@example.com/simple"));
        assert!(!passes("PYTHON_API_TOKEN", "x") && !passes("AWS_PROFILE", "x") && !passes("https_proxy", "x"));
    }
}
