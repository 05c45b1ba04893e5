//! Drives the real binary on the real kernel, with a module for each topic.
//!
//! The binary is built on first use. `LEASH_CLI` names another one, such as an installed release.

#![cfg(test)]
#![forbid(unsafe_code)]

mod agent;
mod allow;
mod asking;
mod bounds;
mod config;
mod container;
mod files;
mod fixture;
mod gate;
mod history;
mod integration;
mod jobs;
mod mcp;
mod mcp_sdk;
mod network;
mod owner;
mod policy;
mod pressure;
mod records;
mod released;
mod remedies;
mod rules;
mod run;
mod sandbox;
mod setup;
mod talking;
mod tools;
mod undo;
mod verify;
