//! The variables that a confined command starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Need, Snapshot};
use crate::git::{self, Config};
use crate::host::DEFAULT_PATH;
use crate::text::printable;
use crate::{Error, caches, paths};

/// The host's variables that pass. A name that ends in `*` is a prefix.
#[rustfmt::skip]
const PASSED: &[&str] = &[
    // Who and where.
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_DATA_DIRS", "CI",
    // Locale.
    "LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE", "TZ", "TZDIR",
    // Terminal.
    "TERM", "TERMINFO", "TERMINFO_DIRS", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE",
    "EDITOR", "VISUAL", "PAGER", "LESS", "LS_COLORS",
    // Certificate authorities.
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS",
    // C and its build tools.
    "CC", "CXX", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "SOURCE_DATE_EPOCH", "NIX_CC*", "NIX_CFLAGS_*",
    "NIX_LDFLAGS*", "NIX_BINTOOLS*", "NIX_LD*", "OPENBLAS_*",
    // Rust.
    "CARGO_HOME", "CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "CARGO_BUILD_*", "CARGO_PROFILE_*", "CARGO_TERM_*", "CARGO_NET_OFFLINE",
    "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LOG",
    // Python.
    "PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "CONDA_EXE", "PYTHON*", "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_DEFAULT_TIMEOUT", "UV_PYTHON", "UV_PYTHON_INSTALL_DIR",
    "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_OFFLINE",
    // Node.
    "NVM_DIR", "NVM_BIN", "VOLTA_HOME", "PNPM_HOME", "NODE_ENV", "NODE_PATH", "NODE_OPTIONS", "npm_config_registry",
    "NPM_CONFIG_REGISTRY", "COREPACK_ENABLE_*", "COREPACK_NPM_REGISTRY", "PLAYWRIGHT_BROWSERS_PATH",
    // Other toolchains.
    "GOROOT", "GOPATH", "GOFLAGS", "GOPROXY", "GOPRIVATE", "GOTOOLCHAIN", "CGO_*", "JAVA_HOME", "MAVEN_HOME", "SDKMAN_DIR",
    "RBENV_ROOT", "RBENV_VERSION", "GEM_HOME", "GEM_PATH", "PERL5LIB", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR",
    // Git's idea of who commits.
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM",
];

/// A passed name with one of these words in it is left out all the same.
const SECRET_WORDS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "_KEY"];

/// Settings that keep programs from trying what would be refused.
const SET: &[(&str, &str)] = &[
    // Each asks its registry for a newer version of itself.
    ("npm_config_update_notifier", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    // It would fetch symbols from the distribution's server.
    ("DEBUGINFOD_URLS", ""),
];

/// With no terminal there is nobody to page for, or to answer.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_EDITOR", "true"),
    ("PIP_NO_INPUT", "1"),
];

/// History that would otherwise be written to the home folder.
const HISTORY: &[&str] =
    &["HISTFILE", "LESSHISTFILE", "NODE_REPL_HISTORY", "PYTHON_HISTORY", "SQLITE_HISTORY", "PSQL_HISTORY"];

#[derive(Debug, Default)]
pub(crate) struct Environment(pub(crate) BTreeMap<OsString, OsString>);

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

pub(crate) fn validate(name: &OsStr, value: &OsStr) -> Result<(), Error> {
    if name.is_empty() || name.as_bytes().iter().any(|byte| b"=\0".contains(byte)) {
        return Err(Error::Argument(format!(
            "{:?} cannot be a variable's name: it is empty, or holds `=` or NUL",
            printable(name)
        )));
    }
    if value.as_bytes().contains(&0) {
        return Err(Error::Argument(format!(
            "the value of {} holds a NUL byte, which no program can be given",
            printable(name)
        )));
    }
    Ok(())
}

fn passes(name: &OsStr, value: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    let listed =
        PASSED.iter().any(|entry| entry.strip_suffix('*').map_or(*entry == name, |prefix| name.starts_with(prefix)));
    listed && !SECRET_WORDS.iter().any(|word| name.contains(word)) && !holds_login(&value.to_string_lossy())
}

/// Whether some URL in the text has a user or a password in it.
pub(crate) fn holds_login(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| rest.split(['/', ' ']).next().is_some_and(|authority| authority.contains('@')))
}

impl Snapshot {
    /// The environment before the proxy's variables and the operator's own. `scratch` is `$TMPDIR` as the command sees it.
    pub(crate) fn environment(&self, scratch: &Path, attended: bool) -> Environment {
        let terms = &self.terms;
        let mut environment = Environment::default();
        environment.extend([("PATH", OsStr::new(DEFAULT_PATH)), ("HOME", scratch.as_os_str())]);
        environment.extend(terms.host.vars().iter().filter(|(name, value)| passes(name, value)).cloned());
        environment.extend(SET.iter().copied());
        environment.extend([("TMPDIR", scratch), ("XDG_CACHE_HOME", &terms.private.cache)]);
        environment.extend(HISTORY.iter().map(|name| (name, terms.private.cache.join(name.to_lowercase()))));
        if !attended {
            environment.extend(UNATTENDED.iter().copied());
        }
        caches::prepare(self, &mut environment);
        let settings = self.git_settings();
        environment.set("GIT_CONFIG_COUNT", settings.len().to_string());
        for (at, (key, value)) in settings.into_iter().enumerate() {
            environment
                .extend([(format!("GIT_CONFIG_KEY_{at}"), key.into()), (format!("GIT_CONFIG_VALUE_{at}"), value)]);
        }
        environment
    }

    fn git_settings(&self) -> Vec<(&'static str, OsString)> {
        // Housekeeping that went to the background would be ended with the command, and leave its locks behind.
        let mut settings = vec![("gc.autoDetach", "false".into()), ("maintenance.autoDetach", "false".into())];
        let local = self
            .repository
            .as_ref()
            .map(|repository| Config::read(&repository.common.join("config")))
            .unwrap_or_default();
        let setting = |key| local.get(key).or(self.terms.git.config.get(key));

        let has_agent = self.terms.net.unix_paths().any(|path| {
            Some(path.as_os_str()) == self.terms.host.var("SSH_AUTH_SOCK") || path.to_string_lossy().contains("agent")
        });
        let signing = ["commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"];
        settings.extend(
            signing.into_iter().filter(|key| !has_agent && setting(key).is_some()).map(|key| (key, "false".into())),
        );

        let mut excludes = Vec::new();
        for path in self.hidden_from_git().map(paths::bytes).filter(|path| !path.contains(&b'\n')) {
            excludes.extend(b"\n/");
            path.iter()
                .for_each(|byte| excludes.extend(b"\\*?[ ".contains(byte).then_some(b'\\').iter().chain([byte])));
        }
        if !excludes.is_empty() {
            // The setting names one file, so this one starts with the user's own, if a command may read that anyway.
            let own = git::excludes_file(&self.terms.host, self.repository.as_ref()).map(|path| paths::resolve(&path));
            let own = own.filter(|path| self.rules.decide(paths::bytes(path), Need::Read).is_allowed());
            let mut content = own.and_then(|path| paths::read_direct(&path, 1 << 20).ok()).unwrap_or_default();
            content.extend(excludes.iter().chain(b"\n"));
            settings.extend(
                self.terms.private.give("excludes", &content).ok().map(|path| ("core.excludesFile", path.into())),
            );
        }
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_name_passes_unless_it_carries_a_secret() {
        let passes = |name: &str, value: &str| passes(name.as_ref(), value.as_ref());
        assert!(passes("LC_ALL", "C") && passes("PIP_INDEX_URL", "https://example.com/a@b"));
        assert!(!passes("PIP_INDEX_URL", "https://user:pw@example.com/simple"));
        assert!(!passes("PYTHON_API_TOKEN", "x") && !passes("AWS_PROFILE", "x") && !passes("https_proxy", "x"));
    }
}
