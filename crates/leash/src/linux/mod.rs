//! The kernel's mechanisms.

pub(crate) mod asking;
pub(crate) mod calls;
pub(crate) mod cgroup;
pub(crate) mod freeze;
pub(crate) mod intercept;
pub(crate) mod kernel;
pub(crate) mod landlock;
pub(crate) mod mark;
pub(crate) mod mounts;
pub(crate) mod options;
pub(crate) mod procfs;
pub(crate) mod seccomp;
pub(crate) mod sockets;
pub(crate) mod strength;
pub(crate) mod sys;
pub(crate) mod view;
