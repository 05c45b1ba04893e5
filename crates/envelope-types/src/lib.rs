//! The data shapes of Leash's results. This crate does no I/O.
//!
//! - [`ToolEnvelope`] is the result of one command, with each [`Denial`] and an [`EnforcementReport`].
//! - [`ToolResult`] is the result of one tool call, and [`ExecResult`] its binary-safe twin.
//! - [`ToolEvent`] is what history keeps of a call.
//!
//! In JSON an absent value is omitted. Readers ignore unknown fields and default the missing ones. An enum's value
//! from a newer leash reads as `Unknown`; an [`Access`] as absent, and a [`Strength`] as the weakest.
//!
//! ```
//! use envelope_types::{Access, Denial, DenialKind, SandboxKind, ToolEnvelope};
//!
//! let denial = Denial::new(DenialKind::Open, "/srv/notes", "It is outside the grant.").with_access(Access::Read);
//! let json = ToolEnvelope::new(SandboxKind::Landlock).with_exit_code(0).with_denials(vec![denial]).into_json();
//! assert_eq!(json["denied"], true);
//! assert_eq!(json["denials"][0]["target"], "/srv/notes");
//! ```
#![forbid(unsafe_code)]

#[macro_use]
mod word;

mod abridge;
mod change;
mod denial;
mod enforcement;
mod envelope;
mod event;
mod exec_result;
mod output;
mod tool_result;
mod value;

#[doc(hidden)]
pub use abridge::abridge;
pub use change::{ChangeKind, FileChange, IgnoredChange, RefChange, RefChangeKind};
pub use denial::{Access, Denial, DenialKind};
pub use enforcement::{Axis, Disclosure, EnforcementReport, SandboxKind, Strength};
pub use envelope::{Limit, ToolEnvelope};
pub use event::{ToolEvent, args_digest};
pub use exec_result::ExecResult;
pub use output::{OutputData, OutputNode};
pub use tool_result::ToolResult;
pub use value::{Value, json_to_value, json_to_value_no_envelope, value_to_json};
pub use word::UnknownWord;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads a field that is there as `Some`, so that data which is itself `null` survives a round trip.
fn present<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}
