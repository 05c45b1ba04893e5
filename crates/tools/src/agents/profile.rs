//! What a client's file can say about running it whole inside the sandbox. A path starts with `~` or a `$VARIABLE`.

use std::path::Path;

use anyhow::Result;
use leash::{AgentFiles, Host};

pub(super) type Names = &'static [&'static str];

pub(super) struct Profile {
    pub(super) program: &'static str,
    /// Its package for `npm install -g`.
    pub(super) package: &'static str,
    /// What its processes call themselves, besides the names of its program's file and link.
    pub(super) processes: Names,
    /// Its state, logins and settings. A project's settings never choose a host, since they may come from anyone.
    pub(super) files: AgentFiles,
    /// Folders that it would make and may not, because they are read-only inside. They are made empty.
    pub(super) expects: Names,
    /// What else it reads, if that exists.
    pub(super) reads: Names,
    /// Files in which users also keep keys, and which it has to read.
    pub(super) dotenvs: Names,
    /// The place in its settings of a table of variables that it sets for itself.
    pub(super) own_variables: Option<&'static str>,
    pub(super) copied: Option<Copied>,
    /// A list of sign-ins that can also name code to load, and the fields that renewing one changes.
    pub(super) sign_ins: Option<(&'static str, Names)>,
    pub(super) trust: Option<Trust>,
    pub(super) apis: &'static [Api],
    pub(super) providers: Option<Providers>,
    /// The other hosts that it cannot work without.
    pub(super) hosts: Names,
    /// How the names of its variables start. Those that are named like secrets are left out.
    pub(super) pass: Names,
    /// Variables that switch off its own sandbox, and what could only be refused. A value may be a path.
    pub(super) set: &'static [(&'static str, &'static str)],
    /// Arguments that do the same. They come ahead of the user's.
    pub(super) arguments: Names,
    /// The hosts that it tries by itself and carries on without.
    pub(super) quiet: Names,
    /// The arguments that take up its latest conversation.
    pub(super) resume: &'static str,
}

/// A file that mixes its server list with state that it keeps rewriting. It works on a copy.
pub(super) struct Copied {
    pub(super) real: &'static str,
    pub(super) copy: &'static str,
    /// Brings the copy, at the second path, up to date.
    pub(super) refresh: fn(&Path, &Path, &Host) -> Result<()>,
}

pub(super) struct Api {
    /// For a client with many: its name among the sign-ins and the providers. It is opened only if it is in use.
    pub(super) provider: Option<&'static str>,
    pub(super) url: &'static str,
    /// The variables that name another URL, and the places in the settings that do, which start with a slash.
    pub(super) moved_by: Names,
    /// The variables that hold its keys.
    pub(super) keys: Names,
    /// The hosts that a saved sign-in uses.
    pub(super) login_hosts: Names,
}

/// How it learns whether the workspace is trusted.
pub(super) struct Trust {
    /// Where the owner's decisions are saved, by folder.
    pub(super) file: &'static str,
    pub(super) table: &'static str,
    pub(super) covers_below: bool,
    /// The project's files that it heeds only then.
    pub(super) unlocks: Names,
    pub(super) channel: Channel,
}

pub(super) enum Channel {
    Variable(&'static str),
    /// Gives the arguments that say whether this folder is trusted.
    Arguments(fn(&str, bool) -> Vec<String>),
}

/// Where the settings list APIs of the user's own.
pub(super) struct Providers {
    pub(super) table: &'static str,
    /// In each entry.
    pub(super) url: &'static str,
    /// The places in an entry that name a key's variable, bare or as `{env:NAME}`.
    pub(super) keys: Names,
}

/// The usual answers, for a client with these files.
#[rustfmt::skip]
pub(super) const fn usual(files: AgentFiles) -> Profile {
    Profile {
        files, program: "", package: "", processes: &[], expects: &[], reads: &[], dotenvs: &[], own_variables: None,
        copied: None, sign_ins: None, trust: None, apis: &[], providers: None, hosts: &[], pass: &[], set: &[],
        arguments: &[], quiet: &[], resume: "",
    }
}

pub(super) const API: Api = Api { provider: None, url: "", moved_by: &[], keys: &[], login_hosts: &[] };
pub(super) const ANTHROPIC: &str = "https://api.anthropic.com";
pub(super) const OPENAI: &str = "https://api.openai.com";
pub(super) const GOOGLE: &str = "https://generativelanguage.googleapis.com";
pub(super) const CHATGPT: Names = &["chatgpt.com:443", "auth.openai.com:443"];

pub(super) const fn provider(name: &'static str, url: &'static str, keys: Names) -> Api {
    Api { provider: Some(name), url, keys, ..API }
}

pub(super) const PLACEHOLDER: &str = "leash-placeholder-for-";

/// What the client gets in place of the key in this variable.
pub(super) fn placeholder(variable: &str) -> String {
    format!("{PLACEHOLDER}{variable}")
}
