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

mod changes;
mod environment;
mod error;
mod fold;
mod fs;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
mod git;
mod grant;
mod host;
mod linux;
pub mod net;
mod records;
mod sandbox;
mod secret_name;
mod sync;
mod text;

pub use changes::{ChangeLog, ChangeSet, Diff, FileDiff, HeldWrite, Selection, UndoError, Undone, Version};
pub use error::Error;
#[doc(hidden)]
pub use git::IgnoreRules;
pub use git::{git_info_exclude, git_tracks, remote_urls, repository_of, signs_commits};
pub use grant::{
    Decision, Grant, GrantBuilder, Limits, Narrowing, PrivateFolders, Request, Retention, private_folders,
};
pub use host::Host;
#[doc(hidden)]
pub use host::agents::AgentFiles;
pub use linux::asking::{Answer, Owner, Question};
pub use linux::freeze::Frozen;
pub use linux::sys::use_builtin_resolver;
pub use sandbox::{Backend, Child, Command, Handle, Machine, Reporting, Sandbox, SandboxBuilder, Stdio};
pub use secret_name::is_secret_name;
pub use text::{printable, shell_word};

use sync::lock;
