//! Credential stores, which stay hidden even inside a granted folder.

use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::{Effect, Role, Rule, Rules};
use crate::Host;

const STORES: &[&str] = &[
    // Keys and passwords.
    "~/.ssh",
    "$GNUPGHOME",
    "~/.password-store",
    "$XDG_DATA_HOME/keyrings",
    "$XDG_CONFIG_HOME/op",
    "$XDG_CONFIG_HOME/sops",
    "~/.pki",
    "~/.netrc",
    "~/.vault-token",
    // Clouds and clusters.
    "~/.aws",
    "~/.azure",
    "~/.kube",
    "~/.oci",
    "~/.docker/config.json",
    "~/.terraform.d/credentials.tfrc.json",
    "$XDG_CONFIG_HOME/gcloud",
    "$XDG_CONFIG_HOME/containers/auth.json",
    "$XDG_CONFIG_HOME/rclone",
    // Forges and package registries.
    "~/.git-credentials",
    "$XDG_CONFIG_HOME/git/credentials",
    "$XDG_CONFIG_HOME/gh",
    "$XDG_CONFIG_HOME/glab-cli",
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
    "~/.npmrc",
    "~/.yarnrc.yml",
    "~/.pypirc",
    "~/.gem/credentials",
    "~/.m2/settings.xml",
    "~/.m2/settings-security.xml",
    "$GRADLE_USER_HOME/gradle.properties",
    "$XDG_CONFIG_HOME/pypoetry/auth.toml",
    "$XDG_DATA_HOME/uv/credentials",
    "$XDG_CACHE_HOME/huggingface/token",
    // Databases.
    "~/.pgpass",
    "~/.my.cnf",
    // Agents' own sign-ins.
    "~/.claude/.credentials.json",
    "~/.codex/auth.json",
    "~/.gemini/oauth_creds.json",
    // Browsers' cookies and saved passwords.
    "~/.mozilla",
    "$XDG_CONFIG_HOME/google-chrome",
    "$XDG_CONFIG_HOME/chromium",
];

/// Inside the system folders, where only their permissions would stop a reader, and nothing would stop root.
const SYSTEM: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/security/opasswd",
    "/etc/krb5.keytab",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/letsencrypt",
    "/etc/wireguard",
    "/etc/kubernetes",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/NetworkManager/system-connections",
];

fn stores(host: &Host) -> impl Iterator<Item = PathBuf> {
    // A moved folder leaves the usual one in use by other shells.
    let usual = ["~/.cargo/credentials", "~/.cargo/credentials.toml", "~/.gnupg"];
    STORES.iter().copied().chain(usual).filter_map(|store| host.locate(store))
}

pub(super) fn add(rules: &mut Rules, host: &Host) {
    let hidden = |path: PathBuf, what| Rule::new(Effect::Hide, path, what).role(Role::Credentials);
    for store in stores(host) {
        rules.guard(hidden(store, "a credential store"));
    }
    for secret in SYSTEM.iter().map(Path::new).filter(|path| rustix::fs::access(*path, Access::READ_OK).is_ok()) {
        rules.guard(hidden(secret.to_owned(), "a system secret"));
    }
}
