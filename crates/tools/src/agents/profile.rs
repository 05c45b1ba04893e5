//! What a client's file can say about running it whole inside the sandbox. A path starts with `~` or a `$VARIABLE`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use leash::{AgentFiles, Host};
use serde_json::Value;

pub(super) type Names = &'static [&'static str];
pub(super) type Pairs = &'static [(&'static str, &'static str)];

/// What hooks, skills and servers run from any client's state.
pub(super) const SCRIPTS: Names = &["hooks", "skills", "scripts", "bin", "*.sh", "*.py", "*.js", "*.mjs", "*.cjs"];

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
    /// Read-only folders that it fills at each start, and complains of if it cannot. Its writes there are dropped.
    pub(super) discarded: Names,
    /// Its folders in the cache, which it loads code from. Its steps share the cache, and may only read these.
    pub(super) caches: Names,
    /// What else it reads, if that exists.
    pub(super) reads: Names,
    /// Files in which users also keep keys, and which it has to read.
    pub(super) dotenvs: Names,
    /// The place in its settings of a table of variables that it sets for itself.
    pub(super) own_variables: Option<&'static str>,
    pub(super) copied: Option<Copied>,
    /// Further files of settings that may hold keys. A file's name may hold one `*`.
    pub(super) more_settings: Names,
    /// Places in its files of settings, and the JSON that it reads there.
    pub(super) overrides: Pairs,
    /// Its own copies of files that hold keys. It does without them.
    pub(super) backups: Names,
    /// The names in its state that its commands may read, beside [`SCRIPTS`]. Each may hold one `*`.
    pub(super) shared: Names,
    pub(super) projects: Option<Projects>,
    pub(super) renewals: &'static [Renewal],
    /// A place in its settings, a value there with which its login may be in the desktop's keyring, and the cure.
    pub(super) keyring: &'static [(&'static str, &'static str, &'static str)],
    /// Settings that it heeds only if they are root's.
    pub(super) administered: Names,
    /// Whether it takes its shell from the password database.
    pub(super) reads_passwd: bool,
    /// Shells that its model can have it start by their own paths, which would make no step.
    pub(super) other_shells: Names,
    /// Whether it gives its model the id of a command's shell, to signal. It then needs the host's ids.
    pub(super) tells_pids: bool,
    /// Takes the model's command out of the script that it wraps one in.
    pub(super) unwrap: fn(&str) -> Option<String>,
    /// What marks a script of its own that could only be refused, and that it does without. Such a one is not run.
    pub(super) declined: Option<&'static str>,
    /// Programs that its commands expect of it, each as the body of a bash function. One on `PATH` comes first.
    pub(super) functions: Pairs,
    pub(super) briefing: Option<Briefing>,
    pub(super) trust: Option<Trust>,
    pub(super) apis: &'static [Api],
    /// Whether `--env` gives it a real key and leaves that API to the grant, since it may not use the proxy.
    pub(super) may_hold_keys: bool,
    pub(super) providers: Option<Providers>,
    /// The other hosts that it cannot work without.
    pub(super) hosts: Names,
    /// How the names of its variables start. Those that are named like secrets are left out.
    pub(super) pass: Names,
    /// Variables that switch off its own sandbox, and what could only be refused. A value may be a path. In it,
    /// `{shell}` stands for the shim, and `{briefing}` for a file that tells the model of the sandbox.
    pub(super) set: Pairs,
    /// Variables that it gets unless the owner sets them.
    pub(super) defaults: Pairs,
    /// Arguments that do the same, and may hold the same. They come ahead of the user's.
    pub(super) arguments: Names,
    /// The hosts and files that it tries by itself and carries on without.
    pub(super) quiet: Names,
    /// Such hosts that other programs have a use for. Only its own tries are quiet.
    pub(super) tries: Names,
    /// The arguments that take up its latest conversation.
    pub(super) resume: &'static str,
    /// Where those may miss it: the arguments for the one that it has added to since then, in this folder.
    pub(super) resume_since: fn(&Host, &Path, SystemTime) -> Option<String>,
}

/// A file that mixes its server list with state that it keeps rewriting. It works on a copy.
pub(super) struct Copied {
    pub(super) real: &'static str,
    pub(super) copy: &'static str,
    /// Gives what the copy at this path is to hold, from what the real file does.
    pub(super) refresh: fn(Value, &Path, &Host) -> Value,
}

/// Where it keeps a folder of conversations for each project.
pub(super) struct Projects {
    pub(super) folders: Names,
    /// The names in those that belong to a project with these roots. Each may hold one `*`.
    pub(super) own: fn(&Host, &[PathBuf]) -> Vec<String>,
}

/// How a saved login is renewed, by OAuth's `refresh_token` grant.
pub(super) struct Renewal {
    pub(super) file: &'static str,
    pub(super) url: &'static str,
    /// A variable that names another URL.
    pub(super) moved_by: Option<&'static str>,
    /// The object in the file that holds the tokens.
    pub(super) entry: &'static str,
    /// Its names for `access_token` and `refresh_token`.
    pub(super) tokens: [&'static str; 2],
    /// Its name for the access token's end, in milliseconds since 1970.
    pub(super) expiry: Option<&'static str>,
    /// A key at the file's top for the time of the latest renewal, as in RFC 3339.
    pub(super) stamp: Option<&'static str>,
}

/// How its model is told of the sandbox.
pub(super) enum Briefing {
    /// By this option's value.
    Flag(&'static str),
    /// Gives the arguments for this text.
    Arguments(fn(&str, &Host) -> Vec<String>),
    /// It reads the text at the end of this file.
    EndOf(&'static str),
}

pub(super) struct Api {
    /// For a client with many: its name among the sign-ins and the providers. It is opened only if it is in use.
    pub(super) provider: Option<&'static str>,
    pub(super) url: &'static str,
    /// The variables that name another URL, and the places in the settings that do, which start with a slash.
    pub(super) moved_by: Names,
    /// The variables that hold its keys.
    pub(super) keys: Names,
    /// The other URLs that a saved sign-in uses.
    pub(super) login_urls: Names,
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
    /// The place in an entry that says whether it takes the client's own login.
    pub(super) takes_login: Option<&'static str>,
}

/// The usual answers, for a client with these files.
#[rustfmt::skip]
pub(super) const fn usual(files: AgentFiles) -> Profile {
    Profile {
        files, program: "", package: "", processes: &[], expects: &[], discarded: &[], caches: &[], reads: &[],
        dotenvs: &[], own_variables: None, copied: None, more_settings: &[], overrides: &[], backups: &[], shared: &[],
        projects: None, renewals: &[], keyring: &[], administered: &[], reads_passwd: false, other_shells: &[],
        tells_pids: false, unwrap: |_| None, declined: None, functions: &[], briefing: None, trust: None, apis: &[],
        may_hold_keys: false, providers: None, hosts: &[], pass: &[], set: &[], defaults: &[], arguments: &[],
        quiet: &[], tries: &[], resume: "", resume_since: |_, _, _| None,
    }
}

pub(super) const API: Api = Api { provider: None, url: "", moved_by: &[], keys: &[], login_urls: &[] };
pub(super) const ANTHROPIC: &str = "https://api.anthropic.com";
pub(super) const OPENAI: &str = "https://api.openai.com";
pub(super) const GOOGLE: &str = "https://generativelanguage.googleapis.com";
pub(super) const CHATGPT: Names = &["https://chatgpt.com", "https://auth.openai.com"];
pub(super) const CHATGPT_TOKENS: &str = "https://auth.openai.com/oauth/token";
pub(super) const OPENROUTER: &str = "https://openrouter.ai";

pub(super) const fn provider(name: &'static str, url: &'static str, keys: Names) -> Api {
    Api { provider: Some(name), url, keys, ..API }
}

pub(super) const PLACEHOLDER: &str = "leash-placeholder-for-";

/// What the client gets in place of the key with this name.
pub(super) fn placeholder(name: &str) -> String {
    format!("{PLACEHOLDER}{name}")
}
