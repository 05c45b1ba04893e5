//! The default grant, as tables.

pub(super) mod credentials;
pub(super) mod quiet;
pub(super) mod repository;
pub(super) mod system;
pub(super) mod toolchains;
