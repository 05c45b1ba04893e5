//! The clients that leash knows: connecting one over MCP ([`Setup`]), and running one whole in the sandbox ([`Agent`]).
//!
//! To add a client, add a file to `clients`. This module serves `leash-cli`, and is no part of the stable API.

mod apis;
mod client;
mod clients;
mod edit;
mod facts;
mod keys;
mod launch;
mod profile;
mod setup;
mod shell_rules;
mod steps;

pub use self::client::Client;
pub use self::clients::CLIENTS;
pub use self::launch::{Agent, Confinement, Launch};
pub use self::setup::{Proposal, ProposedFile, Removal, RestoredFile, Setup};
pub use self::steps::{Step, explain, shim};
