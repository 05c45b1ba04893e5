//! Which hosts a project fetches from, judged by its remotes and its tools' settings. No host is built in.

use std::collections::BTreeSet;
use std::path::Path;

use leash::Host;

use super::peek;

/// One ecosystem. Its settings count only for a project that has one of its manifests.
struct Ecosystem {
    manifests: &'static [&'static str],
    /// The variables that name its registries.
    variables: &'static [&'static str],
    /// Settings and lock files: in the workspace, under `~`, or absolute.
    files: &'static [&'static str],
    /// A line names a registry if it holds one of these before its URL.
    keys: &'static [&'static str],
}

const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem {
        manifests: &["Cargo.toml"],
        variables: &[],
        files: &[".cargo/config.toml", "~/.cargo/config.toml", "Cargo.lock"],
        keys: &["registry =", "index =", "sparse+", "git+"],
    },
    Ecosystem {
        manifests: &["package.json"],
        variables: &["npm_config_registry", "NPM_CONFIG_REGISTRY"],
        files: &[".npmrc", "~/.npmrc", ".yarnrc.yml", "package-lock.json", "yarn.lock", "pnpm-lock.yaml"],
        keys: &["registry", "RegistryServer", "resolved", "tarball"],
    },
    Ecosystem {
        manifests: &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"],
        variables: &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"],
        files: &[
            "requirements.txt",
            "pyproject.toml",
            "uv.toml",
            "uv.lock",
            "poetry.lock",
            "Pipfile",
            "~/.config/pip/pip.conf",
            "~/.pip/pip.conf",
            "~/.config/uv/uv.toml",
            "/etc/pip.conf",
        ],
        keys: &["index-url", "index_url", "-i ", "registry =", "url ="],
    },
    Ecosystem { manifests: &["go.mod"], variables: &["GOPROXY"], files: &["~/.config/go/env"], keys: &["GOPROXY="] },
];

const MAX_HOSTS: usize = 20;

pub(super) fn find(host: &Host, workspace: &Path) -> Vec<String> {
    let remotes = leash::remote_urls(host, workspace).into_iter().filter_map(|url| of_remote(&url));
    BTreeSet::from_iter(remotes.chain(registries(host, workspace).concat())).into_iter().take(MAX_HOSTS).collect()
}

/// For each ecosystem that the project uses, the hosts that it installs from.
pub(crate) fn registries(host: &Host, workspace: &Path) -> Vec<Vec<String>> {
    let of_ecosystem = |ecosystem: &Ecosystem| {
        let variables = ecosystem.variables.iter().filter_map(|name| host.var(name)?.to_str());
        let mut hosts: BTreeSet<String> = variables.flat_map(of_urls).collect();
        for file in ecosystem.files {
            // The user's own files are often links into a folder of dot files.
            let path = match host.expand_home(file.as_ref()) {
                Some(path) if path.is_relative() => Some(workspace.join(path)),
                in_home => in_home.and_then(|path| path.canonicalize().ok()),
            };
            let text = path.map(|path| peek(&path)).unwrap_or_default();
            hosts.extend(text.lines().filter(|line| ecosystem.is_named_by(line)).flat_map(of_urls));
        }
        Vec::from_iter(hosts)
    };
    ECOSYSTEMS
        .iter()
        .filter(|kind| kind.manifests.iter().any(|file| workspace.join(file).exists()))
        .map(of_ecosystem)
        .collect()
}

impl Ecosystem {
    fn is_named_by(&self, line: &str) -> bool {
        let before_url = line.split("://").next().unwrap_or(line).trim_start();
        !before_url.starts_with(['#', ';']) && self.keys.iter().any(|key| before_url.contains(key))
    }
}

/// The hosts of the web URLs in a text.
fn of_urls(text: &str) -> impl Iterator<Item = String> {
    let rests = ["https://", "http://"].into_iter().flat_map(|scheme| text.split(scheme).skip(1));
    rests.filter_map(|rest| authority(rest.split(['/', '"', '\'', ' ', ',', '|', '}']).next()?))
}

/// A remote is a URL, or `user@host:path`. One that uses SSH is proposed for HTTPS, since no key is readable inside.
fn of_remote(url: &str) -> Option<String> {
    match url.split_once("://") {
        Some(("http" | "https", _)) => of_urls(url).next(),
        Some((_, rest)) => Some(authority(rest.split('/').next()?)?.split(':').next()?.to_owned()),
        None => authority(url.split_once(':').filter(|(host, _)| !host.contains('/'))?.0),
    }
}

/// Drops the login, which may be a token. What is left must be a plain `host[:port]`, since it goes into a config.
fn authority(text: &str) -> Option<String> {
    let authority = text.rsplit('@').next()?;
    let (name, port) = authority.split_once(':').unwrap_or((authority, "443"));
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    let authority = if ["80", "443"].contains(&port) { name } else { authority };
    (is_plain && port.parse::<u16>().is_ok()).then(|| authority.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_gives_its_host_and_never_its_login() {
        let remotes = [
            ("https://me:token@Git.example.com/a.git", Some("git.example.com")),
            ("https://me:to/ken@git.example.com/a.git", None),
            ("http://git.test:8080/a", Some("git.test:8080")),
            ("git@git.example.com:a/b.git", Some("git.example.com")),
            ("ssh://git@git.example.com:2222/a", Some("git.example.com")),
            ("https://x\n[fs]/a", None),
            ("file:///srv/a.git", None),
            ("../a:b", None),
        ];
        for (url, host) in remotes {
            assert_eq!(of_remote(url).as_deref(), host, "{url}");
        }
    }
}
