//! The network part of a grant: which hosts and sockets commands may reach, and through which policy.
//!
//! [`NetRules`] holds [`HostRule`]s and decides without touching the network. With the feature `proxy`, a `Route` puts a
//! policy in front of a host, and an `Upstream` sends a request on under the rules.
#![cfg_attr(not(feature = "proxy"), allow(dead_code, reason = "the proxy's server is the only user of some items"))]

pub(crate) mod proxy;
mod rules;

pub use proxy::is_proxy_variable;
#[cfg(feature = "proxy")]
pub use proxy::server::api::*;
pub(crate) use rules::Asks;
#[doc(hidden)]
pub use rules::Implied;
pub use rules::{Decision, HostRule, NetRules, PathError, RuleError, canonical_host, normalize_path, socket_name};
pub(crate) use rules::{endpoint, host, socket_remedy};
