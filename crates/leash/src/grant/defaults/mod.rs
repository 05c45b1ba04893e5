//! The default grant, as tables.

pub(super) mod dotenv;
pub(super) mod quiet;
pub(super) mod repository;
pub(super) mod secrets;
pub(super) mod system;
pub(super) mod toolchains;
