//! The core's safe wrappers for raw calls, and those for the calls that confine nothing.

#![allow(unsafe_code)]

mod files;
mod probe;
mod relay;
mod resolver;
mod scheduling;
mod signals;

pub(crate) use self::files::{descriptor_limit, is_open_for_writing, stat_bytes};
pub(crate) use self::probe::{can_copy_descriptors, can_listen, can_wait_killably, landlock_abi, takes_ruleset};
pub use self::relay::{SignalQueue, die_of, release_terminal};
pub use self::resolver::use_builtin_resolver;
pub(crate) use self::scheduling::{Pinned, set_processors};
pub(crate) use self::signals::{Caught, Signals, take_terminal};
pub(crate) use crate::core::sys::*;
