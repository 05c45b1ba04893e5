//! The default grant, as tables.

pub(crate) mod credentials;
pub(super) mod quiet;
pub(super) mod system;
pub(super) mod toolchains;
