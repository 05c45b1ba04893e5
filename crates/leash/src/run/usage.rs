//! Holds a process tree to its memory and process limits: in a cgroup where one can be had, else by sampling.

use envelope_types::{Limit, Strength};

use super::cgroup::Cgroup;
use crate::core::procfs;
use crate::grant::Limits;

#[derive(Debug)]
pub(super) struct Meter {
    limits: Limits,
    pub(super) cgroup: Option<Cgroup>,
}

impl Meter {
    pub(super) fn new(limits: Limits) -> Self {
        let mut meter = Self { limits, cgroup: None };
        meter.cgroup = meter.is_active().then(|| Cgroup::create(limits).ok()).flatten();
        meter
    }

    pub(super) fn is_active(&self) -> bool {
        self.limits.memory.is_some() || self.limits.processes.is_some()
    }

    pub(super) fn strength(&self) -> Option<Strength> {
        self.is_active().then_some(if self.cgroup.is_some() { Strength::Kernel } else { Strength::Interceptor })
    }

    pub(super) fn hit_in_kernel(&self) -> Option<Limit> {
        self.cgroup.as_ref()?.hit()
    }

    pub(super) fn exceeded(&self, keeper: i32) -> Option<Limit> {
        if self.cgroup.is_some() {
            return self.hit_in_kernel();
        }
        let tree = procfs::descendants(keeper);
        if self.limits.processes.is_some_and(|most| tree.len() > most as usize) {
            return Some(Limit::Processes);
        }
        let most = self.limits.memory?;
        // Cached files are left out, as the kernel would drop those first.
        let total = |file, fields: [&str; 3]| {
            let of = |pid| {
                procfs::read(pid, file)
                    .map_or(0, |text| fields.iter().filter_map(|name| procfs::number::<u64>(&text, name)).sum())
            };
            tree.iter().map(|&pid| of(pid)).sum::<u64>() * 1024
        };
        // The quick figure counts a shared page once for each process, so the exact one has to agree.
        let is_over = total("status", ["RssAnon", "RssShmem", "VmSwap"]) > most
            && total("smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"]) > most;
        is_over.then_some(Limit::Memory)
    }
}
