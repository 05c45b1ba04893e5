//! Every `unsafe` line of the workspace, behind small safe wrappers.
//!
//! The keeper and the command's first moments run in the supervisor's address space, so that starting a command costs
//! the same however large the supervisor is. That code (`keeper`, `mounts`, `confine`, `sweep`, and the sending half of
//! `channel`) may not allocate, lock, panic or touch thread-local storage, which rules out the C library: it reads a
//! [`Plan`] and makes raw calls.

#![allow(unsafe_code)]

mod channel;
mod confine;
mod keeper;
mod launch;
mod mounts;
mod namespaces;
mod notify;
mod plan;
mod probe;
mod process;
mod raw;
mod signals;
mod sweep;

pub(crate) use launch::Keeper;
pub(crate) use namespaces::Namespaces;
pub(crate) use notify::{Listener, Notification, Reply};
pub(crate) use plan::{Exit, Instruction, MountKind, MountStep, Order, Plan, Report, Strings};
pub(crate) use probe::{can_borrow_descriptors, can_listen, landlock_abi};
pub(crate) use process::{
    connect, group_of, keep_to_loopback, read_memory, send_message, set_processors, write_memory,
};
pub(crate) use signals::{Caught, Signals, take_terminal};
