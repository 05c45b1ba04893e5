//! An agent's tools on Leash's sandbox, and the configuration that shapes them.
//!
//! - A [`Runner`] runs one command in a sandbox and gives one envelope.
//! - [`Sources`] loads `leash.toml` and its neighbours, and a [`Session`] keeps a sandbox in step with them.
//! - A [`Toolbox`] dispatches calls to each [`Tool`]: [`BashTool`], [`JobTool`], [`ReadOutputTool`],
//!   [`VerifyCommandTool`], [`RunSandboxTool`], [`DescribePoliciesTool`], and your own.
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

mod bash;
mod config;
mod error;
mod jobs;
mod policy;
mod read_output;
mod render;
mod runner;
mod schema;
mod session;
mod text;
mod toolbox;
mod verify;

pub use bash::BashTool;
pub use config::{
    Allowance, Config, ConfigError, CredentialConfig, EdgeConfig, EnvConfig, ExecConfig, FsConfig, HistoryConfig,
    KeptFlags, LimitsConfig, McpConfig, NetConfig, NodeConfig, PolicyConfig, ReportConfig, RouteConfig, Settings,
    Sources, Starter, UnitError, VerifyConfig, WorkspaceFile, parse_duration, parse_size,
};
pub use error::Error;
pub use jobs::JobTool;
pub use policy::{
    DescribePoliciesTool, RunSandboxTool, SandboxArgs, SandboxContextArgs, SandboxNodeArgs, SandboxOnError,
    SandboxResponseArgs,
};
pub use read_output::ReadOutputTool;
pub use runner::{Runner, Running};
pub use schema::flat_schema;
pub use session::Session;
pub use toolbox::{
    ExecutionContext, FinishedCall, Reach, Tool, ToolDefinition, ToolFuture, ToolOutput, Toolbox, parse_arguments,
};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use verify::fuzz;
pub use verify::{OnVerdict, VERIFY_SENTINEL, Verdict, VerifyCommandTool, VerifyWitness, parse_latest_verify};
