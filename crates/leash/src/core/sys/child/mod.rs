//! The keeper, and the command's first moments.
//!
//! Both run in the supervisor's address space, so that starting a command costs the same however large the supervisor
//! is. This code may not allocate, lock, panic or touch thread-local storage, which rules out the C library: it reads a
//! [`plan::KeeperPlan`] and makes raw calls. `cargo xtask ci keeper` links it alone, with none of those, to prove that.

pub(super) mod channel;
pub(super) mod confine;
pub(super) mod keeper;
mod mounts;
pub(super) mod plan;
pub(crate) mod raw;
mod sweep;
