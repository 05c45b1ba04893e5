//! An agent's tools on Leash's sandbox, and the configuration that shapes them.
//!
//! - A [`Runner`] runs one command in a sandbox and gives one envelope.
//! - [`Sources`] loads `leash.toml` and its neighbours, and a [`Session`] keeps a sandbox in step with them.
//! - A [`Toolbox`] dispatches calls to each [`Tool`]: [`BashTool`], [`JobTool`], [`ReadOutputTool`],
//!   [`VerifyCommandTool`], [`RunSandboxTool`], [`DescribePoliciesTool`], and your own.
//!   [`results`] has the types of their data.
//! - [`Findings`], [`Suggestion`] and [`PrunedFiles`] serve the owner: what this machine enforces, what to allow next,
//!   and clearing out old files.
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
mod doctor;
mod error;
mod feed;
mod offload;
mod policy;
mod prune;
pub mod results;
mod runner;
mod schema;
mod session;
mod suggest;
mod text;
mod tool;

pub use builtin::bash::BashTool;
pub use builtin::describe_policies::DescribePoliciesTool;
pub use builtin::job::JobTool;
pub use builtin::read_output::ReadOutputTool;
pub use builtin::run_sandbox::{
    RunSandboxTool, SandboxArgs, SandboxContextArgs, SandboxNodeArgs, SandboxOnError, SandboxResponseArgs,
};
pub use builtin::undo::{UndoReport, UndoTool};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use builtin::verify::fuzz;
pub use builtin::verify::{VERIFY_SENTINEL, Verdict, VerifyCommandTool, VerifyResult, parse_latest_verify};
pub use capture::Stream;
pub use changes::{LineKind, Patch, describe_changes, name_changes};
pub use config::{
    Allowance, Config, CredentialConfig, EdgeConfig, EnvConfig, ExecConfig, FsConfig, HistoryConfig, KeptFlags,
    LimitsConfig, McpConfig, NetConfig, NodeConfig, PolicyConfig, ReportConfig, RouteConfig, Settings, Sources,
    Starter, UndoConfig, UnitError, VerifyConfig, WorkspaceFile, parse_duration, parse_size,
};
pub use doctor::{Advice, Findings, Mechanism, UndoUsage};
pub use error::{ConfigError, Error};
pub use feed::{OutputPiece, OutputReceiver, OutputSender, output_channel};
pub use prune::PrunedFiles;
pub use runner::{Runner, Running};
pub use schema::flat_schema;
pub use session::{OnVerdict, Session, VerifyWitness};
pub use suggest::Suggestion;
#[doc(hidden)]
pub use text::{from_home, is_unprintable};
pub use tool::{
    ExecutionContext, FinishedCall, Reach, Tool, ToolDefinition, ToolFuture, ToolOutput, Toolbox, check_arguments_size,
    parse_arguments,
};
