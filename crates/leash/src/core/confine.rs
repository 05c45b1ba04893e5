//! Turns a plan into what the keeper applies, and confines the thread that will answer the command's calls.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use super::error::{During, SetupError};
use super::filter::{self, Watch};
use super::landlock::{self, Landlock};
use super::mounts;
use super::plan::Plan;
use super::rules::Rule;
use super::sys::{self, KeeperPlan};

/// Adds the mounts, the Landlock rules and the filter. Gives what must stay open while the command runs.
///
/// Call it on the thread that starts the keeper. The command's Landlock domain must nest under that thread's, or its
/// memory could not be read from there. For `streams` and `own_folders`, see [`landlock::build`].
pub(crate) fn confine(
    plan: &Plan,
    keeper: &mut KeeperPlan,
    streams: &[(BorrowedFd, Rule)],
    own_folders: &[PathBuf],
) -> Result<Vec<OwnedFd>, SetupError> {
    let features = &plan.features;
    if features.namespaces {
        (keeper.mounts, keeper.read_only_root) = mounts::steps(plan)?;
    }
    let Landlock { command, held, late_rules, performer } = landlock::build(plan, streams, own_folders)?;
    (keeper.ruleset, keeper.late_rules) = (Some(command.as_raw_fd()), late_rules);
    (keeper.privileges, keeper.pid_namespace) = (features.privileges, features.pid_namespace);
    if features.observes() {
        let waits = if features.waits_through_signals { libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV } else { 0 };
        (keeper.pass, keeper.listener_flags) = (Some(random()?), libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | waits);
    }
    let watch = Watch { features, terminals: plan.view.covering(b"/dev/pts").is_none(), pass: keeper.pass };
    keeper.filter = filter::filter(&watch).during("compile the seccomp filter")?;
    performer.map_or(Ok(()), |ruleset| sys::restrict_this_thread(ruleset.as_fd())).during("confine the interceptor")?;
    Ok(held.into_iter().chain([command]).collect())
}

pub(crate) fn random() -> Result<[u64; 2], SetupError> {
    let mut bytes = [0; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).during("get random bytes")?;
    let value = u128::from_ne_bytes(bytes);
    Ok([value as u64, (value >> 64) as u64])
}
