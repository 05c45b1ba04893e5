//! Every `unsafe` line of the core, behind small safe wrappers.

#![allow(unsafe_code)]

mod channel;
mod child;
mod create;
mod files;
mod launch;
mod namespaces;
mod notify;
mod process;
mod stack;

// The check that links `child` alone puts borrowed types in the place of these two.
use std::ffi::CString;
use std::vec::Vec;

pub(crate) use child::confine::apply_filter;
pub(crate) use child::plan::{Instruction, KeeperPlan, MountKind, MountStep, Order, Strings};
pub(crate) use child::raw;
pub(crate) use create::{Root, Umask, bind};
pub(crate) use files::{IOCTL_ARGUMENT, new_queue, open_slowly, restrict_this_thread, set_file_attributes, set_flags};
pub(crate) use launch::{Exit, Keeper, Report, c_string};
pub(crate) use namespaces::{Namespaces, in_child};
pub(crate) use notify::{Listener, Notification, Reply};
pub(crate) use process::{
    bind_address, connect, group_of, keep_to_loopback, lock_limit, new_object, read_memory, remove_object, send_message,
};
pub(crate) use stack::SignalsBlocked;

fn os_error(number: i32) -> std::io::Error {
    std::io::Error::from_raw_os_error(number)
}
