//! The options that commands share, and what they amount to.

use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU32};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use envelope_types::{Axis, Strength};
use leash::{Backend, Fresh, Host, Reporting, SandboxBuilder};
use tools::agents::{CLIENTS, Client};
use tools::{Allowance, Config, Session, Sources, parse_duration, parse_size};

// These structs have plain comments: clap would show a doc comment as the summary of each command that has them.

// Where a command works, and how it answers.
#[derive(clap::Args)]
pub(crate) struct CommonOptions {
    /// Answer in JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// The folder to work in [default: the nearest one upward with leash.toml or .git, else the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// In place of this process's environment.
    #[arg(skip)]
    host: Option<Host>,
}

impl CommonOptions {
    pub(crate) fn sources(&self) -> Sources {
        let mut sources = Sources::new(self.host.clone().unwrap_or_else(Host::current));
        sources.workspace.clone_from(&self.workspace);
        sources
    }

    /// For the commands that mean nothing without one.
    pub(crate) fn require_workspace(&self) -> Result<(Host, PathBuf)> {
        let sources = self.sources();
        let workspace = sources.find_workspace()?.context(
            "there is no workspace here: the home folder, / and /tmp are never chosen; \
             run this in a project, or pass --workspace",
        )?;
        Ok((sources.host, workspace))
    }
}

// For the commands that can be one attempt at a task.
#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub(crate) struct FreshFlags {
    /// Use a new home, scratch folder, cache and history, which are removed at the end
    #[arg(long, conflicts_with = "unbridled")]
    fresh: bool,
    /// The same, and work in a new, empty folder
    #[arg(long, conflicts_with_all = ["workspace", "unbridled"])]
    empty_workspace: bool,
}

impl FreshFlags {
    /// Points the options at the attempt's folders, which last as long as what this gives.
    pub(crate) fn begin(&self, common: &mut CommonOptions) -> Result<Option<Fresh>, tools::Error> {
        if !self.fresh && !self.empty_workspace {
            return Ok(None);
        }
        let sources = common.sources();
        let workspace = if self.empty_workspace { None } else { sources.find_workspace()? };
        let fresh = Fresh::new(&sources.host, workspace.as_deref())?;
        if self.empty_workspace {
            common.workspace = Some(fresh.empty_workspace()?);
        }
        common.host = Some(fresh.host().clone());
        Ok(Some(fresh))
    }
}

// The flags that a denial's remedy names.
#[derive(clap::Args)]
#[command(next_help_heading = "Grant")]
pub(crate) struct GrantFlags {
    /// Let commands read a file or folder
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let commands read and change a file or folder
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Let commands reach a host, *.SUFFIX, an address or unix:PATH [default ports: 80 and 443]
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
    /// Let the host reach a server inside, on its loopback
    #[arg(long, value_name = "PORT")]
    publish: Vec<NonZeroU16>,
    /// Pass a variable on, or set it
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<String>,
}

impl GrantFlags {
    pub(crate) fn allowances(&self) -> Vec<Allowance> {
        let read = self.read.iter().map(|path| Allowance::Read(from_here(path)));
        let write = self.write.iter().map(|path| Allowance::Write(from_here(path)));
        read.chain(write)
            .chain(self.allow_host.iter().cloned().map(Allowance::Host))
            .chain(self.publish.iter().copied().map(Allowance::Publish))
            .chain(self.env.iter().cloned().map(Allowance::Env))
            .collect()
    }
}

// All that shapes a grant and a sandbox.
#[derive(clap::Args)]
pub(crate) struct SessionOptions {
    #[command(flatten)]
    pub(crate) common: CommonOptions,
    /// Add this config file, which is trusted because you name it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Leave the call out of history, and keep nothing for undo
    #[arg(long)]
    pub(crate) no_record: bool,

    #[command(flatten)]
    grant: GrantFlags,
    /// Have a connection to such a host wait while you are asked; * is every public host
    #[arg(long, value_name = "PATTERN", help_heading = "Grant")]
    ask_host: Vec<String>,
    /// Close a path or glob to reading and writing
    #[arg(long, value_name = "PATH", help_heading = "Grant")]
    hide: Vec<PathBuf>,
    /// Make a path or glob read-only
    #[arg(long, value_name = "PATH", help_heading = "Grant")]
    protect: Vec<PathBuf>,

    /// End a command after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Limits")]
    timeout: Option<Duration>,
    /// End a command whose processes use more than this, such as 2GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    memory: Option<u64>,
    /// End a command that needs more processes at once
    #[arg(long, value_name = "N", help_heading = "Limits")]
    processes: Option<NonZeroU32>,
    /// Keep this much of each captured stream: its head and its tail [default: 16KiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    max_output: Option<u64>,

    /// The mechanisms that confine [default: auto]
    #[arg(long, value_name = "auto|namespaces|landlock", help_heading = "Sandbox")]
    pub(crate) backend: Option<Backend>,
    /// List fewer refusals; enforcement stays the same [default: all]
    #[arg(long, value_name = "all|writes|off", help_heading = "Sandbox")]
    report: Option<Reporting>,
    /// Start nothing unless an axis is enforced at least this strongly, such as net=kernel
    #[arg(long, value_name = "AXIS=STRENGTH", value_parser = requirement, help_heading = "Sandbox")]
    require: Vec<(Axis, Strength)>,
    /// Run even with no seccomp listener, where secrets and hooks are unguarded and nothing can be undone
    #[arg(long, help_heading = "Sandbox")]
    pub(crate) best_effort: bool,
    /// Run with no sandbox at all; every result says so
    #[arg(long, help_heading = "Sandbox")]
    pub(crate) unbridled: bool,

    /// What the command itself adds, beneath the flags.
    #[arg(skip)]
    pub(crate) layer: Config,
    /// In place of this process's environment.
    #[arg(skip)]
    pub(crate) host: Option<Host>,
    /// What `watch` lists its commands under, if it is no plain run.
    #[arg(skip)]
    pub(crate) title: Option<String>,
}

impl SessionOptions {
    pub(crate) fn sources(&self) -> Sources {
        let mut sources = self.common.sources();
        sources.host = self.host.clone().unwrap_or(sources.host);
        sources.flags = self.layer.clone();
        sources.config_file.clone_from(&self.config);
        let (hide, protect) = (guards(&self.hide, &sources), guards(&self.protect, &sources));
        let flags = &mut sources.flags;
        flags.fs.hide.extend(hide);
        flags.fs.protect.extend(protect);
        self.grant.allowances().into_iter().for_each(|allowance| flags.allow(allowance));
        flags.net.ask.clone_from(&self.ask_host);
        flags.undo.enabled = self.no_record.then_some(false);
        flags.limits.timeout = self.timeout;
        flags.limits.memory = self.memory;
        flags.limits.processes = self.processes;
        flags.limits.output = self.max_output;
        sources
    }

    pub(crate) fn session(&self) -> Session {
        let (backend, reporting) = (self.backend.unwrap_or_default(), self.report.unwrap_or_default());
        let (required, best_effort, unbridled) = (self.require.clone(), self.best_effort, self.unbridled);
        Session::with_choices(self.sources(), move |sandbox| {
            let require = |sandbox: SandboxBuilder, &(axis, strength)| sandbox.require(axis, strength);
            let sandbox = sandbox.backend(backend).reporting(reporting).best_effort(best_effort).unbridled(unbridled);
            required.iter().fold(sandbox, require)
        })
    }

    /// For a command that is sure to need a sandbox, and soon.
    pub(crate) fn warm_up(&self) {
        if !self.unbridled && self.backend != Some(Backend::Landlock) {
            leash::Sandbox::warm_up();
        }
    }
}

/// Takes the name of any client that `select` accepts.
pub(crate) fn client_parser<T: Clone + Send + Sync + 'static>(
    select: fn(&'static Client) -> Option<T>,
) -> impl TypedValueParser<Value = T> {
    let value = |client: &Client| PossibleValue::new(client.name).aliases(client.aliases).help(client.title);
    let values = CLIENTS.into_iter().filter(|client| select(client).is_some()).map(value);
    PossibleValuesParser::new(values).try_map(move |name| {
        CLIENTS.into_iter().find(|client| value(client).matches(&name, true)).and_then(select).ok_or("unknown client")
    })
}

/// A path on the command line starts at the current folder, as the shell's completion has it.
pub(crate) fn from_here(path: &Path) -> PathBuf {
    if path.starts_with("~") { path.to_owned() } else { std::path::absolute(path).unwrap_or_else(|_| path.to_owned()) }
}

/// A relative restriction may be meant from the workspace, as in a config, or from the current folder. It holds from
/// each place where it names something, or from both if it names nothing yet.
fn guards(globs: &[PathBuf], sources: &Sources) -> Vec<PathBuf> {
    let readings = |glob: &PathBuf| {
        let places = sources.find_workspace().ok().flatten().zip(std::env::current_dir().ok());
        match places.filter(|(workspace, here)| workspace != here && glob.is_relative() && !glob.starts_with("~")) {
            Some((workspace, here)) => match (workspace.join(glob).exists(), here.join(glob).exists()) {
                (true, false) => vec![glob.clone()],
                (false, true) => vec![here.join(glob)],
                _ => vec![glob.clone(), as_glob(&here).join(glob)],
            },
            None => vec![glob.clone()],
        }
    };
    globs.iter().flat_map(readings).collect()
}

/// A glob that matches just this path, which may be something like `app/[id]`.
fn as_glob(path: &Path) -> PathBuf {
    let escape = |&byte: &u8| if b"*?[{".contains(&byte) { vec![b'[', byte, b']'] } else { vec![byte] };
    OsString::from_vec(path.as_os_str().as_encoded_bytes().iter().flat_map(escape).collect()).into()
}

fn variable(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.starts_with('=') { Err("the variable's name is missing") } else { Ok(text.to_owned()) }
}

fn requirement(text: &str) -> Result<(Axis, Strength)> {
    let (axis, strength) = text.split_once('=').context("write it as AXIS=STRENGTH, such as fs_write=kernel")?;
    Ok((axis.trim().parse()?, strength.trim().parse()?))
}
