//! Policies: small graphs of nodes that an HTTP request passes through, live or on trial.
//!
//! [`graph`] turns a description of [`nodes`] into a checked graph, and [`engine`] walks an [`http`] exchange through
//! it. [`route`] puts that behind the proxy.
//!
//! A credential's value never enters an exchange, where templates, commands and traces could reach it. It is put into
//! the request only as that leaves, and the answer is [scrubbed](secrets::scrub) of it before any node sees it.

pub(crate) mod engine;
pub(crate) mod graph;
pub(crate) mod http;
pub(crate) mod nodes;
mod route;
pub(crate) mod secrets;
mod stored;
pub(crate) mod trace;

pub(crate) use nodes::SharedState;
pub(crate) use secrets::REDACTED;
pub(crate) use secrets::credential::encodings;
pub(crate) use secrets::credential::known_secrets;
pub(crate) use secrets::scrub::Scrubber;
pub(crate) use stored::Policies;
