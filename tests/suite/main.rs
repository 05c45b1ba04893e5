//! Drives the real binary on the real kernel, with a module for each topic.
//!
//! The binary is built on first use. `LEASH_CLI` names another one, such as an installed release.

#![cfg(test)]
#![forbid(unsafe_code)]

mod allow;
mod config;
mod container;
mod fixture;
mod history;
mod integration;
mod jobs;
mod mcp;
mod mcp_sdk;
mod network;
mod operator;
mod policy;
mod pressure;
mod run;
mod sandbox;
mod setup;
mod tools;
mod verify;
