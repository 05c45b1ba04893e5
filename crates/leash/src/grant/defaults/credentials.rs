//! Credential stores, which stay hidden even inside a granted folder.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::core::rules::{Effect, Role, Rule, Rules};
use crate::host::toolchains::column;
use crate::host::{Host, agents};
use crate::{fs, text};

/// The tables of toolchains and of agents have the rest.
const STORES: &[&str] = &[
    // Keys and passwords.
    "~/.ssh",
    "~/.password-store",
    "$XDG_DATA_HOME/keyrings",
    "$XDG_CONFIG_HOME/op",
    "$XDG_CONFIG_HOME/sops",
    "~/.pki",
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

const SSH_PUBLIC: &[&str] = &["config", "known_hosts", "known_hosts2", "allowed_signers", "*.pub"];

const AGENTS: &[(&str, &str)] = &[
    ("~/.ssh", " With --allow-host unix:$SSH_AUTH_SOCK, SSH uses your agent, your config and your known hosts."),
    ("$GNUPGHOME", " With --allow-host unix:$(gpgconf --list-dirs agent-socket), GnuPG signs through your agent."),
];

pub(crate) fn add(rules: &mut Rules, host: &Host) {
    let hidden = |path: PathBuf, what| Rule::new(Effect::Hide, path, what).role(Role::Credentials);
    let mut stores: Vec<_> =
        STORES.iter().chain(column(|row| row.credentials)).filter_map(|store| host.locate(store)).collect();
    stores.dedup();
    for agent in agents::AGENTS {
        stores.extend(agent.logins.iter().flat_map(|login| agent.places(login, |path| host.locate(path))));
    }
    for store in stores {
        rules.guard(hidden(store, "a credential store"));
    }
    for secret in SYSTEM.iter().map(Path::new).filter(|path| rustix::fs::access(*path, Access::READ_OK).is_ok()) {
        rules.guard(hidden(secret.to_owned(), "a system secret"));
    }
}

/// Whether a file in SSH's folder is one that holds no secret.
pub(crate) fn is_public(host: &Host, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    host.locate("~/.ssh").is_some_and(|folder| path.parent() == Some(&fs::resolve(&folder)))
        && SSH_PUBLIC.iter().any(|pattern| text::fits(pattern, name))
}

/// The files that SSH needs beside its agent.
pub(crate) fn public_files(host: &Host) -> io::Result<Vec<PathBuf>> {
    let entries = host.locate("~/.ssh").map_or(Ok(vec![]), |folder| fs::entries(&fs::resolve(&folder)))?;
    // A link may lead to a key.
    let files = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    Ok(files.map(|entry| entry.path()).filter(|path| is_public(host, path)).collect())
}

/// How to use a store's keys without opening it.
pub(crate) fn advice(host: &Host, path: &Path) -> Option<&'static str> {
    let holds = |store: &str| host.locate(store).is_some_and(|store| path.starts_with(fs::resolve(&store)));
    AGENTS.iter().find(|(store, _)| holds(store)).map(|(_, advice)| *advice)
}
