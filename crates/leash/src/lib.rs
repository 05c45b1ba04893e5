//! Confines commands in the Linux kernel, and records every refusal.

pub mod net;
mod proxy;
