//! Policies: small graphs of nodes that an HTTP request passes through, live or on trial.
//!
//! [`graph`] turns a description into a checked graph, and [`engine`] walks an [`exchange`] through it. [`live`] puts
//! that behind the proxy, and [`trial`] behind a tool.
//!
//! A credential's value never enters an exchange, where templates, commands and traces could reach it. It is put into
//! the request only as that leaves, and the answer is [scrubbed](scrub) of it before any node sees it.

mod budget;
mod credential;
mod describe;
mod engine;
mod exchange;
mod fit;
mod graph;
mod header_schema;
mod json;
mod live;
mod nodes;
mod parts;
mod path_glob;
mod redact;
mod scrub;
mod stored;
mod subject;
mod template;
mod trace;
mod trial;

pub(crate) use credential::known_secrets;
pub use describe::DescribePoliciesTool;
pub(crate) use live::Live;
pub(crate) use scrub::Scrubber;
pub(crate) use stored::Policies;
pub use trial::{
    RunSandboxTool, SandboxArgs, SandboxContextArgs, SandboxNodeArgs, SandboxOnError, SandboxResponseArgs,
};

/// What stands for a secret.
const REDACTED: &str = "<redacted>";

/// The nearest known word as a suggestion, or nothing if no word is known.
fn advice<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    crate::text::nearest(word, known).map(|known| format!(" (did you mean `{known}`?)")).unwrap_or_default()
}
