//! A cgroup for one command, in version 2's single hierarchy or in version 1's two.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use envelope_types::Limit;

use crate::core::procfs;
use crate::grant::Limits;

const ROOT: &str = "/sys/fs/cgroup";

/// Each is empty or starts with `max` where it sets no limit.
const LIMITS: &[&str] =
    &["memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max", "io.max", "cpuset.cpus", "cpuset.mems"];

#[derive(Debug)]
struct Group {
    path: PathBuf,
    join: File,
    parent: File,
}

/// Removed when dropped. If the supervisor dies first, the keeper removes it.
#[derive(Debug)]
pub(crate) struct Cgroup {
    name: String,
    groups: Vec<Group>,
}

impl Cgroup {
    pub(crate) fn create(limits: Limits) -> io::Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let name = format!("leash-{}-{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed));
        let mut cgroup = Self { name, groups: vec![] };
        let membership = std::fs::read_to_string("/proc/self/cgroup")?;
        // Each line is `number:controllers:path`, and version 2's has no controllers.
        let own = |controller: &str| {
            let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
            let (_, path) = lines.find(|(controllers, _)| controllers.split(',').any(|name| name == controller))?;
            Some(Path::new(ROOT).join(controller).join(path))
        };
        let unified = own("").and_then(|own| unified_parent(&own));
        let mut group = |controller| match own(controller) {
            // Moving one thread spares the wait for a grace period that moving a process has.
            Some(parent) => cgroup.group(&parent, "tasks").map(|path| (path, false)),
            None => {
                let parent = unified
                    .as_ref()
                    .ok_or_else(|| io::Error::other("no cgroup with memory and pids is delegated to this user"))?;
                cgroup.group(parent, "cgroup.procs").map(|path| (path, true))
            }
        };
        if let Some(bytes) = limits.memory.map(|bytes| bytes.to_string()) {
            let (path, is_unified) = group("memory")?;
            let (memory, swap, swap_value) = if is_unified {
                ("memory.max", "memory.swap.max", "0")
            } else {
                ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", &*bytes)
            };
            set(&path.join(memory), &bytes)?;
            // The file is there only where swap is accounted.
            _ = set(&path.join(swap), swap_value);
        }
        if let Some(count) = limits.processes {
            set(&group("pids")?.0.join("pids.max"), &count.to_string())?;
        }
        Ok(cgroup)
    }

    fn group(&mut self, parent: &Path, join: &str) -> io::Result<PathBuf> {
        let path = parent.join(&self.name);
        if !self.groups.iter().any(|group| group.path == path) {
            std::fs::create_dir(&path)?;
            let files =
                File::options().write(true).open(path.join(join)).and_then(|join| Ok((join, File::open(parent)?)));
            let (join, parent) = files.inspect_err(|_| _ = std::fs::remove_dir(&path))?;
            self.groups.push(Group { path: path.clone(), join, parent });
        }
        Ok(path)
    }

    pub(crate) fn parents(&self) -> impl Iterator<Item = &Path> {
        self.groups.iter().filter_map(|group| group.path.parent())
    }

    pub(crate) fn for_plan(&self) -> Vec<(RawFd, RawFd, CString)> {
        let name = CString::new(self.name.clone()).unwrap_or_default();
        self.groups.iter().map(|group| (group.join.as_raw_fd(), group.parent.as_raw_fd(), name.clone())).collect()
    }

    /// The limit that the kernel has had to enforce, if any.
    pub(crate) fn hit(&self) -> Option<Limit> {
        let counted = |file: &str, field| {
            let texts = self.groups.iter().filter_map(|group| std::fs::read_to_string(group.path.join(file)).ok());
            texts.filter_map(|text| procfs::number::<u64>(&text, field)).any(|count| count > 0)
        };
        let memory = counted("memory.events", "oom_kill") || counted("memory.oom_control", "oom_kill");
        if memory { Some(Limit::Memory) } else { counted("pids.events", "max").then_some(Limit::Processes) }
    }
}

/// A cgroup with processes in it can give no controller to its children, so the place is usually beside our own: in
/// the slice that systemd delegates to a user.
fn unified_parent(own: &Path) -> Option<PathBuf> {
    let usable = |folder: &&Path| {
        let controllers = std::fs::read_to_string(folder.join("cgroup.subtree_control")).unwrap_or_default();
        ["memory", "pids"].iter().all(|needed| controllers.split_whitespace().any(|name| name == *needed))
            && rustix::fs::access(folder.join("cgroup.procs"), rustix::fs::Access::WRITE_OK).is_ok()
    };
    // Beside our own, a command would escape the limits that someone has set on us.
    let has_limit = |file: &&str| {
        let text = std::fs::read_to_string(own.join(file)).unwrap_or_default();
        text.split_whitespace().next().is_some_and(|first| first != "max")
    };
    let is_bounded = LIMITS.iter().any(has_limit);
    own.ancestors().take(if is_bounded { 1 } else { 2 }).find(usable).map(Path::to_owned)
}

fn set(file: &Path, value: &str) -> io::Result<()> {
    io::Write::write_all(&mut File::options().write(true).open(file)?, value.as_bytes())
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.groups.iter().for_each(|group| _ = std::fs::remove_dir(&group.path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_goes_beside_the_caller_only_if_that_escapes_no_limit() {
        for (file, text, is_free) in [
            ("pids.max", "max", true),
            ("cpu.max", "max 100000", true),
            ("pids.max", "50", false),
            ("cpu.max", "5000 100000", false),
        ] {
            let slice = tempfile::tempdir().unwrap();
            let own = slice.path().join("own");
            std::fs::create_dir(&own).unwrap();
            for (name, text) in
                [("cgroup.subtree_control", "memory pids"), ("cgroup.procs", ""), (&format!("own/{file}"), text)]
            {
                std::fs::write(slice.path().join(name), text).unwrap();
            }
            assert_eq!(unified_parent(&own).as_deref(), is_free.then_some(slice.path()), "{file}: {text}");
        }
    }
}
