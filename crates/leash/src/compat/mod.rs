//! Workarounds for single programs, one file each. One may observe a call, or substitute a file or a success that changes
//! nothing. None can make a call do more than the core allows.

pub(crate) mod environment;
pub(crate) mod git_checkout;
pub(crate) mod git_hidden_files;
pub(crate) mod hook_installers;
pub(crate) mod loaders;
pub(crate) mod shell_signals;
