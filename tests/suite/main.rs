//! Drives the real binary on the real kernel, with a module for each topic.
//!
//! The binary is built on first use. `LEASH_CLI` names another one, such as an installed release.

#![cfg(test)]
#![forbid(unsafe_code)]

mod agent;
mod allow;
mod asking;
mod bash;
mod config;
mod container;
mod exec_and_deny_rules;
mod files;
mod fixture;
mod gate;
mod history;
mod history_failures;
mod init_check_doctor;
mod input_limits;
mod integration;
mod job_input;
mod jobs;
mod mcp;
mod mcp_sdk;
mod network;
mod overload;
mod policy;
mod released_state;
mod remedy_escaping;
mod run;
mod sandbox;
mod setup;
mod undo;
mod verify;
mod view;
mod watch;
