//! The code whose bug lets a command out. It imports nothing else from this crate, and knows no program's name.
//!
//! Read it in this order:
//!
//! 1. [`rules`] says what a grant allows of each path, and [`plan`] which part of that the kernel enforces.
//! 2. [`confine`] turns the plan into [`mounts`], [`landlock`] rules and a [`filter`], and `sys/child/confine.rs`
//!    applies those to the command, in order.
//! 3. [`mediator`] answers the calls that the filter stops.

pub(crate) mod confine;
pub(crate) mod error;
pub(crate) mod features;
pub(crate) mod filter;
pub(crate) mod fold;
pub(crate) mod fs;
pub(crate) mod landlock;
pub(crate) mod mark;
pub(crate) mod mediator;
pub(crate) mod mounts;
pub(crate) mod plan;
pub(crate) mod printable;
pub(crate) mod procfs;
pub(crate) mod rules;
pub(crate) mod sockets;
pub(crate) mod sync;
pub(crate) mod sys;
pub(crate) mod view;
