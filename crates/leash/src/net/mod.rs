//! The network part of a grant: which hosts and sockets commands may reach, and through which policy.
//!
//! [`NetRules`] holds [`HostRule`]s and decides without touching the network. A [`Route`] puts a policy in front of a
//! host, and an [`Upstream`] sends a request on under the rules.

mod body;
pub(crate) mod host;
mod path;
mod route;
mod rule;
pub(crate) mod rules;
#[cfg(test)]
mod tests;

pub use body::{Body, BodyError};
/// The `http` crate, whose requests and responses a [`Route`] handles.
pub use hyper::http;
pub use path::{PathError, normalize_path};
pub use route::{Route, RouteFuture, RouteRequest, RouteResponse};
pub use rule::{HostRule, RuleError};
pub use rules::{Decision, NetRules};

pub use crate::proxy::is_proxy_variable;
pub use crate::proxy::routed::admit_routed;
pub use crate::proxy::upstream::{SendError, Upstream};

/// A name or an address in the form in which hosts are compared: lower case, ASCII, no trailing dot, IPv6 in brackets.
pub fn canonical_host(text: &str) -> Result<String, RuleError> {
    let host =
        host::Host::parse(text).ok_or_else(|| RuleError::new(text, "write a name or an address, without a port"))?;
    Ok(host.to_string())
}
