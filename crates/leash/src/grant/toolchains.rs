//! Read access to the programs on `PATH`, and to what they need.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Effect, Rule, Terms};
use crate::paths;

/// Where toolchains and their downloaded packages live. A folder that also holds credentials is granted in parts.
const HOMES: &[(&str, &str)] = &[
    ("$RUSTUP_HOME", "the Rust toolchains"),
    ("$CARGO_HOME/bin", "cargo's programs"),
    ("$CARGO_HOME/registry", "cargo's downloaded packages"),
    ("$CARGO_HOME/git", "cargo's downloaded packages"),
    ("$CARGO_HOME/config.toml", "cargo's configuration"),
    ("$CARGO_HOME/config", "cargo's configuration"),
    ("$CARGO_HOME/env", "cargo's shell set-up"),
    ("$CARGO_HOME/.package-cache", "cargo's lock on its packages"),
    ("$CARGO_HOME/.package-cache-mutate", "cargo's lock on its packages"),
    ("$XDG_CONFIG_HOME/rustfmt", "rustfmt's configuration"),
    ("$PYENV_ROOT", "pyenv's Pythons"),
    ("$PYTHONUSERBASE/lib", "the user's Python packages"),
    ("$UV_PYTHON_INSTALL_DIR", "uv's Pythons"),
    ("$UV_CACHE_DIR", "uv's downloaded packages"),
    ("$NVM_DIR", "nvm's Nodes"),
    ("$VOLTA_HOME", "Volta's toolchains"),
    ("$npm_config_cache/_cacache", "npm's downloaded packages"),
    ("$PNPM_HOME", "pnpm and its downloaded packages"),
    ("$XDG_DATA_HOME/pnpm", "pnpm and its downloaded packages"),
    ("$COREPACK_HOME", "corepack's package managers"),
    ("$XDG_CACHE_HOME/node-gyp", "Node's headers"),
    ("$PLAYWRIGHT_BROWSERS_PATH", "Playwright's browsers"),
    ("$GOROOT", "the Go toolchain"),
    ("$GOMODCACHE", "Go's downloaded modules"),
    ("$XDG_CONFIG_HOME/go", "Go's configuration"),
    ("$JAVA_HOME", "the Java toolchain"),
    ("$SDKMAN_DIR/candidates", "SDKMAN's toolchains"),
    ("~/.m2/repository", "Maven's downloaded packages"),
    ("$GRADLE_USER_HOME/caches/modules-2", "Gradle's downloaded packages"),
    ("$RBENV_ROOT", "rbenv's Rubies"),
    ("$ASDF_DATA_DIR", "asdf's toolchains"),
    ("$MISE_DATA_DIR", "mise's toolchains"),
    ("$XDG_CONFIG_HOME/mise/config.toml", "mise's configuration"),
    ("~/.terminfo", "terminal descriptions"),
];

/// A folder with one of these in it is a toolchain as a whole.
const MARKERS: &[&str] =
    &["pyvenv.cfg", "conda-meta", "lib/node_modules", "release", "pkg/tool", "lib/rustlib", "versions", "Cellar"];

/// What an installation prefix holds beside `bin`. The rest of an unmarked folder may be anyone's project.
const PREFIX_PARTS: &[&str] = &["lib", "lib64", "libexec", "include", "share"];

/// Tools look for these in every folder above the one that they run in, and some stop at one that they cannot read.
const INHERITED: &[&str] = &[
    ".cargo/config.toml",
    "Cargo.toml",
    "rust-toolchain.toml",
    "rustfmt.toml",
    ".rustfmt.toml",
    "package.json",
    "pyproject.toml",
    "go.work",
    ".python-version",
    ".node-version",
    ".nvmrc",
    ".tool-versions",
    ".editorconfig",
    ".gitignore",
    ".ignore",
];

/// Variables that name a file of certificates or of packages.
const NAMED: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
];

/// Large folders that the system's packages fill, whose links stay within the system.
const SYSTEM_PROGRAMS: &[&str] = &["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/nix", "/gnu", "/snap", "/mnt"];

struct Found<'a> {
    terms: &'a Terms,
    rules: Vec<Rule>,
    seen: BTreeSet<PathBuf>,
}

pub(super) fn reach(terms: &Terms) -> Vec<Rule> {
    let mut found = Found { terms, rules: vec![], seen: BTreeSet::new() };
    for (place, what) in HOMES {
        terms.host.locate(place).map(|path| found.grant(&path, what));
    }
    for path in NAMED.iter().filter_map(|name| terms.host.absolute(name)) {
        found.grant(path, "certificates that the environment names");
    }
    for path in terms.git.files() {
        found.grant(path, "git's user configuration");
    }
    for folder in terms.host.search_path().collect::<BTreeSet<_>>() {
        found.search_folder(&folder);
    }
    for folder in terms.workspace.iter().flat_map(|workspace| workspace.ancestors().skip(1)) {
        let is_file = |path: &PathBuf| path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
        let inherited = INHERITED.iter().map(|name| folder.join(name)).filter(is_file);
        let direct = inherited.filter(|path| paths::existing(path).is_ok_and(|real| real == *path));
        found.rules.extend(direct.map(|path| Rule::new(Effect::Read, path, "a setting that the workspace inherits")));
    }
    found.rules
}

impl Found<'_> {
    /// Returns the real path if it is new, and outside what a confined command can write.
    fn grant(&mut self, path: &Path, what: &'static str) -> Option<PathBuf> {
        if !self.seen.insert(path.to_owned()) {
            return None;
        }
        let real = self.terms.trusted(path)?;
        if self.terms.host.is_too_wide(&real) || self.terms.is_writable(&real) {
            return None;
        }
        self.rules.push(Rule::new(Effect::Read, &real, what));
        Some(real)
    }

    fn search_folder(&mut self, folder: &Path) {
        let is_system = |path: &Path| SYSTEM_PROGRAMS.iter().any(|system| path.starts_with(system));
        if is_system(folder) && !folder.starts_with("/mnt") {
            return;
        }
        self.seen.remove(folder);
        let Some(folder) = self.grant(folder, "a folder on PATH").filter(|real| !is_system(real)) else { return };
        self.toolchain_of(&folder);
        let links = paths::entries(&folder);
        let targets = links.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        for target in targets.filter_map(|entry| fs::read_link(entry.path()).ok()).collect::<BTreeSet<_>>() {
            self.program(&folder.join(target));
        }
    }

    /// A program that a link on `PATH` leads to.
    fn program(&mut self, path: &Path) {
        if path.starts_with("/usr") || !path.is_file() {
            return;
        }
        let Some(real) = self.grant(path, "a program on PATH") else { return };
        // A package manager's script needs its whole package, and the packages beside it.
        if let Some(modules) = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            self.grant(modules, "the packages of a program on PATH");
        }
        for folder in [path, &real].into_iter().filter_map(Path::parent) {
            self.toolchain_of(&paths::lexical(folder));
        }
    }

    fn toolchain_of(&mut self, folder: &Path) {
        const WHAT: &str = "the toolchain of a program on PATH";
        let holds_programs = ["bin", "sbin", "shims", "condabin"].iter().any(|name| folder.ends_with(name));
        let Some(prefix) = folder.parent().filter(|_| holds_programs) else { return };
        // `~/.local/share` is every application's private data.
        let is_shared = self.terms.host.is_too_wide(prefix) || prefix.ends_with(".local") || prefix.starts_with("/usr");
        if is_shared || self.seen.contains(prefix) {
            return;
        }
        if !MARKERS.iter().any(|marker| prefix.join(marker).exists())
            || prefix.join(".git").exists() && !folder.ends_with("shims")
        {
            self.seen.insert(prefix.to_owned());
            PREFIX_PARTS.iter().for_each(|part| _ = self.grant(&prefix.join(part), WHAT));
        } else if self.grant(prefix, WHAT).is_some() {
            // A virtualenv's interpreter is a link to the Python that made it.
            if let Ok(python) =
                fs::read_link(folder.join("python3")).and_then(|_| fs::canonicalize(folder.join("python3")))
            {
                self.program(&python);
            }
        }
    }
}
