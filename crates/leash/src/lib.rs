//! Confines commands in the Linux kernel, and records every refusal.
//!
//! A [`Grant`] says what may be read, written, run and reached. A [`Sandbox`] starts each [`Command`] under it, and the
//! [`Child`] ends in a [`ToolEnvelope`](envelope_types::ToolEnvelope) that names what was refused and how strongly each
//! restriction held. Nothing has to be called from your `main`.
//!
//! ```
//! use leash::{Command, Grant, Host, Sandbox, Stdio};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (workspace, home) = (tempfile::tempdir()?, tempfile::tempdir_in("/var/tmp")?);
//! # let host = Host::from_vars([("HOME", home.path()), ("TMPDIR", home.path())]);
//! # let _ = || {
//! let host = Host::current();
//! # };
//! let grant = Grant::builder(host).workspace(workspace.path()).build()?;
//! let sandbox = Sandbox::new(grant)?;
//! let command = Command::shell("touch inside ~/outside").stdout(Stdio::Null).stderr(Stdio::Null);
//! let envelope = sandbox.start(command).await?.wait().await?;
//!
//! assert!(workspace.path().join("inside").exists());
//! assert!(envelope.denials[0].target.ends_with("/outside"));
//! # Ok(())
//! # }
//! ```

mod access;
mod changes;
mod compat;
mod core;
mod error;
mod explain;
mod fs;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
mod git;
mod grant;
mod guard;
mod host;
pub mod net;
mod permissions;
mod records;
mod run;
mod secret_name;
mod sys;
mod text;

pub use changes::{
    ChangeLog, ChangeSet, Diff, FileDiff, HeldWrite, Selection, UndoError, UndoOptions, Undone, Version, Which,
};
#[doc(hidden)]
pub use compat::environment::is_inherited;
pub use error::Error;
pub use explain::Reporting;
pub use explain::check::{Decision, Request};
#[doc(hidden)]
pub use git::{IgnoreRules, git_info_exclude, git_tracks, remote_urls, repository_of, signs_commits};
pub use grant::{Fresh, GrantBuilder, Limits, Narrowing, Retention};
#[doc(hidden)]
pub use grant::{PrivateFolders, private_folders};
pub use host::Host;
#[doc(hidden)]
pub use host::agents::AgentFiles;
pub use permissions::Grant;
pub use run::{
    Answer, Backend, Checkpoint, Child, Command, Event, Handle, Owner, ProcessGroup, Question, Sandbox, SandboxBuilder,
    Stdio,
};
#[doc(hidden)]
pub use run::{Frozen, Machine};
#[doc(hidden)]
pub use secret_name::is_secret_name;
#[doc(hidden)]
pub use text::{fits, printable, shell_word};

use self::core::sync::lock;
#[doc(hidden)]
pub use self::sys::{SignalQueue, die_of, release_terminal, use_builtin_resolver};
