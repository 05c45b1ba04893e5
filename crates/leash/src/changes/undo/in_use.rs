//! A file that another process has open for writing, or locked, is not replaced. That process would go on with the old
//! one, or mix the two.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::OFlags;

use super::groups::database;
use super::plan::{Plan, Target};
use crate::access;
use crate::changes::class::Class;
use crate::changes::error::UndoError;
use crate::changes::state::{Inode, Name, State, file};
use crate::changes::summary::shown;
use crate::core::procfs;
use crate::sys;
use crate::text::printable;

/// The processes of a command whose supervisor was killed take a moment to go.
const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(30);

/// The inodes' numbers that `/proc/locks` lists. Its devices are not always those that `stat` gives.
fn locked() -> BTreeSet<u64> {
    let locks = std::fs::read_to_string("/proc/locks").unwrap_or_default();
    let files = locks.lines().filter(|line| !line.contains("LEASE")).flat_map(str::split_whitespace);
    files.filter_map(|word| word.split(':').nth(2)?.parse().ok()).collect()
}

/// Each file that is in use, with who uses it.
fn users(paths: &[Name]) -> Vec<(Name, String)> {
    let (locked, mut suspects) = (locked(), HashMap::<Inode, _>::new());
    for path in paths {
        let Some(now) = State::at(path).ok().flatten().filter(State::is_file) else { continue };
        let has_writer =
            access::open(path, OFlags::RDONLY).ok().and_then(|file| sys::is_open_for_writing(file.as_fd()));
        if has_writer != Some(false) || locked.contains(&now.stamp.file.0) {
            suspects.insert(
                now.inode(),
                (path, has_writer.filter(|has| *has).map(|_| "open for writing in another process".to_owned())),
            );
        }
    }
    for pid in procfs::numbered("/proc").take_while(|_| !suspects.is_empty()).collect::<Vec<_>>() {
        for fd in procfs::numbered(format!("/proc/{pid}/fd")) {
            let link = format!("/proc/{pid}/fd/{fd}");
            let Some((_, user)) = std::fs::metadata(&link).ok().and_then(|it| suspects.get_mut(&(it.dev(), it.ino())))
            else {
                continue;
            };
            // The link's own mode says how the descriptor is open.
            let writes = std::fs::symlink_metadata(&link).is_ok_and(|link| link.mode() & libc::S_IWUSR != 0);
            if writes || procfs::read(pid, &format!("fdinfo/{fd}")).is_some_and(|info| info.contains("lock:")) {
                let (how, name) = (
                    if writes { "open for writing in" } else { "locked by" },
                    procfs::read(pid, "comm").unwrap_or_default(),
                );
                *user = Some(format!("{how} {} (process {pid})", printable(name.trim_end())));
            }
        }
    }
    suspects.into_values().filter_map(|(path, user)| Some((path.clone(), user?))).collect()
}

/// What is in use in a rebuildable folder is only left out.
pub(super) fn check(plan: &mut Plan, workspace: Option<&[u8]>) -> Result<(), UndoError> {
    let names = |target: &Target| {
        database(target).unwrap_or_else(|| Vec::from_iter(file(&target.now).and(target.real.clone())))
    };
    let mut used = users(&Vec::from_iter(plan.targets.iter().flat_map(names)));
    for _ in 0..TRIES {
        if !used.is_empty() {
            std::thread::sleep(PAUSE);
            used = users(&Vec::from_iter(used.into_iter().map(|(path, _)| path)));
        }
    }
    let is_left = |target: &mut Target| {
        target.class == Class::Rebuildable && used.iter().any(|(path, _)| names(target).contains(path))
    };
    for target in Vec::from_iter(plan.targets.extract_if(.., is_left)) {
        plan.leave(target.path(), target.class, true);
    }
    used.retain(|(path, _)| plan.targets.iter().any(|target| names(target).contains(path)));
    used.sort();
    let used = Vec::from_iter(used.iter().map(|(path, user)| format!("{} is {user}", shown(workspace, path))));
    if used.is_empty() { Ok(()) } else { Err(UndoError::InUse(used)) }
}
