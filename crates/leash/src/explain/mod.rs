//! A denial's words and its remedy, and the error that the kernel would have given. Nothing here decides anything.

pub(crate) mod check;
pub(crate) mod denials;
pub(crate) mod native_errno;
pub(crate) mod operands;
pub(crate) mod peers;
pub(crate) mod remedy;
pub(crate) mod strength;

/// Which refusals are recorded. No setting weakens what is enforced, or saves time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reporting {
    /// Every refusal.
    #[default]
    All,
    /// All but reads and executions of files outside the grant.
    Writes,
    /// Only refusals that the interceptor has to decide anyway: by hide, protect, program and network rules.
    Off,
}
