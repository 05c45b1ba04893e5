//! An agent's tools on Leash's sandbox, and the configuration that shapes them.
//!
//! - A [`Runner`] runs one command in a sandbox and gives one envelope.
//! - [`Sources`] loads `leash.toml` and its neighbours, and a [`Session`] keeps a sandbox in step with them.
//! - A [`Toolbox`] dispatches calls to each [`Tool`]: [those of this crate](Toolbox::standard), and your own.
//!   [`results`] has the types of their data.
//!
//! Everything runs on tokio, with I/O and time enabled. One thread is enough.
//!
//! ```
//! use leash::{Grant, Host, Sandbox};
//! use tools::{BashTool, ExecutionContext, Toolbox};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (workspace, home) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let host = Host::from_vars([("HOME", home.path()), ("TMPDIR", home.path()), ("PATH", env!("PATH").as_ref())]);
//! let grant = Grant::builder(host).workspace(workspace.path()).build()?;
//! let toolbox = Toolbox::new().with(BashTool::with_sandbox(Sandbox::new(grant)?));
//!
//! let call = toolbox.call(&ExecutionContext::default(), "bash", serde_json::json!({ "command": "echo hi" })).await;
//! assert_eq!((call.result.stdout.as_str(), call.event.ok), ("hi\n", true));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod agents;
mod builtin;
mod changes;
mod config;
#[doc(hidden)]
pub mod control;
mod doctor;
mod error;
mod offload;
mod output_channel;
mod policy;
mod prune;
pub mod results;
mod runner;
mod schema;
mod session;
mod suggest;
mod sync;
mod text;
mod tool;

pub use builtin::bash::BashTool;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use builtin::verify::fuzz;
pub use builtin::verify::{Verdict, VerifyCommandTool, VerifyResult, parse_latest_verify};
pub use capture::Stream;
pub use changes::{DiffReport, FileReport, UndoReport};
pub use config::{Allowance, Config, Settings, Sources};
pub use error::{ConfigError, Error};
pub use output_channel::{OutputPiece, OutputReceiver, OutputSender, output_channel};
pub use runner::Runner;
pub use schema::flat_schema;
pub use session::Session;
pub use tool::{
    ExecutionContext, FinishedCall, Reach, Tool, ToolDefinition, ToolFuture, ToolOutput, Toolbox, parse_arguments,
};
// For `leash-cli` alone.
#[doc(hidden)]
pub use {
    builtin::verify::VERIFY_SENTINEL,
    changes::{LineKind, Patch, describe_changes, describe_removals, name_changes, real_name},
    config::{KeptFlags, Starter, WorkspaceFile, parse_duration, parse_size},
    doctor::{Findings, Mechanism, apparmor_profile},
    prune::PrunedFiles,
    session::{OnVerdict, VerifyObserver},
    suggest::Suggestion,
    sync::lock,
    text::is_unprintable,
    tool::{check_arguments_size, render::describe_attempt},
};
